//! A workload's ranks in full, for a command that compares the nodes of its run.

use super::blame::Blame;
use super::material::{Material, Memory};
use super::period::Period;
use crate::diagnose::account::gpu_time::GpuAccounts;
use crate::diagnose::history::balance::name;
use crate::diagnose::history::totals::Owner;
use crate::diagnose::history::work::{RankTrail, hardware, main_run};
use crate::diagnose::rules::hang_culprit::position;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::answer::Answer;
use crate::model::cause::Cause;
use crate::model::part::{Loss, MOST_RANKS, Outline, Part, RankPart};
use crate::model::workload::{Member, WorkloadId};

const MOST_LOSSES: usize = 4;
/// A cause with less of a rank's time than this explains no wait that is worth a word.
const NOTABLE: f64 = 0.002;

/// `why` is the answer about that workload and period.
pub fn part(
    memory: Memory<'_>,
    ranks: &Ranks,
    accounts: &GpuAccounts,
    id: &WorkloadId,
    period: &Period,
    why: &Answer,
) -> Part {
    let Memory { history, latest: report, .. } = memory;
    let (snapshot, now) = (&report.snapshot, report.snapshot.at.monotonic);
    let material = Material::gather(memory, period, None);
    let blame = Blame {
        report,
        summary: &material.summary,
        workloads: &material.workloads,
        records: material.incidents.iter().map(|(record, _)| *record).collect(),
        imbalanced: Vec::new(),
        hang: None,
    };
    let run = main_run(snapshot, id).filter(|_| period.sees_present);
    let position = |pid: u32| {
        Some(position(snapshot, accounts, run.filter(|run| run.has(pid))?, ranks.get(pid), pid))
    };
    let trails = history.work.of(id, material.to);
    let at_work = |own: &&RankTrail| {
        let (seconds, losses) = losses(&blame, &(id.clone(), own.name.pid));
        RankPart {
            name: own.name,
            stage: own.stage,
            is_sampled: own.is_sampled,
            memory_bytes: own.memory,
            slices: own.trail.slices(now),
            seconds,
            losses,
            position: position(own.name.pid),
        }
    };
    // One that hung before its first step, or before steadyd started, has no work to show.
    let members = run.iter().flat_map(|run| &run.workload.profile.members);
    let is_new = |member: &&Member| trails.iter().all(|own| own.name.pid != member.pid);
    let not_begun = members.clone().filter(is_new).map(|member| {
        RankPart::without_work(
            name(snapshot, member.pid, member.peering.rank),
            position(member.pid),
        )
    });
    let all = Vec::from_iter(trails.iter().map(at_work).chain(not_begun).take(MOST_RANKS));
    let (seen, time) = (history.workloads.0.get(id), why.workloads.first());
    let told = members.filter_map(|member| member.peering.world_size);
    let is_own = |gpu| all.is_empty() || all.iter().any(|rank| rank.name.gpu == Some(gpu));
    Part {
        workload: id.to_string(),
        title: time.map_or(id.to_string(), |time| time.title.clone()),
        kind: seen.map(|seen| seen.title.kind),
        labels: seen.map(|seen| seen.labels.clone()).unwrap_or_default(),
        hardware: hardware(snapshot, is_own),
        ended: time.and_then(|time| time.ended_at).map(|at| (snapshot.at.wall - at).max(0.0)),
        world_size: trails.iter().filter_map(|own| own.world_size).chain(told).max(),
        outline: Outline::of(why),
        ranks: all,
    }
}

/// With the time for which the rank was observed. One with no GPU has only its own waits.
fn losses(blame: &Blame<'_>, owner: &Owner) -> (f64, Vec<Loss>) {
    let Some(totals) = blame.summary.ranks.get(owner) else { return (0.0, Vec::new()) };
    let (seconds, lost) = match totals.gpus.len() {
        0 => (blame.summary.seconds, totals.waited),
        gpus => (totals.observed() / gpus as f64, totals.idle.times(1.0 / gpus as f64)),
    };
    let is_own = |(cause, lost): &(Cause, f64)| {
        cause.can_be_blamed() && *cause != Cause::Peers && *lost >= seconds * NOTABLE
    };
    let mut causes = Vec::from_iter(lost.iter().filter(is_own));
    causes.sort_by(|a, b| b.1.total_cmp(&a.1));
    let loss = |(cause, seconds): (Cause, f64)| {
        let advice = blame.advise(cause, Some(owner));
        Loss { cause, seconds, evidence: advice.evidence, fix: advice.fix }
    };
    (seconds, causes.into_iter().take(MOST_LOSSES).map(loss).collect())
}
