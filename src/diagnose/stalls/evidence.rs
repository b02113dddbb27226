//! The differences between two ticks. A counter that fell, or is missing, gives none.

use super::attribute::Evidence;
use crate::model::cause::{Cause, Seconds};
use crate::model::host::{Pressures, Vmstat};
use crate::model::workload::{Tick, Usage};

/// What a direct reclaim sets out to free.
const PAGES_PER_RECLAIM: f64 = 32.0;

pub fn rise(before: Option<u64>, after: Option<u64>) -> f64 {
    before.zip(after).map_or(0.0, |(before, after)| after.saturating_sub(before) as f64)
}

fn seconds(before: Option<f64>, after: Option<f64>) -> Option<f64> {
    Some((after? - before?).max(0.0))
}

fn with_pressure(
    evidence: Evidence,
    before: Option<Pressures>,
    after: Option<Pressures>,
) -> Evidence {
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    // `full` falls to nothing when two tasks wait for different things.
    Evidence {
        cpu: seconds(before.cpu.some, after.cpu.some),
        memory: seconds(before.memory.some, after.memory.some),
        io: seconds(before.io.some, after.io.some),
        ..evidence
    }
}

/// What all workloads share in a window.
pub struct Window {
    common: Evidence,
    /// The share of the node's scanning that tasks, not kernel threads, did.
    direct_share: f64,
    pressure: (Option<Pressures>, Option<Pressures>),
}

impl Window {
    pub fn between(before: &Tick, after: &Tick) -> Self {
        let vmstats = before.host.vmstat.as_ref().ok().zip(after.host.vmstat.as_ref().ok());
        let rose = |field: fn(&Vmstat) -> Option<u64>| {
            vmstats.map_or(0.0, |(old, new)| rise(field(old), field(new)))
        };
        let scanned = rose(|v| v.compaction_migrate_scanned)
            + rose(|v| v.direct_scanned)
            + rose(|v| v.kswapd_scanned);
        let background = rose(|v| v.kcompactd_migrate_scanned) + rose(|v| v.kswapd_scanned);
        Self {
            common: Evidence {
                window: (after.at.monotonic - before.at.monotonic).max(0.0),
                pause: after.pauses.iter().sum(),
                compaction_stalls: rose(|v| v.compaction_stalls),
                // A stall that has to scan far is as long as many that do not.
                reclaim_stalls: rose(|v| v.reclaim_stalls)
                    .max(rose(|v| v.direct_scanned) / PAGES_PER_RECLAIM),
                swapped_in: rose(|v| v.swap_in_bytes) + rose(|v| v.zswap_in_bytes),
                swapped_in_from_device: rose(|v| v.swap_in_bytes),
                read_bytes: rose(|v| v.read_bytes),
                ..Evidence::default()
            },
            direct_share: if scanned > 0.0 { (1.0 - background / scanned).max(0.0) } else { 1.0 },
            pressure: (before.host.pressure.clone().ok(), after.host.pressure.clone().ok()),
        }
    }

    pub fn seconds(&self) -> f64 {
        self.common.window
    }

    pub fn of_workload(&self, before: &Usage, after: &Usage, traced: Option<Seconds>) -> Evidence {
        let node = &self.common;
        let swapped_in = match after.swapped_in_bytes {
            Some(_) => rise(before.swapped_in_bytes, after.swapped_in_bytes),
            // Before 5.9 a major fault may be from swap or from a file; the node's count bounds it.
            None => (rise(before.major_faults, after.major_faults) * 4096.0).min(node.swapped_in),
        };
        let own = Evidence {
            traced,
            limit_events: rise(before.limit_events, after.limit_events),
            huge_faults: rise(before.huge_faults, after.huge_faults),
            swapped_in,
            left_swap: rise(after.swap, before.swap) > 0.0,
            // Without the I/O controller, the node's reads stand in for its own.
            read_bytes: after
                .read_bytes
                .map_or(node.read_bytes, |_| rise(before.read_bytes, after.read_bytes)),
            throttled: seconds(before.throttled_seconds, after.throttled_seconds).unwrap_or(0.0),
            throttled_periods: rise(before.throttled_periods, after.throttled_periods),
            run_delay: seconds(before.run_delay, after.run_delay).unwrap_or(0.0),
            ..node.clone()
        };
        with_pressure(own, before.pressure, after.pressure)
    }

    /// `worst` has the most that any workload lost: only a cgroup's own files show its limits.
    pub fn of_node(&self, worst: &Seconds, traced: Option<Seconds>) -> Evidence {
        let evidence =
            Evidence { traced, throttled: worst[Cause::CpuLimit], ..self.common.clone() };
        let mut evidence = with_pressure(evidence, self.pressure.0, self.pressure.1);
        evidence.memory = evidence
            .memory
            .map(|all| (all - worst[Cause::MemoryLimit]).max(0.0) * self.direct_share);
        evidence
    }
}
