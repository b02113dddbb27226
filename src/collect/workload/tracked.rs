//! One workload: its counters at every tick, and its limits and loaders at each survey.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cgroup::CgroupFiles;
use super::cpu_waits::CpuWaits;
use super::followed::Process;
use super::group::{self, Group};
use super::holdings::Holding;
use super::loader::Loaders;
use super::memberships::Memberships;
use super::pace::SurveyPace;
use super::process;
use super::search::place_path;
use crate::config::Config;
use crate::model::allocation::SlurmJob;
use crate::model::placement::Placement;
use crate::model::process::{Facts, ProcessKey};
use crate::model::text::clean;
use crate::model::time::Monotonic;
use crate::model::workload::{Member, Workload, WorkloadId, WorkloadKind, WorkloadProfile};

pub struct Tracked {
    pub id: WorkloadId,
    pub placement: Placement,
    pub files: CgroupFiles,
    /// The process that the workload worker is asked about.
    pub spokesman: Option<ProcessKey>,
    pub seen: Monotonic,
    /// The one that speaks for it while none uses a GPU.
    holder: Option<ProcessKey>,
    kind: WorkloadKind,
    loaders: Loaders,
    profile: Arc<WorkloadProfile>,
    has_pressure: bool,
    cpu_waits: CpuWaits,
    pace: SurveyPace,
}

impl Tracked {
    pub fn new(
        config: &Config,
        (kind, id): (WorkloadKind, String),
        placement: &Placement,
        memberships: &Memberships,
        now: Monotonic,
    ) -> Self {
        let group = |(controllers, leaf): (&String, &String)| {
            // A hierarchy in which the process is somewhere else describes someone else.
            let own = Some(place_path(config, leaf))
                .filter(|own| own.id == placement.id)
                .map(|own| own.path);
            let own = own.or_else(|| (*leaf == placement.path).then(|| leaf.clone()))?;
            Some((
                controllers.clone(),
                Group::new(group::mount(&config.paths.sysfs, controllers), &own, leaf)?,
            ))
        };
        Self {
            id: id.into(),
            placement: placement.clone(),
            files: CgroupFiles::new(memberships.iter().filter_map(group).collect()),
            spokesman: None,
            holder: None,
            seen: now,
            kind,
            loaders: Loaders::default(),
            profile: Arc::default(),
            has_pressure: false,
            cpu_waits: CpuWaits::default(),
            pace: SurveyPace::new(now),
        }
    }

    pub fn hold(&mut self, holding: Option<&Holding>) {
        self.holder = holding.map(|holding| holding.process);
        let devices = || holding.into_iter().flat_map(|holding| &holding.devices);
        if !devices().eq(&self.profile.devices) {
            Arc::make_mut(&mut self.profile).devices = devices().cloned().collect();
        }
        if self.profile.members.is_empty() {
            self.spokesman = self.holder.or(self.spokesman);
        }
        self.learn_job(holding.and_then(|holding| holding.job.as_ref()));
    }

    fn learn_job(&mut self, job: Option<&Arc<SlurmJob>>) {
        if self.kind == WorkloadKind::Slurm && self.profile.job.is_none() && job.is_some() {
            Arc::make_mut(&mut self.profile).job = job.cloned();
        }
    }

    pub fn sample(
        &mut self,
        config: &Config,
        members: &[&Process],
        facts: &BTreeMap<ProcessKey, Facts>,
        buffer: &mut Vec<u8>,
        now: Monotonic,
    ) -> Workload {
        let pids = members.iter().map(|member| member.key.pid);
        if self.pace.is_due(now) || !pids.eq(self.profile.members.iter().map(|member| member.pid)) {
            self.survey(config, members, now);
        }
        self.learn(config, facts);
        self.learn_launches(members, facts);
        let mut usage = self.files.read(buffer);
        if usage.pressure.is_none_or(|pressure| pressure.cpu.some.is_none()) {
            usage.run_delay = self.cpu_waits.read(&config.paths.procfs);
        }
        self.pace.note(usage.pressure.filter(|_| self.has_pressure), now);
        let mut stopped =
            members.iter().filter(|member| member.stopped).map(|member| member.key.pid);
        Workload {
            id: Arc::clone(&self.id),
            kind: self.kind,
            profile: Arc::clone(&self.profile),
            usage,
            has_pressure: self.has_pressure,
            stopped: stopped.next(),
            also_stopped: stopped.collect(),
            ended: self.seen < now,
        }
    }

    fn survey(&mut self, config: &Config, members: &[&Process], now: Monotonic) {
        let procfs = &config.paths.procfs;
        let pids = members.iter().map(|member| member.key.pid);
        if let Some(member) = members.first() {
            self.files.follow(&member.memberships);
        }
        let survey = self.files.survey();
        // The root group also holds the kernel's threads and other people's processes.
        let others = survey.pids.iter().copied().filter(|pid| {
            self.placement.path != "/" && !members.iter().any(|member| member.key.pid == *pid)
        });
        self.cpu_waits.watch(pids.chain(others));
        let key = |pid: &u32| {
            Some(ProcessKey { pid: *pid, started: process::stat(procfs, *pid)?.started })
        };
        let anyone = || survey.pids.iter().filter(|_| self.seen == now).take(4).find_map(key);
        self.spokesman = members.first().map(|member| member.key).or(self.holder).or_else(anyone);
        self.has_pressure = self.files.has_pressure();
        if self.pace.is_due(now) {
            self.loaders.count(procfs, members, &survey.pids, now);
            self.pace.surveyed(survey.pids, now);
        } else {
            self.pace.unsettle(now);
        }

        let member = |process: &&Process| {
            let pid = process.key.pid;
            let (workers, loader) = self.loaders.of(pid);
            let cpus = process::allowed_cpus(procfs, pid);
            Member { pid, cpus, lineage: process.lineage, workers, loader, ..Member::default() }
        };
        let profile = Arc::make_mut(&mut self.profile);
        profile.members = members.iter().map(member).collect();
        profile.allowed_cpus = profile.affinity().or(survey.cpuset.map(|cpus| cpus.count()));
        (profile.memory_limit, profile.cpu_quota) = (survey.memory_limit, survey.cpu_quota);
        profile.loader = self.loaders.of_all();
    }

    fn learn_launches(&mut self, members: &[&Process], facts: &BTreeMap<ProcessKey, Facts>) {
        for (at, process) in members.iter().enumerate() {
            let Some(told) = facts.get(&process.key).map(|facts| &facts.details) else { continue };
            self.learn_job(told.slurm.as_ref());
            let known = &self.profile.members[at];
            let (peering, launch) = (told.peering.unwrap_or(known.peering), &told.launch);
            if (peering, launch) != (known.peering, &known.launch) {
                let member = &mut Arc::make_mut(&mut self.profile).members[at];
                (member.peering, member.launch) = (peering, launch.clone());
            }
        }
    }

    fn learn(&mut self, config: &Config, facts: &BTreeMap<ProcessKey, Facts>) {
        // One that has only now become the spokesman, or has gone, tells nothing of its workload.
        let learned = self
            .spokesman
            .and_then(|key| facts.get(&key))
            .filter(|facts| !facts.details.is_only_launch() && **facts != Facts::default())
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
