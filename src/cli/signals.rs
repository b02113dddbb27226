//! Signals, for the commands that run until they are told to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// It is set once any of them has arrived.
pub fn flag_for(signals: &[i32]) -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in signals {
        signal_hook::flag::register(*signal, Arc::clone(&flag))?;
    }
    Ok(flag)
}
