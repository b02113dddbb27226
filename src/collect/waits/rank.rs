//! One rank under a closer look: its tasks, its limits and its mounts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::channel::Place;
use super::limits::{OwnLimits, own_group};
use super::mounts::{Mounts, Sighting};
use super::progress::Progress;
use super::storage::StorageWork;
use super::task::Task;
use crate::collect::file::{names_in, parse_line};
use crate::collect::workload::process::{self, LOADER_WORKER};
use crate::config::Paths;
use crate::model::look::{MAX_TASKS, RankLook, Role, Sleep, Throttling};
use crate::model::time::Monotonic;

const SURVEY_SECONDS: f64 = 5.0;
const MOST_THREADS: usize = 256;
/// A shorter wait for a CPU is not worth reading the quotas for.
const QUEUED_SHARE: f32 = 0.02;

pub struct WatchedRank {
    pid: u32,
    /// By thread id.
    pub tasks: BTreeMap<u32, Task>,
    pub mounts: Mounts,
    pub group: Option<PathBuf>,
    knows_children: bool,
    limits: OwnLimits,
    surveyed: Monotonic,
}

impl WatchedRank {
    pub fn new(paths: &Paths, pid: u32) -> Self {
        Self {
            pid,
            tasks: [(pid, Task::new(&paths.procfs, pid, pid, Role::Main))].into(),
            mounts: Mounts::of(&paths.procfs, pid),
            group: None,
            knows_children: false,
            limits: OwnLimits::default(),
            surveyed: Monotonic::LONG_AGO,
        }
    }

    /// Reads what changes seldom, if that is due.
    pub fn survey(&mut self, paths: &Paths, now: Monotonic) {
        if self.mounts.refresh(now) {
            self.tasks.values_mut().for_each(Task::forget_place);
        }
        if now - self.surveyed < SURVEY_SECONDS {
            return;
        }
        self.surveyed = now;
        let memberships = process::memberships(&paths.procfs, self.pid).unwrap_or_default();
        self.group = own_group(&paths.sysfs, &memberships);
        self.limits.locate(&paths.sysfs, &memberships);
        // So that the next window has totals to start from.
        self.limits.throttling();
        self.find_threads(paths);
    }

    fn find_threads(&mut self, paths: &Paths) {
        let (pid, dir) = (self.pid, process::path(&paths.procfs, self.pid, "task"));
        let mut ids: Vec<u32> = names_in(&dir).iter().flat_map(|name| name.parse()).collect();
        ids.sort_unstable();
        ids.truncate(MOST_THREADS);
        self.tasks
            .retain(|id, task| task.pid != pid || *id == pid || ids.binary_search(id).is_ok());
        let role = |name: &str| match name.trim_end() {
            LOADER_WORKER => Some(Role::Loader),
            name => name.starts_with("pt_autograd").then_some(Role::Autograd),
        };
        for id in ids {
            self.tasks.entry(id).or_insert_with(|| {
                let role = parse_line(&dir.join(format!("{id}/comm")), role);
                Task::new(&paths.procfs, pid, id, role.unwrap_or(Role::Thread))
            });
        }
    }

    pub fn adopt(&mut self, paths: &Paths, descendants: Option<&[(u32, Role)]>) {
        self.knows_children = descendants.is_some();
        let descendants = descendants.unwrap_or_default();
        let is_listed = |id: &u32| descendants.binary_search_by_key(id, |(pid, _)| *pid).is_ok();
        self.tasks.retain(|id, task| task.pid == self.pid || is_listed(id));
        for &(pid, role) in descendants.iter().take(MAX_TASKS - MOST_THREADS - 1) {
            self.tasks
                .entry(pid)
                .or_insert_with(|| Task::new(&paths.procfs, pid, pid, role))
                .role = role;
        }
    }

    /// Ends a window. `None` if the main thread's times cannot be read.
    pub fn close(
        &mut self,
        paths: &Paths,
        storage: &mut StorageWork,
        progress: &Progress,
        buffer: &mut Vec<u8>,
        now: Monotonic,
    ) -> Option<RankLook> {
        let procfs = &paths.procfs;
        let watched = self.tasks.values_mut().filter(|task| task.is_watched());
        let tasks = watched
            .filter_map(|task| progress.read(task.pid, || task.close(procfs, buffer, now))?);
        let mut look = RankLook { pid: self.pid, tasks: tasks.collect(), ..RankLook::default() };

        self.place_waits(&mut look, procfs, storage, progress, now);
        look.main()?;

        let has_queued = look.tasks.iter().any(|task| task.queued >= task.seconds * QUEUED_SHARE);
        look.throttling =
            if has_queued { self.limits.throttling() } else { Some(Throttling::default()) };
        look.hit_memory_limit = self.limits.hit_memory_limit();
        look.knows_children = self.knows_children;
        Some(look)
    }

    /// Adds what can tell a disk from a remote mount, for the waits that showed neither.
    fn place_waits(
        &mut self,
        look: &mut RankLook,
        procfs: &Path,
        storage: &mut StorageWork,
        progress: &Progress,
        now: Monotonic,
    ) {
        let seconds = look.main().map_or(0.0, |main| f64::from(main.seconds));
        let slept = |kinds: &[Sleep]| {
            look.tasks.iter().flat_map(|task| &task.sleeps).any(|(sleep, _)| kinds.contains(sleep))
        };
        let (has_unplaced, has_faulted) =
            (slept(&[Sleep::File, Sleep::Fault, Sleep::Blocked]), slept(&[Sleep::Fault]));
        let needs_nfs =
            self.mounts.has_nfs() && (has_unplaced || self.mounts.has_unplaced_sightings());
        let nfs = if needs_nfs {
            storage.nfs_seconds(procfs, self.pid, seconds, now)
        } else {
            Default::default()
        };
        look.disk_seconds =
            has_unplaced.then(|| storage.disk_seconds(procfs, seconds, now)).flatten();

        let places = usize::from(look.disk_seconds > Some(0.0)) + self.mounts.may_work(&nfs);
        let is_in_doubt = has_faulted && places > 1;
        let faulting = self
            .tasks
            .values()
            .filter(|task| is_in_doubt && task.is_watched() && task.major_faults > 0);
        let mapped = faulting.max_by_key(|task| task.major_faults).and_then(|task| {
            let maps = process::path(procfs, task.pid, "maps");
            progress.read(task.pid, || self.mounts.mapped_data(&maps, now))?
        });
        if let Some(Place::Remote(at)) = mapped {
            self.mounts.note(Sighting::On(at));
        }
        look.maps_remote_data = mapped.map(|place| place != Place::Local);
        look.mounts = self.mounts.close(&nfs);
    }
}
