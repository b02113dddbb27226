//! GPU performance monitoring: activity between two samples.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use crate::call::{on_gpu, on_system};
use crate::device::Handle;
use crate::ffi::Ptr;
use crate::now;
use crate::scenario::{Place, Value};
use crate::state::{GpmSample, state};
use crate::status::{Result, Status, require};

/// Unlike other structs' versions, GPM's carry no size.
const VERSION: u32 = 1;
const MAX_METRICS: u32 = 333;
const REFRESH_US: u64 = 100_000;

const METRICS: [(u32, &str, &CStr, &CStr); 8] = [
    (2, "gpm.sm_utilization", c"sm_util", c"%"),
    (3, "gpm.sm_occupancy", c"sm_occupancy", c"%"),
    (5, "gpm.tensor", c"tensor_util", c"%"),
    (10, "gpm.dram", c"dram_util", c"%"),
    (20, "gpm.pcie_tx_mib", c"pcie_tx", c"MiB/sec"),
    (21, "gpm.pcie_rx_mib", c"pcie_rx", c"MiB/sec"),
    (60, "gpm.nvlink_rx_mib", c"nvlink_rx", c"MiB/sec"),
    (61, "gpm.nvlink_tx_mib", c"nvlink_tx", c"MiB/sec"),
];

#[repr(C)]
struct Support {
    version: u32,
    supported: u32,
}

/// The metrics follow it, in an array whose length differs from one header to the next.
#[repr(C)]
struct Request {
    version: u32,
    count: u32,
    samples: [usize; 2],
}

#[repr(C)]
struct Metric {
    id: u32,
    status: Status,
    value: f64,
    short_name: *const c_char,
    long_name: *const c_char,
    unit: *const c_char,
}

fn read(key: &str, first: &GpmSample, second: &GpmSample) -> Result<f64> {
    require(second.at > first.at + REFRESH_US, Status::NO_DATA)?;
    match second.scenario.get(Place::Gpu(second.gpu), key)? {
        Some(Value::Float(value)) => Ok(*value),
        _ => Err(Status::NOT_SUPPORTED),
    }
}

fn answer(id: u32, first: &GpmSample, second: &GpmSample) -> Metric {
    let (reading, name, unit) = match METRICS.iter().find(|row| row.0 == id) {
        Some(&(_, key, name, unit)) => (read(key, first, second), name, unit),
        None => (Err(Status::NOT_SUPPORTED), c"", c""),
    };
    Metric {
        id,
        status: reading.into(),
        value: reading.unwrap_or(0.0),
        short_name: name.as_ptr(),
        long_name: name.as_ptr(),
        unit: unit.as_ptr(),
    }
}

fn taken(id: usize) -> Result<GpmSample> {
    state().gpm_samples.get(&id).cloned().flatten().ok_or(Status::INVALID_ARGUMENT)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlGpmQueryDeviceSupport(handle: Handle, out: Ptr<Support>) -> Status {
    on_gpu("nvmlGpmQueryDeviceSupport", handle, |gpu| {
        require(out.get()?.version == VERSION, Status::ARGUMENT_VERSION_MISMATCH)?;
        out.set(Support { version: VERSION, supported: gpu.uint("gpm")? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlGpmSampleAlloc(out: Ptr<usize>) -> Status {
    on_system("nvmlGpmSampleAlloc", |_| {
        let mut state = state();
        let id = state.new_id();
        out.set(id)?;
        state.gpm_samples.insert(id, None);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlGpmSampleFree(id: usize) -> Status {
    on_system("nvmlGpmSampleFree", |_| {
        require(state().gpm_samples.remove(&id).is_some(), Status::INVALID_ARGUMENT)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlGpmSampleGet(handle: Handle, id: usize) -> Status {
    on_gpu("nvmlGpmSampleGet", handle, |gpu| {
        require(gpu.flag("gpm")?, Status::NOT_SUPPORTED)?;
        let mut state = state();
        let sample = state.gpm_samples.get_mut(&id).ok_or(Status::INVALID_ARGUMENT)?;
        *sample =
            Some(GpmSample { gpu: gpu.index, at: now(), scenario: Arc::clone(&gpu.scenario) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlGpmMetricsGet(request: Ptr<Request>) -> Status {
    on_system("nvmlGpmMetricsGet", |_| {
        let Request { version, count, samples } = request.get()?;
        require(version == VERSION, Status::ARGUMENT_VERSION_MISMATCH)?;
        let (first, second) = (taken(samples[0])?, taken(samples[1])?);
        let valid = first.gpu == second.gpu && (1..=MAX_METRICS).contains(&count);
        require(valid, Status::INVALID_ARGUMENT)?;
        (0..count as usize).try_for_each(|index| {
            let metric = request.tail::<Metric>()?.at(index)?;
            metric.set(answer(metric.get()?.id, &first, &second))
        })
    })
}
