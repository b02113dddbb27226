//! The table of every kind of finding.

use serde::{Deserialize, Serialize};

use super::cause::Cause;

macro_rules! kinds {
    ($($variant:ident = $id:literal, $severity:literal, $when:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(into = "&str", try_from = "String")]
        pub enum Kind {
            /// A cause cost a workload time. The cause's own row describes it.
            Cost(Cause),
            $($variant,)*
        }

        impl Kind {
            pub fn all() -> impl Iterator<Item = Self> {
                let costs = Cause::all().filter(|cause| cause.row().finding.is_some());
                costs.map(Self::Cost).chain([$(Self::$variant,)*])
            }

            pub const fn name(self) -> &'static str {
                match self {
                    Self::Cost(cause) => cause.name(),
                    $(Self::$variant => $id,)*
                }
            }

            /// Its severity and when it is raised, in words.
            pub fn description(self) -> (&'static str, &'static str) {
                match self {
                    Self::Cost(cause) => (
                        if cause.is_inside() { "warning" } else { "info or warning" },
                        cause.row().finding.map_or("", |words| words.raised_when),
                    ),
                    $(Self::$variant => ($severity, $when),)*
                }
            }
        }
    };
}

kinds! {
    GpuLost = "gpu_lost", "critical", "The driver reports a GPU lost, or no longer lists it.";
    GpuMissing = "gpu_missing", "warning or critical", "The node has fewer GPUs than `gpu.expected`, or NVML lists fewer than the PCI bus has. A warning for exactly seven SXM GPUs.";
    GpuDriver = "gpu_driver", "critical", "The kernel driver is not loaded, does not match the library, or fails to start.";
    GpuSilent = "gpu_silent", "critical", "The driver, or one GPU, has given no reading for 2 minutes with no job running, or for 30 under one.";
    GpuUnreadable = "gpu_unreadable", "warning", "The driver gives an error for some of a GPU's readings.";
    GpuXid = "gpu_xid", "by class", "Critical from a reset- or reboot-class Xid until the repair. A warning for a day after a contained or degraded one, and info for an hour after any other.";
    GpuRecovery = "gpu_recovery", "warning or critical", "The driver asks for a recovery action. Stopping peer-to-peer traffic is a warning.";
    GpuMemoryErrors = "gpu_memory_errors", "warning or critical", "Uncorrected ECC errors or a pending row remap. Critical with both, or when a remap has failed.";
    GpuHot = "gpu_hot", "warning or critical", "A GPU is at its slowdown temperature, which is critical if it stays so while idle. Or it has idled within 10 °C of that for 5 minutes, or its memory is at 105 °C.";
    GpuFabric = "gpu_fabric", "by state", "Fabric Manager is gone, or a GPU has not joined the NVSwitch fabric or calls it unhealthy. A warning if its capacity is limited, and info while the node boots.";
    NvlinkDown = "nvlink_down", "critical", "An SXM GPU has no NVLink up, or fewer than its siblings or than it had.";
    NvswitchError = "nvswitch_error", "info or critical", "Critical from a fatal SXid until the repair. Info for an hour after any other.";
    PcieError = "pcie_error", "warning or critical", "A fatal PCIe error at a GPU or a bridge above it, until the repair. A warning for a day at another device, and for an hour if a GPU could not recover from a lesser one.";
    LinkErrors = "link_errors", "warning", "In 10 minutes an NVLink had to recover, or NVLink errors or PCIe replays rose by 100.";
    RdmaPortDown = "rdma_port_down", "critical", "An InfiniBand, RoCE or EFA port has worked in this boot, and is not active now.";
    RdmaPortDegraded = "rdma_port_degraded", "info or warning", "A port is cabled but not active, flaps, has cable errors, or is slower than its siblings or than it was. Info if an error counter is full.";
    CableError = "cable_error", "warning", "For a day after a ConnectX adapter logged a cable error, or until a cable is plugged in.";
    NfsOutage = "nfs_outage", "info or warning", "For an hour after the kernel logged that an NFS server does not respond. Info once it is back.";
    HungTask = "hung_task", "warning", "For an hour after the kernel logged a task that was stuck.";
    CpuLockup = "cpu_lockup", "warning", "For an hour after a soft or hard lockup.";
    DiskReadOnly = "disk_read_only", "warning", "A file system refuses writes after an error, until it is mounted again.";
    DiskFull = "disk_full", "warning", "A local disk on which a workload has a file open for writing has under 5% and under 100 GiB left, or no inodes.";
    Stopped = "stopped", "warning", "A rank that holds a GPU is stopped by a signal, or frozen.";
    GpuStarved = "gpu_starved", "warning", "Utilization falls from high to low at least every 10 s, and 15% of the time is idle with no measured cause.";
    GpuWaiting = "gpu_waiting", "info", "For a quarter of the last minute, a workload's GPUs [spun](waits.md#busy-is-not-working), and no rank on this node explains it.";
    ProbableHang = "probable_hang", "warning", "Every busy GPU of a run has [spun](waits.md#busy-is-not-working), by every sign, for `findings.hang_after`. Or its steps have stopped under idle GPUs for five times as long, and its stacks are not sampled.";
    Hang = "hang", "warning", "No step or batch has finished for `findings.hang_after`, while the GPUs spin or the ranks stay in one place. Five times as long if they may be [at work](fleet.md#hangs).";
    SlowRank = "slow_rank", "warning", "The others [wait for one rank](fleet.md#slow-ranks): its work takes 15% longer, it waits for its loader three times as much, or it alone does not spin.";
    UnevenWork = "uneven_work", "info", "Ranks wait for the slowest, but that is another one from step to step, several alike, or a pipeline's stage.";
    StepRateFell = "step_rate_fell", "warning", "For 30 s, steps have taken a fifth longer than the run's own good pace, counted by batch. Not if its GPUs work as hard as before.";
    LoaderMemory = "loader_memory", "warning", "A run's loader workers have grown steadily, and at that rate will meet its memory limit or the node's.";
    GpuHeldIdle = "gpu_held_idle", "warning", "A workload has held a GPU that ran nothing for `findings.idle_after`.";
    GpuUnused = "gpu_unused", "warning", "Slurm or the kubelet gave a workload a GPU, and no process has been on it for `findings.idle_after`.";
    GpuMemoryLeft = "gpu_memory_left", "warning", "An idle GPU has 1 GiB allocated that no process accounts for. Not where its memory is a NUMA node.";
    GpuShared = "gpu_shared", "info", "Several workloads compute on one GPU that is not split with MIG. Graphics processes do not count.";
    GpuThrottled = "gpu_throttled", "warning", "Heat or the power brake slowed a GPU for a tenth of the last minute, or its clock under load is 15% below its siblings' in the same workload. Power capping alone is normal.";
    LinkDegraded = "link_degraded", "warning", "PCIe is narrower, or under load slower, than its siblings' or than it was. Or NVLinks are down where a machine might be built so.";
    TooFewCpus = "too_few_cpus", "warning", "A run has fewer CPUs than ranks, or fewer than two a rank while its GPUs idle.";
    NumaFar = "numa_far", "warning", "A rank may use none of the CPUs next to its GPU.";
    PoolFragmented = "pool_fragmented", "info or warning", "Allocations fail while 5% of the GPU is free only in split blocks. Info when the pool is 90% of the GPU and a fifth is split.";
    AllocatorRetries = "allocator_retries", "warning", "After its warm-up, the allocator had to free its cache and retry twice in ten minutes.";
    LowHeadroom = "low_headroom", "warning", "After the warm-up, live tensors reached 95% of the GPU memory that the process may use.";
    MemoryGrowth = "memory_growth", "warning", "The least allocated memory rose through every quarter of the last minutes, by 1% of the GPU in all, and the peak or the pool rose too.";
    EmptyCache = "empty_cache", "warning", "The pool gives memory back to the driver on every step.";
    OomSurvived = "oom_survived", "info", "A process that still runs has had a GPU OOM.";
    AllocatorSetting = "allocator_setting", "warning", "A PyTorch allocator variable or a Paddle flag is invalid, ignored or inert for the version in use.";
    SettingDrift = "setting_drift", "info or warning", "A setting differs from the policy. Only info until a policy is chosen.";
    SettingContested = "setting_contested", "warning", "The enforcer has stopped reverting a setting that something keeps changing.";
    RevertFailed = "revert_failed", "warning", "The enforcer could not revert a setting that is still drifted.";
    Held = "held", "info", "A hold is on, or a rollback has paused reverting.";
    ShmSmall = "shm_small", "warning", "The node's or a workload's `/dev/shm` is under 1 GiB and under a quarter of memory.";
    ShmFull = "shm_full", "warning", "The node's or a workload's `/dev/shm` is 90% full.";
    MemoryLow = "memory_low", "warning", "Under 3% of the node's memory is available. Page cache counts as available.";
    Swapping = "swapping", "info", "Over 1 MiB a second is being read back from swap.";
    OomKills = "oom_kills", "info", "The kernel has killed a process for lack of memory since boot. It names the last, and whose limit it met.";
    SourceFailed = "source_failed", "info or warning", "A source of readings has failed or stopped answering. Info while it is only slow to start.";
}

impl Kind {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        kind.name()
    }
}

impl TryFrom<String> for Kind {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::from_name(&name).ok_or("unknown kind of finding")
    }
}
