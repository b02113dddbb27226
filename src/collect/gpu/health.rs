//! The readings that change slowly: throttling, ECC, row remapping and links.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, PerformancePolicy};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id::*;

use super::raw;
use super::results::{Results, hertz};
use crate::model::gpu::Driver;
use crate::model::measure::{Call, Measure};

const NANOSECONDS: f64 = 1e9;
const ALL_LINKS: u32 = u32::MAX;
const MAX_LINKS: u32 = 36;

/// Reads `(measure, field, scope, units in one base unit)` rows in one call.
fn read_fields(device: &Device<'_>, rows: &[(Measure, u32, u32, f64)], out: &mut Results) {
    let wanted: Vec<_> = rows.iter().map(|(_, field, scope, _)| (*field, *scope)).collect();
    match raw::fields(device, &wanted) {
        Ok(values) => {
            for ((measure, .., per_unit), value) in rows.iter().zip(values) {
                out.scaled(*measure, value, *per_unit);
            }
        }
        Err(error) => out.fail(rows.iter().map(|(measure, ..)| *measure), &error),
    }
}

pub fn health(device: &Device<'_>, driver: &Driver, out: &mut Results) {
    // Driver 580.82 moved these three fields from 251 to 269.
    let moved =
        if driver.release().is_some_and(|release| release >= (580, 82)) { 269 } else { 251 };
    let rows = [
        (Measure::MemoryTemperature, NVML_FI_DEV_MEMORY_TEMP, 0, 1.0),
        (Measure::ThrottlePowerCap, NVML_FI_DEV_PERF_POLICY_POWER, 0, NANOSECONDS),
        (Measure::ThrottleSyncBoost, NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, 0, NANOSECONDS),
        (Measure::ThrottleThermal, moved, 0, NANOSECONDS),
        (Measure::ThrottleHardwareThermal, moved + 1, 0, NANOSECONDS),
        (Measure::ThrottlePowerBrake, moved + 2, 0, NANOSECONDS),
        (Measure::EccCorrected, NVML_FI_DEV_ECC_SBE_VOL_TOTAL, 0, 1.0),
        (Measure::EccUncorrected, NVML_FI_DEV_ECC_DBE_VOL_TOTAL, 0, 1.0),
        (Measure::RemappedCorrectable, NVML_FI_DEV_REMAPPED_COR, 0, 1.0),
        (Measure::RemappedUncorrectable, NVML_FI_DEV_REMAPPED_UNC, 0, 1.0),
        (Measure::RemapPending, NVML_FI_DEV_REMAPPED_PENDING, 0, 1.0),
        (Measure::RemapFailed, NVML_FI_DEV_REMAPPED_FAILURE, 0, 1.0),
        (Measure::RecoveryAction, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0, 1.0),
    ];
    read_fields(device, &rows, out);
    for (measure, policy) in [
        (Measure::ThrottlePowerCap, PerformancePolicy::Power),
        (Measure::ThrottleThermal, PerformancePolicy::Thermal),
    ] {
        if out.take_unsupported(measure) {
            let time = device.violation_status(policy).map(|time| time.violation_time as f64);
            out.scaled(measure, time, NANOSECONDS);
        }
    }
    for (measure, kind) in [
        (Measure::EccCorrected, MemoryError::Corrected),
        (Measure::EccUncorrected, MemoryError::Uncorrected),
    ] {
        if out.take_unsupported(measure) {
            let errors = device.total_ecc_errors(kind, EccCounter::Volatile);
            out.put(measure, errors.map(|count| count as f64));
        }
    }
    out.put(Measure::SmMaxClock, device.max_clock_info(Clock::SM).map(hertz));
}

pub fn pcie(device: &Device<'_>, out: &mut Results) {
    out.put(Measure::PcieGeneration, device.current_pcie_link_gen());
    out.put(Measure::PcieMaxGeneration, device.max_pcie_link_gen());
    out.put(Measure::PcieWidth, device.current_pcie_link_width());
    out.put(Measure::PcieMaxWidth, device.max_pcie_link_width());
    out.put(Measure::PcieReplays, device.pcie_replay_counter());
}

pub fn nvlink(device: &Device<'_>, out: &mut Results) {
    let (mut up, mut down) = (Vec::new(), 0_u32);
    for link in 0..MAX_LINKS {
        match device.link_wrapper_for(link).is_active() {
            Ok(true) => up.push(link),
            Ok(false) => down += 1,
            Err(NvmlError::NotSupported) => {}
            Err(NvmlError::InvalidArg) => break,
            Err(error) => return out.fail(Call::Nvlink.measures(), &error),
        }
    }
    // A card with no NVLink is not a card whose links are down.
    if up.is_empty() && down == 0 {
        return out.fail(Call::Nvlink.measures(), &NvmlError::NotSupported);
    }
    out.put(Measure::NvlinksUp, Ok(up.len() as f64));
    out.put(Measure::NvlinksDown, Ok(down));
    let rows = [
        (Measure::NvlinkTransmit, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, ALL_LINKS, 1.0 / 1024.0),
        (Measure::NvlinkReceive, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, ALL_LINKS, 1.0 / 1024.0),
    ];
    read_fields(device, &rows, out);
    let links = up.len() as u32 + down;
    for (measure, each_link, total) in [
        (
            Measure::NvlinkCrcErrors,
            NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
            NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
        ),
        (
            Measure::NvlinkReplayErrors,
            NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
            NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
        ),
        (
            Measure::NvlinkRecoveryErrors,
            NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
            NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
        ),
    ] {
        read_fields(device, &[(measure, total, 0, 1.0)], out);
        // Newer GPUs keep these counts only for each link.
        if out.take_unsupported(measure) {
            let wanted: Vec<_> = (0..links).map(|link| (each_link, link)).collect();
            let sum = raw::fields(device, &wanted).and_then(|counts| {
                counts.into_iter().flatten().reduce(|a, b| a + b).ok_or(NvmlError::NotSupported)
            });
            out.put(measure, sum);
        }
    }
}
