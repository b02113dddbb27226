//! Follows which workloads exist, and samples each one every tick.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::followed::{Process, Wanted, follow};
use super::holdings::Holding;
use super::memberships::Memberships;
use super::process;
use super::search::{place, search};
use super::tracked::Tracked;
use crate::config::Config;
use crate::model::placement::{self, Placement};
use crate::model::process::ProcessQuery;
use crate::model::tick::TracedStall;
use crate::model::time::Monotonic;
use crate::model::workload::{MAX_WORKLOADS, Workload, WorkloadId, WorkloadKind};

/// How long an ended workload stays, so that its last counts are scraped.
const LINGER_SECONDS: f64 = 60.0;
const SEARCH_SECONDS: f64 = 2.0;
/// How long a job with an opaque cgroup name waits for its number.
const NAMING_SECONDS: f64 = 1.5;
const KERNEL_THREADS: [&str; 4] = ["kcompactd", "khugepaged", "kswapd", "kworker/"];

pub struct WorkloadReader<'a> {
    config: &'a Config,
    processes: BTreeMap<u32, Process>,
    /// By the path of the workload's cgroup.
    workloads: BTreeMap<String, Tracked>,
    configured: Vec<(Placement, Memberships)>,
    searched: Monotonic,
    /// By the path of the workload's cgroup.
    holdings: BTreeMap<String, (Placement, Holding)>,
    buffer: Vec<u8>,
}

impl<'a> WorkloadReader<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            processes: BTreeMap::new(),
            workloads: BTreeMap::new(),
            configured: Vec::new(),
            searched: Monotonic::LONG_AGO,
            holdings: BTreeMap::new(),
            buffer: Vec::new(),
        }
    }

    /// These are workloads from now on, for as long as their cgroups last.
    pub fn hold(&mut self, holdings: Vec<Holding>) {
        let placed = holdings.into_iter().map(|it| (place(self.config, &it.memberships), it));
        self.holdings = placed.map(|each| (each.0.path.clone(), each)).collect();
    }

    pub fn sample(&mut self, wanted: &Wanted<'_>, now: Monotonic) -> Vec<Workload> {
        follow(&mut self.processes, self.config, wanted, &mut self.buffer, now);
        if now - self.searched >= SEARCH_SECONDS {
            (self.configured, self.searched) = (search(self.config), now);
        }
        let mut members = BTreeMap::<&str, Vec<&Process>>::new();
        for process in self.processes.values().filter(|process| !process.is_mps_server) {
            members.entry(&process.placement.path).or_default().push(process);
        }
        let from_processes = members.values().filter_map(|members| {
            let first = members.first()?;
            let facts = wanted.facts.get(&first.key);
            let waiting = first.placement.is_opaque_job()
                && facts.is_none()
                && now - first.found < NAMING_SECONDS;
            let variables = facts.and_then(|facts| facts.details.environment.as_ref());
            let job_number = variables.and_then(|all| all.get("SLURM_JOB_ID"));
            (!waiting).then_some((&first.placement, &first.memberships, job_number))
        });
        self.holdings.retain(|_, (_, holding)| holding.dir.exists());
        let holders = self.holdings.values().map(|(placement, holding)| {
            (placement, &holding.memberships, holding.job.as_ref().map(|job| &job.number))
        });
        let configured = self.configured.iter().map(|(p, m)| (p, m, None));
        for (placement, memberships, job_number) in holders.chain(from_processes).chain(configured)
        {
            admit(&mut self.workloads, self.config, placement, memberships, job_number, now);
        }
        self.workloads.retain(|_, tracked| {
            now - tracked.seen <= LINGER_SECONDS + self.config.interval.as_secs_f64()
        });

        let sample = |(path, tracked): (&String, &mut Tracked)| {
            let members = members.get(path.as_str()).map_or(&[][..], Vec::as_slice);
            tracked.hold(self.holdings.get(path).map(|(_, holding)| holding));
            tracked.sample(self.config, members, wanted.facts, &mut self.buffer, now)
        };
        self.workloads.iter_mut().map(sample).collect()
    }

    pub fn mps_servers(&self) -> Vec<u32> {
        let servers = self.processes.values().filter(|process| process.is_mps_server);
        servers.map(|process| process.key.pid).collect()
    }

    /// One process speaks for each workload, and any for a job that still waits for its number.
    /// The other ranks are asked only for their place among their peers.
    pub fn queries(&self) -> Vec<ProcessQuery> {
        let question = |process, placement: &Placement, only_peering| ProcessQuery {
            process,
            pod: (placement.kind == WorkloadKind::Kubernetes).then(|| placement.id.clone()),
            container: placement.container.clone(),
            thorough: false,
            with_disks: false,
            only_peering,
        };
        let of_workload =
            |tracked: &Tracked| Some(question(tracked.spokesman?, &tracked.placement, false));
        let of_rank = |process: &Process| {
            let (key, placement) = (process.key, &process.placement);
            match self.workloads.get(&placement.path) {
                _ if process.is_mps_server => None,
                None => placement.is_opaque_job().then(|| question(key, placement, false)),
                Some(known) => {
                    (known.spokesman != Some(key)).then(|| question(key, placement, true))
                }
            }
        };
        let spokesmen = self.workloads.values().filter_map(of_workload);
        spokesmen.chain(self.processes.values().filter_map(of_rank)).collect()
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

fn admit(
    workloads: &mut BTreeMap<String, Tracked>,
    config: &Config,
    placement: &Placement,
    memberships: &Memberships,
    job_number: Option<&String>,
    now: Monotonic,
) {
    if let Some(tracked) = workloads.get_mut(&placement.path) {
        tracked.seen = now;
        return;
    }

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
    if workloads.len() < MAX_WORKLOADS {
        let tracked = Tracked::new(config, (kind, id), placement, memberships, now);
        workloads.insert(placement.path.clone(), tracked);
    }
}
