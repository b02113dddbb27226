//! How much work the node's disks and NFS mounts had. It names a wait that shows no mount.

use std::collections::BTreeMap;
use std::path::Path;

use procfs::DiskStat;

use crate::collect::file::read;
use crate::collect::nfs;
use crate::collect::workload::process;
use crate::model::time::Monotonic;

/// An older reading says little of the last window.
const FRESH_SECONDS: f64 = 2.5;

/// Seconds of work for each second, by name, from running totals.
#[derive(Default)]
struct Rates {
    totals: Option<(Monotonic, BTreeMap<String, f64>)>,
    rates: Option<BTreeMap<String, f64>>,
}

impl Rates {
    /// Reads once a window, however many ranks ask.
    fn at(
        &mut self,
        now: Monotonic,
        read: impl FnOnce() -> Option<BTreeMap<String, f64>>,
    ) -> Option<&BTreeMap<String, f64>> {
        if self.totals.as_ref().is_none_or(|(at, _)| *at < now) {
            let before = std::mem::replace(&mut self.totals, read().map(|totals| (now, totals)));
            let both =
                before.filter(|(at, _)| now - *at <= FRESH_SECONDS).zip(self.totals.as_ref());
            self.rates = both.map(|((then, before), (_, after))| {
                let rate = |(name, total): (&String, &f64)| {
                    Some((name.clone(), (total - before.get(name)?).max(0.0) / (now - then)))
                };
                after.iter().filter_map(rate).collect()
            });
        }
        self.rates.as_ref()
    }
}

#[derive(Default)]
pub struct StorageWork {
    disks: Rates,
    nfs: Rates,
}

impl StorageWork {
    /// Of the busiest disk, in a window of `seconds`. `None` the first time.
    pub fn disk_seconds(&mut self, procfs: &Path, seconds: f64, now: Monotonic) -> Option<f64> {
        let rates =
            self.disks.at(now, || Some(disk_totals(&read(&procfs.join("diskstats")).ok()?)))?;
        Some(rates.values().copied().fold(0.0, f64::max) * seconds)
    }

    /// By export. Only a process's own user may read its table, and ours has the host's mounts.
    pub fn nfs_seconds(
        &mut self,
        procfs: &Path,
        pid: u32,
        seconds: f64,
        now: Monotonic,
    ) -> BTreeMap<String, f64> {
        let read = || {
            let theirs = nfs::read_once(&process::path(procfs, pid, "mountstats"));
            let mounts = theirs.or_else(|| nfs::read_once(&procfs.join("self/mountstats")))?;
            let total = |mount: crate::model::look::NfsMount| {
                mount.round_trip_seconds + mount.queue_seconds
            };
            Some(mounts.into_iter().map(|(export, mount)| (export, total(mount))).collect())
        };
        let rates = self.nfs.at(now, read).into_iter().flatten();
        rates.map(|(export, rate)| (export.clone(), rate * seconds)).collect()
    }
}

/// Kernels differ in which of the two times goes on while a request hangs, so both count.
fn disk_totals(diskstats: &str) -> BTreeMap<String, f64> {
    let both = |disk: DiskStat| {
        let summed = (format!("{} summed", disk.name), disk.weighted_time_in_progress);
        [(disk.name, disk.time_in_progress), summed].map(|(name, ms)| (name, ms as f64 / 1e3))
    };
    diskstats.lines().flat_map(DiskStat::from_line).flat_map(both).collect()
}
