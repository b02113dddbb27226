//! Xids, the NVIDIA driver's error codes, and the PCI addresses that they are reported for.

use serde::{Deserialize, Serialize};

use super::time::{Monotonic, Wall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
}

impl PciAddress {
    /// Reads `domain:bus:device[.function]`. The kernel log and NVML pad and case it differently.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.').next()?.split(':');
        let address = Self {
            domain: u32::from_str_radix(parts.next()?, 16).ok()?,
            bus: u8::from_str_radix(parts.next()?, 16).ok()?,
            device: u8::from_str_radix(parts.next()?, 16).ok()?,
        };
        parts.next().is_none().then_some(address)
    }
}

impl std::fmt::Display for PciAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.0", self.domain, self.bus, self.device)
    }
}

super::named_enum! {
    XidClass {
        Application = "application",
        Consequence = "consequence",
        Notice = "notice",
        Contained = "contained",
        Reset = "reset",
        Reboot = "reboot",
        Unclassified = "unclassified",
    }
}

pub const FALLEN_OFF_THE_BUS: u32 = 79;

impl XidClass {
    pub fn of(xid: u32) -> Self {
        match xid {
            8 | 11 | 13 | 25 | 31 | 32 | 43 | 68 | 69 => Self::Application,
            45 => Self::Consequence,
            63 | 92 | 154 => Self::Notice,
            94 => Self::Contained,
            46 | 48 | 62 | 64 | 74 | 95 | 109 | 110 | 119 | 120 | 136 | 140 | 143 | 155 | 156
            | 158 => Self::Reset,
            FALLEN_OFF_THE_BUS => Self::Reboot,
            _ => Self::Unclassified,
        }
    }

    /// How many pairs of GPU and code may be kept before one of this class is dropped. Worse
    /// classes have more room, so that a flood cannot hide them.
    pub fn room(self) -> usize {
        match self {
            Self::Unclassified => 256,
            Self::Reset | Self::Reboot => 768,
            _ => 512,
        }
    }

    pub fn needs_repair(self) -> bool {
        matches!(self, Self::Reset | Self::Reboot)
    }
}

/// An Xid, or something that ends the need for a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum XidEvent {
    Xid(PciAddress, u32),
    /// The driver was loaded, which resets every GPU.
    DriverLoaded,
    /// This GPU needs no recovery any more.
    Recovered(PciAddress),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum XidOrigin {
    KernelLog,
    Nvml,
    /// Counted before a recording began.
    Earlier {
        repaired: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct XidReport {
    pub at: Monotonic,
    pub origin: XidOrigin,
    pub event: XidEvent,
    /// In a flood, one report stands for several, and has the time of the last.
    pub times: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct XidCount {
    pub pci: PciAddress,
    pub xid: u32,
    pub count: u64,
    pub last_seen: Wall,
    /// It calls for a reset or a reboot, and none has been seen since.
    pub unrepaired: bool,
}
