//! Follows which workloads exist, and samples each one every tick.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cgroup::{self, CgroupFiles, Group};
use super::cpu_waits::CpuWaits;
use super::loader::LoaderWatch;
use super::placement::{self, Placement, UNIFIED};
use super::process;
use crate::config::Config;
use crate::model::text::clean;
use crate::model::workload::{
    Facts, Member, ProcessKey, Profile, Question, TracedStall, Workload, WorkloadId, WorkloadKind,
};

/// How long an ended workload stays, so that its last counts are scraped.
const LINGER_SECONDS: f64 = 60.0;
const SURVEY_SECONDS: f64 = 5.0;
const SEARCH_SECONDS: f64 = 2.0;
/// How long a job with an opaque cgroup name waits for its number.
const NAMING_SECONDS: f64 = 1.5;
const MAX_TRACKED: usize = 1024;
const KERNEL_THREADS: [&str; 4] = ["kcompactd", "khugepaged", "kswapd", "kworker/"];

type Memberships = BTreeMap<String, String>;

pub struct Wanted<'a> {
    /// Processes that use a GPU or report.
    pub pids: &'a BTreeSet<u32>,
    /// False while some GPU's list is unknown, and so no proof that a process has left it.
    pub complete: bool,
    pub facts: &'a BTreeMap<ProcessKey, Facts>,
}

struct Process {
    key: ProcessKey,
    memberships: Memberships,
    placement: Placement,
    found: f64,
    stopped: bool,
}

struct Tracked {
    id: WorkloadId,
    kind: WorkloadKind,
    placement: Placement,
    files: CgroupFiles,
    loader: LoaderWatch,
    profile: Arc<Profile>,
    has_pressure: bool,
    /// The process that the workload worker is asked about.
    spokesman: Option<ProcessKey>,
    cpu_waits: CpuWaits,
    surveyed: f64,
    seen: f64,
}

pub struct Tracker<'a> {
    config: &'a Config,
    processes: BTreeMap<u32, Process>,
    /// By the path of the workload's cgroup.
    workloads: BTreeMap<String, Tracked>,
    configured: Vec<(Placement, Memberships)>,
    searched: f64,
    buffer: Vec<u8>,
}

impl<'a> Tracker<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            processes: BTreeMap::new(),
            workloads: BTreeMap::new(),
            configured: Vec::new(),
            searched: f64::NEG_INFINITY,
            buffer: Vec::new(),
        }
    }

    pub fn sample(&mut self, wanted: &Wanted<'_>, now: f64) -> Vec<Workload> {
        self.follow_processes(wanted, now);
        if now - self.searched >= SEARCH_SECONDS {
            (self.configured, self.searched) = (search(self.config), now);
        }
        let mut members = BTreeMap::<&str, Vec<&Process>>::new();
        self.processes
            .values()
            .for_each(|process| members.entry(&process.placement.path).or_default().push(process));
        let from_processes = members.values().filter_map(|members| {
            let first = members.first()?;
            let facts = wanted.facts.get(&first.key);
            let waiting = first.placement.is_opaque_job()
                && facts.is_none()
                && now - first.found < NAMING_SECONDS;
            (!waiting).then_some((&first.placement, &first.memberships, facts))
        });
        for (placement, memberships, facts) in
            from_processes.chain(self.configured.iter().map(|(p, m)| (p, m, None)))
        {
            admit(&mut self.workloads, self.config, placement, memberships, facts, now);
        }
        self.workloads.retain(|_, tracked| {
            now - tracked.seen <= LINGER_SECONDS + self.config.interval.as_secs_f64()
        });

        let sample = |(path, tracked): (&String, &mut Tracked)| {
            let members = members.get(path.as_str()).map_or(&[][..], Vec::as_slice);
            tracked.refresh(self.config, members, wanted.facts, now);
            let mut usage = tracked.files.read(&mut self.buffer);
            if usage.pressure.is_none_or(|pressure| pressure.cpu.some.is_none()) {
                usage.run_delay = tracked.cpu_waits.read(&self.config.paths.procfs);
            }
            Workload {
                id: Arc::clone(&tracked.id),
                kind: tracked.kind,
                profile: Arc::clone(&tracked.profile),
                usage,
                has_pressure: tracked.has_pressure,
                stopped: members.iter().find(|member| member.stopped).map(|member| member.key.pid),
                ended: tracked.seen < now,
            }
        };
        self.workloads.iter_mut().map(sample).collect()
    }

    fn follow_processes(&mut self, wanted: &Wanted<'_>, now: f64) {
        let procfs = &self.config.paths.procfs;
        let mut earlier = std::mem::take(&mut self.processes);
        let kept = earlier.keys().copied().filter(|_| !wanted.complete);
        for pid in wanted.pids.iter().copied().chain(kept).collect::<BTreeSet<_>>() {
            let stat = process::stat(procfs, pid);
            let Some(memberships) = process::memberships(procfs, pid) else {
                // With no descriptor left the file cannot be read, though the process lives.
                let lives = |_: &Process| procfs.join(format!("{pid}/cgroup")).exists();
                self.processes.extend(earlier.remove(&pid).filter(lives).map(|known| (pid, known)));
                continue;
            };
            if stat.as_ref().is_some_and(|stat| stat.state == 'Z' && stat.threads <= 1) {
                continue;
            }
            let key = ProcessKey { pid, started: stat.as_ref().map_or(0, |stat| stat.started) };
            let before = earlier.remove(&pid).filter(|before| before.key == key);
            if before.is_none() && !wanted.pids.contains(&pid) {
                continue;
            }
            let found = before.as_ref().map_or(now, |before| before.found);
            let unmoved = before.filter(|before| before.memberships == memberships);
            let placement =
                unmoved.map_or_else(|| place(self.config, &memberships), |before| before.placement);
            let stopped = stat.is_some_and(|stat| stat.state == 'T');
            self.processes.insert(pid, Process { key, memberships, placement, found, stopped });
        }
    }

    /// One process of each workload, and of each job that still waits for its number.
    pub fn questions(&self) -> Vec<Question> {
        let unnamed = self
            .processes
            .values()
            .filter(|process| !self.workloads.contains_key(&process.placement.path));
        let unnamed = unnamed
            .filter(|process| process.placement.is_opaque_job())
            .map(|process| (process.key, &process.placement));
        let named = self
            .workloads
            .values()
            .filter_map(|tracked| Some((tracked.spokesman?, &tracked.placement)));
        let question = |(process, placement): (ProcessKey, &Placement)| Question {
            process,
            pod: (placement.kind == WorkloadKind::Kubernetes).then(|| placement.id.clone()),
            container: placement.container.clone(),
            thorough: false,
        };
        unnamed.chain(named).map(question).collect()
    }

    /// Names each stall's workloads, and drops kernel threads' work: nobody waits for it.
    pub fn assign(&self, stalls: &mut Vec<TracedStall>, may_look_up_pids: bool) {
        let procfs = &self.config.paths.procfs;
        let mut known = BTreeMap::<(u32, u64), Option<Vec<WorkloadId>>>::new();
        stalls.retain_mut(|stall| {
            let owners = known.entry((stall.pid, stall.cgroup_id)).or_insert_with(|| {
                let stat = may_look_up_pids.then(|| process::stat(procfs, stall.pid)).flatten();
                let named_as_one =
                    || KERNEL_THREADS.iter().any(|name| stall.process.starts_with(name));
                if stat.as_ref().map_or_else(named_as_one, |stat| stat.is_kernel_thread) {
                    return None;
                }
                // On cgroup v1 the id says nothing, and a new group's is not known until the next survey.
                let path = stat
                    .and_then(|_| process::memberships(procfs, stall.pid))
                    .map(|found| place(self.config, &found).path);
                let owns = |(own, tracked): &(&String, &Tracked)| {
                    tracked.files.inodes.contains(&stall.cgroup_id) || path.as_ref() == Some(own)
                };
                Some(
                    self.workloads
                        .iter()
                        .filter(owns)
                        .map(|(_, tracked)| Arc::clone(&tracked.id))
                        .collect(),
                )
            });
            owners.as_ref().map(|owners| stall.workloads.clone_from(owners)).is_some()
        });
    }
}

fn place_path(config: &Config, path: &str) -> Placement {
    let placement = placement::classify(path);
    let configured = || placement::configured_prefix(&config.cgroups, path);
    match (placement.kind, configured()) {
        (WorkloadKind::Cgroup, Some(prefix)) => Placement::plain(&prefix),
        (WorkloadKind::Unit, Some(prefix)) if prefix.len() > placement.path.len() => {
            Placement::plain(&prefix)
        }
        _ => placement,
    }
}

/// The most telling hierarchy decides. Under Slurm on v1, systemd's says only `slurmd.service`.
fn place(config: &Config, memberships: &Memberships) -> Placement {
    let configured = |placement: &Placement| {
        placement::configured_prefix(&config.cgroups, &placement.path).is_some()
    };
    let placements = memberships.values().map(|path| place_path(config, path));
    let best = placements.min_by_key(|found| {
        (found.kind.min(WorkloadKind::Unit), !configured(found), found.kind, found.path == "/")
    });
    best.unwrap_or_else(|| Placement::plain("/"))
}

fn admit(
    workloads: &mut BTreeMap<String, Tracked>,
    config: &Config,
    placement: &Placement,
    memberships: &Memberships,
    facts: Option<&Facts>,
    now: f64,
) {
    if let Some(tracked) = workloads.get_mut(&placement.path) {
        tracked.seen = now;
        return;
    }
    let job_number =
        facts.and_then(|facts| facts.details.environment.as_ref()?.get("SLURM_JOB_ID"));
    let id = job_number
        .filter(|number| placement.is_opaque_job() && placement::is_number(number))
        .unwrap_or(&placement.id);
    // Two users can each have a unit of one name, and a job can claim another's number.
    let taken = workloads.values().any(|other| *other.id == **id);
    let (kind, id) = if taken {
        (WorkloadKind::Cgroup, placement::label(&placement.path))
    } else {
        (placement.kind, id.clone())
    };
    let group = |(controllers, leaf): (&String, &String)| {
        // A hierarchy in which the process is somewhere else describes someone else.
        let own =
            Some(place_path(config, leaf)).filter(|own| own.id == placement.id).map(|own| own.path);
        let own = own.or_else(|| (*leaf == placement.path).then(|| leaf.clone()))?;
        Some((
            controllers.clone(),
            Group::new(cgroup::mount(&config.paths.sysfs, controllers), &own, leaf)?,
        ))
    };
    if workloads.len() < MAX_TRACKED {
        let tracked = Tracked {
            id: id.into(),
            kind,
            placement: placement.clone(),
            files: CgroupFiles::new(memberships.iter().filter_map(group).collect()),
            loader: LoaderWatch::default(),
            profile: Arc::default(),
            has_pressure: false,
            spokesman: None,
            cpu_waits: CpuWaits::default(),
            surveyed: f64::NEG_INFINITY,
            seen: now,
        };
        workloads.insert(placement.path.clone(), tracked);
    }
}

impl Tracked {
    fn refresh(
        &mut self,
        config: &Config,
        members: &[&Process],
        facts: &BTreeMap<ProcessKey, Facts>,
        now: f64,
    ) {
        let procfs = &config.paths.procfs;
        let pids = members.iter().map(|member| member.key.pid);
        if !pids.clone().eq(self.profile.members.iter().map(|member| member.pid))
            || now - self.surveyed >= SURVEY_SECONDS
        {
            if let Some(member) = members.first() {
                self.files.follow(&member.memberships);
            }
            let survey = self.files.survey();
            // The root group also holds the kernel's threads and other people's processes.
            let others = survey.pids.iter().copied().filter(|pid| {
                self.placement.path != "/" && !members.iter().any(|member| member.key.pid == *pid)
            });
            self.cpu_waits.watch(pids.clone().chain(others));
            let key = |pid: &u32| {
                Some(ProcessKey { pid: *pid, started: process::stat(procfs, *pid)?.started })
            };
            let anyone = || survey.pids.iter().filter(|_| self.seen == now).take(4).find_map(key);
            self.spokesman = members.first().map(|member| member.key).or_else(anyone);
            self.has_pressure = self.files.has_pressure();
            let profile = Arc::make_mut(&mut self.profile);
            profile.members =
                pids.map(|pid| Member { pid, cpus: process::allowed_cpus(procfs, pid) }).collect();
            let affinity = profile
                .members
                .iter()
                .filter_map(|member| member.cpus.clone())
                .reduce(|all, own| all.union(own));
            profile.allowed_cpus = affinity.or(survey.cpuset).map(|cpus| cpus.count());
            (profile.memory_limit, profile.cpu_quota) = (survey.memory_limit, survey.cpu_quota);
            if now - self.surveyed >= SURVEY_SECONDS {
                (profile.loader, self.surveyed) =
                    (self.loader.census(procfs, &survey.pids, now), now);
            }
        }
        let learned = self
            .spokesman
            .and_then(|key| facts.get(&key))
            .filter(|facts| **facts != self.profile.facts);
        if learned.is_some() || self.profile.group.is_empty() {
            let profile = Arc::make_mut(&mut self.profile);
            learned.inspect(|facts| profile.facts = Facts::clone(facts));
            let pod = profile.facts.details.pod.as_deref();
            let from_pod = pod.map(|pod| config.group_pattern.group_of(pod).unwrap_or(pod));
            profile.group = clean(from_pod.unwrap_or(&self.id));
        }
    }
}

/// The cgroups that the configured patterns match now, in every hierarchy that has them.
fn search(config: &Config) -> Vec<(Placement, Memberships)> {
    let mut found = BTreeMap::<String, Memberships>::new();
    let root = config.paths.sysfs.join("fs/cgroup");
    let on_v1 = !config.cgroups.is_empty() && root.join("memory/memory.limit_in_bytes").exists()
        || root.join("cpu/cpu.shares").exists();
    let hierarchies: &[&str] =
        if on_v1 { &[UNIFIED, "memory", "cpu", "cpuset", "freezer"] } else { &[UNIFIED] };
    for controllers in hierarchies.iter().filter(|_| !config.cgroups.is_empty()) {
        let mount = cgroup::mount(&config.paths.sysfs, controllers);
        if on_v1 && mount == root.join(UNIFIED) {
            continue;
        }
        for dir in config.cgroups.iter().flat_map(|pattern| expand(&mount, pattern)) {
            let Some(path) =
                dir.strip_prefix(&mount).ok().and_then(Path::to_str).map(|path| format!("/{path}"))
            else {
                continue;
            };
            found.entry(path.clone()).or_default().insert((*controllers).into(), path);
        }
    }
    let placed = |(path, memberships): (String, Memberships)| {
        let placement = Some(placement::classify(&path)).filter(|placement| placement.path == path);
        (placement.unwrap_or_else(|| Placement::plain(&path)), memberships)
    };
    found.into_iter().take(MAX_TRACKED).map(placed).collect()
}

fn expand(mount: &Path, pattern: &str) -> Vec<PathBuf> {
    placement::components(pattern).into_iter().fold(vec![mount.to_owned()], |dirs, part| {
        let fits = |dir: &PathBuf| {
            dir.file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| placement::matches(part, name))
        };
        match part.contains('*') {
            true => dirs
                .iter()
                .flat_map(|dir| cgroup::children(dir))
                .filter(fits)
                .take(MAX_TRACKED)
                .collect(),
            false => dirs.iter().map(|dir| dir.join(part)).filter(|dir| dir.is_dir()).collect(),
        }
    })
}
