//! Everything that was read since the last frame, raw. All that steadyd concludes comes from these.
//!
//! A recording stores frames under these field names, down to the last type inside. A new field
//! needs a default, and an old one keeps its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gpu::GpuEvent;
use super::host::{OwnUsage, Wakeups};
use super::look::{Look, NfsMount};
use super::rdma::{PortReading, SocketBytes};
use super::setting::Settings;
use super::source::Source;
use super::state::Maintenance;
use super::tick::Tick;
use super::time::{Moment, Wall};
use super::training::{Receipt, Received};
use super::trouble::TroubleReport;
use super::xid::XidReport;

/// Each list has what came since the last frame, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub at: Moment,
    /// Every source has answered, or timed out, at least once.
    pub ready: bool,
    pub sources: Vec<Source>,
    pub ticks: Vec<Arc<Tick>>,
    /// Whether the latest tick, of this frame or an earlier one, is still fresh.
    pub has_fresh_tick: bool,
    pub looks: Vec<Look>,
    /// The latest reading, if it is fresh.
    pub nfs: Arc<[NfsMount]>,
    pub wakeups: Option<Wakeups>,
    pub gpu_events: Vec<GpuEvent>,
    pub xids: Vec<XidReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub troubles: Vec<TroubleReport>,
    /// `None` when they have not changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<Vec<Arc<PortReading>>>,
    /// Only on a node with RDMA ports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub socket_bytes: Option<SocketBytes>,
    pub messages: Vec<Received>,
    /// Since the start.
    pub receipts: BTreeMap<Receipt, u64>,
    pub node: NodeFacts,
    /// `None` when they have not changed.
    pub settings: Option<Arc<Settings>>,
    pub maintenance: Maintenance,
    pub own: Option<OwnUsage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    /// Whether steadyd itself runs in a container.
    pub in_container: bool,
    /// False inside a container or job that may have been given only some of the GPUs.
    pub sees_every_gpu: bool,
    pub uptime: Option<f64>,
    pub booted_at: Option<Wall>,
    /// Some process uses CUDA. This can be seen while NVML is silent.
    pub runs_cuda: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switches: Option<Switches>,
}

impl NodeFacts {
    /// For five minutes, the managers of NVLink and InfiniBand may still be setting links up.
    pub fn is_booting(&self) -> bool {
        self.uptime.is_some_and(|seconds| seconds < 300.0)
    }
}

/// The NVSwitches on the PCI bus.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switches {
    pub count: u32,
    /// Whether Fabric Manager runs. `None` where the host's processes cannot be seen.
    pub has_manager: Option<bool>,
}
