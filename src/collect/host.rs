//! One pass over the host's files.

use std::path::PathBuf;

use super::file::{Polled, gap};
use super::pressure::PressureFiles;
use super::thp::ThpFiles;
use super::{buddyinfo, cpu, meminfo, vmstat};
use crate::config::Paths;
use crate::model::host::{Host, Memory, Shm};
use crate::model::reading::Reading;

pub struct HostFiles {
    vmstat: Polled,
    meminfo: Polled,
    buddyinfo: Polled,
    stat: Polled,
    pressure: PressureFiles,
    thp: ThpFiles,
    shm: PathBuf,
    buffer: Vec<u8>,
}

impl HostFiles {
    pub fn new(paths: &Paths) -> Self {
        let proc = |name: &str| paths.procfs.join(name);
        Self {
            vmstat: Polled::new(proc("vmstat")),
            meminfo: Polled::new(proc("meminfo")),
            buddyinfo: Polled::new(proc("buddyinfo")),
            stat: Polled::head(proc("stat"), 256),
            pressure: PressureFiles::new(|resource| proc("pressure").join(resource)),
            thp: ThpFiles::new(&paths.sysfs),
            shm: paths.rootfs.join("dev/shm"),
            buffer: Vec::new(),
        }
    }

    pub fn read(&mut self) -> Host {
        let page_bytes = rustix::param::page_size() as u64;
        // Without THP, a huge page is what one page of 8-byte table entries would map.
        let pages_in_huge = self.thp.page_bytes.map_or(page_bytes / 8, |huge| huge / page_bytes);
        let huge_order = pages_in_huge.max(1).ilog2();
        let ticks = rustix::param::clock_ticks_per_second();
        let buffer = &mut self.buffer;
        Host {
            vmstat: self.vmstat.parse(buffer, |text| vmstat::parse(text, page_bytes)),
            pressure: self.pressure.read(buffer),
            memory: self.memory(),
            fragmentation: (self.buddyinfo)
                .parse(&mut self.buffer, |text| buddyinfo::parse(text, huge_order)),
            cpu: self.stat.parse(&mut self.buffer, |text| cpu::parse(text, ticks)),
            thp: self.thp.read(&mut self.buffer),
            shm: rustix::fs::statvfs(&self.shm)
                .map(|fs| shm(&fs))
                .map_err(|error| gap(&self.shm, &error.into())),
        }
    }

    pub fn memory(&mut self) -> Reading<Memory> {
        self.meminfo.parse(&mut self.buffer, meminfo::parse)
    }
}

pub fn shm(fs: &rustix::fs::StatVfs) -> Shm {
    Shm {
        size: fs.f_blocks.saturating_mul(fs.f_frsize),
        used: fs.f_blocks.saturating_sub(fs.f_bfree).saturating_mul(fs.f_frsize),
    }
}
