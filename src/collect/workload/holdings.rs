//! Finds the Slurm jobs and pods that were given GPUs, whether or not they use them.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::group::{self, Group};
use super::kubelet::PodDevices;
use super::memberships::{Memberships, UNIFIED};
use super::search::expand;
use super::{process, slurm};
use crate::collect::file::read;
use crate::config::Paths;
use crate::model::allocation::{Device, SlurmJob};
use crate::model::placement;
use crate::model::process::{Details, ProcessKey};
use crate::model::reading::{Gap, Reading};
use crate::model::text::list;
use crate::model::workload::{MAX_WORKLOADS, WorkloadKind};

/// Where jobs and pods are: on cgroup v2, on v1, and in a cluster that runs in containers.
const PLACES: [&str; 6] = [
    "system.slice/*slurmstepd.scope/*",
    "slurm*/uid_*/job_*",
    "kubepods*/*",
    "kubepods*/*/*",
    "kubelet.slice/*kubepods.slice/*",
    "kubelet.slice/*kubepods.slice/*/*",
];
/// The schedulers' own processes, which say nothing about the job.
const HELPERS: [&str; 3] = ["slurmstepd", "pause", "conmon"];
const NEEDS_CAPABILITIES: &str = "that needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";

/// A job or a pod, and its GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    /// It holds them until this is gone.
    pub dir: PathBuf,
    /// One of its processes, which may since have ended.
    pub process: ProcessKey,
    pub memberships: Memberships,
    pub job: Option<Arc<SlurmJob>>,
    pub devices: BTreeSet<Device>,
}

/// What only the workload worker may read.
pub trait Privileged {
    fn details(&mut self, process: ProcessKey) -> Reading<Details>;
    fn pod_devices(&mut self) -> Reading<PodDevices>;
}

#[derive(Default)]
struct Known {
    holding: Option<Holding>,
    /// The groups of a job's tasks that have been asked about.
    asked: BTreeSet<PathBuf>,
    has_told: bool,
    is_hidden: bool,
    rounds: u32,
}

#[derive(Default)]
pub struct Holdings {
    known: BTreeMap<PathBuf, Known>,
    pod_devices: Option<Reading<PodDevices>>,
    has_met_a_scheduler: bool,
}

impl Holdings {
    /// Also says whether all could be read. That is `None` on a node that has had no job or pod.
    pub fn survey(
        &mut self,
        paths: &Paths,
        worker: &mut impl Privileged,
    ) -> (Vec<Holding>, Option<Reading<()>>) {
        let (found, mut earlier) = (find(&paths.sysfs), std::mem::take(&mut self.known));
        let mut pods =
            found.iter().filter(|(kind, ..)| *kind == WorkloadKind::Kubernetes).peekable();
        if pods.peek().is_none() {
            self.pod_devices = None;
        } else if pods.any(|(.., group)| earlier.get(&group.dir).is_none_or(Known::is_due)) {
            self.pod_devices = Some(worker.pod_devices());
        }
        let (mut silent, mut is_hidden) = (Vec::new(), false);
        for (kind, id, group) in found {
            let mut known = earlier.remove(&group.dir).unwrap_or_default();
            // A cgroup that could not be removed outlives its job.
            let may_hold = kind == WorkloadKind::Slurm || known.holding.is_some();
            let subtree = LazyCell::new(|| group.subtree());
            if may_hold && !known.lives_on(paths, &subtree) {
                continue;
            }
            known.rounds += 1;
            if kind == WorkloadKind::Slurm {
                known.ask_job(paths, &group, &subtree, worker);
                is_hidden |= known.is_hidden && !known.has_told;
                silent.extend((!known.has_told && known.rounds > 2).then_some(id));
            } else if let Some(Ok(all)) = &self.pod_devices {
                known.note_pod(paths, &group, all.get(&id));
            }
            self.has_met_a_scheduler = true;
            self.known.insert(group.dir.clone(), known);
        }
        silent.truncate(5);
        let reason = match &self.pod_devices {
            Some(Err(gap)) => Some(format!("pods' GPUs are unknown: {}", gap.reason())),
            _ if is_hidden => Some(format!("Slurm jobs' GPUs are unknown: {NEEDS_CAPABILITIES}")),
            _ => (!silent.is_empty()).then(|| {
                format!("no process tells which GPUs Slurm gave job {}", list(&silent, "or"))
            }),
        };
        let state = reason.map_or(Ok(()), |reason| Err(Gap::Unsupported(reason)));
        let holdings = self.known.values().filter_map(|known| known.holding.clone());
        (holdings.collect(), self.has_met_a_scheduler.then_some(state))
    }
}

impl Known {
    /// The kubelet writes its file before it makes a pod's cgroup, so this is only a safeguard.
    fn is_due(&self) -> bool {
        self.rounds == 1 || self.rounds.is_multiple_of(60)
    }

    /// Whether it has any process. Another takes the place of one that spoke for it and has ended.
    fn lives_on(&mut self, paths: &Paths, dirs: &impl Deref<Target = Vec<PathBuf>>) -> bool {
        if let Some(holding) = &self.holding {
            let stat =
                process::stat(&paths.procfs, holding.process.pid).filter(|it| !it.has_ended());
            if stat.is_some_and(|stat| stat.started == holding.process.started) {
                return true;
            }
        }
        if let Some(holding) = &mut self.holding {
            let other = dirs.iter().find_map(|dir| someone_in(paths, dir));
            holding.process = other.map_or(holding.process, |(process, _)| process);
        }
        dirs.iter().any(|dir| processes_in(paths, dir).next().is_some())
    }

    /// A job keeps its GPUs for life, and each step may tell of more of them.
    fn ask_job(
        &mut self,
        paths: &Paths,
        group: &Group,
        dirs: &[PathBuf],
        worker: &mut impl Privileged,
    ) {
        self.asked.retain(|dir| dirs.contains(dir));
        for dir in dirs.iter().filter(|dir| !dir.ends_with("slurm")) {
            let unasked = Some(dir).filter(|dir| !self.asked.contains(*dir));
            let Some((process, memberships)) = unasked.and_then(|dir| someone_in(paths, dir))
            else {
                continue;
            };
            let details = worker.details(process);
            // It ended while it was read, and the next may tell.
            if details.as_ref().is_ok_and(|details| details.launch.is_none()) {
                continue;
            }
            let is_script =
                dir.iter().any(|name| name == "step_batch" || name == "step_interactive");
            self.asked.insert(dir.clone());
            let Ok(details) = details else { continue };
            self.is_hidden |= details.peering.is_none();
            let Some(job) = details.slurm else { continue };
            self.has_told = true;
            let are_here = job.nodes.is_none_or(|nodes| nodes == 1);
            // A script inherits the step's list from the shell that submitted it.
            let is_jobs = is_script || (are_here && !job.job_gpus.is_empty());
            let numbers = if is_jobs { &job.job_gpus } else { &job.step_gpus };
            let mut devices = slurm::devices(&paths.rootfs, job.node.as_deref(), numbers);
            if let Some(holding) = &mut self.holding {
                holding.devices.append(&mut devices);
            } else if !devices.is_empty() {
                let (dir, job) = (group.dir.clone(), Some(job));
                self.holding = Some(Holding { dir, process, memberships, job, devices });
            }
        }
    }

    fn note_pod(&mut self, paths: &Paths, group: &Group, devices: Option<&BTreeSet<Device>>) {
        let Some(devices) = devices else { return self.holding = None };
        if self.has_told {
            return;
        }
        let dirs = group.subtree();
        let own = dirs.iter().find_map(|dir| someone_in(paths, dir));
        self.has_told = own.is_some();
        // While it pulls its image or keeps crashing, a pod has only its sandbox.
        let anyone = || dirs.iter().find_map(|dir| processes_in(paths, dir).next());
        let found = own.or_else(|| anyone().and_then(|(key, _)| located(paths, key)));
        self.holding = found.map(|(process, memberships)| Holding {
            dir: group.dir.clone(),
            process,
            memberships,
            job: None,
            devices: devices.clone(),
        });
    }
}

fn find(sysfs: &Path) -> Vec<(WorkloadKind, String, Group)> {
    let on_v1 = Some(group::mount(sysfs, "freezer")).filter(|mount| mount.is_dir());
    let mount = on_v1.unwrap_or_else(|| group::mount(sysfs, UNIFIED));
    let identify = |dir: PathBuf| {
        let path = format!("/{}", dir.strip_prefix(&mount).ok()?.to_str()?);
        let found = placement::classify(&path);
        let is_scheduled = matches!(found.kind, WorkloadKind::Slurm | WorkloadKind::Kubernetes);
        let group = Group::new(mount.clone(), &path, &path)?;
        (is_scheduled && found.path == path).then_some((found.kind, found.id, group))
    };
    let dirs = PLACES.iter().flat_map(|place| expand(&mount, place));
    dirs.filter_map(identify).take(MAX_WORKLOADS).collect()
}

/// The first few, with their names.
fn processes_in(paths: &Paths, dir: &Path) -> impl Iterator<Item = (ProcessKey, String)> {
    let listed = read(&dir.join("cgroup.procs")).unwrap_or_default();
    let pids = Vec::from_iter(listed.lines().take(8).filter_map(|pid| pid.parse().ok()));
    pids.into_iter().filter_map(|pid| {
        let stat = process::stat(&paths.procfs, pid).filter(|stat| !stat.has_ended())?;
        Some((ProcessKey { pid, started: stat.started }, stat.name))
    })
}

fn someone_in(paths: &Paths, dir: &Path) -> Option<(ProcessKey, Memberships)> {
    let mut own = processes_in(paths, dir).filter(|(_, name)| !HELPERS.contains(&name.as_str()));
    own.find_map(|(key, _)| located(paths, key))
}

fn located(paths: &Paths, key: ProcessKey) -> Option<(ProcessKey, Memberships)> {
    Some((key, process::memberships(&paths.procfs, key.pid)?))
}
