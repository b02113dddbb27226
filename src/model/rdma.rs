//! InfiniBand, RoCE and EFA ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub const MAX_PORTS: usize = 64;

super::named_enum! {
    /// Errors and congestion are named as in a metric's label.
    PortCounter {
        Transmitted = "transmitted",
        Received = "received",
        Downs = "downs",
        Symbol = "symbol",
        LinkRecovery = "link_recovery",
        Receive = "receive",
        LinkIntegrity = "link_integrity",
        BufferOverrun = "buffer_overrun",
        TransmitDiscard = "transmit_discard",
        Sequence = "sequence",
        AckTimeout = "ack_timeout",
        GaveUp = "gave_up",
        Dropped = "dropped",
        Retransmitted = "retransmitted",
        TransmitWait = "transmit_wait",
        CnpHandled = "cnp_handled",
        CnpSent = "cnp_sent",
    }
}

impl PortCounter {
    /// Those that point at this port's own cable. Loss and timeouts may be any peer's or switch's.
    pub const PHYSICAL: [Self; 5] =
        [Self::Symbol, Self::LinkRecovery, Self::Receive, Self::LinkIntegrity, Self::BufferOverrun];
    pub const LOSS: [Self; 6] = [
        Self::TransmitDiscard,
        Self::Sequence,
        Self::AckTimeout,
        Self::GaveUp,
        Self::Dropped,
        Self::Retransmitted,
    ];
    pub const CONGESTION: [Self; 3] = [Self::TransmitWait, Self::CnpHandled, Self::CnpSent];
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortName {
    pub device: String,
    pub number: u32,
}

impl std::fmt::Display for PortName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.device, self.number)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The kernel's words, as in `ACTIVE` and `LinkUp`.
    pub state: String,
    pub physical_state: String,
    /// Gigabits a second.
    pub rate: Option<f32>,
    /// For a RoCE port that is down: whether its network interface is switched on, and has had a
    /// carrier in this boot. Boot scripts try each interface, and switch the unused ones off again.
    pub had_carrier: Option<bool>,
}

impl Link {
    pub fn is_up(&self) -> bool {
        matches!(&*self.state, "ACTIVE" | "ACTIVE_DEFER")
    }

    /// Its cable works, and no subnet manager has finished setting it up.
    pub fn awaits_its_manager(&self) -> bool {
        matches!(&*self.state, "INIT" | "ARMED")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortReading {
    pub name: PortName,
    /// The adapter's part number, or its PCI id. Empty if it has neither.
    pub model: String,
    pub link_layer: String,
    /// `None` when it cannot be read, or not in time.
    pub link: Option<Link>,
    /// `None` for one that is full, and so counts no more.
    pub counters: BTreeMap<PortCounter, Option<u64>>,
}

impl PortReading {
    pub fn count(&self, counter: PortCounter) -> Option<u64> {
        *self.counters.get(&counter)?
    }

    /// Its rate, while it is up. A port that is down shows a default.
    pub fn rate(&self) -> Option<f32> {
        self.link.as_ref().filter(|link| link.is_up())?.rate
    }
}

/// A port, with what has been seen of it before.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub reading: Arc<PortReading>,
    /// In this boot.
    pub has_worked: bool,
    pub best_rate: f32,
    /// In the last `DROPS_SECONDS`.
    pub recent_drops: f64,
    /// Each of `PortCounter::PHYSICAL`, in the last `ERRORS_SECONDS`.
    pub recent_errors: [f64; PortCounter::PHYSICAL.len()],
}

impl Port {
    pub const DROPS_SECONDS: f64 = 12.0 * 3600.0;
    pub const ERRORS_SECONDS: f64 = 3600.0;
}

/// What went through the kernel's network stack since steadyd started, which RDMA bypasses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SocketBytes {
    /// Both sent and received by the busiest interface.
    pub exchanged: u64,
    /// Sent by IP over InfiniBand, which its port counts too.
    pub over_infiniband: u64,
}
