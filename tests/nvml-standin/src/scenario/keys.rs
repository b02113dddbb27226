//! Every key, its type and its default: an idle, healthy H100 SXM.

use super::value::Kind::{self, *};

/// A key with no default is derived from the GPU's index or from other keys.
pub type Key = (&'static str, Kind, Option<&'static str>);

pub const LINKS: u32 = 18;
pub const SLOTS: u32 = 7;

/// The field ids that `field.ID` may override.
pub const FIELDS: &[u32] = &[
    3, 4, 5, 6, 38, 45, 52, 59, 74, 75, 76, 82, 83, 91, 94, 138, 139, 142, 143, 144, 145, 161, 162,
    163, 165, 208, 211, 215, 221, 230, 251, 252, 253, 269, 270, 271,
];

pub const SYSTEM: &[Key] = &[
    ("init", Success, Some("ok")),
    ("gpus", Number, Some("0")),
    ("driver", Text, Some("580.95.05")),
    ("cuda", Number, Some("13000")),
    ("nvml", Text, None),
    ("missing", Symbols, Some("")),
];

pub const GPU: &[Key] = &[
    ("name", Text, Some("NVIDIA H100 80GB HBM3")),
    ("uuid", Text, None),
    ("pci", Pci, None),
    ("pci_device_id", Number, Some("0x233010de")),
    ("minor", Number, None),
    ("lost", Flag, Some("false")),
    ("persistence", Flag, Some("true")),
    ("utilization", Number, Some("0")),
    ("memory_utilization", Number, Some("0")),
    ("encoder_utilization", Number, Some("0")),
    ("decoder_utilization", Number, Some("0")),
    ("memory_total", Number, Some("85520809984")),
    ("memory_reserved", Number, Some("536870912")),
    ("memory_used", Number, Some("0")),
    ("processes", Processes, Some("")),
    ("graphics_processes", Processes, Some("")),
    ("power_mw", Number, Some("70000")),
    ("power_limit_mw", Number, Some("700000")),
    ("energy_mj", Counter, Some("1000000")),
    ("temperature", Number, Some("32")),
    ("slowdown_temperature", Number, Some("92")),
    ("memory_temperature", Number, Some("38")),
    ("clock.graphics", Number, Some("1980")),
    ("clock.sm", Number, Some("1980")),
    ("clock.memory", Number, Some("2619")),
    ("clock.video", Number, Some("1755")),
    ("max_clock.graphics", Number, Some("1980")),
    ("max_clock.sm", Number, Some("1980")),
    ("max_clock.memory", Number, Some("2619")),
    ("max_clock.video", Number, Some("1755")),
    ("throttle.reasons", Number, None),
    ("throttle.power_ns", Counter, Some("0")),
    ("throttle.sync_boost_ns", Counter, Some("0")),
    ("throttle.sw_thermal_ns", Counter, Some("0")),
    ("throttle.hw_thermal_ns", Counter, Some("0")),
    ("throttle.power_brake_ns", Counter, Some("0")),
    ("ecc.corrected", Counter, Some("0")),
    ("ecc.uncorrected", Counter, Some("0")),
    ("ecc.lifetime_corrected", Counter, Some("0")),
    ("ecc.lifetime_uncorrected", Counter, Some("0")),
    ("remapped.corrected", Number, Some("0")),
    ("remapped.uncorrected", Number, Some("0")),
    ("remapped.pending", Flag, Some("false")),
    ("remapped.failed", Flag, Some("false")),
    ("recovery_action", Number, Some("0")),
    ("pcie.generation", Number, Some("5")),
    ("pcie.max_generation", Number, Some("5")),
    ("pcie.width", Number, Some("16")),
    ("pcie.max_width", Number, Some("16")),
    ("pcie.replays", Counter, Some("0")),
    ("nvlinks", Number, Some("18")),
    ("nvlink_version", Number, Some("4")),
    ("fabric.state", Number, Some("0")),
    ("fabric.status", Number, Some("0")),
    ("fabric.health", Number, Some("0")),
    ("numa_node", Number, Some("unsupported")),
    ("mig", Flag, Some("false")),
    ("gpm", Flag, Some("true")),
    ("gpm.sm_utilization", Float, Some("0")),
    ("gpm.sm_occupancy", Float, Some("0")),
    ("gpm.tensor", Float, Some("0")),
    ("gpm.dram", Float, Some("0")),
    ("gpm.pcie_tx_mib", Float, Some("0")),
    ("gpm.pcie_rx_mib", Float, Some("0")),
    ("gpm.nvlink_tx_mib", Float, Some("0")),
    ("gpm.nvlink_rx_mib", Float, Some("0")),
    ("events", Number, Some("0x1f")),
    ("xid", Number, None),
];

pub const LINK: &[Key] = &[
    ("up", Flag, Some("true")),
    ("asleep", Flag, Some("false")),
    ("tx_kib", Counter, Some("0")),
    ("rx_kib", Counter, Some("0")),
    ("replay_errors", Counter, Some("0")),
    ("recovery_errors", Counter, Some("0")),
    ("crc_flit_errors", Counter, Some("0")),
    ("crc_data_errors", Counter, Some("0")),
    ("ecc_errors", Counter, Some("0")),
    ("receive_errors", Counter, Some("0")),
    ("integrity_errors", Counter, Some("0")),
    ("symbol_errors", Counter, Some("0")),
];

pub const SLOT: &[Key] = &[
    ("gpu_instance", Number, Some("error:NOT_FOUND")),
    ("compute_instance", Number, Some("0")),
    ("name", Text, Some("NVIDIA H100 80GB HBM3 MIG 1g.10gb")),
    ("uuid", Text, None),
    ("memory_total", Number, Some("10468982784")),
    ("memory_reserved", Number, Some("0")),
    ("memory_used", Number, Some("0")),
    ("processes", Processes, Some("")),
    ("graphics_processes", Processes, Some("")),
];
