//! What ended a run. A kill or a fault counts only if it hit the run, or came just as it ended.

use std::collections::{BTreeMap, VecDeque};

use super::followed::Followed;
use crate::advice::endings::at_limit;
use crate::diagnose::series::push_within;
use crate::model::frame::Frame;
use crate::model::gpu::Presence;
use crate::model::kept::{End, GpuFault, Victim};
use crate::model::snapshot::Snapshot;
use crate::model::text::count;
use crate::model::time::Monotonic;
use crate::model::trouble::{Detail, Limit, TroubleReport};
use crate::model::workload::WorkloadId;
use crate::model::xid::XidClass;

/// A loader notices its dead worker, and a job its CUDA error, within this time.
const DYING_SECONDS: f64 = 60.0;
/// The kill of a process that is not known to be the run's own must be this close to its end.
const COINCIDENT_SECONDS: f64 = 10.0;
/// A process is last seen up to a sample before it ends. What comes later cannot have ended it.
const LATE_SECONDS: f64 = 1.5;
/// A cgroup's count of kills and the kernel's line about one come this close together.
const PAIRING_SECONDS: f64 = 3.0;
const MOST_KILLS: usize = 64;

#[derive(Clone)]
pub struct Kill {
    pub at: Monotonic,
    /// `None` where only a cgroup's counter showed it.
    pub pid: Option<u32>,
    pub limit: Option<Limit>,
    pub workload: Option<WorkloadId>,
    pub text: String,
    /// False for a line from before the daemon started.
    pub is_new: bool,
}

#[derive(Default)]
pub struct Evidence {
    kills: VecDeque<Kill>,
    /// Each workload's count of kills.
    counts: BTreeMap<WorkloadId, u64>,
    /// Rises of those that the kernel log has yet to explain.
    unexplained: Vec<Kill>,
    started: Option<Monotonic>,
}

impl Evidence {
    /// Gives the kills that have come to light.
    pub fn advance(&mut self, frame: &Frame, snapshot: &Snapshot, runs: &[Followed]) -> Vec<Kill> {
        let now = snapshot.at.monotonic;
        let started = *self.started.get_or_insert(now);
        let logged = |report| logged_kill(report, snapshot, runs, started);
        let mut news = Vec::from_iter(frame.troubles.iter().filter_map(logged));
        news.iter().for_each(|kill| push_within(&mut self.kills, kill.clone(), MOST_KILLS));
        self.note_counters(snapshot);

        for rise in std::mem::take(&mut self.unexplained) {
            let is_its_line = |kill: &&mut Kill| {
                kill.pid.is_some()
                    && (kill.at - rise.at).abs() <= PAIRING_SECONDS
                    && (kill.workload.is_none() || kill.workload == rise.workload)
            };
            match self.kills.iter_mut().rfind(is_its_line) {
                Some(line) => line.workload = rise.workload,
                None if now - rise.at < 1.5 => self.unexplained.push(rise),
                None => {
                    push_within(&mut self.kills, rise.clone(), MOST_KILLS);
                    news.push(rise);
                }
            }
        }
        news
    }

    fn note_counters(&mut self, snapshot: &Snapshot) {
        if !snapshot.has_fresh_tick {
            return;
        }
        self.counts.retain(|id, _| snapshot.workload(id).is_some());
        for workload in &snapshot.tick.workloads {
            let Some(kills) = workload.usage.oom_kills else { continue };
            let before = self.counts.insert(workload.id.clone(), kills);
            if let Some(rise) = before.map(|it| kills.saturating_sub(it)).filter(|rise| *rise > 0) {
                let victims = count(rise as usize, "process");
                self.unexplained.push(Kill {
                    at: snapshot.at.monotonic,
                    pid: None,
                    limit: None,
                    workload: Some(workload.id.clone()),
                    text: format!(
                        "The kernel killed {victims} of {} for lack of memory",
                        workload.title()
                    ),
                    is_new: true,
                });
            }
        }
    }

    /// Keeps the fault on a run's GPUs that is likeliest to end it.
    pub fn note_fault(&self, run: &mut Followed, snapshot: &Snapshot) {
        let (record, now) = (&run.kept.record, snapshot.at.monotonic);
        let xids = snapshot.xids.iter().filter_map(|xid| {
            let gpu = snapshot.gpus.at(xid.pci)?.index;
            let is_its_own = xid.class.needs_repair()
                || (xid.class == XidClass::Contained || xid.class == XidClass::Application)
                    && !run.shared_gpus.contains(&gpu);
            let at = snapshot.at.monotonic_at(xid.last_seen);
            is_its_own.then_some(GpuFault { at, gpu, xid: Some((xid.xid, xid.class)) })
        });
        let lost = lost_gpus(snapshot).map(|gpu| GpuFault { at: now, gpu, xid: None });
        let until = record.head.last + LATE_SECONDS;
        let is_relevant = |fault: &GpuFault| {
            record.gpus.contains(&fault.gpu) && fault.at >= record.head.start && fault.at <= until
        };
        let mut kept = record.head.fault;
        for fault in xids.chain(lost).filter(is_relevant) {
            // The first of a burst is the cause of the rest, unless it is a lesser one.
            let replaces = |known: GpuFault| match (is_grave(&known), is_grave(&fault)) {
                (false, true) => true,
                (true, _) if known.xid.is_none() => fault.xid.is_some() && is_grave(&fault),
                (true, _) => {
                    fault.xid.is_some() && has_survived(run, &known) && fault.at > known.at
                }
                (false, false) => fault.at - known.at > PAIRING_SECONDS,
            };
            kept = if kept.is_none_or(replaces) { Some(fault) } else { kept };
        }
        if kept != record.head.fault {
            (run.kept.record.head.fault, run.changed) = (kept, now);
        }
    }

    /// With the time until which it is known to have run.
    pub fn end_of(&self, run: &Followed, snapshot: &Snapshot) -> (End, Monotonic) {
        let head = run.head();
        let own = self.kills.iter().filter(|kill| kill.at >= head.start);
        let was_killed = |kill: &Kill, within: f64| {
            head.last - kill.at <= within && kill.at - head.last <= LATE_SECONDS
        };
        let victim = |kill: &Kill| match kill.pid {
            Some(pid) if run.has_pid(pid) => Some(Victim::Rank(pid)),
            Some(pid) if run.workers.contains(&pid) => {
                was_killed(kill, DYING_SECONDS).then_some(Victim::LoaderWorker(pid))
            }
            _ => (kill.workload.as_ref() == Some(&head.workload)
                && !run.shares_workload
                && was_killed(kill, COINCIDENT_SECONDS))
            .then_some(Victim::Neighbour),
        };
        let kills = own.filter_map(|kill| Some((victim(kill)?, kill)));
        let surest = kills.min_by_key(|(victim, _)| *victim == Victim::Neighbour);
        let fault = head.fault.filter(|fault| {
            // A job can hang on a broken GPU for long. Without steps to go by, only a lost one counts.
            let is_lost = fault.xid.is_none() || lost_gpus(snapshot).any(|gpu| gpu == fault.gpu);
            let is_lasting = is_grave(fault) && (is_lost || run.progressed.is_some());
            (is_lasting || head.last - fault.at <= DYING_SECONDS) && !has_survived(run, fault)
        });
        let end = match (surest, fault) {
            // It ended at some time after it was last seen, and its rank was killed no later.
            (Some((victim @ Victim::Rank(_), kill)), _) if run.is_inherited => {
                return (
                    End::OomKill { victim, limit: kill.limit.clone() },
                    head.last.max(kill.at),
                );
            }
            _ if run.is_inherited => End::Unseen,
            (Some((Victim::Neighbour, _)) | None, Some(_)) => End::GpuFault,
            (Some((victim, kill)), _) => End::OomKill { victim, limit: kill.limit.clone() },
            (None, None) => End::Exit,
        };
        (end, head.last)
    }
}

fn lost_gpus(snapshot: &Snapshot) -> impl Iterator<Item = u32> {
    let down = snapshot.gpus.devices.iter().filter(|gpu| matches!(gpu.presence, Presence::Down(_)));
    down.map(|gpu| gpu.index)
}

fn is_grave(fault: &GpuFault) -> bool {
    fault.xid.is_none_or(|(_, class)| class.needs_repair())
}

/// It went on stepping. Or its GPU went on working, which a lost one or a dead context's does not.
fn has_survived(run: &Followed, fault: &GpuFault) -> bool {
    // One that needs a reset can read as busy.
    let needs_repair = fault.xid.is_some_and(|(_, class)| class.needs_repair());
    let worked = run.worked.get(&fault.gpu).copied().filter(|_| !needs_repair);
    run.progressed.into_iter().chain(worked).any(|at| at - fault.at > COINCIDENT_SECONDS)
}

fn logged_kill(
    report: &TroubleReport,
    snapshot: &Snapshot,
    runs: &[Followed],
    started: Monotonic,
) -> Option<Kill> {
    let Some(Detail::Killed { name, pid, limit }) = &report.event.detail else { return None };
    let has_victim = |run: &&Followed| run.has_pid(*pid) || run.workers.contains(pid);
    let mut workloads = snapshot.tick.workloads.iter();
    let at_its_limit = workloads.find(|it| *limit == Limit::Of(it.title().to_string()));
    let workload = runs.iter().rfind(has_victim).map(|run| &run.head().workload);
    let others = match report.times {
        0 | 1 => String::new(),
        times => format!(
            ". It has logged {} before, for any job",
            count(times as usize - 1, "more such kill")
        ),
    };
    Some(Kill {
        at: report.at,
        pid: Some(*pid),
        limit: Some(limit.clone()),
        workload: workload.or(at_its_limit.map(|workload| &workload.id)).cloned(),
        text: format!(
            "The kernel killed {name} (pid {pid}) for lack of memory, {}{others}",
            at_limit(limit)
        ),
        is_new: report.at >= started,
    })
}
