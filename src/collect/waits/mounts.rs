//! A rank's mounts, from its `mountinfo`. No mount is ever touched: a dead one would hang us.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use super::channel::Place;
use super::mapped::data_place;
use crate::collect::file::read;
use crate::collect::nfs::unescape;
use crate::collect::workload::process;
use crate::model::look::{MAX_MOUNTS, MountLook, RemoteMount};
use crate::model::text::clean;
use crate::model::time::Monotonic;

const REMOTE: [&str; 16] = [
    "nfs", "nfs4", "fuse", "lustre", "gpfs", "ceph", "cifs", "smb3", "9p", "virtiofs", "beegfs",
    "wekafs", "panfs", "afs", "pvfs2", "cvfs",
];
/// A desktop or a container has these whether or not anything is stored there.
const NO_STORAGE: [&str; 3] = ["fuse.lxcfs", "fuse.portal", "fuse.gvfsd-fuse"];
const MOST_REMOTE: usize = 256;
/// An automount can appear at any time, and a large table is costly to read.
const REREAD_SECONDS: (f64, f64) = (2.0, 30.0);
/// Reading `maps` briefly shares the lock that a job needs to map memory.
const MAPPED_SECONDS: f64 = 60.0;
/// One mount is named for a wait only if it did this share of all NFS work.
const DOMINANT: f64 = 0.8;

/// Where a sample found a task waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sighting {
    On(usize),
    /// Its call names a path, so only the start of the file system's type is known.
    Like(&'static str),
}

#[derive(Debug, Default, PartialEq)]
struct Table {
    places: BTreeMap<i32, Place>,
    /// Each with its source, as in `server:/data`.
    remote: Vec<(RemoteMount, String)>,
    /// Their indices, by device.
    devices: BTreeMap<String, usize>,
}

pub struct Mounts {
    path: PathBuf,
    table: Table,
    read_at: Monotonic,
    met_unknown: bool,
    /// When its mapped data was last looked for, and where that was.
    mapped: (Monotonic, Option<Place>),
    sightings: BTreeMap<Sighting, u32>,
}

impl Mounts {
    pub fn of(procfs: &Path, pid: u32) -> Self {
        Self {
            path: process::path(procfs, pid, "mountinfo"),
            table: Table::default(),
            read_at: Monotonic::LONG_AGO,
            met_unknown: false,
            mapped: (Monotonic::LONG_AGO, None),
            sightings: BTreeMap::new(),
        }
    }

    /// True if the table has changed, and earlier places mean nothing any more.
    pub fn refresh(&mut self, now: Monotonic) -> bool {
        let period = if self.met_unknown { REREAD_SECONDS.0 } else { REREAD_SECONDS.1 };
        if now - self.read_at < period {
            return false;
        }
        (self.read_at, self.met_unknown) = (now, false);
        let table = parse(&read(&self.path).unwrap_or_default());
        let has_changed = std::mem::replace(&mut self.table, table) != self.table;
        if has_changed {
            self.mapped.1 = None;
        }
        has_changed
    }

    /// `fdinfo` is a descriptor's file of that name. A pipe's or a socket's mount is in no table.
    pub fn place(&mut self, fdinfo: &str, is_blocked: bool) -> Option<Place> {
        let id =
            fdinfo.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok())?;
        let place = self.table.places.get(&id).copied();
        self.met_unknown |= place.is_none() && is_blocked;
        place
    }

    /// How many remote mounts may have had work, given that of the NFS mounts.
    pub fn may_work(&self, request_seconds: &BTreeMap<String, f64>) -> usize {
        let sources = self.table.remote.iter().map(|(_, source)| source);
        sources.filter(|source| request_seconds.get(*source) != Some(&0.0)).count()
    }

    /// `maps` is that file of one of the rank's processes.
    pub fn mapped_data(&mut self, maps: &Path, now: Monotonic) -> Option<Place> {
        if now - self.mapped.0 >= MAPPED_SECONDS {
            self.mapped = (now, data_place(&read(maps).unwrap_or_default(), &self.table.devices));
        }
        self.mapped.1
    }

    pub fn note(&mut self, sighting: Sighting) {
        *self.sightings.entry(sighting).or_default() += 1;
    }

    pub fn has_nfs(&self) -> bool {
        self.table.remote.iter().any(|(mount, _)| mount.filesystem.starts_with("nfs"))
    }

    pub fn has_unplaced_sightings(&self) -> bool {
        self.sightings.keys().any(|sighting| matches!(sighting, Sighting::Like(_)))
    }

    /// Ends a window. `request_seconds` is by source, for the NFS mounts that it is known of.
    pub fn close(&mut self, request_seconds: &BTreeMap<String, f64>) -> Vec<MountLook> {
        let look = |(mount, source): &(RemoteMount, String)| MountLook {
            mount: mount.clone(),
            samples: 0,
            request_seconds: request_seconds.get(source).copied(),
        };
        let mut all: Vec<MountLook> = self.table.remote.iter().map(look).collect();
        for (sighting, samples) in std::mem::take(&mut self.sightings) {
            let at = match sighting {
                Sighting::On(at) => Some(at),
                Sighting::Like(kind) => {
                    self.met_unknown |= !all.iter().any(|each| is_like(each, kind));
                    likeliest(&all, kind)
                }
            };
            if let Some(each) = at.and_then(|at| all.get_mut(at)) {
                each.samples += samples;
            }
        }
        // One whose work is not known may have done any amount.
        let work = |each: &MountLook| each.request_seconds.unwrap_or(f64::INFINITY);
        all.sort_by(|a, b| b.samples.cmp(&a.samples).then(work(b).total_cmp(&work(a))));
        all.truncate(MAX_MOUNTS);
        all
    }
}

fn is_like(look: &MountLook, kind: &str) -> bool {
    look.mount.filesystem.starts_with(kind)
}

fn likeliest(all: &[MountLook], kind: &str) -> Option<usize> {
    let alike: Vec<usize> = (0..all.len()).filter(|at| is_like(&all[*at], kind)).collect();
    if let [only] = alike[..] {
        return Some(only);
    }
    let total: f64 = alike.iter().map(|at| all[*at].request_seconds).sum::<Option<f64>>()?;
    alike.into_iter().find(|at| total > 0.0 && all[*at].request_seconds >= Some(total * DOMINANT))
}

fn is_remote(filesystem: &str, source: &str) -> bool {
    let family = filesystem.split('.').next().unwrap_or_default();
    let names_a_server = source.contains(":/") || source.starts_with("//");
    (REMOTE.contains(&family) || (names_a_server && !source.starts_with("/dev/")))
        && !NO_STORAGE.contains(&filesystem)
}

fn parse(mountinfo: &str) -> Table {
    let mut table = Table::default();
    for mount in mountinfo.lines().flat_map(MountInfo::from_line) {
        let source = mount.mount_source.unwrap_or_default();
        let place = match &*mount.fs_type {
            "tmpfs" | "ramfs" | "rootfs" => Place::Memory,
            // Its layers may be on any storage.
            "overlay" | "ecryptfs" => continue,
            filesystem if !is_remote(filesystem, &source) => Place::Local,
            _ if table.remote.len() == MOST_REMOTE => continue,
            // One file system can be mounted in many places, and the first stands for all.
            filesystem => Place::Remote(*table.devices.entry(mount.majmin).or_insert_with(|| {
                let path = clean(&unescape(&mount.mount_point.to_string_lossy()));
                table.remote.push((RemoteMount { path, filesystem: clean(filesystem) }, source));
                table.remote.len() - 1
            })),
        };
        table.places.insert(mount.mnt_id, place);
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TABLE: &str = "\
        20 1 259:1 / / rw - ext4 /dev/nvme0n1p1 rw\n\
        21 20 0:40 / /home rw - nfs4 a:/home rw\n\
        22 20 0:41 / /data\\040sets rw - nfs4 a:/data rw\n\
        23 20 0:41 /x /bound rw - nfs4 a:/data rw\n\
        24 20 0:42 / /bucket rw - fuse.gcsfuse bucket rw\n\
        25 20 0:43 / /proc/meminfo rw - fuse.lxcfs lxcfs rw\n\
        26 20 8:1 / /windows rw - fuseblk /dev/sda1 rw\n\
        27 20 0:44 / /new rw - futurefs 10.0.0.1:/x rw\n\
        28 20 0:45 / /dev/shm rw - tmpfs tmpfs rw\n";

    fn mounts() -> Mounts {
        Mounts { table: parse(TABLE), ..Mounts::of(Path::new(""), 1) }
    }

    #[test]
    fn a_descriptor_leads_to_its_mount() {
        use Place::*;
        let places = [20, 21, 22, 23, 24, 25, 26, 27, 28]
            .map(|id| mounts().place(&format!("pos:\t0\nmnt_id:\t{id}\n"), true).unwrap());
        let expected =
            [Local, Remote(0), Remote(1), Remote(1), Remote(2), Local, Local, Remote(3), Memory];
        assert_eq!((places, mounts().place("mnt_id:\t9\n", true)), (expected, None));
    }

    #[test]
    fn a_wait_with_no_descriptor_names_a_mount_only_where_there_is_no_doubt() {
        for (case, kind, home, data, expected) in [
            ("the only FUSE mount", "fuse", 0.0, 0.0, Some("/bucket")),
            ("the NFS mount that works", "nfs", 0.01, 0.9, Some("/data sets")),
            ("two that work", "nfs", 0.5, 0.9, None),
            ("none, as in an outage", "nfs", 0.0, 0.0, None),
        ] {
            let mut mounts = mounts();
            mounts.note(Sighting::Like(kind));
            let looks = mounts.close(&[("a:/home".into(), home), ("a:/data".into(), data)].into());
            let named = looks.iter().find(|look| look.samples > 0);
            assert_eq!(named.map(|look| &*look.mount.path), expected, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_path_stays_text_and_an_odd_line_costs_only_itself(path in "/[^ \n]{0,200}", junk in "[^\n]{0,40}") {
            let table = parse(&format!("{junk}\n9 1 0:9 / {path} rw - nfs a:/b rw\n{TABLE}"));
            prop_assert_eq!(table.places.get(&20), Some(&Place::Local));
            prop_assert!(table.remote.iter().all(|(mount, _)| !mount.path.contains(char::is_control)));
        }
    }
}
