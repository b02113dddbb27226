//! Finding a device and saying which it is.

use std::ffi::c_char;

use crate::call::{self, on_device, on_gpu, on_system};
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::scenario::{Place, Value};
use crate::status::Status;

#[repr(C)]
struct PciInfo {
    legacy_bus_id: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    device_id: u32,
    subsystem_id: u32,
    bus_id: [u8; 32],
}

fn terminated<const N: usize>(text: &str) -> [u8; N] {
    let mut array = [0; N];
    let length = text.len().min(N - 1);
    array[..length].copy_from_slice(&text.as_bytes()[..length]);
    array
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Ptr<Handle>) -> Status {
    on_gpu("nvmlDeviceGetHandleByIndex_v2", Handle::gpu(index), |gpu| out.set(gpu.handle()))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByUUID(uuid: Ptr<c_char>, out: Ptr<Handle>) -> Status {
    const SYMBOL: &str = "nvmlDeviceGetHandleByUUID";
    on_system(SYMBOL, |scenario| {
        let wanted = Ok(uuid.text()?);
        let count = scenario.number(Place::System, "gpus")? as u32;
        let found = (0..count).find_map(|index| {
            let gpu = Device::unchecked(scenario, index);
            let instance = gpu.instances().find(|instance| instance.uuid() == wanted);
            instance.or((gpu.uuid() == wanted).then_some(gpu))
        });
        let found = found.ok_or(Status::NOT_FOUND)?;
        // Only now is it known whose faults apply. One for every GPU has been suffered already.
        let gpu = Place::Gpu(found.index);
        if scenario.fault(gpu, SYMBOL) != scenario.fault(Place::System, SYMBOL) {
            call::suffer(SYMBOL, gpu)?;
        }
        out.set(Device::open(scenario, found.place)?.handle())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetName(handle: Handle, out: Ptr<c_char>, capacity: u32) -> Status {
    on_device("nvmlDeviceGetName", handle, |device| {
        let name = device.scenario.text(device.place, "name")?;
        out.set_text(name.unwrap_or_default(), capacity)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUUID(handle: Handle, out: Ptr<c_char>, capacity: u32) -> Status {
    on_device("nvmlDeviceGetUUID", handle, |device| out.set_text(&device.uuid()?, capacity))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetIndex(handle: Handle, out: Ptr<u32>) -> Status {
    on_device("nvmlDeviceGetIndex", handle, |device| match device.place {
        Place::Slot(_, slot) => out.set(slot),
        _ => out.set(device.index),
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMinorNumber(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetMinorNumber", handle, |gpu| {
        // Never the index, so that a join on the wrong number fails a test.
        let swapped = Ok(u64::from(gpu.index ^ 1));
        out.set(gpu.optional_number("minor").unwrap_or(swapped)? as u32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPciInfo_v3(handle: Handle, out: Ptr<PciInfo>) -> Status {
    on_gpu("nvmlDeviceGetPciInfo_v3", handle, |gpu| {
        let [domain, bus, device, function] = match gpu.get("pci")? {
            Some(Value::Pci(address)) => *address,
            _ => [0, 0x10 + gpu.index, 0, 0],
        };
        let rest = format!("{bus:02X}:{device:02X}.{function:X}");
        out.set(PciInfo {
            legacy_bus_id: terminated(&format!("{domain:04X}:{rest}")),
            domain,
            bus,
            device,
            device_id: gpu.uint("pci_device_id")?,
            subsystem_id: 0x16c1_10de,
            bus_id: terminated(&format!("{domain:08X}:{rest}")),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPersistenceMode(handle: Handle, out: Ptr<u32>) -> Status {
    on_gpu("nvmlDeviceGetPersistenceMode", handle, |gpu| out.set(gpu.uint("persistence")?))
}
