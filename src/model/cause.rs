//! Why time was lost.

use std::ops::{AddAssign, Index, IndexMut};

super::named_enum! {
    Cause {
        Compaction = "compaction",
        Reclaim = "reclaim",
        Swap = "swap",
        MemoryLimit = "memory_limit",
        CpuLimit = "cpu_limit",
        CpuContention = "cpu_contention",
        DiskIo = "disk_io",
        MachinePause = "machine_pause",
        // The rest explain an idle GPU, but are not stalls.
        Input = "input",
        Stopped = "stopped",
        NoWorkload = "no_workload",
        Unexplained = "unexplained",
    }
}

impl Cause {
    pub const STALLS: &[Self] = Self::ALL.split_at(8).0;
}

/// Seconds for each cause.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SecondsByCause([f64; Cause::ALL.len()]);

impl SecondsByCause {
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The causes that have any time.
    pub fn iter(&self) -> impl Iterator<Item = (Cause, f64)> + use<> {
        Cause::ALL.iter().copied().zip(self.0).filter(|(_, seconds)| *seconds > 0.0)
    }

    /// Scales the causes down together, if they sum to more than `limit`.
    pub fn within(self, limit: f64) -> Self {
        let (total, limit) = (self.total(), limit.max(0.0));
        if total > limit { Self(self.0.map(|seconds| seconds * limit / total)) } else { self }
    }
}

impl FromIterator<(Cause, f64)> for SecondsByCause {
    fn from_iter<I: IntoIterator<Item = (Cause, f64)>>(items: I) -> Self {
        let mut all = Self::default();
        items.into_iter().for_each(|(cause, seconds)| all[cause] += seconds);
        all
    }
}

impl Index<Cause> for SecondsByCause {
    type Output = f64;

    fn index(&self, cause: Cause) -> &f64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for SecondsByCause {
    fn index_mut(&mut self, cause: Cause) -> &mut f64 {
        &mut self.0[cause as usize]
    }
}

impl AddAssign for SecondsByCause {
    fn add_assign(&mut self, other: Self) {
        other.iter().for_each(|(cause, seconds)| self[cause] += seconds);
    }
}
