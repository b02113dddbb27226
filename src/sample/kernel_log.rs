//! The thread that follows the kernel log.

use std::time::Duration;

use super::{Shared, lock};
use crate::collect::clock;
use crate::collect::kmsg::KernelLog;
use crate::model::reading::Reading;

pub fn run(shared: &Shared, opened: Reading<KernelLog>) {
    let mut log = match opened {
        Ok(log) => log,
        // Privileges are gone by now, so a second try could do no better.
        Err(gap) => return shared.kernel_log.put(Err(gap)),
    };
    let mut caught_up = false;
    loop {
        let drained = log.drain(|at, event| {
            // The log's clock drifts from ours, so only replayed lines go by their own stamp.
            let now = clock::monotonic();
            let at = at.filter(|_| !caught_up).map_or(now, |at| at.min(now));
            lock(&shared.xids).logged(at, event);
        });
        match drained {
            Ok(true) if !caught_up => std::thread::sleep(Duration::from_millis(1)),
            Ok(_) => {
                caught_up = true;
                shared.kernel_log.put(Ok(()));
                log.wait();
            }
            Err(gap) => {
                shared.kernel_log.put(Err(gap));
                std::thread::sleep(Duration::from_secs(5));
            }
        }
    }
}
