//! Jobs that look busy and are not getting on: waiting, hung, slowed, or held up by one rank.

use super::streaks::Streaks;
use super::view::View;
use crate::diagnose::account::effort::{BUSY, Effort};
use crate::diagnose::series::median;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::text::{count, duration, name_gpus, percent, sentence};
use crate::model::training::RankReport;
use crate::model::workload::Workload;

const SLOWDOWN: f64 = 1.2;
/// A GPU at full power may be generating for an evaluation, so it gets this much more patience.
const PATIENCE_AT_FULL_POWER: f64 = 5.0;

pub fn find(view: &View<'_>, streaks: &mut Streaks, out: &mut Vec<Finding>) {
    for workload in view.snapshot.live_workloads() {
        let devices = view.snapshot.gpus.devices.iter();
        let gpus: Vec<&Gpu> = devices
            .filter(|gpu| gpu.compute_processes().any(|process| workload.has_member(process.pid)))
            .collect();
        let ranks: Vec<&RankReport> =
            view.ranks.iter().filter(|rank| rank.workload == workload.id && rank.fresh).collect();
        out.extend(hang(view, streaks, workload, &gpus).or_else(|| waiting(view, workload, &gpus)));
        out.extend(
            [slowed(workload, &ranks), straggler(view, workload, &gpus, &ranks)]
                .into_iter()
                .flatten(),
        );
    }
}

fn effort(view: &View<'_>, gpu: &Gpu) -> Effort {
    view.gpu_accounts.of(gpu).map_or(Effort::Working, |account| account.effort)
}

fn power(view: &View<'_>, gpu: &Gpu) -> String {
    let watts = gpu
        .get(Measure::Power)
        .zip(view.gpu_accounts.of(gpu).and_then(|account| account.usual_effort.usual_power()));
    watts
        .map(|(now, usual)| {
            format!(" GPU {} draws {now:.0} W, against {usual:.0} W while it worked.", gpu.index)
        })
        .unwrap_or_default()
}

fn hang(
    view: &View<'_>,
    streaks: &mut Streaks,
    workload: &Workload,
    gpus: &[&Gpu],
) -> Option<Finding> {
    let is_busy = |gpu: &&&Gpu| gpu.get(Measure::Utilization).is_some_and(|share| share >= BUSY);
    // The rank that the others wait for may be idle, but none may be working.
    let busy: Vec<&Gpu> = gpus.iter().filter(is_busy).copied().collect();
    let (first, least) = (busy.first()?, view.rules.limits.hang_after.as_secs_f64());
    let all_spin = busy.iter().all(|gpu| effort(view, gpu) == Effort::Spinning);
    let spun = all_spin.then(|| streaks.lasted("spinning", &workload.id, least)).flatten();
    let long_busy = streaks.lasted("busy", &workload.id, least * PATIENCE_AT_FULL_POWER);

    let own = view.tracked_ranks.of(&workload.id);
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
        format!(", far below their earlier activity for {}", duration(seconds))
    });
    let pid = workload.profile.members.first().map_or(0, |member| member.pid);
    Some(
        Finding::new(kind, Warning, workload, sentence(&format!("{} {verdict}", workload.title())))
            .evidence(format!("Utilization is near 100% on {}{level}.{}{steps}", count(busy.len(), "GPU"), power(view, first)))
            .fix(format!("Find the rank that is not in the collective, on every node of the run: py-spy dump --pid {pid}"))
            .fix("Look for an Xid or a dead process on the other nodes, then restart from the last checkpoint."),
    )
}

fn waiting(view: &View<'_>, workload: &Workload, gpus: &[&Gpu]) -> Option<Finding> {
    let totals = view.last_minute.workloads.get(&workload.id)?;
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
    (share >= 0.25 && totals.waiting >= 5.0).then(|| {
        Finding::new(Kind::GpuWaiting, Info, workload, format!("The GPUs of {} look busy, but are probably waiting for peers", workload.title()))
            .evidence(format!("For {} of the last {} they were near 100% with power, tensor or memory activity far below their earlier level.{}", percent(share), duration(view.last_minute.seconds), example.unwrap_or_default()))
            .fix(here.unwrap_or_default() + "Run steadyd why on the run's other nodes. The slow one is the one whose GPUs do not wait.")
    })
}

fn slowed(workload: &Workload, ranks: &[&RankReport]) -> Option<Finding> {
    let factor = median(ranks.iter().filter_map(|rank| rank.slowdown))
        .filter(|factor| *factor >= SLOWDOWN)?;
    Some(
        Finding::new(Kind::StepRateFell, Warning, workload, format!("The steps of {} take {} longer than they did", workload.title(), percent(factor - 1.0)))
            .evidence("This has lasted at least 30 s. The baseline is the run's own good pace of the last two hours.")
            .fix("If the job did not change its own batches, look for throttling, a degraded link or slow storage: run steadyd why on each node of the run."),
    )
}

/// Synchronous ranks all have the same step time, so the slow one shows only in what it waits for.
fn straggler(
    view: &View<'_>,
    workload: &Workload,
    gpus: &[&Gpu],
    ranks: &[&RankReport],
) -> Option<Finding> {
    let finding = |name: String| {
        Finding::new(
            Kind::SlowRank,
            Warning,
            workload,
            format!("The other ranks of {} wait for {name}", workload.title()),
        )
    };
    // Trainers with no rank only share a cgroup, and do not wait for each other.
    let peers = ranks.iter().filter(|rank| rank.message.rank.is_some());
    let mut waits: Vec<_> =
        peers.filter_map(|rank| Some((rank.loader_wait_share?, *rank))).collect();
    waits.sort_by(|a, b| b.0.total_cmp(&a.0));
    if let [(worst, rank), (next, _), ..] = waits[..]
        && worst >= 0.15
        && next < worst / 3.0
    {
        return Some(
            finding(format!("rank {}", rank.rank))
                .evidence(format!("It waited for its loader {} of the last minute, and no other rank more than {}.", percent(worst), percent(next)))
                .fix(format!("Check its shard of the data, and the CPUs it may use: taskset -cp {}", rank.pid)),
        );
    }
    let totals = view
        .last_minute
        .workloads
        .get(&workload.id)
        .filter(|totals| totals.waiting >= totals.observed() * 0.25)?;
    let mut working = gpus.iter().filter(|gpu| effort(view, gpu) == Effort::Working);
    let gpu = working
        .next()
        .filter(|_| gpus.len() >= 3 && totals.waiting >= 5.0 && working.next().is_none())?;
    Some(
        finding(format!("the one on GPU {}", gpu.index))
            .evidence(format!("Its other {} spin far below their earlier activity, and this one does not.", count(gpus.len() - 1, "GPU")))
            .fix(format!("Check that GPU's clocks and links, and its rank's share of the work: nvidia-smi -q -d CLOCK,PERFORMANCE -i {}", gpu.index)),
    )
}
