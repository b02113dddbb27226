//! Xid events.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::call::{on_gpu, on_system};
use crate::device::{Device, Handle};
use crate::ffi::Ptr;
use crate::scenario::POLL;
use crate::state::{EventSet, state};
use crate::status::{Result, Status, require};

#[repr(C)]
struct Event {
    device: Handle,
    kind: u64,
    data: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

fn next(id: usize) -> Result<Option<Event>> {
    let mut state = state();
    let scenario = state.scenario();
    let set = state.event_sets.get_mut(&id).ok_or(Status::INVALID_ARGUMENT)?;
    if let Some((gpu, xid)) = set.xids.pop_front() {
        return Ok(Some(Event {
            device: Handle::gpu(gpu),
            kind: EventSet::XID,
            data: xid?,
            gpu_instance: u32::MAX,
            compute_instance: u32::MAX,
        }));
    }
    let lost = |&gpu: &u32| Device::unchecked(&scenario, gpu).flag("lost") == Ok(true);
    require(!set.types.keys().any(lost), Status::GPU_IS_LOST).map(|()| None)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetSupportedEventTypes(handle: Handle, out: Ptr<u64>) -> Status {
    on_gpu("nvmlDeviceGetSupportedEventTypes", handle, |gpu| out.set(gpu.number("events")?))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetCreate(out: Ptr<usize>) -> Status {
    on_system("nvmlEventSetCreate", |_| {
        let mut state = state();
        let id = state.new_id();
        out.set(id)?;
        state.event_sets.insert(id, EventSet::default());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetFree(id: usize) -> Status {
    on_system("nvmlEventSetFree", |_| {
        require(state().event_sets.remove(&id).is_some(), Status::INVALID_ARGUMENT)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceRegisterEvents(handle: Handle, types: u64, id: usize) -> Status {
    // Read the file now, or a line written just before this call would count as later.
    state().watch.expire();
    on_gpu("nvmlDeviceRegisterEvents", handle, |gpu| {
        require(types & !gpu.number("events")? == 0, Status::NOT_SUPPORTED)?;
        let mut state = state();
        let set = state.event_sets.get_mut(&id).ok_or(Status::INVALID_ARGUMENT)?;
        *set.types.entry(gpu.index).or_default() |= types;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetWait_v2(id: usize, out: Ptr<Event>, timeout_ms: u32) -> Status {
    on_system("nvmlEventSetWait_v2", |_| {
        require(!out.is_null(), Status::INVALID_ARGUMENT)?;
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
        loop {
            if let Some(event) = next(id)? {
                return out.set(event);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            require(!left.is_zero(), Status::TIMEOUT)?;
            sleep(left.min(POLL));
        }
    })
}
