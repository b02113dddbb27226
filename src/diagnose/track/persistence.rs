//! GPU persistence mode as a setting. It reads off just after boot, and operators turn it off
//! before a reset, so it drifts only after a grace period.

use crate::model::measure::Measure;
use crate::model::reading::Gap;
use crate::model::setting::{Knob, Observed, Setting};
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

const GRACE_SECONDS: f64 = 300.0;

#[derive(Default)]
pub struct Persistence {
    /// The last time that it was on everywhere, or that the node was held.
    excused_at: Option<Monotonic>,
}

impl Persistence {
    /// The setting, and whether a difference counts yet.
    pub fn observe(&mut self, setting: &'static Setting, snapshot: &Snapshot) -> (Observed, bool) {
        let knob = |gpu: &crate::model::gpu::Gpu| {
            let value = if gpu.get(Measure::Persistence)? == 1.0 { "on" } else { "off" };
            Some(Knob {
                part: format!("GPU {}", gpu.index),
                value: value.into(),
                ..Knob::default()
            })
        };
        let knobs: Vec<Knob> = snapshot.gpus.devices.iter().filter_map(knob).collect();
        let now = snapshot.at.monotonic;
        let all_on = !knobs.is_empty() && knobs.iter().all(|knob| knob.value == "on");
        if all_on || snapshot.maintenance.held_until.is_some() {
            self.excused_at = Some(now);
        }
        let off_for = self.excused_at.map(|at| now - at).or(snapshot.node.uptime);
        let counts = all_on || off_for.is_none_or(|seconds| seconds >= GRACE_SECONDS);
        let knobs = if knobs.is_empty() {
            Err(Gap::Unsupported("no GPU reports it".into()))
        } else {
            Ok(knobs)
        };
        (Observed { setting, knobs }, counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::setting::PERSISTENCE;
    use crate::model::testing::{gpu, node_with};

    #[test]
    fn off_counts_only_after_the_grace_period() {
        for (case, uptime, readings, expected) in [
            ("just after boot", 60.0, vec![(0.0, 0.0)], false),
            ("off since a long-past boot", 9000.0, vec![(0.0, 0.0)], true),
            ("just turned off", 9000.0, vec![(0.0, 1.0), (200.0, 0.0)], false),
            ("left off", 9000.0, vec![(0.0, 1.0), (301.0, 0.0)], true),
        ] {
            let mut persistence = Persistence::default();
            let counts = readings.into_iter().map(|(at, on)| {
                let mut snapshot = node_with(vec![gpu(0, &[(Measure::Persistence, on)])]);
                (snapshot.at.monotonic, snapshot.node.uptime) = (Monotonic(at), Some(uptime));
                persistence.observe(Setting::named(PERSISTENCE).unwrap(), &snapshot).1
            });
            assert_eq!(counts.collect::<Vec<_>>().pop(), Some(expected), "{case}");
        }
    }
}
