//! Jobs that look busy and are not getting on: hung, waiting, slowed, or held up by one rank.

use super::streaks::Streaks;
use super::view::View;
use super::{hang, stragglers};
use crate::diagnose::account::effort::Effort;
use crate::diagnose::history::totals::Totals;
use crate::diagnose::series::median;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::report::Hang;
use crate::model::run::Run;
use crate::model::text::{duration, name_gpus, percent};

const SLOWDOWN: f64 = 1.2;

/// Gives the hangs as well.
pub fn find(view: &View<'_>, streaks: &mut Streaks, out: &mut Vec<Finding>) -> Vec<Hang> {
    let mut hangs = Vec::new();
    for team in &view.snapshot.teams {
        let devices = view.snapshot.gpus.devices.iter();
        let gpus: Vec<&Gpu> =
            devices.filter(|gpu| team.pids().any(|pid| gpu.has_process(pid))).collect();
        let totals = view.last_minute.of_run(team);
        let found = hang::find_all(view, streaks, team);
        out.extend(found.iter().map(|hang| hang.finding.clone()));
        if found.is_empty() && !view.is_imbalanced(team) {
            out.extend(waiting(view, team, &totals, &gpus));
        }
        // A hang that its reporters confirm already says who is waited for.
        if !found.iter().any(|hang| hang.finding.is(Kind::Hang)) {
            out.extend(stragglers::find(view, team, &totals, &gpus));
        }
        hangs.extend(found);
    }
    let is_unexplained =
        |run: &&Run| !view.is_imbalanced(run) && !hangs.iter().any(|it| it.is_of(run));
    out.extend(
        view.snapshot.runs.iter().filter(is_unexplained).filter_map(|run| slowed(view, run)),
    );
    hangs
}

fn waiting(view: &View<'_>, run: &Run, totals: &Totals, gpus: &[&Gpu]) -> Option<Finding> {
    let share = totals.waiting / totals.observed();
    let example =
        gpus.iter().find(|gpu| view.effort(gpu) != Effort::Working).map(|gpu| view.power(gpu));
    let working = gpus.iter().filter(|gpu| view.effort(gpu) == Effort::Working);
    let here = (example.is_some() && working.clone().next().is_some()).then(|| {
        format!(
            "Look first at what does not wait here: {}.\n",
            name_gpus(working.map(|gpu| gpu.index))
        )
    });
    // What a rank of this node explains has findings of its own.
    let is_explained = totals.peer_wait.total() >= totals.waiting * 0.75;
    (totals.mostly_waits() && !is_explained).then(|| {
        Finding::new(Kind::GpuWaiting, Info, &run.workload, format!("The GPUs of {} look busy, but are probably waiting for peers", run.title()))
            .evidence(format!("For {} of the last {} they were near 100% with power, tensor or memory activity far below that of work.{}", percent(share), duration(view.last_minute.seconds), example.unwrap_or_default()))
            .fix(here.unwrap_or_default() + "Compare the run's other nodes, to find the one that does not wait: steadyd why --nodes LIST")
    })
}

fn slowed(view: &View<'_>, run: &Run) -> Option<Finding> {
    let ranks = || view.ranks.iter().filter(|rank| run.has(rank.pid) && rank.fresh);
    let mut tracked = ranks().filter_map(|rank| view.tracked_ranks.get(rank.pid));
    let factor = median(ranks().filter_map(|rank| rank.slowdown))
        .filter(|factor| *factor >= SLOWDOWN && !tracked.all(|rank| rank.pace.works_as_hard()))?;
    Some(
        Finding::new(Kind::StepRateFell, Warning, &run.workload, format!("The steps of {} take {} longer than they did", run.title(), percent(factor - 1.0)))
            .evidence("This has lasted at least 30 s. The baseline is the run's own good pace of the last two hours.")
            .fix("If the job did not change its own work, see what its GPUs wait for: run steadyd why on each node of the run."),
    )
}
