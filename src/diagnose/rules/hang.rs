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

fn find(view: &View<'_>, streaks: &mut Streaks, run: &Run) -> Option<Hang> {
    let devices = view.snapshot.gpus.devices.iter();
    let gpus = Vec::from_iter(devices.filter(|gpu| run.pids().any(|pid| gpu.has_process(pid))));
    let (now, least) = (view.snapshot.at.monotonic, view.rules.limits.hang_after.as_secs_f64());
    let key = format!("{} {}", run.workload.id, run.id());
    let utilization = |gpu: &Gpu| gpu.get(Measure::Utilization);
    // The rank that the others wait for may be idle, but none may be working.
    let busy = Vec::from_iter(gpus.iter().filter(|gpu| utilization(gpu) >= Some(BUSY)));
    let mut lasted =
        |holds: bool, name, least| holds.then(|| streaks.lasted(name, &key, least)).flatten();
    let all_spin = busy.iter().all(|gpu| view.effort(gpu) == Effort::Spinning);
    let spun = lasted(!busy.is_empty() && all_spin, "spinning", least);
    let long_busy = lasted(!busy.is_empty(), "busy", least * PATIENCE_AT_WORK);
    let are_idle = gpus.iter().all(|gpu| utilization(gpu) < Some(STILL));
    let idled = lasted(are_idle, "idle", least * 0.8);

    let ranks: Vec<&Rank> = run.pids().filter_map(|pid| view.tracked_ranks.get(pid)).collect();
    let silent = ranks.iter().map(|rank| now - rank.progressed).reduce(f64::min);
    let usual = ranks.iter().filter_map(|rank| rank.steps.usual()).reduce(f64::min);
    let is_under_way = ranks.iter().any(|rank| rank.under_way.is_some()) || usual.is_some();
    let has_lasted = |patience: f64| {
        silent.is_some_and(|it| it >= (least * patience).max(usual.unwrap_or(0.0) * USUAL_STEPS))
    };
    // A job that is suspended as a whole has a finding of its own.
    let is_suspended = run.pids().all(|pid| run.workload.is_member_stopped(pid));
    let kind = if busy.is_empty() {
        idled.filter(|_| !is_suspended)?;
        match patience_when_idle(view, &ranks, is_under_way) {
            Some(patience) => has_lasted(patience).then_some(Kind::Hang),
            None => {
                let is_blind =
                    usual.is_some() && ranks.iter().all(|it| !it.latest.message.is_sampled());
                (is_blind && !gpus.is_empty() && has_lasted(PATIENCE_AT_WORK))
                    .then_some(Kind::ProbableHang)
            }
        }
    } else if usual.is_some() {
        let while_spinning =
            if ranks.iter().any(|rank| is_in_a_phase(view, rank)) { PATIENCE_AT_WORK } else { 1.0 };
        match spun {
            Some(_) => has_lasted(while_spinning).then_some(Kind::Hang),
            None => long_busy
                .filter(|_| has_lasted(PATIENCE_AT_WORK))
                .and_then(|_| under_working_gpus(view, &ranks)),
        }
    } else {
        spun.map(|_| Kind::ProbableHang)
    }?;

    let Standstill { culprit, cause, evidence: whereabouts, fix } = examine(view, run, &ranks);
    let level =
        spun.map(|seconds| format!(", with little or no activity for {}", duration(seconds)));
    let of_gpus = match busy.first() {
        Some(first) => Some(format!(
            "Utilization is near 100% on {}{}.{}",
            count(busy.len(), "GPU"),
            level.unwrap_or_default(),
            view.power(first)
        )),
        None => (!gpus.is_empty()).then(|| "Its GPUs are idle.".to_owned()),
    };
    let of_steps = silent.filter(|_| kind == Kind::Hang || usual.is_some()).map(|silent| {
        let usual = usual.map(|usual| format!("; a step usually takes {}", duration(usual)));
        format!(
            "No step or batch has finished for {}{}.",
            duration(silent),
            usual.unwrap_or_default()
        )
    });
    let evidence = [whereabouts, of_gpus, of_steps].into_iter().flatten();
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

/// A trainer that moves on keeps them at work, as in generation. Of a silent one nothing is known.
fn under_working_gpus(view: &View<'_>, ranks: &[&Rank]) -> Option<Kind> {
    let (now, least) = (view.snapshot.at.monotonic, view.rules.limits.hang_after.as_secs_f64());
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
    let least = view.rules.limits.hang_after.as_secs_f64();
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
    let (now, least) = (view.snapshot.at.monotonic, view.rules.limits.hang_after.as_secs_f64());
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
