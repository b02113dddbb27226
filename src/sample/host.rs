//! The host thread: one pass over the kernel's files every tick.

use super::{Shared, sleep_until};
use crate::collect::host::HostFiles;

pub fn run(shared: &Shared) {
    let mut files = HostFiles::new(&shared.config.paths);
    loop {
        shared.host.put(files.read());
        sleep_until(shared.next_tick(shared.config.interval.as_secs_f64()));
    }
}
