//! The last hour, a second at a time. Only what was not zero is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::diagnose::account::interval::GpuInterval;
use crate::model::answer::{HISTORY_SECONDS, Timeline};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::time::{Moment, Monotonic};
use crate::model::workload::WorkloadId;

/// The most stalls kept for one second, longest first.
const STALLS_PER_SECOND: usize = 64;
const TIMELINE_STEPS: usize = 300;

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Busy,
    Waiting,
    Throttled,
    Dips,
    Untraced,
    OutsidePhases(Cause),
    Idle(Cause),
    Stall(Cause),
}

impl Figure {
    fn is_gpu_time(self) -> bool {
        matches!(self, Self::Busy | Self::Idle(_))
    }
}

struct Entry {
    /// An index into the names, of which the first stands for the node.
    workload: u32,
    amount: f32,
    gpu: u8,
    figure: Figure,
}

struct Second {
    end: Monotonic,
    span: f64,
    entries: Vec<Entry>,
}

/// Sums over a window, for one workload or for none.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub gpus: BTreeSet<u32>,
    pub busy: f64,
    pub waiting: f64,
    pub dips: f64,
    pub idle: SecondsByCause,
    pub outside_phases: SecondsByCause,
    pub stalls: SecondsByCause,
    /// The part of them in seconds when no GPU could be read.
    pub unwatched_stalls: SecondsByCause,
    pub untraced: BTreeMap<u32, f64>,
    pub throttled: BTreeMap<u32, f64>,
}

impl Totals {
    /// The entries are of one GPU. `watched` is whether any GPU could be read in their second.
    fn add(&mut self, entries: &[Entry], watched: bool) {
        for &Entry { gpu, figure, amount, .. } in entries {
            let amount = f64::from(amount);
            match figure {
                Figure::Busy => self.busy += amount,
                Figure::Waiting => self.waiting += amount,
                Figure::Dips => self.dips += amount,
                Figure::Throttled => *self.throttled.entry(gpu.into()).or_default() += amount,
                Figure::Untraced => *self.untraced.entry(gpu.into()).or_default() += amount,
                Figure::OutsidePhases(cause) => self.outside_phases[cause] += amount,
                Figure::Idle(cause) => self.idle[cause] += amount,
                Figure::Stall(cause) => {
                    self.stalls[cause] += amount;
                    self.unwatched_stalls[cause] += if watched { 0.0 } else { amount };
                }
            }
        }
        if let Some(entry) = entries.iter().find(|entry| entry.figure.is_gpu_time()) {
            self.gpus.insert(entry.gpu.into());
        }
    }

    pub fn observed(&self) -> f64 {
        self.busy + self.idle.total()
    }
}

#[derive(Default)]
pub struct Summary {
    /// The time that it covers.
    pub seconds: f64,
    /// The part of it in which no GPU could be read.
    pub unwatched: f64,
    /// The node's own stalls, and the GPUs that no known workload had.
    pub node: Totals,
    pub workloads: BTreeMap<WorkloadId, Totals>,
}

impl Summary {
    pub fn all(&self) -> impl Iterator<Item = &Totals> {
        self.workloads.values().chain([&self.node])
    }

    /// The GPUs that something had, and for how long in all.
    pub fn held(&self) -> (BTreeSet<u32>, f64) {
        let (traced, untraced) = (self.workloads.values(), &self.node.untraced);
        let gpus = traced.clone().flat_map(|totals| &totals.gpus).chain(untraced.keys());
        (
            gpus.copied().collect(),
            traced.map(Totals::observed).chain(untraced.values().copied()).sum(),
        )
    }
}

#[derive(Default)]
pub struct SecondLog {
    /// In place of `HISTORY_SECONDS`.
    pub kept_for: Option<f64>,
    seconds: VecDeque<Second>,
    /// Each workload's index, and when it was last used.
    indices: BTreeMap<WorkloadId, (u32, Monotonic)>,
    last_index: u32,
}

impl SecondLog {
    pub fn record(
        &mut self,
        end: Monotonic,
        span: f64,
        gpus: &[GpuInterval],
        stalls: &[(Option<WorkloadId>, SecondsByCause)],
    ) {
        let mut stalls: Vec<_> = stalls
            .iter()
            .flat_map(|(workload, lost)| {
                lost.iter()
                    .map(move |(cause, seconds)| (workload, 0, Figure::Stall(cause), seconds))
            })
            .collect();
        stalls.sort_by(|a, b| a.0.is_some().cmp(&b.0.is_some()).then(b.3.total_cmp(&a.3)));
        stalls.truncate(STALLS_PER_SECOND);
        // Each workload's lie together, which makes sums quicker.
        stalls.sort_by_key(|(workload, ..)| *workload);
        let figures = gpus.iter().flat_map(|gpu| {
            let plain = [
                (Figure::Busy, gpu.busy),
                (Figure::Waiting, gpu.waiting),
                (Figure::Throttled, gpu.throttled),
                (Figure::Dips, gpu.dips as f64),
                (Figure::Untraced, if gpu.untraced { gpu.observed } else { 0.0 }),
            ];
            let idle = gpu.idle.iter().map(|(cause, seconds)| (Figure::Idle(cause), seconds));
            let outside_phases = (gpu.outside_phases.iter())
                .filter(|(cause, _)| cause.can_be_blamed())
                .map(|(cause, seconds)| (Figure::OutsidePhases(cause), seconds));
            plain
                .into_iter()
                .chain(idle)
                .chain(outside_phases)
                .map(|(figure, amount)| (&gpu.workload, gpu.gpu as u8, figure, amount))
        });

        let mut second = self
            .seconds
            .pop_back_if(|last| last.span + span < 1.05)
            .unwrap_or(Second { end, span: 0.0, entries: Vec::new() });
        let merging = second.span > 0.0;
        (second.end, second.span) = (end, second.span + span);
        for (workload, gpu, figure, amount) in
            figures.chain(stalls).filter(|(.., amount)| *amount > 1e-9)
        {
            let (workload, amount) =
                (workload.as_ref().map_or(0, |id| self.index(id, end)), amount as f32);
            let same = |entry: &&mut Entry| {
                (entry.workload, entry.gpu, entry.figure) == (workload, gpu, figure)
            };
            match second.entries.iter_mut().filter(|_| merging).find(same) {
                Some(entry) => entry.amount += amount,
                None => second.entries.push(Entry { workload, amount, gpu, figure }),
            }
        }
        second.entries.shrink_to_fit();
        self.seconds.push_back(second);
        let kept_for = self.kept_for.unwrap_or(HISTORY_SECONDS);
        while self.seconds.pop_front_if(|oldest| end - oldest.end >= kept_for).is_some() {}
        self.indices.retain(|_, (_, used)| end - *used < kept_for + 2.0);
    }

    fn index(&mut self, id: &WorkloadId, now: Monotonic) -> u32 {
        let entry = self.indices.entry(id.clone()).or_insert_with(|| {
            self.last_index = self.last_index.checked_add(1).unwrap_or(1);
            (self.last_index, now)
        });
        entry.1 = now;
        entry.0
    }

    /// How far back it goes.
    pub fn depth(&self, now: Monotonic) -> f64 {
        self.seconds.front().map_or(0.0, |oldest| now - oldest.end + oldest.span)
    }

    /// The seconds whose middle lies between two times.
    fn between(&self, from: Monotonic, to: Monotonic) -> impl Iterator<Item = &Second> {
        let middle = |second: &Second| second.end - second.span / 2.0;
        self.seconds
            .range(self.seconds.partition_point(|second| middle(second) < from)..)
            .take_while(move |second| middle(second) <= to)
    }

    /// This is most of what a frame costs while time is being lost, so its loop avoids maps.
    pub fn summary(&self, from: Monotonic, to: Monotonic) -> Summary {
        let (mut sums, mut seconds, mut unwatched) = (Vec::<(u32, Totals)>::new(), 0.0, 0.0);
        for second in self.between(from, to) {
            let watched = second.entries.iter().any(|entry| entry.figure.is_gpu_time());
            seconds += second.span;
            unwatched += if watched { 0.0 } else { second.span };
            for entries in
                second.entries.chunk_by(|a, b| (a.workload, a.gpu) == (b.workload, b.gpu))
            {
                let index = entries[0].workload;
                let at =
                    sums.binary_search_by_key(&index, |(index, _)| *index).unwrap_or_else(|at| {
                        sums.insert(at, (index, Totals::default()));
                        at
                    });
                sums[at].1.add(entries, watched);
            }
        }
        let mut by_index = BTreeMap::from_iter(sums);
        let node = by_index.remove(&0).unwrap_or_default();
        let named = self
            .indices
            .iter()
            .filter_map(|(id, (index, _))| Some((id.clone(), by_index.remove(index)?)));
        Summary { seconds, unwatched, node, workloads: named.collect() }
    }

    /// The last `since` seconds, for all GPUs and the node's stalls, or for one workload's.
    pub fn timeline(&self, now: Moment, since: f64, workload: Option<&str>) -> Timeline {
        let Some(last) = self.seconds.back() else { return Timeline::default() };
        let since = since.min(HISTORY_SECONDS);
        let step = (since / TIMELINE_STEPS as f64).ceil().max(last.span.round()).max(1.0);
        let steps = (since / step).ceil() as usize;
        let wanted = workload.map(|id| self.indices.get(id).map_or(u32::MAX, |(index, _)| *index));
        let (mut spans, mut stalls, mut gpus) =
            (vec![0.0; steps], BTreeMap::new(), BTreeMap::new());
        for second in self.between(last.end - step * steps as f64, last.end) {
            let at = steps
                .saturating_sub(1 + ((last.end - second.end + second.span / 2.0) / step) as usize);
            spans[at] += second.span as f32;
            for entry in &second.entries {
                match entry.figure {
                    Figure::Stall(cause) if entry.workload == wanted.unwrap_or(0) => {
                        stalls.entry(cause).or_insert_with(|| vec![0.0; steps])[at] += entry.amount;
                    }
                    Figure::Busy | Figure::Idle(_)
                        if wanted.is_none_or(|index| index == entry.workload) =>
                    {
                        let (busy, observed) = &mut gpus
                            .entry(entry.gpu.into())
                            .or_insert_with(|| vec![(0.0, 0.0); steps])[at];
                        *busy += if entry.figure == Figure::Busy { entry.amount } else { 0.0 };
                        *observed += entry.amount;
                    }
                    _ => {}
                }
            }
        }
        let share = |(part, whole): (f32, f32)| {
            (whole > 0.0).then(|| (part / whole * 1000.0).round() / 1000.0)
        };
        Timeline {
            end: now.wall_at(last.end),
            step_seconds: step,
            steps,
            busy: gpus
                .into_iter()
                .map(|(gpu, all)| (gpu, all.into_iter().map(share).collect()))
                .collect(),
            stalls: stalls
                .into_iter()
                .map(|(cause, all)| {
                    (cause, all.into_iter().zip(spans.iter().copied()).map(share).collect())
                })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_is_kept_however_fast_the_ticks_and_the_churn() {
        let mut log = SecondLog::default();
        for tick in 1..=4 * 7200_u32 {
            let workload = Some(WorkloadId::from(format!("job{}", tick / 2400)));
            let idle = SecondsByCause::from_iter([(Cause::Swap, 0.125)]);
            let gpu = GpuInterval {
                workload: workload.clone(),
                observed: 0.25,
                busy: 0.125,
                idle,
                ..GpuInterval::default()
            };
            log.record(Monotonic(f64::from(tick) / 4.0), 0.25, &[gpu], &[(workload, idle)]);
        }
        assert_eq!(
            (log.seconds.len(), log.indices.len(), log.depth(Monotonic(7200.0))),
            (3600, 8, 3600.0)
        );
        let summary = log.summary(Monotonic(6100.0), Monotonic(6200.0));
        let job = &summary.workloads["job10"];
        assert_eq!(
            (summary.seconds, job.observed(), job.busy, job.stalls[Cause::Swap]),
            (100.0, 100.0, 50.0, 50.0)
        );
        let timeline = log.timeline(Moment::default(), 900.0, Some("job11"));
        assert_eq!(
            (timeline.steps, timeline.busy[&0][0], timeline.busy[&0][200]),
            (300, None, Some(0.5))
        );
    }
}
