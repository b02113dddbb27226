//! A stand-in for `libnvidia-ml.so.1` that answers from a scenario file. The README lists the keys.

// Helpers that only the newer symbols use stay in the old driver's build.
#![cfg_attr(feature = "old-driver", allow(dead_code))]

mod api;
mod call;
mod device;
mod ffi;
mod scenario;
mod state;
mod status;
mod symbols;

use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};

/// Wall-clock microseconds, the unit of every NVML timestamp.
fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_micros() as u64
}

/// Ends the process over a mistake in the test: an error code could pass for a driver's.
fn fatal(message: impl Display) -> ! {
    eprintln!("nvml-standin: {message}");
    std::process::abort()
}
