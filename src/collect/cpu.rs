//! CPU time taken by the hypervisor, from the first line of `/proc/stat`.

use crate::model::host::CpuTime;

pub fn parse(text: &str, ticks_per_second: u64) -> Option<CpuTime> {
    let mut columns = text.lines().next()?.strip_prefix("cpu ")?.split_ascii_whitespace();
    let steal = columns.nth(7).and_then(|ticks| ticks.parse::<u64>().ok());
    Some(CpuTime { steal_seconds: steal.map(|ticks| ticks as f64 / ticks_per_second as f64) })
}
