//! PCIe and NVLink.

use super::choose;
use crate::call::on_gpu;
use crate::device::Handle;
use crate::ffi::Ptr;
use crate::status::Status;

const ERRORS: [&str; 5] =
    ["replay_errors", "recovery_errors", "crc_flit_errors", "crc_data_errors", "ecc_errors"];

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrPcieLinkGeneration(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetCurrPcieLinkGeneration", handle, |gpu| {
        out.set(gpu.uint("pcie.generation")?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxPcieLinkGeneration(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMaxPcieLinkGeneration", handle, |gpu| {
        out.set(gpu.uint("pcie.max_generation")?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrPcieLinkWidth(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetCurrPcieLinkWidth", handle, |gpu| out.set(gpu.uint("pcie.width")?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxPcieLinkWidth(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMaxPcieLinkWidth", handle, |gpu| out.set(gpu.uint("pcie.max_width")?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPcieReplayCounter(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetPcieReplayCounter", handle, |gpu| out.set(gpu.uint("pcie.replays")?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkState(handle: Handle, link: u32, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetNvLinkState", handle, |gpu| out.set(gpu.link(link, "up")? as u32))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkErrorCounter(
    handle: Handle,
    link: u32,
    counter: u32,
    out: Ptr<u64>,
) -> Status {
    on_gpu("nvmlDeviceGetNvLinkErrorCounter", handle, |gpu| {
        out.set(gpu.link(link, choose(&ERRORS, counter)?)?)
    })
}
