//! When a workload is next surveyed. A survey opens far more files than a tick, so a workload that
//! neither changes nor stalls gets one less often.

use crate::model::host::Pressures;
use crate::model::time::Monotonic;

const OFTEN_SECONDS: f64 = 5.0;
const SELDOM_SECONDS: f64 = 15.0;
/// How long after its last change or stall a workload counts as settled.
const SETTLING_SECONDS: f64 = 30.0;
/// The share of a window spent waiting for a CPU or for memory that counts as a stall.
const STALLED_SHARE: f64 = 0.05;

pub struct SurveyPace {
    surveyed: Monotonic,
    unsettled: Monotonic,
    pids: Vec<u32>,
    /// When its waits were last read, and their total.
    waits: Option<(Monotonic, f64)>,
}

impl SurveyPace {
    pub fn new(now: Monotonic) -> Self {
        Self { surveyed: Monotonic::LONG_AGO, unsettled: now, pids: Vec::new(), waits: None }
    }

    pub fn is_due(&self, now: Monotonic) -> bool {
        let settled = now - self.unsettled > SETTLING_SECONDS;
        now - self.surveyed >= if settled { SELDOM_SECONDS } else { OFTEN_SECONDS }
    }

    pub fn unsettle(&mut self, now: Monotonic) {
        self.unsettled = now;
    }

    pub fn surveyed(&mut self, pids: Vec<u32>, now: Monotonic) {
        if pids != self.pids {
            self.unsettle(now);
        }
        (self.pids, self.surveyed) = (pids, now);
    }

    /// Without pressure a stall cannot be ruled out.
    pub fn note(&mut self, pressure: Option<Pressures>, now: Monotonic) {
        let total = pressure.and_then(|pressure| Some(pressure.cpu.some? + pressure.memory.some?));
        let before = std::mem::replace(&mut self.waits, total.map(|total| (now, total)));
        let is_calm = |(total, (at, earlier)): (f64, (Monotonic, f64))| {
            total - earlier < STALLED_SHARE * (now - at)
        };
        if !total.zip(before).is_some_and(is_calm) {
            self.unsettle(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::Pressure;

    #[test]
    fn only_a_workload_that_neither_changes_nor_stalls_is_surveyed_seldom() {
        type Case = (&'static str, fn(u32) -> Option<f64>, fn(u32) -> u32, &'static [u32]);
        let cases: [Case; 4] = [
            ("calm", |at| Some(f64::from(at) * 0.01), |_| 7, &[60, 75]),
            ("it stalls at 62 s", |at| Some(f64::from(at >= 62)), |_| 7, &[60, 65, 70, 75, 80]),
            ("its workers change each 20 s", |_| Some(0.0), |at| at / 20, &[60, 65, 70, 75, 80]),
            ("it has no pressure files", |_| None, |_| 7, &[60, 65, 70, 75, 80]),
        ];
        for (case, waited, pid, expected) in cases {
            let (mut pace, mut surveys) = (SurveyPace::new(Monotonic(0.0)), Vec::new());
            for at in 0..=80 {
                if pace.is_due(Monotonic(at.into())) {
                    pace.surveyed(vec![pid(at)], Monotonic(at.into()));
                    surveys.extend((at >= 60).then_some(at));
                }
                let [cpu, memory] =
                    [waited(at), Some(0.0)].map(|some| Pressure { some, ..Pressure::default() });
                pace.note(
                    Some(Pressures { cpu, memory, ..Pressures::default() }),
                    Monotonic(at.into()),
                );
            }
            assert_eq!(surveys, expected, "{case}");
        }
    }
}
