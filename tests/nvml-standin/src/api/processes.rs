//! The processes that hold a context.

use crate::call::on_device;
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::scenario::Value;
use crate::status::{Result, Status, require};

/// The `_v2` and `_v3` calls share this layout.
#[repr(C)]
struct Process {
    pid: u32,
    bytes: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

/// A MIG parent also lists its instances' processes.
fn running(device: &Device, key: &str) -> Result<Vec<Process>> {
    let (gpu_instance, compute_instance) = if device.is_instance() {
        (device.uint("gpu_instance")?, device.uint("compute_instance")?)
    } else {
        (u32::MAX, u32::MAX)
    };
    let mut processes = Vec::new();
    if let Some(Value::Processes(own)) = device.get(key)? {
        processes.extend(own.iter().map(|&(pid, bytes)| Process {
            pid,
            bytes,
            gpu_instance,
            compute_instance,
        }));
    }
    for instance in device.instances() {
        processes.extend(running(&instance, key)?);
    }
    Ok(processes)
}

fn list(device: &Device, key: &str, count: Ptr<u32>, out: Ptr<Process>) -> Result {
    let capacity = count.get()? as usize;
    let processes = running(device, key)?;
    count.set(processes.len() as u32)?;
    require(processes.len() <= capacity, Status::INSUFFICIENT_SIZE)?;
    out.fill(processes)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeRunningProcesses_v2(
    handle: Handle,
    count: Ptr<u32>,
    out: Ptr<Process>,
) -> Status {
    on_device("nvmlDeviceGetComputeRunningProcesses_v2", handle, |device| {
        list(device, "processes", count, out)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGraphicsRunningProcesses_v2(
    handle: Handle,
    count: Ptr<u32>,
    out: Ptr<Process>,
) -> Status {
    on_device("nvmlDeviceGetGraphicsRunningProcesses_v2", handle, |device| {
        list(device, "graphics_processes", count, out)
    })
}

#[cfg(not(feature = "old-driver"))]
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    handle: Handle,
    count: Ptr<u32>,
    out: Ptr<Process>,
) -> Status {
    on_device("nvmlDeviceGetComputeRunningProcesses_v3", handle, |device| {
        list(device, "processes", count, out)
    })
}

#[cfg(not(feature = "old-driver"))]
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGraphicsRunningProcesses_v3(
    handle: Handle,
    count: Ptr<u32>,
    out: Ptr<Process>,
) -> Status {
    on_device("nvmlDeviceGetGraphicsRunningProcesses_v3", handle, |device| {
        list(device, "graphics_processes", count, out)
    })
}
