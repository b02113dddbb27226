//! Utilization now, and the driver's ring of recent samples.

use super::{UNSIGNED_INT, narrow};
use crate::call::on_gpu;
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::now;
use crate::state::state;
use crate::status::{Result, Status, require};

const RING: u64 = 72;
const PER_SECOND: u64 = 6;

#[repr(C)]
struct Utilization {
    gpu: u32,
    memory: u32,
}

#[repr(C)]
struct Sample {
    time: u64,
    value: u64,
}

/// Oldest first. Times lie on a fixed grid, so every call and every process sees the same ones.
fn ring(gpu: &Device, key: &str, after: u64) -> Result<Vec<Sample>> {
    gpu.without_mig()?.number(key)?;
    let newest = now() * PER_SECOND / 1_000_000;
    let state = state();
    let samples = (newest + 1 - RING..=newest)
        .map(|tick| tick * 1_000_000 / PER_SECOND)
        .filter(|&time| time > after)
        .filter_map(|time| {
            let value = state.scenario_at(time).number(gpu.place, key).ok()?;
            Some(Sample { time, value: narrow(value) })
        });
    Ok(samples.collect())
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUtilizationRates(handle: Handle, out: Ptr<Utilization>) -> Status {
    on_gpu("nvmlDeviceGetUtilizationRates", handle, |gpu| {
        let gpu = gpu.without_mig()?;
        out.set(Utilization {
            gpu: gpu.uint("utilization")?,
            memory: gpu.uint("memory_utilization")?,
        })
    })
}

fn video(gpu: &Device, key: &str, percent: Ptr<u32>, microseconds: Ptr<u32>) -> Result<()> {
    percent.set(gpu.without_mig()?.uint(key)?)?;
    microseconds.set(200_000)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetEncoderUtilization(
    handle: Handle,
    percent: Ptr<u32>,
    period: Ptr<u32>,
) -> Status {
    on_gpu("nvmlDeviceGetEncoderUtilization", handle, |gpu| {
        video(gpu, "encoder_utilization", percent, period)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetDecoderUtilization(
    handle: Handle,
    percent: Ptr<u32>,
    period: Ptr<u32>,
) -> Status {
    on_gpu("nvmlDeviceGetDecoderUtilization", handle, |gpu| {
        video(gpu, "decoder_utilization", percent, period)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetSamples(
    handle: Handle,
    kind: u32,
    after: u64,
    value_type: Ptr<u32>,
    count: Ptr<u32>,
    out: Ptr<Sample>,
) -> Status {
    on_gpu("nvmlDeviceGetSamples", handle, |gpu| {
        let key = match kind {
            1 => "utilization",
            2 => "memory_utilization",
            0 | 3..=9 => return Err(Status::NOT_SUPPORTED),
            _ => return Err(Status::INVALID_ARGUMENT),
        };
        let mut samples = ring(gpu, key, after)?;
        require(!samples.is_empty(), Status::NOT_FOUND)?;
        value_type.set(UNSIGNED_INT)?;
        if out.is_null() {
            return count.set(samples.len() as u32);
        }
        require(count.get()? > 0, Status::INVALID_ARGUMENT)?;
        samples.truncate(count.get()? as usize);
        count.set(samples.len() as u32)?;
        out.fill(samples)
    })
}
