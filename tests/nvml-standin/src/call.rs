//! What every call goes through: the call log, scripted faults, then the driver's own checks.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::Duration;

use crate::device::{Device, Handle};
use crate::scenario::{Fault, POLL, Place, Scenario};
use crate::state::state;
use crate::status::{Result, Status, require};
use crate::{fatal, ffi};

pub fn log(symbol: &str) {
    static PATH: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("NVML_STANDIN_CALLS").map(PathBuf::from));
    let Some(path) = &*PATH else { return };
    // Opened each time so that a test can delete the log; one write keeps lines whole.
    let file = OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(format!("{symbol}\n").as_bytes())) {
        fatal(format!("cannot append to {}: {error}", path.display()));
    }
}

/// Suffers the fault scripted for this call, and gives the scenario in force afterwards.
pub fn suffer(symbol: &str, place: Place) -> Result<Arc<Scenario>> {
    loop {
        let scenario = state().scenario();
        match scenario.fault(place, symbol)? {
            Fault::None => return Ok(scenario),
            Fault::Hang => sleep(POLL),
            Fault::Crash => ffi::segfault(),
            Fault::Delay(ms) => {
                sleep(Duration::from_millis(ms));
                return Ok(state().scenario());
            }
        }
    }
}

pub fn enter(symbol: &str, place: Place) -> Result<Arc<Scenario>> {
    log(symbol);
    let scenario = suffer(symbol, place)?;
    require(state().inits > 0, Status::UNINITIALIZED)?;
    Ok(scenario)
}

pub fn on_system(symbol: &str, body: impl FnOnce(&Arc<Scenario>) -> Result) -> Status {
    enter(symbol, Place::System).and_then(|scenario| body(&scenario)).into()
}

/// For calls that take a whole GPU or a MIG instance.
pub fn on_device(symbol: &str, handle: Handle, body: impl FnOnce(&Device) -> Result) -> Status {
    let place = handle.place();
    let entered = enter(symbol, place.gpu().map_or(Place::System, Place::Gpu));
    entered.and_then(|scenario| body(&Device::open(&scenario, place)?)).into()
}

/// For calls that take only a whole GPU.
pub fn on_gpu(symbol: &str, handle: Handle, body: impl FnOnce(&Device) -> Result) -> Status {
    on_device(symbol, handle, |device| {
        require(!device.is_instance(), Status::INVALID_ARGUMENT)?;
        body(device)
    })
}
