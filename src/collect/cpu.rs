//! CPU time taken by the hypervisor, and time spent waiting for a CPU.

use procfs::FromRead;
use procfs::process::Schedstat;

use super::file::Polled;
use crate::config::Paths;
use crate::model::host::CpuTime;
use crate::model::reading::Reading;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<CpuTime> + use<> {
    let mut file = Polled::head(paths.procfs.join("stat"), 256);
    let ticks_per_second = rustix::param::clock_ticks_per_second();
    move |buffer| file.parse(buffer, |text| parse(text, ticks_per_second))
}

/// Needs only the first line of `/proc/stat`.
fn parse(text: &str, ticks_per_second: u64) -> Option<CpuTime> {
    let mut columns = text.lines().next()?.strip_prefix("cpu ")?.split_ascii_whitespace();
    let steal = columns.nth(7).and_then(|ticks| ticks.parse::<u64>().ok());
    Some(CpuTime { steal_seconds: steal.map(|ticks| ticks as f64 / ticks_per_second as f64) })
}

/// Seconds that a task has waited for a CPU, from its `schedstat`.
pub fn run_delay(schedstat: &str) -> Option<f64> {
    times(schedstat).map(|(_, queued)| queued)
}

/// Seconds that it has run, and that it has waited for a CPU.
pub fn times(schedstat: &str) -> Option<(f64, f64)> {
    let stat = Schedstat::from_read(schedstat.as_bytes()).ok()?;
    Some((stat.sum_exec_runtime as f64 / 1e9, stat.run_delay as f64 / 1e9))
}
