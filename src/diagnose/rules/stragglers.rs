//! The rank that the others wait for step after step, and work that is only uneven.

use super::hang_culprit::name_ranks;
use super::view::View;
use crate::advice::causes::advise;
use crate::diagnose::account::effort::Effort;
use crate::diagnose::history::runs::PacedRun;
use crate::diagnose::history::totals::{Summary, Totals};
use crate::model::answer::Culprit;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Circumstances;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::imbalance::{Imbalance, RankName, Slowest, Spell};
use crate::model::run::Run;
use crate::model::subject::Subject;
use crate::model::text::{count, name_gpus, percent};
use crate::model::training::RankReport;

/// The others wait a sixth of the time for a rank that is a fifth slower.
const LATE_SHARE: f64 = 0.13;
const LEAST_SECONDS: f64 = 5.0;
/// A cause must account for this part of the wait to be called the reason for it.
const EXPLAINS: f64 = 0.4;

pub fn find(view: &View<'_>, team: &Run, totals: &Totals, gpus: &[&Gpu]) -> Option<Finding> {
    let record = view.runs.of(team).filter(|record| record.is_imbalanced);
    if let Some((record, spell)) = record.and_then(|it| Some((it, it.imbalance.as_ref()?))) {
        let circumstances =
            |_, _| Circumstances::of(view.snapshot, Some(&team.workload), view.ranks);
        return Some(describe(record, spell, view.last_minute, circumstances).0);
    }
    let ranks = Vec::from_iter(view.ranks.iter().filter(|rank| team.has(rank.pid) && rank.fresh));
    // The signs below take all ranks to do the same work.
    if ranks.iter().any(|rank| rank.message.stage() != ranks[0].message.stage()) {
        return None;
    }
    let late = slow_loader(team, &ranks).or_else(|| idles_alone(view, team, totals));
    late.or_else(|| works_alone(view, team, totals, gpus))
}

/// `circumstances` are those of a cause and a pid.
pub fn describe(
    record: &PacedRun,
    spell: &Spell,
    summary: &Summary,
    circumstances: impl Fn(Cause, u32) -> Circumstances,
) -> (Finding, Option<Culprit>) {
    let Imbalance { ref slowest, factor, wait_share } = spell.imbalance;
    let (longer, waiting) = (longer(factor), percent(wait_share));
    let (what, evidence, fix) = match slowest {
        Slowest::Rank(name) => {
            let (finding, culprit) = always_slowest(record, spell, *name, summary, circumstances);
            return (finding, Some(culprit));
        }
        Slowest::Changing { ahead } => {
            let fault = ahead.map_or("No rank is at fault.".into(), |name| {
                format!(
                    "Lately {name} has taken longest on average, which its batches may explain."
                )
            });
            (
                "the slowest changes from step to step".into(),
                format!(
                    "The slowest of each step takes {longer} as the ranks do on average, so each waits {waiting} of the time. {fault}"
                ),
                "Give each rank's batch about the same amount of work: sort or pack the samples by length.",
            )
        }
        Slowest::Group(names) => {
            let names = name_ranks(names);
            (
                format!("the others wait for {names}"),
                format!(
                    "The work of {names} takes {longer} as that of the others, which wait {waiting} of the time. That fits a pipeline stage with more to do, and not one bad rank."
                ),
                "Move layers away from that stage: the last one also computes the output layer and the loss.\nIf these ranks should have the same work as the rest, compare their GPUs' clocks and their CPUs.",
            )
        }
    };
    let summary = format!("The ranks of {} have uneven work: {what}", record.title);
    let subject = Subject::Workload(record.workload.clone());
    (Finding::new(Kind::UnevenWork, Info, subject, summary).evidence(evidence).fix(fix), None)
}

fn always_slowest(
    record: &PacedRun,
    spell: &Spell,
    name: RankName,
    summary: &Summary,
    circumstances: impl Fn(Cause, u32) -> Circumstances,
) -> (Finding, Culprit) {
    let Imbalance { factor, wait_share, .. } = spell.imbalance;
    let (longer, waiting) = (longer(factor), percent(wait_share));
    let (cause, own) = own_cause(record, name, wait_share, summary);
    let (why, fix) = if cause.can_be_blamed() {
        let facts = Circumstances { lines: own.lines.clone(), ..circumstances(cause, name.pid) };
        let advice = advise(cause, &facts);
        (format!("The difference is {cause}: {}.", advice.evidence), advice.fix)
    } else {
        let clocks = name.gpu.map_or(format!("top -H -p {}", name.pid), |gpu| {
            format!("nvidia-smi -q -d CLOCK,PERFORMANCE -i {gpu}")
        });
        (
            "It was not seen to wait for anything, so it has more to compute, or computes more slowly.".into(),
            format!("Compare its batches and its share of the model with the others', and share out any evaluation that it does alone.\nIf they are the same, look at what it runs on: {clocks}"),
        )
    };
    let evidence = format!(
        "Its work takes {longer} as that of any other rank, so the others wait {waiting} of the time. {why}"
    );
    let peers = record.pids.len().saturating_sub(1) as f64;
    let culprit = Culprit {
        seconds: own.idle[cause],
        peer_seconds: Some(own.held_up()[cause])
            .filter(|seconds| cause.can_be_blamed() && *seconds > 0.0)
            .unwrap_or(wait_share * own.observed().min(spell.end - spell.start) * peers),
        slowdown: Some(factor),
        ..Culprit::new(&record.workload, name, cause, evidence.clone())
    };
    let summary = format!("The other ranks of {} wait for {name}", record.title);
    let subject = Subject::Workload(record.workload.clone());
    (Finding::new(Kind::SlowRank, Warning, subject, summary).evidence(evidence).fix(fix), culprit)
}

fn longer(factor: f64) -> String {
    format!("{factor:.*} times as long", if factor < 2.0 { 2 } else { 1 })
}

/// What the slow rank loses more time to than its peers do, and its own figures.
fn own_cause(
    record: &PacedRun,
    name: RankName,
    wait_share: f64,
    summary: &Summary,
) -> (Cause, Totals) {
    let of = |pid: u32| summary.of_ranks(&record.workload, std::iter::once(pid));
    let lost = |totals: &Totals| if totals.gpus.is_empty() { totals.waited } else { totals.idle };
    let (own, mut theirs, mut waited) = (of(name.pid), SecondsByCause::default(), 0.0);
    let others = record.pids.iter().filter(|pid| **pid != name.pid);
    let each = 1.0 / others.clone().count().max(1) as f64;
    for other in others.map(|pid| of(*pid)) {
        theirs += lost(&other).times(each);
        waited += (lost(&other)[Cause::Peers] + other.waiting) * each;
    }
    let mut more = lost(&own).beyond(&theirs);
    more[Cause::Peers] = 0.0;
    // It may have been slow for only a part of the window, which the others' wait then shows.
    let gap = (waited - lost(&own)[Cause::Peers]).max(wait_share * LEAST_SECONDS * 2.0);
    let cause = more.largest().filter(|(_, seconds)| *seconds >= gap * EXPLAINS);
    (cause.map_or(Cause::Unexplained, |(cause, _)| cause), own)
}

fn slow_rank(run: &Run, name: &str) -> Finding {
    let summary = format!("The other ranks of {} wait for {name}", run.title());
    Finding::new(Kind::SlowRank, Warning, &run.workload, summary)
}

/// Synchronous ranks all have the same step time, so the slow one shows only in what it waits for.
fn slow_loader(run: &Run, ranks: &[&RankReport]) -> Option<Finding> {
    // Trainers with no rank only share a cgroup, and do not wait for each other.
    let peers =
        ranks.iter().filter(|it| it.message.rank.is_some() && it.message.world_size != Some(1));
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

fn idles_alone(view: &View<'_>, run: &Run, totals: &Totals) -> Option<Finding> {
    let late = view.last_minute.latest_rank(|(id, pid)| *id == run.workload.id && run.has(*pid));
    let ((_, pid), late) = late?;
    let (cause, waited) = late.held_up().largest()?;
    // One rank often saves for all, which makes it no slower than they are.
    let is_own_phase = cause == Cause::Checkpoint
        || (cause.can_be_blamed() && late.outside_phases[cause] < late.idle[cause] / 2.0);
    let is_late = waited >= ((totals.observed() - late.observed()) * LATE_SHARE).max(LEAST_SECONDS);
    if is_own_phase || !(is_late || totals.mostly_waits()) {
        return None;
    }
    let why = if cause.can_be_blamed() {
        format!("for {cause}")
    } else {
        "for no reason that was seen".into()
    };
    let share = percent(late.idle.total() / late.observed());
    Some(
        slow_rank(run, &format!("the one on {}", name_gpus(late.gpus.iter().copied())))
            .evidence(format!(
                "Its GPU idled for {share} of the time while theirs waited, mostly {why}."
            ))
            .fix(match cause.can_be_blamed() {
                true => format!("Mend that for pid {pid} first: the others then stop waiting."),
                false => format!("See what it does meanwhile: py-spy dump --pid {pid}"),
            }),
    )
}

fn works_alone(view: &View<'_>, run: &Run, totals: &Totals, gpus: &[&Gpu]) -> Option<Finding> {
    let mut working = gpus.iter().filter(|gpu| view.effort(gpu) == Effort::Working);
    let gpu = working
        .next()
        .filter(|_| gpus.len() >= 3 && totals.mostly_waits() && working.next().is_none())?;
    Some(
        slow_rank(run, &format!("the one on GPU {}", gpu.index))
            .evidence(format!("Its other {} spin with little activity, and this one does not.", count(gpus.len() - 1, "GPU")))
            .fix(format!("Check that GPU's clocks and links, and its rank's share of the work: nvidia-smi -q -d CLOCK,PERFORMANCE -i {}", gpu.index)),
    )
}
