//! Every source of readings, and how one is doing.

use serde::{Deserialize, Serialize};

use super::host::{Host, host_sources};
use super::reading::{Gap, Problem, State};

macro_rules! source_ids {
    ($($(#[$meta:meta])* $id:ident = $name:literal, $shows:literal;)*) => {
        super::named_enum! {
            /// In the order in which they are listed.
            SourceId { $($(#[$meta])* $id = $name,)* }
        }

        impl SourceId {
            /// What cannot be seen without it.
            pub const fn shows(self) -> &'static str {
                match self { $(Self::$id => $shows,)* }
            }
        }
    };
}

macro_rules! with_the_other_sources {
    ($($id:ident = $name:literal, $field:ident: $reading:ident from $collector:ident, $shows:literal;)*) => {
        source_ids! {
            $($id = $name, $shows;)*
            Probe = "probe", "probe";
            Gpu = "gpu", "GPUs";
            KernelLog = "kmsg", "Xids and other faults in the kernel log";
            Rdma = "rdma", "RDMA ports";
            Workloads = "workloads", "Workloads' details";
            Allocations = "allocations", "Which jobs were given which GPUs";
            Nfs = "nfs", "NFS round-trip times";
            Ebpf = "ebpf", "Single stalls (eBPF)";
            Reporter = "reporter", "reporter";
            Settings = "settings", "settings";
            /// Only says what steadyd's own container lacks.
            Host = "host", "The host, from this container";
            State = "state", "The enforcer's state";
            History = "history", "History on disk";
            /// For `check`, which also asks the daemon.
            Daemon = "daemon", "daemon";
            /// One that a later release has added.
            #[serde(other)]
            Unknown = "unknown", "unknown";
        }

        impl Source {
            pub fn of_host(host: &Host, age_seconds: f64) -> impl Iterator<Item = Self> {
                [$(Self::new(SourceId::$id, host.$field.as_ref().err(), age_seconds),)*].into_iter()
            }
        }
    };
}

host_sources!(with_the_other_sources);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(rename = "name")]
    pub id: SourceId,
    pub state: State,
    /// Why the state is not `ok`.
    pub reason: Option<String>,
    pub problem: Option<Problem>,
    /// Time since the source last answered, with a value or with an error.
    pub age_seconds: f64,
}

impl Source {
    pub fn new(id: SourceId, gap: Option<&Gap>, age_seconds: f64) -> Self {
        Self {
            id,
            state: gap.map_or(State::Ok, Gap::state),
            reason: gap.map(|gap| gap.reason().to_owned()),
            problem: match gap {
                Some(Gap::Known(problem)) => Some(*problem),
                _ => None,
            },
            age_seconds,
        }
    }
}
