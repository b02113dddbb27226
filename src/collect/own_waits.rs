//! What held this thread up, other than the machine being paused.

use std::path::PathBuf;

use nix::sys::resource::{UsageWho, getrusage};

use super::cpu;
use super::file::Polled;

/// Asking costs as much as waking, so it is put off until the delays add up to this. A pause can be
/// understated by as much.
const UNEXAMINED_SECONDS: f64 = 0.005;

/// Belongs to the thread that first reads it.
pub struct OwnWaits {
    schedstat: Polled,
    buffer: Vec<u8>,
    run_delay: f64,
    major_faults: i64,
    /// Waiting that began after the last delay was read off the clock, and so is part of the next.
    surplus: f64,
    unexamined: f64,
}

impl Default for OwnWaits {
    fn default() -> Self {
        let schedstat = Polled::new(PathBuf::from("/proc/thread-self/schedstat"));
        Self {
            schedstat,
            buffer: Vec::new(),
            run_delay: 0.0,
            major_faults: 0,
            surplus: 0.0,
            unexamined: UNEXAMINED_SECONDS,
        }
    }
}

impl OwnWaits {
    /// Leaves the waits of the last `seconds` out of the next delay: the thread was at work.
    pub fn pass_over(&mut self, seconds: f64) {
        self.unexplained(seconds);
        self.surplus = 0.0;
    }

    /// The part of `delay` that neither a busy CPU nor our own paging explains.
    pub fn unexplained(&mut self, delay: f64) -> f64 {
        self.unexamined += delay;
        if self.unexamined < UNEXAMINED_SECONDS {
            self.surplus = 0.0;
            return 0.0;
        }
        self.unexamined = 0.0;
        // Without schedstat a busy CPU cannot be ruled out.
        let Ok(run_delay) = self.schedstat.parse(&mut self.buffer, cpu::run_delay) else {
            return 0.0;
        };
        let faults =
            getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |usage| usage.major_page_faults());
        let waited = run_delay - std::mem::replace(&mut self.run_delay, run_delay);
        let paged = faults != std::mem::replace(&mut self.major_faults, faults);
        let earlier = std::mem::replace(&mut self.surplus, (waited - delay).max(0.0));
        if paged { 0.0 } else { (delay - waited - earlier).max(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_a_cpu_is_no_pause_and_one_during_work_hides_none() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let queued = |ms: u64| std::fs::write(&file, format!("1 {} 1\n", ms * 1_000_000)).unwrap();
        // Each thread works for 1 s, and then wakes 0.5 s late.
        for (case, queued_at_work, queued_after, pause) in [
            ("it queued for a CPU", 0, 500, 0.0),
            ("it queued at work too", 750, 500, 0.0),
            ("the machine was paused", 0, 0, 0.5),
            ("it queued only at work", 750, 0, 0.5),
        ] {
            let schedstat = Polled::new(file.path().into());
            let mut waits = OwnWaits { schedstat, ..OwnWaits::default() };
            queued(queued_at_work);
            waits.pass_over(1.0);
            queued(queued_at_work + queued_after);
            assert_eq!(waits.unexplained(0.5), pause, "{case}");
        }
    }
}
