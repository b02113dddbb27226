//! Findings, and the table of every kind there is.

use serde::{Deserialize, Serialize};

super::named_enum! {
    Severity {
        Info = "info",
        Warning = "warning",
        /// A GPU is unfit for work.
        Critical = "critical",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub severity: Severity,
    /// What it is about: a GPU, a setting, a workload, a source or the node.
    pub subject: String,
    pub summary: String,
    pub evidence: String,
    /// One step a line: first one that needs no root, where there is one, then one that lasts.
    pub fix: String,
}

macro_rules! kinds {
    ($($variant:ident = $id:literal, $severity:literal, $when:literal;)*) => {
        super::named_enum! { Kind { $($variant = $id,)* } }

        impl Kind {
            /// Its severity and when it is raised, in words.
            pub const fn description(self) -> (&'static str, &'static str) {
                match self { $(Self::$variant => ($severity, $when),)* }
            }
        }
    };
}

kinds! {
    GpuLost = "gpu_lost", "critical", "The driver reports a GPU lost, or no longer lists it.";
    GpuMissing = "gpu_missing", "critical", "The PCI bus has more NVIDIA GPUs than NVML lists. Not judged inside a container or job that sees only some.";
    GpuDriver = "gpu_driver", "critical", "The kernel driver is not loaded, or does not match the library.";
    GpuXid = "gpu_xid", "by class", "Critical from a reset- or reboot-class Xid until the reset. A warning for a day after a contained error, and info for an hour after any other.";
    GpuRecovery = "gpu_recovery", "critical", "The driver asks for a reset, a reboot or a drain.";
    GpuMemoryErrors = "gpu_memory_errors", "warning or critical", "Uncorrected ECC errors or a pending row remap. Critical when a remap has failed.";
    SettingDrift = "setting_drift", "info or warning", "A setting differs from the policy. Only info until a policy is chosen.";
    SettingContested = "setting_contested", "warning", "The enforcer has stopped reverting a setting that something keeps changing.";
    RevertFailed = "revert_failed", "warning", "The enforcer could not revert a setting that is still drifted.";
    Held = "held", "info", "A hold is on, or a rollback has paused reverting.";
    ShmSmall = "shm_small", "warning", "`/dev/shm` is under 1 GiB and under a quarter of memory.";
    ShmFull = "shm_full", "warning", "`/dev/shm` is 90% full.";
    MemoryLow = "memory_low", "warning", "Under 3% of the node's memory is available. Page cache counts as available.";
    Swapping = "swapping", "info", "Over 1 MiB a second is being read back from swap.";
    OomKills = "oom_kills", "info", "The kernel has killed a process for lack of memory since boot.";
    SourceFailed = "source_failed", "info or warning", "A source of readings has failed or stopped answering. Info while it is only slow to start.";
}

impl Finding {
    pub fn new(
        kind: Kind,
        severity: Severity,
        subject: impl ToString,
        summary: impl ToString,
    ) -> Self {
        Self {
            id: kind.name().into(),
            severity,
            subject: subject.to_string(),
            summary: summary.to_string(),
            evidence: String::new(),
            fix: String::new(),
        }
    }

    pub fn evidence(self, evidence: impl ToString) -> Self {
        Self { evidence: evidence.to_string(), ..self }
    }

    /// Adds a step to the fix.
    pub fn fix(mut self, step: impl AsRef<str>) -> Self {
        if !self.fix.is_empty() {
            self.fix.push('\n');
        }
        self.fix.push_str(step.as_ref());
        self
    }
}

/// Puts the worst first, keeps one finding for each kind and subject, and drops muted kinds.
pub fn arrange(findings: &mut Vec<Finding>, muted: &[Kind]) {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| {
        !muted.iter().any(|kind| kind.name() == finding.id)
            && seen.insert((finding.id.clone(), finding.subject.clone()))
    });
}
