//! Memory and swap in use, from `/proc/meminfo`.

use super::counters::Counters;
use crate::model::host::Memory;

pub fn parse(text: &str) -> Option<Memory> {
    let meminfo = Counters::parse(text)?;
    let swap = meminfo.get("SwapTotal").zip(meminfo.get("SwapFree"));
    Some(Memory {
        total: meminfo.get("MemTotal"),
        free: meminfo.get("MemFree"),
        available: meminfo.get("MemAvailable"),
        cached: meminfo.get("Cached"),
        shared: meminfo.get("Shmem"),
        locked: meminfo.get("Mlocked"),
        huge_anonymous: meminfo.get("AnonHugePages"),
        huge_shared: meminfo.get("ShmemHugePages"),
        huge_file: meminfo.get("FileHugePages"),
        swap_total: meminfo.get("SwapTotal"),
        swap_used: swap.and_then(|(total, free)| total.checked_sub(free)),
        zswap_pool: meminfo.get("Zswap"),
        zswap_stored: meminfo.get("Zswapped"),
    })
    .filter(|found| *found != Memory::default())
}
