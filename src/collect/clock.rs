//! The clocks.

use rustix::io::Errno;
use rustix::thread::clock_nanosleep_absolute;
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::model::time::{Moment, Monotonic, Wall};

pub fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The clock that the kernel log and eBPF also stamp their events with.
pub fn monotonic() -> Monotonic {
    Monotonic(seconds(ClockId::Monotonic))
}

pub fn uptime() -> f64 {
    seconds(ClockId::Boottime)
}

/// The time for which the machine has been suspended since it booted.
pub fn asleep() -> f64 {
    let awake = monotonic();
    Some(uptime() - awake.0).filter(|seconds| *seconds >= 1.0).unwrap_or(0.0)
}

pub fn sleep_until(Monotonic(due): Monotonic) {
    let due = Timespec { tv_sec: due as _, tv_nsec: (due.fract() * 1e9) as _ };
    while clock_nanosleep_absolute(ClockId::Monotonic, &due) == Err(Errno::INTR) {}
}

pub fn now() -> Moment {
    Moment { monotonic: monotonic(), wall: Wall(seconds(ClockId::Realtime)) }
}
