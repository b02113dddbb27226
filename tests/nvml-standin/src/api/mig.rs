//! Multi-instance GPUs.

use crate::call::{on_device, on_gpu};
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::scenario::SLOTS;
use crate::status::{Result, Status, require};

fn instance_id(device: &Device, key: &str) -> Result<u32> {
    require(device.is_instance(), Status::NOT_SUPPORTED)?;
    device.uint(key)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigMode(handle: Handle, current: Ptr<u32>, pending: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMigMode", handle, |gpu| {
        let mode = gpu.uint("mig")?;
        current.set(mode)?;
        pending.set(mode)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxMigDeviceCount(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMaxMigDeviceCount", handle, |gpu| {
        out.set(if gpu.mig_enabled() { SLOTS } else { 0 })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(
    handle: Handle,
    slot: u32,
    out: Ptr<Handle>,
) -> Status {
    on_gpu("nvmlDeviceGetMigDeviceHandleByIndex", handle, |gpu| {
        out.set(gpu.instance(slot)?.handle())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceIsMigDeviceHandle(handle: Handle, out: Ptr<u32>) -> Status {
    on_device("nvmlDeviceIsMigDeviceHandle", handle, |device| out.set(device.is_instance().into()))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetDeviceHandleFromMigDeviceHandle(
    handle: Handle,
    out: Ptr<Handle>,
) -> Status {
    on_device("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", handle, |device| {
        require(device.is_instance(), Status::INVALID_ARGUMENT)?;
        out.set(Handle::gpu(device.index))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuInstanceId(handle: Handle, out: Ptr<u32>) -> Status {
    on_device("nvmlDeviceGetGpuInstanceId", handle, |device| {
        out.set(instance_id(device, "gpu_instance")?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeInstanceId(handle: Handle, out: Ptr<u32>) -> Status {
    on_device("nvmlDeviceGetComputeInstanceId", handle, |device| {
        out.set(instance_id(device, "compute_instance")?)
    })
}
