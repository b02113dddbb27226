//! Memory in use, and its errors.

use super::choose;
use crate::call::{on_device, on_gpu};
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::status::{Result, Status};

const ECC: [[&str; 2]; 2] =
    [["ecc.corrected", "ecc.uncorrected"], ["ecc.lifetime_corrected", "ecc.lifetime_uncorrected"]];

#[repr(C)]
struct Memory {
    total: u64,
    free: u64,
    used: u64,
}

#[repr(C)]
struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

fn memory(device: &Device, version: u32) -> Result<MemoryV2> {
    let total = device.number("memory_total")?;
    let reserved = device.number("memory_reserved")?;
    let used = device.number("memory_used")?;
    let free = total.saturating_sub(reserved).saturating_sub(used);
    Ok(MemoryV2 { version, total, reserved, free, used })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo(handle: Handle, out: Ptr<Memory>) -> Status {
    on_device("nvmlDeviceGetMemoryInfo", handle, |device| {
        let MemoryV2 { total, reserved, free, used, .. } = memory(device, 0)?;
        out.set(Memory { total, free, used: used.saturating_add(reserved) })
    })
}

#[cfg(not(feature = "old-driver"))]
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(handle: Handle, out: Ptr<MemoryV2>) -> Status {
    on_device("nvmlDeviceGetMemoryInfo_v2", handle, |device| {
        let version = out.get()?.version;
        crate::ffi::check_version::<MemoryV2>(version, 2)?;
        out.set(memory(device, version)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTotalEccErrors(
    handle: Handle,
    severity: u32,
    span: u32,
    out: Ptr<u64>,
) -> Status {
    on_gpu("nvmlDeviceGetTotalEccErrors", handle, |gpu| {
        out.set(gpu.number(choose(&choose(&ECC, span)?, severity)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRemappedRows(
    handle: Handle,
    corrected: Ptr<u32>,
    uncorrected: Ptr<u32>,
    pending: Ptr<u32>,
    failed: Ptr<u32>,
) -> Status {
    on_gpu("nvmlDeviceGetRemappedRows", handle, |gpu| {
        let gpu = gpu.without_mig()?;
        corrected.set(gpu.uint("remapped.corrected")?)?;
        uncorrected.set(gpu.uint("remapped.uncorrected")?)?;
        pending.set(gpu.uint("remapped.pending")?)?;
        failed.set(gpu.uint("remapped.failed")?)
    })
}
