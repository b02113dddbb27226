//! Starting, stopping and versions.

use std::ffi::c_char;

use crate::call::{self, on_system};
use crate::ffi::Ptr;
use crate::scenario::Place::System;
use crate::state::state;
use crate::status::Status;

fn init(symbol: &str) -> Status {
    call::log(symbol);
    let ready = call::suffer(symbol, System).and_then(|scenario| scenario.number(System, "init"));
    ready.map(|_| state().inits += 1).into()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> Status {
    init("nvmlInit_v2")
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInitWithFlags(_flags: u32) -> Status {
    init("nvmlInitWithFlags")
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> Status {
    on_system("nvmlShutdown", |_| {
        let mut state = state();
        state.inits = state.inits.saturating_sub(1);
        if state.inits == 0 {
            state.event_sets.clear();
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(status: Status) -> *const c_char {
    call::log("nvmlErrorString");
    status.text().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetDriverVersion(out: Ptr<c_char>, capacity: u32) -> Status {
    on_system("nvmlSystemGetDriverVersion", |scenario| out.set_text(scenario.driver()?, capacity))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetNVMLVersion(out: Ptr<c_char>, capacity: u32) -> Status {
    on_system("nvmlSystemGetNVMLVersion", |scenario| {
        if let Some(version) = scenario.text(System, "nvml")? {
            return out.set_text(version, capacity);
        }
        let major = scenario.number(System, "cuda")? / 1000;
        out.set_text(&format!("{major}.{}", scenario.driver()?), capacity)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion(out: Ptr<i32>) -> Status {
    on_system("nvmlSystemGetCudaDriverVersion", |scenario| {
        out.set(scenario.number(System, "cuda")? as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion_v2(out: Ptr<i32>) -> Status {
    on_system("nvmlSystemGetCudaDriverVersion_v2", |scenario| {
        out.set(scenario.number(System, "cuda")? as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(out: Ptr<u32>) -> Status {
    on_system("nvmlDeviceGetCount_v2", |scenario| out.set(scenario.number(System, "gpus")? as u32))
}
