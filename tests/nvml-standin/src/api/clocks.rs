//! Clocks, and what holds them down.

use super::choose;
use crate::call::on_gpu;
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::now;
use crate::status::{Result, Status};

const CURRENT: [&str; 4] = ["clock.graphics", "clock.sm", "clock.memory", "clock.video"];
const MAX: [&str; 4] =
    ["max_clock.graphics", "max_clock.sm", "max_clock.memory", "max_clock.video"];
const IDLE: u64 = 0x1;

#[repr(C)]
struct Violation {
    reference_us: u64,
    violation_ns: u64,
}

fn reasons(gpu: &Device) -> Result<u64> {
    let idle = gpu.number("utilization") == Ok(0);
    gpu.optional_number("throttle.reasons").unwrap_or(Ok(if idle { IDLE } else { 0 }))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetClockInfo(handle: Handle, clock: u32, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetClockInfo", handle, |gpu| out.set(gpu.uint(choose(&CURRENT, clock)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxClockInfo(handle: Handle, clock: u32, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMaxClockInfo", handle, |gpu| out.set(gpu.uint(choose(&MAX, clock)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksThrottleReasons(handle: Handle, out: Ptr<u64>) -> Status {
    on_gpu("nvmlDeviceGetCurrentClocksThrottleReasons", handle, |gpu| out.set(reasons(gpu)?))
}

#[cfg(not(feature = "old-driver"))]
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksEventReasons(handle: Handle, out: Ptr<u64>) -> Status {
    on_gpu("nvmlDeviceGetCurrentClocksEventReasons", handle, |gpu| out.set(reasons(gpu)?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetViolationStatus(
    handle: Handle,
    policy: u32,
    out: Ptr<Violation>,
) -> Status {
    on_gpu("nvmlDeviceGetViolationStatus", handle, |gpu| {
        let key = match policy {
            0 => "throttle.power_ns",
            1 => "throttle.sw_thermal_ns",
            2 => "throttle.sync_boost_ns",
            3..=5 | 10 | 11 => return Err(Status::NOT_SUPPORTED),
            _ => return Err(Status::INVALID_ARGUMENT),
        };
        out.set(Violation { reference_us: now(), violation_ns: gpu.number(key)? })
    })
}
