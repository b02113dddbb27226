//! Jobs that look busy and are not getting on: waiting, hung, slowed, or held up by one rank.

use super::streaks::Streaks;
use super::view::View;
use crate::diagnose::account::effort::{BUSY, Effort};
use crate::diagnose::history::totals::Totals;
use crate::diagnose::series::median;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::run::Run;
use crate::model::text::{count, duration, name_gpus, percent, sentence};
use crate::model::training::RankReport;

const SLOWDOWN: f64 = 1.2;
/// A GPU at full power may be generating for an evaluation, so it gets this much more patience.
const PATIENCE_AT_FULL_POWER: f64 = 5.0;

pub fn find(view: &View<'_>, streaks: &mut Streaks, out: &mut Vec<Finding>) {
    let ranks_of = |run: &Run| {
        Vec::from_iter(view.ranks.iter().filter(|rank| run.has(rank.pid) && rank.fresh))
    };
    for team in &view.snapshot.teams {
        let devices = view.snapshot.gpus.devices.iter();
        let gpus: Vec<&Gpu> =
            devices.filter(|gpu| team.pids().any(|pid| gpu.has_process(pid))).collect();
        let totals = view.last_minute.of_run(team);
        out.extend(
            hang(view, streaks, team, &gpus).or_else(|| waiting(view, team, &totals, &gpus)),
        );
        let late = slow_loader(team, &ranks_of(team)).or_else(|| idles_alone(view, team, &totals));
        out.extend(late.or_else(|| works_alone(view, team, &totals, &gpus)));
    }
    out.extend(view.snapshot.runs.iter().filter_map(|run| slowed(run, &ranks_of(run))));
}

fn effort(view: &View<'_>, gpu: &Gpu) -> Effort {
    view.gpu_accounts.of(gpu).map_or(Effort::Working, |account| account.effort)
}

fn power(view: &View<'_>, gpu: &Gpu) -> String {
    let Some(now) = gpu.get(Measure::Power) else { return String::new() };
    let usual = view.gpu_accounts.of(gpu).and_then(|account| account.usual_effort.usual_power());
    let against = match (usual, gpu.get(Measure::PowerLimit)) {
        (Some(usual), _) => format!(", against {usual:.0} W while it worked"),
        (None, Some(limit)) => format!(" of {limit:.0} W, and does not use its memory"),
        (None, None) => String::new(),
    };
    format!(" GPU {} draws {now:.0} W{against}.", gpu.index)
}

fn hang(view: &View<'_>, streaks: &mut Streaks, run: &Run, gpus: &[&Gpu]) -> Option<Finding> {
    let is_busy = |gpu: &&&Gpu| gpu.get(Measure::Utilization).is_some_and(|share| share >= BUSY);
    // The rank that the others wait for may be idle, but none may be working.
    let busy: Vec<&Gpu> = gpus.iter().filter(is_busy).copied().collect();
    let (first, least) = (busy.first()?, view.rules.limits.hang_after.as_secs_f64());
    let key = format!("{} {}", run.workload.id, run.id());
    let all_spin = busy.iter().all(|gpu| effort(view, gpu) == Effort::Spinning);
    let spun = all_spin.then(|| streaks.lasted("spinning", &key, least)).flatten();
    let long_busy = streaks.lasted("busy", &key, least * PATIENCE_AT_FULL_POWER);

    let own = view.tracked_ranks.iter().filter(|rank| run.has(rank.latest.pid));
    let stepping = own.filter_map(|rank| {
        Some((view.snapshot.at.monotonic - rank.progressed, rank.steps.usual()?))
    });
    let (kind, verdict, steps) = match stepping.min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((silent, usual)) => {
            let patience = if spun.is_some() {
                least
            } else {
                long_busy.map(|_| least * PATIENCE_AT_FULL_POWER)?
            };
            let stopped = silent >= patience.max(usual * 10.0);
            stopped.then(|| {
                (
                    Kind::Hang,
                    "is hung",
                    format!(
                        " No step or batch has finished for {}; a step usually takes {}.",
                        duration(silent),
                        duration(usual)
                    ),
                )
            })?
        }
        None => spun.map(|_| (Kind::ProbableHang, "is probably hung", String::new()))?,
    };
    let level = spun.map_or(String::new(), |seconds| {
        format!(", with little or no activity for {}", duration(seconds))
    });
    let pid = run.id();
    Some(
        Finding::new(kind, Warning, &run.workload, sentence(&format!("{} {verdict}", run.title())))
            .evidence(format!("Utilization is near 100% on {}{level}.{}{steps}", count(busy.len(), "GPU"), power(view, first)))
            .fix(format!("Find the rank that is not in the collective, on every node of the run: py-spy dump --pid {pid}"))
            .fix("Look for an Xid or a dead process on the other nodes, then restart from the last checkpoint."),
    )
}

fn waiting(view: &View<'_>, run: &Run, totals: &Totals, gpus: &[&Gpu]) -> Option<Finding> {
    let share = totals.waiting / totals.observed();
    let example =
        gpus.iter().find(|gpu| effort(view, gpu) != Effort::Working).map(|gpu| power(view, gpu));
    let working = gpus.iter().filter(|gpu| effort(view, gpu) == Effort::Working);
    let here = (example.is_some() && working.clone().next().is_some()).then(|| {
        format!(
            "Look first at what does not wait here: {}.\n",
            name_gpus(working.map(|gpu| gpu.index))
        )
    });
    // What a rank of this node explains has findings of its own.
    let is_explained = totals.peer_wait.total() >= totals.waiting * 0.75;
    (mostly_waits(totals) && !is_explained).then(|| {
        Finding::new(Kind::GpuWaiting, Info, &run.workload, format!("The GPUs of {} look busy, but are probably waiting for peers", run.title()))
            .evidence(format!("For {} of the last {} they were near 100% with power, tensor or memory activity far below that of work.{}", percent(share), duration(view.last_minute.seconds), example.unwrap_or_default()))
            .fix(here.unwrap_or_default() + "Run steadyd why on the run's other nodes. The slow one is the one whose GPUs do not wait.")
    })
}

fn slowed(run: &Run, ranks: &[&RankReport]) -> Option<Finding> {
    let factor = median(ranks.iter().filter_map(|rank| rank.slowdown))
        .filter(|factor| *factor >= SLOWDOWN)?;
    Some(
        Finding::new(Kind::StepRateFell, Warning, &run.workload, format!("The steps of {} take {} longer than they did", run.title(), percent(factor - 1.0)))
            .evidence("This has lasted at least 30 s. The baseline is the run's own good pace of the last two hours.")
            .fix("If the job did not change its own batches, look for throttling, a degraded link or slow storage: run steadyd why on each node of the run."),
    )
}

fn slow_rank(run: &Run, name: &str) -> Finding {
    let summary = format!("The other ranks of {} wait for {name}", run.title());
    Finding::new(Kind::SlowRank, Warning, &run.workload, summary)
}

/// Synchronous ranks all have the same step time, so the slow one shows only in what it waits for.
fn slow_loader(run: &Run, ranks: &[&RankReport]) -> Option<Finding> {
    // Trainers with no rank only share a cgroup, and do not wait for each other.
    let peers = ranks.iter().filter(|rank| rank.message.rank.is_some());
    let mut waits: Vec<_> =
        peers.filter_map(|rank| Some((rank.loader_wait_share?, *rank))).collect();
    waits.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [(worst, rank), (next, _), ..] = waits[..] else { return None };
    (worst >= 0.15 && next < worst / 3.0).then(|| {
        slow_rank(run, &format!("rank {}", rank.rank))
            .evidence(format!(
                "It waited for its loader {} of the last minute, and no other rank more than {}.",
                percent(worst),
                percent(next)
            ))
            .fix(format!(
                "Check its shard of the data, and the CPUs it may use: taskset -cp {}",
                rank.pid
            ))
    })
}

fn mostly_waits(totals: &Totals) -> bool {
    totals.waiting >= totals.observed() * 0.25 && totals.waiting >= 5.0
}

fn idles_alone(view: &View<'_>, run: &Run, totals: &Totals) -> Option<Finding> {
    let late = view.last_minute.latest_rank(|(id, pid)| *id == run.workload.id && run.has(*pid));
    let ((_, pid), late) = late.filter(|_| mostly_waits(totals))?;
    let (cause, _) = late.peer_wait.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let why = if cause.can_be_blamed() {
        format!("for {cause}")
    } else {
        "for no reason that was seen".into()
    };
    let share = percent(late.idle.total() / late.observed());
    Some(
        slow_rank(run, &format!("the one on {}", name_gpus(late.gpus.iter().copied())))
            .evidence(format!(
                "Its GPU idled for {share} of the time while theirs spun, mostly {why}."
            ))
            .fix(match cause.can_be_blamed() {
                true => format!("Mend that for pid {pid} first: the others then stop waiting."),
                false => format!("See what it does meanwhile: py-spy dump --pid {pid}"),
            }),
    )
}

fn works_alone(view: &View<'_>, run: &Run, totals: &Totals, gpus: &[&Gpu]) -> Option<Finding> {
    let mut working = gpus.iter().filter(|gpu| effort(view, gpu) == Effort::Working);
    let gpu = working
        .next()
        .filter(|_| gpus.len() >= 3 && mostly_waits(totals) && working.next().is_none())?;
    Some(
        slow_rank(run, &format!("the one on GPU {}", gpu.index))
            .evidence(format!("Its other {} spin with little activity, and this one does not.", count(gpus.len() - 1, "GPU")))
            .fix(format!("Check that GPU's clocks and links, and its rank's share of the work: nvidia-smi -q -d CLOCK,PERFORMANCE -i {}", gpu.index)),
    )
}
