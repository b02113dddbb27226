//! The numbers read from a GPU, in base units, and the values that each can plausibly have.

use super::reading::{Gap, Reading};

super::named_enum! {
    /// A group of NVML calls: the unit of timing, and of what a hang or a crash costs.
    Call {
        Identity = "identity",
        Memory = "memory",
        Utilization = "utilization",
        Power = "power",
        Temperature = "temperature",
        Clocks = "clocks",
        Activity = "activity",
        Video = "video",
        Pcie = "pcie",
        Health = "health",
        Nvlink = "nvlink",
        Fabric = "fabric",
        Persistence = "persistence",
        Mig = "mig",
        Processes = "processes",
        Graphics = "graphics",
        Events = "events",
    }
}

macro_rules! measures {
    ($($variant:ident = $text:literal, $call:ident, $range:expr;)*) => {
        super::named_enum! { Measure { $($variant = $text,)* } }

        impl Measure {
            pub const fn call(self) -> Call {
                match self { $(Self::$variant => Call::$call,)* }
            }

            fn plausible(self) -> std::ops::RangeInclusive<f64> {
                match self { $(Self::$variant => $range,)* }
            }
        }
    };
}

const MEMORY_LIMIT: f64 = (1_u64 << 44) as f64;
/// Just under the all-ones value that drivers use for "unavailable" in a 32-bit counter.
const COUNT_LIMIT: f64 = 4e9;
const THIRTY_YEARS: f64 = 1e9;

measures! {
    MemoryTotal = "memory_total", Memory, 1.0..=MEMORY_LIMIT;
    MemoryUsed = "memory_used", Memory, 0.0..=MEMORY_LIMIT;
    MemoryFree = "memory_free", Memory, 0.0..=MEMORY_LIMIT;
    MemoryReserved = "memory_reserved", Memory, 0.0..=MEMORY_LIMIT;
    Utilization = "utilization", Utilization, 0.0..=1.0;
    MemoryUtilization = "memory_utilization", Utilization, 0.0..=1.0;
    EncoderUtilization = "encoder_utilization", Video, 0.0..=1.0;
    DecoderUtilization = "decoder_utilization", Video, 0.0..=1.0;
    Power = "power", Power, 0.0..=5000.0;
    PowerLimit = "power_limit", Power, 1.0..=5000.0;
    Energy = "energy", Power, 0.0..=5000.0 * THIRTY_YEARS;
    Temperature = "temperature", Temperature, 0.0..=150.0;
    SlowdownTemperature = "slowdown_temperature", Health, 60.0..=150.0;
    SmClock = "sm_clock", Clocks, 0.0..=2e10;
    MemoryClock = "memory_clock", Clocks, 0.0..=1e11;
    SmActivity = "sm_activity", Activity, 0.0..=1.0;
    SmOccupancy = "sm_occupancy", Activity, 0.0..=1.0;
    TensorActivity = "tensor_activity", Activity, 0.0..=1.0;
    DramActivity = "dram_activity", Activity, 0.0..=1.0;
    PcieTransmit = "pcie_transmit", Activity, 0.0..=1e13;
    PcieReceive = "pcie_receive", Activity, 0.0..=1e13;
    PcieGeneration = "pcie_generation", Pcie, 1.0..=10.0;
    PcieMaxGeneration = "pcie_max_generation", Pcie, 1.0..=10.0;
    PcieWidth = "pcie_width", Pcie, 1.0..=32.0;
    PcieMaxWidth = "pcie_max_width", Pcie, 1.0..=32.0;
    PcieReplays = "pcie_replays", Pcie, 0.0..=COUNT_LIMIT;
    SmMaxClock = "sm_max_clock", Health, 1.0..=2e10;
    // A card without this sensor reports 0.
    MemoryTemperature = "memory_temperature", Health, 1.0..=150.0;
    ThrottlePowerCap = "throttle_power_cap", Health, 0.0..=THIRTY_YEARS;
    ThrottleSyncBoost = "throttle_sync_boost", Health, 0.0..=THIRTY_YEARS;
    ThrottleThermal = "throttle_thermal", Health, 0.0..=THIRTY_YEARS;
    ThrottleHardwareThermal = "throttle_hardware_thermal", Health, 0.0..=THIRTY_YEARS;
    ThrottlePowerBrake = "throttle_power_brake", Health, 0.0..=THIRTY_YEARS;
    EccCorrected = "ecc_corrected", Health, 0.0..=1e15;
    EccUncorrected = "ecc_uncorrected", Health, 0.0..=COUNT_LIMIT;
    RemappedCorrectable = "remapped_correctable", Health, 0.0..=1e6;
    RemappedUncorrectable = "remapped_uncorrectable", Health, 0.0..=1e6;
    RemapPending = "remap_pending", Health, 0.0..=1.0;
    RemapFailed = "remap_failed", Health, 0.0..=1.0;
    RecoveryAction = "recovery_action", Health, 0.0..=16.0;
    NvlinksUp = "nvlinks_up", Nvlink, 0.0..=64.0;
    NvlinksDown = "nvlinks_down", Nvlink, 0.0..=64.0;
    NvlinkTransmit = "nvlink_transmit", Nvlink, 0.0..=1e21;
    NvlinkReceive = "nvlink_receive", Nvlink, 0.0..=1e21;
    NvlinkCrcErrors = "nvlink_crc_errors", Nvlink, 0.0..=1e15;
    NvlinkReplayErrors = "nvlink_replay_errors", Nvlink, 0.0..=1e15;
    NvlinkRecoveryErrors = "nvlink_recovery_errors", Nvlink, 0.0..=1e15;
    NvlinkReceiveErrors = "nvlink_receive_errors", Nvlink, 0.0..=1e15;
    NvlinkIntegrityErrors = "nvlink_integrity_errors", Nvlink, 0.0..=1e15;
    NvlinkSymbolErrors = "nvlink_symbol_errors", Nvlink, 0.0..=1e15;
    FabricState = "fabric_state", Fabric, 1.0..=3.0;
    FabricStatus = "fabric_status", Fabric, 0.0..=999.0;
    FabricHealth = "fabric_health", Fabric, 1.0..=3.0;
    Persistence = "persistence", Persistence, 0.0..=1.0;
    MigEnabled = "mig_enabled", Mig, 0.0..=1.0;
}

impl Measure {
    pub fn check(self, value: f64) -> Reading<f64> {
        if self.plausible().contains(&value) {
            Ok(value)
        } else {
            Err(Gap::Failed("the driver gave an implausible value".into()))
        }
    }
}

/// Each reason for slowed clocks, by its label. An idle GPU is not throttled.
pub const THROTTLE_REASONS: [(&str, Measure); 5] = [
    ("power_cap", Measure::ThrottlePowerCap),
    ("sync_boost", Measure::ThrottleSyncBoost),
    ("thermal", Measure::ThrottleThermal),
    ("hardware_thermal", Measure::ThrottleHardwareThermal),
    ("power_brake", Measure::ThrottlePowerBrake),
];

/// Each kind of NVLink error, by its label. Blackwell has the last four, and earlier GPUs the first three.
pub const NVLINK_ERRORS: [(&str, Measure); 6] = [
    ("crc", Measure::NvlinkCrcErrors),
    ("replay", Measure::NvlinkReplayErrors),
    ("recovery", Measure::NvlinkRecoveryErrors),
    ("receive", Measure::NvlinkReceiveErrors),
    ("integrity", Measure::NvlinkIntegrityErrors),
    ("symbol", Measure::NvlinkSymbolErrors),
];

impl Call {
    pub fn measures(self) -> impl Iterator<Item = Measure> {
        Measure::ALL.iter().copied().filter(move |measure| measure.call() == self)
    }

    /// Seconds between two such calls. The driver has one lock, and polling it stalls jobs.
    pub const fn period(self) -> f64 {
        match self {
            Self::Processes => 2.0,
            Self::Temperature | Self::Pcie | Self::Health | Self::Persistence => 5.0,
            Self::Nvlink | Self::Fabric | Self::Mig | Self::Graphics | Self::Video => 10.0,
            _ => 0.0,
        }
    }
}
