//! Why time was lost. One row of the table describes a cause.

use std::ops::{AddAssign, Index, IndexMut};

use self::Needs::{Look, Nothing, Pressure, PressureOrEbpf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// The kernel made a task wait. It can be ruled out only where it can be timed.
    Stall(Needs),
    /// The job's own doing.
    Job,
    /// The same, but only the reporter's samples show it.
    Inside,
    /// Idle time that no cause accounts for, so nothing is blamed for it.
    Remainder,
}

/// What a node must offer for a cgroup's stall to be timed. Without it that is unknown, not zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    Nothing,
    Pressure,
    PressureOrEbpf,
    /// No counter has it, so it is timed only while a rank's tasks are looked at.
    Look,
}

#[derive(Clone, Copy, Debug)]
pub struct CauseRow {
    pub class: Class,
    /// On the page and the dashboards.
    pub colour: &'static str,
    /// Any job waits for it while it starts, saves or evaluates, and then it is no problem.
    pub routine: bool,
    /// It is an incident of the node even when no workload lost time to it.
    pub node_wide: bool,
    /// `None` for a cause whose cost raises no finding.
    pub finding: Option<CostFinding>,
}

/// The words of the finding that has the cause's name.
#[derive(Clone, Copy, Debug)]
pub struct CostFinding {
    /// Ends "loses 14% of its GPU time to".
    pub lost_to: &'static str,
    pub raised_when: &'static str,
}

const fn row(class: Class, colour: &'static str) -> CauseRow {
    CauseRow { class, colour, routine: false, node_wide: false, finding: None }
}

impl CauseRow {
    const fn routine(self) -> Self {
        Self { routine: true, ..self }
    }

    const fn node_wide(self) -> Self {
        Self { node_wide: true, ..self }
    }

    const fn finding(self, lost_to: &'static str, raised_when: &'static str) -> Self {
        Self { finding: Some(CostFinding { lost_to, raised_when }), ..self }
    }
}

macro_rules! causes {
    ($($variant:ident = $name:literal, $row:expr;)*) => {
        super::named_enum! { Cause { $($variant = $name,)* } }

        const ROWS: &[CauseRow] = &[$($row,)*];
    };
}

causes! {
    Compaction = "compaction", row(Class::Stall(PressureOrEbpf), "#E8590C").node_wide()
        .finding("memory compaction", "Direct compaction cost a workload GPU time.");
    Reclaim = "reclaim", row(Class::Stall(PressureOrEbpf), "#F2B701").node_wide()
        .finding("memory reclaim", "Direct reclaim cost a workload GPU time.");
    Swap = "swap", row(Class::Stall(Pressure), "#C2255C").node_wide()
        .finding("swap", "Waiting for swapped pages cost a workload GPU time.");
    MemoryLimit = "memory_limit", row(Class::Stall(Pressure), "#9C36B5")
        .finding("its memory limit", "Its memory limit cost a workload GPU time. Not raised for one that only streams through clean cache.");
    CpuLimit = "cpu_limit", row(Class::Stall(Nothing), "#1C7ED6")
        .finding("its CPU quota", "Its CPU quota cost a workload GPU time.");
    CpuContention = "cpu_contention", row(Class::Stall(Nothing), "#22B8CF").routine()
        .finding("waiting for a CPU", "Waiting for a CPU cost a workload GPU time, outside its own phases.");
    DiskIo = "disk_io", row(Class::Stall(Pressure), "#8D6E4A").routine()
        .finding("waiting for storage", "Waiting for a local disk cost a workload GPU time, outside its own phases.");
    NetworkStorage = "network_storage", row(Class::Stall(Look), "#0B7285").routine()
        .finding("waiting for network storage", "Waiting for NFS, FUSE, Lustre or another remote mount cost a workload GPU time, outside its own phases.");
    MachinePause = "machine_pause", row(Class::Stall(Nothing), "#E03131").node_wide()
        .finding("machine pauses", "Pauses of the whole machine cost a workload GPU time.");
    Input = "input", row(Class::Job, "#5F5FE0").routine()
        .finding("waiting for its data loader", "The data loader cost a workload GPU time outside its own phases, or a trainer with no GPU waits for it a fifth of the time.");
    Checkpoint = "checkpoint", row(Class::Inside, "#A9E34B").routine()
        .finding("saving checkpoints", "Checkpoints have come twice, and keep a run's GPUs idle a tenth of the time.");
    Compile = "compile", row(Class::Inside, "#DA77F2").routine()
        .finding("compiling again", "A run has compiled three times after its first steps, which keeps its GPUs idle a twentieth of the time.");
    Gc = "gc", row(Class::Inside, "#63E6BE").routine()
        .finding("Python's garbage collector", "Garbage collection keeps a run's GPUs idle a tenth of the time, outside its own phases.");
    HostCode = "host_code", row(Class::Inside, "#FFA94D").routine()
        .finding("its own Python code", "The job's own Python, or launching its kernels, keeps its GPUs idle a tenth of the time, outside its own phases.");
    Peers = "peers", row(Class::Inside, "#74C0FC").routine()
        .finding("waiting in collectives", "GPUs idle in collectives a tenth of the time, outside the run's own phases, and no rank on this node explains it.");
    Stopped = "stopped", row(Class::Job, "#F783AC");
    Unused = "unused", row(Class::Job, "#5C3D99");
    NoWorkload = "no_workload", row(Class::Remainder, "#CED4DA");
    Unexplained = "unexplained", row(Class::Remainder, "#868E96").routine();
}

/// The colour of time that was not lost, beside those of the causes.
pub const BUSY_COLOUR: &str = "#2F9E44";

impl Cause {
    pub const fn row(self) -> CauseRow {
        ROWS[self as usize]
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied()
    }

    pub fn stalls() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|cause| matches!(cause.row().class, Class::Stall(_)))
    }

    pub fn is_inside(self) -> bool {
        self.row().class == Class::Inside
    }

    pub fn can_be_blamed(self) -> bool {
        self.row().class != Class::Remainder
    }

    /// The stalls that can be timed with the means at hand.
    pub fn timeable(has_pressure: bool, has_ebpf: bool) -> Vec<Self> {
        let is_timeable = |cause: &Self| match cause.row().class {
            Class::Stall(Nothing | Look) => true,
            Class::Stall(Pressure) => has_pressure,
            Class::Stall(PressureOrEbpf) => has_pressure || has_ebpf,
            Class::Job | Class::Inside | Class::Remainder => false,
        };
        Self::all().filter(is_timeable).collect()
    }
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
        Cause::all().zip(self.0).filter(|(_, seconds)| *seconds > 0.0)
    }

    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|seconds| seconds * factor))
    }

    pub fn largest(&self) -> Option<(Cause, f64)> {
        self.iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// By how much each cause is longer here than in `other`.
    pub fn beyond(&self, other: &Self) -> Self {
        self.iter().map(|(cause, seconds)| (cause, (seconds - other[cause]).max(0.0))).collect()
    }

    /// Each cause keeps the longer of its two times.
    pub fn raise_to(&mut self, other: Self) {
        other.iter().for_each(|(cause, seconds)| self[cause] = self[cause].max(seconds));
    }

    /// No cause keeps more than `limit`, whatever the others have.
    pub fn each_within(self, limit: f64) -> Self {
        Self(self.0.map(|seconds| seconds.min(limit.max(0.0))))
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
