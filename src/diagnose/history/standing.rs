//! Sums up a workload's last seconds, so that Prometheus can compare its nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::trail::Stretch;
use super::work::{RankTrail, WorkLog, hardware};
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::work::{FIELDS, Field, Sign, Standing, Work};
use crate::model::workload::WorkloadId;

const RECENT_SECONDS: f64 = 20.0;
/// A rank's best must have lasted for this part of its life, within these bounds in seconds.
/// Anything shorter may be one part of a long step.
const BEST_LASTS: (f64, f64, f64) = (1.0 / 32.0, 8.0, 120.0);

pub fn of_all(log: &WorkLog, snapshot: &Snapshot) -> BTreeMap<WorkloadId, Standing> {
    let now = snapshot.at.monotonic;
    let each = snapshot.live_workloads().filter_map(|workload| {
        let mut ranks = log.of(&workload.id, Monotonic::NEVER);
        ranks.retain(|rank| now - rank.trail.end() < RECENT_SECONDS / 2.0);
        Some((workload.id.clone(), of(&ranks, snapshot)?))
    });
    each.collect()
}

fn of(ranks: &[&RankTrail], snapshot: &Snapshot) -> Option<Standing> {
    let now = snapshot.at.monotonic;
    let is_whole = ranks.first()?.world_size.is_some_and(|size| size as usize <= ranks.len());
    // Without a GPU, only a reporter's samples show a wait.
    if is_whole || ranks.iter().any(|rank| rank.name.gpu.is_none() && !rank.is_sampled) {
        return None;
    }
    let recent = Vec::from_iter(ranks.iter().map(|rank| recent(rank, now)));
    let falls = ranks.iter().zip(&recent).map(|(rank, work)| fall(rank, work));
    let level = |sign: &Sign| {
        Some((*sign, recent.iter().filter_map(|work| work.level(*sign)).reduce(f64::max)?))
    };
    let on_gpus = recent.iter().zip(ranks).filter(|(_, rank)| rank.name.gpu.is_some());
    Some(Standing {
        hardware: hardware(snapshot, |gpu| ranks.iter().any(|rank| rank.name.gpu == Some(gpu))),
        work: work(ranks),
        watched_seconds: ranks.iter().map(|rank| now - rank.trail.began).fold(0.0, f64::max),
        seen_wait: recent.iter().map(Work::seen_wait).fold(1.0, f64::min),
        fall: falls.flatten().reduce(f64::min),
        held_back: on_gpus
            .map(|(it, _)| it.own_idle() + it.share(Field::Slowed))
            .fold(0.0, f64::max),
        levels: [Sign::Sm, Sign::Tensor, Sign::Power].iter().filter_map(level).collect(),
    })
}

fn recent(rank: &RankTrail, now: Monotonic) -> Work {
    let mut work = Work::default();
    let stretches = rank.trail.stretches.iter().rev();
    stretches.take_while(|it| now - it.end < RECENT_SECONDS).for_each(|it| work += Work(it.sums));
    work
}

/// By the signs that do not follow the clock, where the GPU has them.
fn fall(rank: &RankTrail, recent: &Work) -> Option<f64> {
    let ((part, least, most), trail) = (BEST_LASTS, &rank.trail);
    let length = ((trail.end() - trail.began) * part).clamp(least, most);
    // Each with when it began.
    let block = |from: usize| {
        let mut work = Work::default();
        let is_full = |stretch: &Stretch<FIELDS>| {
            work += Work(stretch.sums);
            work.seconds() >= length - 0.5
        };
        trail.stretches[from..].iter().any(is_full).then(|| (trail.stretches[from].start, work))
    };
    let blocks = Vec::from_iter((0..trail.stretches.len()).filter_map(block));
    let by = |sign: Sign| {
        let best_since = |time: Monotonic| {
            let since = blocks.iter().filter(|(start, _)| *start >= time);
            let levels = since.filter_map(|(_, work)| Some((work.working_level(sign)?, work)));
            levels.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, work)| work)
        };
        let best = best_since(Monotonic::LONG_AGO)?;
        // A best that it still reaches now and then is only the busy part of a long step.
        let of_late =
            best_since(trail.end() - length * 3.0).and_then(|it| it.fall_from(best, sign));
        Some(recent.fall_from(best, sign)?.min(of_late.map_or(1.0, |fall| fall * 3.0)))
    };
    let largest = |signs: [Sign; 2]| signs.into_iter().filter_map(by).reduce(f64::max);
    let fall = largest([Sign::Sm, Sign::Tensor]).or_else(|| largest([Sign::Memory, Sign::Power]));
    fall.map(|fall| fall.max(0.0))
}

fn work(ranks: &[&RankTrail]) -> String {
    let stages = Vec::from_iter(BTreeSet::from_iter(ranks.iter().map(|rank| rank.stage)));
    match stages[..] {
        [None] if ranks.iter().all(|rank| rank.is_sampled) => "same".into(),
        [None] => "unknown".into(),
        [Some(stage)] => format!("stage {stage}"),
        _ => "stages".into(),
    }
}
