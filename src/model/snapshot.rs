//! The latest fresh reading of every source, at one moment.

use super::gpu::Gpus;
use super::host::{Host, OwnUsage, Wakeups};
use super::reading::Source;
use super::xid::XidCount;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    /// For durations: never jumps.
    pub monotonic: f64,
    /// Unix time, for showing only.
    pub wall: f64,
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
}

impl Snapshot {
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }
}
