//! The latest fresh reading of every source, at one moment.

use std::sync::Arc;

use super::finding::Kind;
use super::gpu::Gpus;
use super::host::{Host, OwnUsage, Wakeups};
use super::policy::Policy;
use super::reading::Source;
use super::setting::Settings;
use super::state::Maintenance;
use super::xid::XidCount;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    /// For durations: never jumps.
    pub monotonic: f64,
    /// Unix time, for showing only.
    pub wall: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Whether steadyd itself runs in a container.
    pub in_container: bool,
    /// False inside a container or job that may have been given only some of the GPUs.
    pub sees_every_gpu: bool,
    pub uptime: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub at: Moment,
    pub sources: Vec<Source>,
    pub host: Host,
    pub wakeups: Option<Wakeups>,
    pub gpus: Gpus,
    pub xids: Vec<XidCount>,
    pub own: Option<OwnUsage>,
    pub node: Node,
    pub settings: Arc<Settings>,
    pub maintenance: Maintenance,
    pub policy: Policy,
    pub muted: Vec<Kind>,
}

impl Snapshot {
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }
}
