//! Memory and swap in use, from `/proc/meminfo`.

use super::counters::Counters;
use super::file::Polled;
use crate::config::Paths;
use crate::model::host::Memory;
use crate::model::reading::Reading;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<Memory> + use<> {
    let mut file = Polled::new(paths.procfs.join("meminfo"));
    move |buffer| file.parse(buffer, parse)
}

pub fn read_once(paths: &Paths) -> Reading<Memory> {
    collector(paths)(&mut Vec::new())
}

fn parse(text: &str) -> Option<Memory> {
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
