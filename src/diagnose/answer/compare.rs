//! What changed between two runs, and whether that is more than their own noise.

use crate::model::blocks::Blocks;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::figures::Figure;
use crate::model::kept::{KeptRun, RunRecord, SetupGroup};
use crate::model::runs::{CauseChange, Change, Comparison, Difference, RunRow, Verdict};
use crate::model::text::{bytes, count};
use crate::model::time::Wall;

/// Two runs of one script differ by this much for reasons that neither shows.
const LEAST_NOISE: f64 = 0.02;
/// A cause with less than this share in both runs is not listed.
const LEAST_SHARE: f64 = 0.005;
/// The largest batches of two runs with samples of uneven size can differ by less than this factor.
const OTHER_BATCHES: f64 = 1.05;
/// At least, of the reporter.
const SAMPLES_PER_SECOND: f64 = 10.0;
const EDGE_SECONDS: f64 = 2.0;

pub fn compare(time: Wall, [(a, first), (b, second)]: [(RunRow, KeptRun); 2]) -> Comparison {
    let (rows, runs) = ([&a, &b], [&first, &second]);
    let steps = runs.map(|run| &run.record.steps);
    let rates = steps[0].rate().zip(steps[1].rate()).filter(|(first, _)| *first > 0.0);
    let speed_ratio = rates.map(|(first, second)| second / first);
    let relative = |steps: &Blocks| Some(steps.margin()? / steps.rate()?);
    let noise = combined(steps.map(relative));
    let reason = obstacle(rows, runs.map(|run| &run.record));
    let verdict = match speed_ratio.zip(noise).filter(|_| reason.is_none()) {
        None => Verdict::NotComparable,
        Some((ratio, noise)) if (ratio - 1.0).abs() <= noise => Verdict::WithinNoise,
        Some((ratio, _)) if ratio > 1.0 => Verdict::Faster,
        Some(_) => Verdict::Slower,
    };

    let of_gpu_time = rows.iter().all(|row| row.held_seconds > 0.0);
    let share_noise =
        if of_gpu_time { combined(runs.map(|run| run.record.busy.margin())) } else { noise };
    let is_noise =
        |size: f64, least: f64| share_noise.is_none_or(|noise| size <= noise.hypot(least));
    let step_seconds = rates.filter(|_| reason.is_none()).map(|(a, b)| [a.recip(), b.recip()]);
    let mut causes = Vec::new();
    if let [Some(of_first), Some(of_second)] = runs.map(|run| shares(run, of_gpu_time)) {
        for cause in Cause::all().filter(|it| of_first[*it].max(of_second[*it]) >= LEAST_SHARE) {
            let (a, b) = (of_first[cause], of_second[cause]);
            let per_step = step_seconds.map(|[first, second]| [a * first, b * second]);
            let longest = step_seconds.map_or(1.0, |[first, second]| first.max(second));
            let size = per_step.map_or(a - b, |[first, second]| (first - second) / longest).abs();
            let sampling =
                sampling_margin(cause, a, &first).hypot(sampling_margin(cause, b, &second));
            let change = Change { a, b, within_noise: is_noise(size, sampling) };
            causes.push((size, CauseChange { cause, change, per_step }));
        }
    }
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let change = |a: f64, b: f64| Change { a, b, within_noise: is_noise((a - b).abs(), 0.0) };
    let busy = |row: &RunRow| row.busy_seconds / row.held_seconds;
    let is_unseen = |group: &SetupGroup| runs.iter().any(|run| !run.setup.contains_key(group));
    Comparison {
        time,
        verdict,
        reason,
        speed_ratio,
        noise,
        busy: of_gpu_time.then(|| change(busy(&a), busy(&b))),
        of_gpu_time,
        is_too_short: share_noise.is_none(),
        causes: causes.into_iter().map(|(_, cause)| cause).collect(),
        differences: differences(&first, &second),
        not_compared: SetupGroup::ALL.iter().copied().filter(is_unseen).collect(),
        caveats: rows.into_iter().zip(runs).filter_map(|(row, run)| caveat(row, run)).collect(),
        a,
        b,
    }
}

/// A run's first and last moments are only partly seen, and some causes only by the reporter's samples.
fn sampling_margin(cause: Cause, share: f64, run: &KeptRun) -> f64 {
    let seconds = run.sheet.seconds.max(1.0);
    let variance = (share * (1.0 - share)).max(0.0) / (seconds * SAMPLES_PER_SECOND);
    let of_samples = if cause.is_inside() { 2.0 * variance.sqrt() } else { 0.0 };
    of_samples.hypot(share * EDGE_SECONDS / seconds)
}

fn combined([first, second]: [Option<f64>; 2]) -> Option<f64> {
    Some(first?.hypot(second?).max(LEAST_NOISE))
}

/// Why their step rates cannot be compared.
fn obstacle(rows: [&RunRow; 2], records: [&RunRecord; 2]) -> Option<String> {
    let lacking = |lacks: fn(&RunRecord) -> bool| {
        let ids = rows.iter().zip(records).filter(|(_, run)| lacks(run)).map(|(row, _)| &*row.id);
        Some(Vec::from_iter(ids).join(" or ")).filter(|ids| !ids.is_empty())
    };
    if let Some(ids) = lacking(|run| run.step_seconds.is_none()) {
        return Some(format!(
            "no steps of {ids} were seen, which takes the reporter (STEADYD_WATCH=1)"
        ));
    }
    if let Some(ids) = lacking(|run| run.steps.margin().is_none()) {
        return Some(format!(
            "too few steps of {ids} were seen, after the first ten, to tell a change from noise"
        ));
    }
    let [first, second] =
        records.map(|run| run.world_size.map_or(run.ranks.len(), |it| it as usize));
    match (&rows[0].name, &rows[1].name, batches(records)) {
        (Some(a), Some(b), _) if a != b => Some("they are different scripts".into()),
        _ if first != second => {
            Some(format!("one had {} and the other {second}", count(first, "rank")))
        }
        (_, _, Some((a, b))) => Some(format!("their batches differ in size, {a} against {b}")),
        _ => None,
    }
}

/// Their sizes, if those differ.
fn batches([first, second]: [&RunRecord; 2]) -> Option<(String, String)> {
    let (a, b) = (first.batch_bytes? as f64, second.batch_bytes? as f64);
    (a.max(b) > a.min(b) * OTHER_BATCHES).then(|| (bytes(a), bytes(b)))
}

/// `None` for a run that had no GPU and no reporter.
fn shares(run: &KeptRun, of_gpu_time: bool) -> Option<SecondsByCause> {
    let amounts = run.sheet.workloads.values().flat_map(|ranks| ranks.amounts());
    let lost = amounts.clone().filter_map(|(_, figure, seconds)| match (figure, of_gpu_time) {
        (Figure::Idle(cause) | Figure::PeerWait(cause), true) => Some((*cause, *seconds)),
        (Figure::Waited(cause), false) => Some((*cause, *seconds)),
        _ => None,
    });
    let whole = match of_gpu_time {
        true => amounts.filter(|it| it.1.is_gpu_time()).map(|it| it.2).sum(),
        false => {
            run.record.step_seconds.and(Some(run.sheet.seconds * run.record.ranks.len() as f64))?
        }
    };
    (whole > 0.0).then(|| SecondsByCause::from_iter(lost).times(whole.recip()).within(1.0))
}

fn differences(first: &KeptRun, second: &KeptRun) -> Vec<Difference> {
    let mut all = Vec::new();
    for (group, own) in &first.setup {
        let Some(theirs) = second.setup.get(group) else { continue };
        for name in own.keys().chain(theirs.keys().filter(|name| !own.contains_key(*name))) {
            let (a, b) = (own.get(name).cloned(), theirs.get(name).cloned());
            // A variable that is missing was not set. Anything else was not seen.
            if a != b && (*group == SetupGroup::Variables || (a.is_some() && b.is_some())) {
                all.push(Difference { group: *group, name: name.clone(), a, b });
            }
        }
    }
    let [a, b] = [first, second].map(|run| run.record.gpus.len());
    let gpus = (a != b).then(|| (SetupGroup::Resources, "GPUs", (a.to_string(), b.to_string())));
    let sizes =
        batches([&first.record, &second.record]).map(|it| (SetupGroup::Loader, "batch", it));
    for (group, name, (a, b)) in gpus.into_iter().chain(sizes) {
        all.push(Difference { group, name: name.into(), a: Some(a), b: Some(b) });
    }
    all.sort_by_key(|difference| difference.group);
    all
}

fn caveat(row: &RunRow, run: &KeptRun) -> Option<String> {
    let head = &run.record.head;
    let what = match &head.end {
        None => "is still running".into(),
        Some(end) if head.has_died() => format!("did not finish: it ended by {}", end.by()),
        Some(_) if head.was_running => "may have begun before steadyd was watching".into(),
        Some(_) => return None,
    };
    Some(format!("{} {what}.", row.id))
}
