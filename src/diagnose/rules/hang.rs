//! Runs that have stopped getting on.

use super::hang_culprit::{Standstill, examine};
use super::streaks::Streaks;
use super::view::View;
use crate::diagnose::account::effort::{BUSY, Effort};
use crate::diagnose::account::phases::STILL;
use crate::diagnose::track::training::rank::Rank;
use crate::model::cause::Cause;
use crate::model::finding::Severity::Warning;
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::profile::Activity;
use crate::model::report::Hang;
use crate::model::run::Run;
use crate::model::text::{count, duration, sentence};

/// Whatever may be at work, such as a GPU that generates or a save, gets this much more patience.
const PATIENCE_AT_WORK: f64 = 5.0;
const USUAL_STEPS: f64 = 10.0;
/// A process that keeps more of a CPU busy may be computing.
const ASLEEP: f64 = 0.3;

/// How long a standstill must last before it is a hang, as a multiple of `findings.hang_after`.
type Patience = Option<f64>;

/// Lone ranks that were started together may be peers, until their reporters tell that they are not.
pub fn find_all(view: &View<'_>, streaks: &mut Streaks, team: &Run) -> Vec<Hang> {
    if team.pids().any(|pid| view.tracked_ranks.get(pid).is_none()) {
        return Vec::from_iter(find(view, streaks, team));
    }
    let runs = view.snapshot.runs.iter().filter(|run| team.has(run.id()));
    runs.filter_map(|run| find(view, streaks, run)).collect()
}

/// How a run stands. Without a reporter, only what its GPUs show is known.
struct Signs<'a> {
    gpus: Vec<&'a Gpu>,
    busy: Vec<&'a Gpu>,
    /// For how long all the busy ones have spun, once that is long enough to count.
    spun: Option<f64>,
    has_long_been_busy: bool,
    has_long_been_idle: bool,
    /// The seconds since any rank finished a step or a batch.
    silent: Option<f64>,
    usual_step: Option<f64>,
}

fn find(view: &View<'_>, streaks: &mut Streaks, run: &Run) -> Option<Hang> {
    let ranks: Vec<&Rank> = run.pids().filter_map(|pid| view.tracked_ranks.get(pid)).collect();
    let signs = Signs::read(view, streaks, run, &ranks);
    let kind = signs.judge(view, run, &ranks)?;
    let Standstill { culprit, cause, evidence: whereabouts, fix } = examine(view, run, &ranks);
    let evidence = [whereabouts, signs.of_gpus(view), signs.of_steps(kind)].into_iter().flatten();
    let verdict = if kind == Kind::Hang { "is hung" } else { "is probably hung" };
    let title = run.title();
    let finding =
        Finding::new(kind, Warning, &run.workload, sentence(&format!("{title} {verdict}")))
            .evidence(Vec::from_iter(evidence).join(" "))
            .fix(fix);
    Some(Hang {
        finding,
        title,
        pids: run.pids().collect(),
        cause: cause.unwrap_or(Cause::Unexplained),
        culprit,
    })
}

impl<'a> Signs<'a> {
    fn read(view: &View<'a>, streaks: &mut Streaks, run: &Run, ranks: &[&Rank]) -> Self {
        let devices = view.snapshot.gpus.devices.iter();
        let gpus = Vec::from_iter(devices.filter(|gpu| run.pids().any(|pid| gpu.has_process(pid))));
        let (now, least) = (view.snapshot.at.monotonic, hang_after(view));
        let key = format!("{} {}", run.workload.id, run.id());
        let utilization = |gpu: &Gpu| gpu.get(Measure::Utilization);
        // The rank that the others wait for may be idle, but none may be working.
        let busy =
            Vec::from_iter(gpus.iter().copied().filter(|gpu| utilization(gpu) >= Some(BUSY)));
        let all_spin = busy.iter().all(|gpu| view.effort(gpu) == Effort::Spinning);
        let are_idle = gpus.iter().all(|gpu| utilization(gpu) < Some(STILL));
        let mut lasted =
            |holds: bool, name, least| holds.then(|| streaks.lasted(name, &key, least)).flatten();
        Self {
            spun: lasted(!busy.is_empty() && all_spin, "spinning", least),
            has_long_been_busy: lasted(!busy.is_empty(), "busy", least * PATIENCE_AT_WORK)
                .is_some(),
            has_long_been_idle: lasted(are_idle, "idle", least * 0.8).is_some(),
            silent: ranks.iter().map(|rank| now - rank.progressed).reduce(f64::min),
            usual_step: ranks.iter().filter_map(|rank| rank.steps.usual()).reduce(f64::min),
            gpus,
            busy,
        }
    }

    fn judge(&self, view: &View<'_>, run: &Run, ranks: &[&Rank]) -> Option<Kind> {
        if self.busy.is_empty() {
            // A job that is suspended as a whole has a finding of its own.
            let is_suspended = run.pids().all(|pid| run.workload.is_member_stopped(pid));
            if is_suspended || !self.has_long_been_idle {
                return None;
            }
            return self.judge_idle(view, ranks);
        }
        if self.usual_step.is_none() {
            return self.spun.map(|_| Kind::ProbableHang);
        }
        if self.spun.is_some() {
            let is_anyone_at_work = ranks.iter().any(|rank| is_in_a_phase(view, rank));
            let patience = if is_anyone_at_work { PATIENCE_AT_WORK } else { 1.0 };
            return self.has_lasted(view, patience).then_some(Kind::Hang);
        }
        let is_overdue = self.has_long_been_busy && self.has_lasted(view, PATIENCE_AT_WORK);
        if is_overdue { under_working_gpus(view, ranks) } else { None }
    }

    fn judge_idle(&self, view: &View<'_>, ranks: &[&Rank]) -> Option<Kind> {
        let has_stepped = self.usual_step.is_some();
        let is_under_way = has_stepped || ranks.iter().any(|rank| rank.under_way.is_some());
        if let Some(patience) = patience_when_idle(view, ranks, is_under_way) {
            return self.has_lasted(view, patience).then_some(Kind::Hang);
        }
        let is_blind = has_stepped && ranks.iter().all(|it| !it.latest.message.is_sampled());
        (is_blind && !self.gpus.is_empty() && self.has_lasted(view, PATIENCE_AT_WORK))
            .then_some(Kind::ProbableHang)
    }

    fn has_lasted(&self, view: &View<'_>, patience: f64) -> bool {
        let least = (hang_after(view) * patience).max(self.usual_step.unwrap_or(0.0) * USUAL_STEPS);
        self.silent.is_some_and(|seconds| seconds >= least)
    }

    fn of_gpus(&self, view: &View<'_>) -> Option<String> {
        let Some(first) = self.busy.first() else {
            return (!self.gpus.is_empty()).then(|| "Its GPUs are idle.".to_owned());
        };
        let level = self
            .spun
            .map(|seconds| format!(", with little or no activity for {}", duration(seconds)));
        Some(format!(
            "Utilization is near 100% on {}{}.{}",
            count(self.busy.len(), "GPU"),
            level.unwrap_or_default(),
            view.power(first)
        ))
    }

    fn of_steps(&self, kind: Kind) -> Option<String> {
        let silent = self.silent.filter(|_| kind == Kind::Hang || self.usual_step.is_some())?;
        let usual =
            self.usual_step.map(|usual| format!("; a step usually takes {}", duration(usual)));
        Some(format!(
            "No step or batch has finished for {}{}.",
            duration(silent),
            usual.unwrap_or_default()
        ))
    }
}

fn hang_after(view: &View<'_>) -> f64 {
    view.rules.limits.hang_after.as_secs_f64()
}

/// A trainer whose stack moves on is what keeps the GPUs busy, as when it generates text. One that
/// has stopped reporting may be doing the same, so its hang is only probable.
fn under_working_gpus(view: &View<'_>, ranks: &[&Rank]) -> Option<Kind> {
    let (now, least) = (view.snapshot.at.monotonic, hang_after(view));
    let heard = || ranks.iter().filter(|rank| rank.is_fresh(now));
    let mut stuck = heard().filter_map(|rank| rank.latest.message.stuck.as_ref());
    if stuck.any(|it| it.activity.is_some() && it.still_seconds < least / 2.0) {
        return None;
    }
    let has_gone_silent = heard().next().is_none() && ranks[0].latest.message.is_sampled();
    Some(if has_gone_silent { Kind::ProbableHang } else { Kind::Hang })
}

/// It saves, compiles or computes, or runs code that moves on. Its peers wait for it, and that is no hang yet.
fn is_in_a_phase(view: &View<'_>, rank: &Rank) -> bool {
    let least = hang_after(view);
    let stuck =
        rank.latest.message.stuck.as_ref().filter(|_| rank.is_fresh(view.snapshot.at.monotonic));
    stuck.is_some_and(|stuck| match stuck.activity {
        Some(Activity::Checkpoint | Activity::Compile) => !stuck.is_in_collective(),
        Some(Activity::HostCode | Activity::Forward) => {
            stuck.is_running || stuck.still_seconds < least / 2.0
        }
        _ => false,
    })
}

/// With idle GPUs only the ranks' own stacks tell a hang from a long save, or a notebook at rest.
fn patience_when_idle(view: &View<'_>, ranks: &[&Rank], is_under_way: bool) -> Patience {
    let (now, least) = (view.snapshot.at.monotonic, hang_after(view));
    // A first batch can take minutes, and so can whatever one rank prepares for all.
    let is_loading = |rank: &&Rank, patience: f64| rank.loading_for() >= least * patience * 0.8;
    if !is_under_way {
        return ranks
            .iter()
            .any(|rank| is_loading(rank, PATIENCE_AT_WORK))
            .then_some(PATIENCE_AT_WORK);
    }
    let heard = || ranks.iter().filter(|rank| rank.is_fresh(now));
    let stuck = || heard().filter_map(|rank| rank.latest.message.stuck.as_ref());
    if stuck().any(|stuck| stuck.is_in_collective()) {
        let is_anyone_at_work = ranks.iter().any(|rank| is_in_a_phase(view, rank));
        return Some(if is_anyone_at_work { PATIENCE_AT_WORK } else { 1.0 });
    }
    let patience = |rank: &&Rank| -> Patience {
        if is_loading(rank, 1.0) {
            return Some(1.0);
        }
        // Native code that holds the GIL keeps the reporter from saying more.
        if !rank.is_fresh(now) {
            let was_stepping =
                rank.latest.message.is_sampled() && rank.latest.message.stuck.is_none();
            return was_stepping.then_some(PATIENCE_AT_WORK);
        }
        let stuck = rank.latest.message.stuck.as_ref()?;
        let may_be_working = stuck.cpus > ASLEEP
            || matches!(stuck.activity?, Activity::Checkpoint | Activity::Compile);
        let patience = if may_be_working { PATIENCE_AT_WORK } else { 1.0 };
        (stuck.activity.is_some() && stuck.still_seconds >= least * patience * 0.8)
            .then_some(patience)
    };
    // One rank that moves on may be what the others wait for.
    let each: Option<Vec<f64>> = ranks.iter().map(patience).collect();
    each.into_iter()
        .flatten()
        .reduce(f64::max)
        .or(heard().any(|it| is_loading(it, 1.0)).then_some(1.0))
}
