//! The differences between two ticks. A counter that fell, or is missing, gives none.

use super::losses::NodeCounts;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::host::{Pressures, Vmstat};
use crate::model::tick::Tick;
use crate::model::workload::Usage;

/// What a direct reclaim sets out to free.
const PAGES_PER_RECLAIM: f64 = 32.0;

/// What changed in one window, for one workload or for the node.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub window: f64,
    pub pause: f64,
    /// Seconds of pressure.
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub io: Option<f64>,
    /// Compaction and reclaim as eBPF timed them.
    pub traced: Option<SecondsByCause>,
    pub limit_events: f64,
    pub huge_faults: f64,
    /// From any kind of swap. The kernel brings a cgroup's count up to date as late as 2 s after.
    pub swapped_in: f64,
    /// Its use of swap fell. That often shows sooner, but slots are freed in batches for each CPU.
    pub left_swap: bool,
    pub read_bytes: f64,
    /// It has pages in swap, and read this much more than the whole node read from files.
    pub read_beyond_files: f64,
    pub throttled: f64,
    pub throttled_periods: f64,
    pub run_delay: f64,
    pub kernel_seconds: Option<f64>,
    /// Counted for the whole node: the kernel does not say whose they were.
    pub compaction_stalls: f64,
    pub reclaim_stalls: f64,
    pub swapped_in_from_device: f64,
}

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
pub struct SharedEvidence {
    common: Evidence,
    /// The share of the node's scanning that tasks, not kernel threads, did.
    direct_share: f64,
    pressure: (Option<Pressures>, Option<Pressures>),
}

impl SharedEvidence {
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

    pub fn node_counts(&self) -> NodeCounts {
        NodeCounts {
            compactions: self.common.compaction_stalls,
            reclaims: self.common.reclaim_stalls,
            swapped_in_pages: self.common.swapped_in / 4096.0,
        }
    }

    pub fn of_workload(
        &self,
        before: &Usage,
        after: &Usage,
        traced: Option<SecondsByCause>,
    ) -> Evidence {
        let node = &self.common;
        let swapped_in = match after.swapped_in_bytes {
            Some(_) => rise(before.swapped_in_bytes, after.swapped_in_bytes),
            // Before 5.9 a major fault may be from swap or from a file; the node's count bounds it.
            None => (rise(before.major_faults, after.major_faults) * 4096.0).min(node.swapped_in),
        };
        let read_bytes = self.reads_of(before, after);
        let from_files = (node.read_bytes - node.swapped_in_from_device).max(0.0);
        let beyond_files = (read_bytes - from_files).clamp(0.0, node.swapped_in_from_device);
        let own = Evidence {
            traced,
            limit_events: rise(before.limit_events, after.limit_events),
            huge_faults: rise(before.huge_faults, after.huge_faults),
            swapped_in,
            left_swap: rise(after.swap, before.swap) > 0.0,
            read_bytes,
            read_beyond_files: if after.swap > Some(0) { beyond_files } else { 0.0 },
            throttled: seconds(before.throttled_seconds, after.throttled_seconds).unwrap_or(0.0),
            throttled_periods: rise(before.throttled_periods, after.throttled_periods),
            run_delay: seconds(before.run_delay, after.run_delay).unwrap_or(0.0),
            kernel_seconds: seconds(before.kernel_seconds, after.kernel_seconds),
            ..node.clone()
        };
        with_pressure(own, before.pressure, after.pressure)
    }

    fn reads_of(&self, before: &Usage, after: &Usage) -> f64 {
        let (own, node) = (rise(before.read_bytes, after.read_bytes), self.common.read_bytes);
        match after.read_bytes {
            // Without the I/O controller, the node's reads stand in for its own.
            None => node,
            // Under LVM or RAID a cgroup counts a read at each layer, and the node counts it once.
            Some(_) if node > 0.0 => own.min(node),
            Some(_) => own,
        }
    }

    /// `worst` has the most that any workload lost: only a cgroup's own files show its limits.
    pub fn of_node(&self, worst: &SecondsByCause, traced: Option<SecondsByCause>) -> Evidence {
        let evidence =
            Evidence { traced, throttled: worst[Cause::CpuLimit], ..self.common.clone() };
        let mut evidence = with_pressure(evidence, self.pressure.0, self.pressure.1);
        evidence.memory = evidence
            .memory
            .map(|all| (all - worst[Cause::MemoryLimit]).max(0.0) * self.direct_share);
        evidence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_reads_are_set_against_the_nodes() {
        // The node read 100 bytes from files and 40 from swap.
        let common =
            Evidence { read_bytes: 140.0, swapped_in_from_device: 40.0, ..Evidence::default() };
        let window = SharedEvidence { common, direct_share: 1.0, pressure: (None, None) };
        for (case, read_bytes, swap, expected) in [
            ("a neighbour swaps", Some(100), Some(1), (100.0, 0.0)),
            ("it swaps a part", Some(130), Some(1), (130.0, 30.0)),
            ("it has nothing in swap", Some(130), Some(0), (130.0, 0.0)),
            ("swap is not accounted", Some(130), None, (130.0, 0.0)),
            ("two layers of devices", Some(280), Some(1), (140.0, 40.0)),
            ("no I/O controller", None, Some(1), (140.0, 40.0)),
        ] {
            let before = Usage { read_bytes: read_bytes.and(Some(0)), swap, ..Usage::default() };
            let own = window.of_workload(&before, &Usage { read_bytes, ..before.clone() }, None);
            assert_eq!((own.read_bytes, own.read_beyond_files), expected, "{case}");
        }
    }
}
