//! One workload's cgroup files, on cgroup v2, v1 or a hybrid of the two.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::placement::{UNIFIED, components};
use super::summed::Summed;
use crate::collect::counters::Counters;
use crate::collect::file::{Polled, read, read_number};
use crate::collect::pressure::PressureFiles;
use crate::model::cpus::CpuSet;
use crate::model::workload::Usage;

/// The most groups below a workload that are looked at, and the most pids taken from them.
const SUBTREE_LIMIT: usize = 64;
const PID_LIMIT: usize = 4096;
/// Cgroup v1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 60;

pub fn mount(sysfs: &Path, controllers: &str) -> PathBuf {
    let root = sysfs.join("fs/cgroup");
    let hybrid = || !root.join("cgroup.controllers").exists() && root.join("unified").is_dir();
    match controllers {
        UNIFIED if hybrid() => root.join("unified"),
        controllers => root.join(controllers.trim_start_matches("name=")),
    }
}

pub fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// `None` for a path that leads out of our cgroup namespace.
fn join(mount: &Path, path: &str) -> Option<PathBuf> {
    (!components(path).contains(&"..")).then(|| mount.join(path.trim_matches('/')))
}

/// A workload's group in one hierarchy.
#[derive(Clone, Debug)]
pub struct Group {
    mount: PathBuf,
    pub dir: PathBuf,
    /// The group of one of its processes, where a container's or a step's own limits are.
    leaf: PathBuf,
}

impl Group {
    pub fn new(mount: PathBuf, path: &str, leaf: &str) -> Option<Self> {
        Some(Self { dir: join(&mount, path)?, leaf: join(&mount, leaf)?, mount })
    }

    fn upwards<'a>(&'a self, from: &'a Path) -> impl Iterator<Item = &'a Path> {
        from.ancestors().take_while(|dir| dir.starts_with(&self.mount)).take(16)
    }

    fn subtree(&self) -> Vec<PathBuf> {
        let (mut dirs, mut next) = (vec![self.dir.clone()], 0);
        // Below the root are other people's workloads.
        while self.dir != self.mount && next < dirs.len() {
            let room = SUBTREE_LIMIT - dirs.len();
            dirs.extend(children(&dirs[next]).take(room));
            next += 1;
        }
        dirs
    }
}

pub struct Survey {
    pub pids: Vec<u32>,
    pub memory_limit: Option<u64>,
    pub cpu_quota: Option<f64>,
    pub cpuset: Option<CpuSet>,
}

pub struct CgroupFiles {
    unified: Option<Group>,
    /// The v1 hierarchies, by each of their controllers.
    legacy: BTreeMap<String, Group>,
    pressure: Option<PressureFiles>,
    files: BTreeMap<&'static str, Polled>,
    throttling: Summed,
    limit_events: Summed,
    oom_kills: Summed,
    /// The ids by which eBPF names its groups.
    pub inodes: Vec<u64>,
}

impl CgroupFiles {
    pub fn new(mut groups: BTreeMap<String, Group>) -> Self {
        let unified = groups.remove(UNIFIED);
        let each = |(controllers, group): (String, Group)| {
            Vec::from_iter(controllers.split(',').map(|name| (name.to_owned(), group.clone())))
        };
        let pressure = unified.as_ref().map(|group| {
            PressureFiles::new(|resource| group.dir.join(format!("{resource}.pressure")))
        });
        let legacy: BTreeMap<_, _> = groups.into_iter().flat_map(each).collect();
        let mut files = Self {
            unified,
            legacy,
            pressure,
            files: BTreeMap::new(),
            throttling: Summed::default(),
            limit_events: Summed::default(),
            oom_kills: Summed::of_all_time(),
            inodes: Vec::new(),
        };
        for (key, controller, v2, v1) in [
            ("stat", "memory", "memory.stat", "memory.stat"),
            ("swap", "memory", "memory.swap.current", ""),
            ("io", "", "io.stat", ""),
            ("freezer", "freezer", "cgroup.events", "freezer.state"),
        ] {
            let name = if files.legacy.contains_key(controller) { v1 } else { v2 };
            let path = files
                .group(controller)
                .filter(|_| !name.is_empty())
                .map(|group| group.dir.join(name));
            files.files.extend(path.map(|path| (key, Polled::new(path))));
        }
        files
    }

    fn group(&self, controller: &str) -> Option<&Group> {
        self.legacy.get(controller).or(self.unified.as_ref())
    }

    /// A job's next step, or a pod's restarted container, has a new group with limits of its own.
    pub fn follow(&mut self, memberships: &BTreeMap<String, String>) {
        let unified = self.unified.iter_mut().map(|group| (UNIFIED, group));
        let legacy = self.legacy.iter_mut().map(|(name, group)| (name.as_str(), group));
        for (controller, group) in unified.chain(legacy) {
            let has_it = |list: &str| list.split(',').any(|name| name == controller);
            let path = memberships.iter().find(|(list, _)| has_it(list));
            let leaf = path.and_then(|(_, path)| join(&group.mount, path));
            if let Some(leaf) = leaf.filter(|leaf| leaf.starts_with(&group.dir)) {
                group.leaf = leaf;
            }
        }
    }

    /// False on cgroup v1, and where pressure is turned off for this group.
    pub fn has_pressure(&self) -> bool {
        self.unified
            .as_ref()
            .is_some_and(|group| read_number(&group.dir.join("cgroup.pressure")) != Some(0))
    }

    pub fn read(&mut self, buffer: &mut Vec<u8>) -> Usage {
        let mut usage = self.parse("stat", buffer, memory_stat).unwrap_or_default();
        usage.pressure = self.pressure.as_mut().and_then(|files| files.read(buffer).ok());
        usage.oom_kills = self.oom_kills.read(buffer, oom_kills).map(|[kills, _]| kills);
        usage.swap =
            usage.swap.or_else(|| self.parse("swap", buffer, |text| text.trim().parse().ok()));
        usage.read_bytes = self.parse("io", buffer, |text| {
            let bytes = text
                .split_ascii_whitespace()
                .filter_map(|word| word.strip_prefix("rbytes=")?.parse().ok());
            Some(bytes.fold(0, u64::saturating_add))
        });
        let frozen =
            |text: &str| Some(text.lines().any(|line| matches!(line, "frozen 1" | "FROZEN")));
        usage.frozen = self.parse("freezer", buffer, frozen).unwrap_or(false);
        usage.limit_events = self.limit_events.read(buffer, limit_events).map(|[events, _]| events);
        let throttling = self.throttling.read(buffer, throttling);
        usage.throttled_periods = throttling.map(|[periods, _]| periods);
        usage.throttled_seconds = throttling.map(|[_, microseconds]| microseconds as f64 / 1e6);
        usage
    }

    fn parse<T>(
        &mut self,
        key: &str,
        buffer: &mut Vec<u8>,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        self.files.get_mut(key)?.parse(buffer, parse).ok()
    }

    /// Walks the groups above and below, for its processes and for limits that sit on any of them.
    pub fn survey(&mut self) -> Survey {
        let listing =
            self.unified.as_ref().or(self.group("memory")).or(self.legacy.values().next());
        let subtree = listing.map(Group::subtree).unwrap_or_default();
        let inode = |dir: &PathBuf| Some(dir.metadata().ok()?.ino());
        self.inodes = subtree.iter().filter(|_| self.unified.is_some()).filter_map(inode).collect();
        let procs = subtree.iter().filter_map(|dir| read(&dir.join("cgroup.procs")).ok());
        let pids = procs.flat_map(|text| {
            Vec::from_iter(text.lines().filter_map(|pid| pid.parse::<u32>().ok()))
        });
        let pids = pids.filter(|pid| *pid != 0).take(PID_LIMIT).collect();

        let (cpu, memory) = (self.group("cpu").cloned(), self.group("memory").cloned());
        // Throttling is counted only where the quota is, so every group that could have one is read.
        let could_throttle =
            |path: &PathBuf| read(path).is_ok_and(|text| throttling(&text).is_some());
        let cpu_dirs = cpu
            .iter()
            .flat_map(|group| group.upwards(&group.dir).map(Path::to_owned).chain(group.subtree()));
        self.throttling.watch(
            cpu_dirs.map(|dir| dir.join("cpu.stat")).filter(could_throttle).take(24).collect(),
        );
        let on_v1 = self.legacy.contains_key("memory");
        let event_files = memory.iter().flat_map(|group| {
            group.upwards(if on_v1 { &group.leaf } else { &group.dir }).map(|dir| {
                match (on_v1, dir == group.dir) {
                    (true, _) => dir.join("memory.failcnt"),
                    (_, true) => dir.join("memory.events"),
                    // A parent's plain file also counts what happens to its other children.
                    (_, false) => dir.join("memory.events.local"),
                }
            })
        });
        self.limit_events.watch(event_files.filter(|path| path.exists()).collect());
        // Cgroup v1 counts a kill only in the victim's own group, and not in those above it.
        let kill_files = memory.iter().flat_map(|group| match on_v1 {
            true => group.subtree().iter().map(|dir| dir.join("memory.oom_control")).collect(),
            false => vec![group.dir.join("memory.events")],
        });
        self.oom_kills.watch(kill_files.collect());

        let limits = memory.iter().flat_map(|group| group.upwards(&group.leaf)).flat_map(|dir| {
            ["memory.max", "memory.high", "memory.limit_in_bytes"]
                .map(|name| read_number::<u64>(&dir.join(name)))
        });
        let cpuset = self.group("cpuset").and_then(|group| {
            ["cpuset.cpus.effective", "cpuset.effective_cpus"]
                .iter()
                .find_map(|name| CpuSet::parse(&read(&group.dir.join(name)).ok()?))
        });
        Survey {
            pids,
            memory_limit: limits.flatten().filter(|limit| *limit < UNLIMITED).min(),
            cpu_quota: cpu
                .iter()
                .flat_map(|group| group.upwards(&group.leaf))
                .filter_map(quota)
                .reduce(f64::min),
            cpuset,
        }
    }
}

fn quota(dir: &Path) -> Option<f64> {
    let (quota, period): (u64, u64) = match read(&dir.join("cpu.max")) {
        Ok(text) => text
            .trim()
            .split_once(' ')
            .and_then(|(quota, period)| quota.parse().ok().zip(period.parse().ok()))?,
        Err(_) => (
            read_number(&dir.join("cpu.cfs_quota_us"))?,
            read_number(&dir.join("cpu.cfs_period_us"))?,
        ),
    };
    (period > 0).then(|| quota as f64 / period as f64)
}

/// Throttled periods and microseconds.
fn throttling(text: &str) -> Option<[u64; 2]> {
    let stat = Counters::parse(text)?;
    let microseconds = stat
        .get("throttled_usec")
        .or(stat.get("throttled_time").map(|nanoseconds| nanoseconds / 1000));
    Some([stat.get("nr_throttled")?, microseconds?])
}

fn limit_events(text: &str) -> Option<[u64; 2]> {
    let from_v2 = || {
        Counters::parse(text)
            .and_then(|events| Some(events.get("high")?.saturating_add(events.get("max")?)))
    };
    Some([text.trim().parse().ok().or_else(from_v2)?, 0])
}

fn oom_kills(text: &str) -> Option<[u64; 2]> {
    Some([Counters::parse(text)?.get("oom_kill")?, 0])
}

fn memory_stat(text: &str) -> Option<Usage> {
    let stat = Counters::parse(text)?;
    let either = |v2, v1| stat.get(v1).or(stat.get(v2));
    let (shared, file) = (either("shmem", "total_shmem"), either("file", "total_cache"));
    let swapped_in = either("workingset_refault_anon", "total_workingset_refault_anon");
    Some(Usage {
        anonymous: either("anon", "total_rss"),
        shared,
        cache: file.map(|file| file.saturating_sub(shared.unwrap_or(0))),
        swap: stat.get("total_swap"),
        swapped_in_bytes: swapped_in
            .map(|pages| pages.saturating_mul(rustix::param::page_size() as u64)),
        major_faults: either("pgmajfault", "total_pgmajfault"),
        thrashed_pages: either("workingset_activate_file", "total_workingset_activate_file")
            .or(stat.get("workingset_activate")),
        huge_faults: stat.get("thp_fault_alloc"),
        ..Usage::default()
    })
}
