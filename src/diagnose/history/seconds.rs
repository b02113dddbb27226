//! The last hour, a second at a time. Only what was not zero is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::owners::Owners;
use super::totals::{Entry, Summary, Totals};
use crate::diagnose::account::interval::{Amendment, GpuInterval, Interval};
use crate::model::answer::HISTORY_SECONDS;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::figures::Figure;
use crate::model::lines::Lines;
use crate::model::stored::Selection;
use crate::model::time::Monotonic;
use crate::model::timeline::Steps;
use crate::model::workload::WorkloadId;

/// The most stalls kept for one second, longest first: every cause of a hundred workloads.
const STALLS_PER_SECOND: usize = 1024;
/// A doubt of less than this share of a GPU's time decides nothing.
const LEAST_DOUBT: f64 = 0.002;

pub struct Second {
    pub end: Monotonic,
    pub span: f64,
    /// When it was last added to or amended.
    pub changed: Monotonic,
    pub entries: Vec<Entry>,
}

impl Second {
    /// Whether any GPU could be read in it.
    pub fn is_watched(&self) -> bool {
        self.entries.iter().any(|entry| entry.figure.is_gpu_time())
    }

    /// Only the first `searched` entries can be of the same figure.
    fn put(&mut self, owner: u32, gpu: u8, (figure, amount): (Figure, f64), searched: usize) {
        let amount = amount as f32;
        let same = |it: &&mut Entry| (it.owner, it.gpu, it.figure) == (owner, gpu, figure);
        match self.entries.iter_mut().take(searched).find(same) {
            Some(entry) => entry.amount += amount,
            None if amount > 1e-9 => self.entries.push(Entry { owner, amount, gpu, figure }),
            None => {}
        }
    }
}

fn by_cause(
    seconds: SecondsByCause,
    figure: fn(Cause) -> Figure,
) -> impl Iterator<Item = (Figure, f64)> {
    seconds.iter().map(move |(cause, seconds)| (figure(cause), seconds))
}

fn figures(gpu: &GpuInterval) -> impl Iterator<Item = (Figure, f64)> {
    let unsure = &gpu.uncertainty;
    let plain = [
        (Figure::Busy, gpu.busy),
        (Figure::Waiting, gpu.waiting),
        (Figure::Throttled, gpu.throttled),
        (Figure::Dips, gpu.dips as f64),
        (Figure::Untraced, if gpu.untraced { gpu.observed } else { 0.0 }),
        (Figure::Examined, unsure.examined),
        (Figure::Unexamined, unsure.unexamined),
        (Figure::Hidden, unsure.hidden),
    ];
    let blamable = gpu.outside_phases.iter().filter(|(cause, _)| cause.can_be_blamed()).collect();
    let doubts =
        by_cause(unsure.suspects, Figure::Suspect).chain(by_cause(unsure.doubts, Figure::Doubt));
    (plain.into_iter())
        .chain(by_cause(gpu.idle, Figure::Idle))
        .chain(by_cause(blamable, Figure::OutsidePhases))
        .chain(by_cause(gpu.peer_wait, Figure::PeerWait))
        .chain(by_cause(gpu.peer_idle, Figure::PeerIdle))
        .chain(doubts.filter(|(_, seconds)| *seconds >= gpu.observed * LEAST_DOUBT))
}

#[derive(Default)]
pub struct SecondLog {
    /// In place of `HISTORY_SECONDS`.
    pub kept_for: Option<f64>,
    seconds: VecDeque<Second>,
    pub(super) owners: Owners,
}

impl SecondLog {
    pub fn record(&mut self, end: Monotonic, interval: &Interval) {
        let span = interval.seconds;
        let mut second = self
            .seconds
            .pop_back_if(|last| last.span + span < 1.05)
            .unwrap_or(Second { end, span: 0.0, changed: end, entries: Vec::new() });
        let earlier = second.entries.len();
        (second.end, second.changed, second.span) = (end, end, second.span + span);
        let mut put = |workload: Option<&WorkloadId>, pid, gpu, (figure, amount): (Figure, f64)| {
            if amount > 1e-9 {
                let owner =
                    workload.map_or(0, |id| self.owners.number((id.clone(), pid), end).index);
                second.put(owner, gpu, (figure, amount), earlier);
            }
        };
        for gpu in &interval.gpus {
            figures(gpu).for_each(|each| {
                put(gpu.workload.as_ref(), gpu.pid.unwrap_or(0), gpu.gpu as u8, each)
            });
        }
        for rank in &interval.waits {
            by_cause(rank.seconds, Figure::Waited)
                .for_each(|each| put(Some(&rank.workload), rank.pid, 0, each));
        }
        let mut stalls: Vec<_> = (interval.stalls.iter())
            .flat_map(|(workload, lost)| {
                by_cause(*lost, Figure::Stall).map(move |each| (workload, each))
            })
            .collect();
        if stalls.len() > STALLS_PER_SECOND {
            stalls.sort_by(|a, b| a.0.is_some().cmp(&b.0.is_some()).then(b.1.1.total_cmp(&a.1.1)));
            stalls.truncate(STALLS_PER_SECOND);
        }
        stalls.into_iter().for_each(|(workload, each)| put(workload.as_ref(), 0, 0, each));
        for rank in interval.waits.iter().filter(|rank| !rank.lines.each.is_empty()) {
            let (owner, lines) = self.number_lines(&rank.workload, rank.pid, &rank.lines, end);
            lines.into_iter().for_each(|each| second.put(owner, 0, each, usize::MAX));
        }

        second.entries.shrink_to_fit();
        self.seconds.push_back(second);
        let kept_for = self.kept_for.unwrap_or(HISTORY_SECONDS);
        while self.seconds.pop_front_if(|oldest| end - oldest.end >= kept_for).is_some() {}
        self.owners.forget_before(end - kept_for - 2.0);
    }

    pub fn amend(&mut self, now: Monotonic, Amendment { end, before, after }: &Amendment) {
        let Some((workload, pid)) = after.workload.as_ref().zip(after.pid) else { return };
        let (owner, lines) = self.number_lines(workload, pid, &after.lines, *end);
        let at = self.seconds.partition_point(|second| second.end < *end);
        let Some(second) = self.seconds.get_mut(at) else { return };
        second.changed = now;
        let taken_back = figures(before).map(|(figure, amount)| (figure, -amount));
        for each in taken_back.chain(figures(after)).chain(lines) {
            second.put(owner, after.gpu as u8, each, usize::MAX);
        }
        second.entries.retain(|entry| entry.amount > 1e-6);
        second.entries.sort_by_key(|entry| (entry.owner, entry.gpu));
        second.entries.shrink_to_fit();
    }

    /// With the rank's own index.
    fn number_lines(
        &mut self,
        workload: &WorkloadId,
        pid: u32,
        lines: &Lines,
        now: Monotonic,
    ) -> (u32, Vec<(Figure, f64)>) {
        let expired = now - self.kept_for.unwrap_or(HISTORY_SECONDS) - 2.0;
        let owner = self.owners.number((workload.clone(), pid), now);
        let each = lines.each.iter().map(|(line, seconds)| {
            (Figure::Line(owner.number_line(line, *seconds, expired)), *seconds)
        });
        let figures = each.collect();
        (owner.index, figures)
    }

    /// A window that starts here holds the last sample, however rare samples are.
    pub fn last_sample(&self) -> Monotonic {
        self.seconds.back().map_or(Monotonic::NEVER, |last| last.end - last.span / 2.0)
    }

    /// How far back it goes.
    pub fn depth(&self, now: Monotonic) -> f64 {
        self.seconds.front().map_or(0.0, |oldest| now - oldest.end + oldest.span)
    }

    /// Those that ended after one time, and by another.
    pub fn ending(
        &self,
        after: Monotonic,
        by: Monotonic,
    ) -> impl DoubleEndedIterator<Item = &Second> + Clone {
        let [first, end] = [after, by].map(|it| self.seconds.partition_point(|own| own.end <= it));
        self.seconds.range(first..end.max(first))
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
        self.summary_of(from, to, |_| true)
    }

    pub fn summary_of(
        &self,
        from: Monotonic,
        to: Monotonic,
        is_wanted: impl Fn(&WorkloadId) -> bool,
    ) -> Summary {
        let unwanted = self.owners.iter().filter(|((id, _), _)| !is_wanted(id));
        let unwanted: BTreeSet<u32> = unwanted.map(|(_, numbered)| numbered.index).collect();
        let (mut sums, mut seconds, mut unwatched) = (Vec::<(u32, Box<Totals>)>::new(), 0.0, 0.0);
        for second in self.between(from, to) {
            let watched = second.is_watched();
            seconds += second.span;
            unwatched += if watched { 0.0 } else { second.span };
            for entries in second.entries.chunk_by(|a, b| (a.owner, a.gpu) == (b.owner, b.gpu)) {
                let index = entries[0].owner;
                if unwanted.contains(&index) {
                    continue;
                }
                let at =
                    sums.binary_search_by_key(&index, |(index, _)| *index).unwrap_or_else(|at| {
                        sums.insert(at, (index, Box::default()));
                        at
                    });
                sums[at].1.add(entries.iter().map(Entry::amount), watched);
            }
        }
        let mut by_index = BTreeMap::from_iter(sums);
        let node = *by_index.remove(&0).unwrap_or_default();
        let named = self.owners.iter().filter_map(|(owner, numbered)| {
            let mut totals = by_index.remove(&numbered.index)?;
            for (number, seconds) in std::mem::take(&mut totals.numbered_lines) {
                numbered.line(number).into_iter().for_each(|line| totals.lines.add(line, seconds));
            }
            totals.close_lines(owner.1, seconds);
            Some((owner.clone(), totals))
        });
        let (ranks, mut workloads) =
            (BTreeMap::from_iter(named), BTreeMap::<_, Box<Totals>>::new());
        ranks.iter().for_each(|((id, _), own)| workloads.entry(id.clone()).or_default().merge(own));
        Summary { seconds, unwatched, node, workloads, ranks }
    }

    /// The indices that entries have for some ranks of a workload.
    pub fn owners_where(&self, workload: &WorkloadId, is_wanted: impl Fn(u32) -> bool) -> Vec<u32> {
        let own = self.owners.of(workload).filter(|((_, pid), _)| is_wanted(*pid));
        own.map(|(_, numbered)| numbered.index).collect()
    }

    /// The last sample's end and length.
    pub fn latest(&self) -> Option<(Monotonic, f64)> {
        self.seconds.back().map(|last| (last.end, last.span))
    }

    /// Adds what ended after a time: all GPUs and the node's stalls, or one workload's.
    pub fn fill(&self, steps: &mut Steps, after: Monotonic, selection: &Selection) {
        let own = self.owners.iter().filter(|((id, pid), _)| selection.has(Some(id), *pid));
        let own: BTreeSet<u32> = own.map(|(_, numbered)| numbered.index).collect();
        let is_wanted = |entry: &&Entry| match (&selection.workload, entry.figure) {
            (Some(_), _) => own.contains(&entry.owner),
            (None, Figure::Stall(_)) => entry.owner == 0,
            (None, _) => true,
        };
        for second in self.ending(after.max(steps.grid.start()), steps.grid.end + 60.0) {
            let amounts = second.entries.iter().filter(is_wanted).map(Entry::amount);
            steps.add(second.end, second.span, amounts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Moment;
    use crate::model::timeline::Grid;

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
            let (gpus, stalls) = (vec![gpu], vec![(workload, idle)]);
            let interval = Interval { seconds: 0.25, gpus, stalls, ..Interval::default() };
            log.record(Monotonic(f64::from(tick) / 4.0), &interval);
        }
        assert_eq!(
            (log.seconds.len(), log.owners.iter().count(), log.depth(Monotonic(7200.0))),
            (3600, 8, 3600.0)
        );
        let summary = log.summary(Monotonic(6100.0), Monotonic(6200.0));
        let job = &summary.workloads["job10"];
        assert_eq!(
            (summary.seconds, job.observed(), job.busy, job.stalls[Cause::Swap]),
            (100.0, 100.0, 50.0, 50.0)
        );
        let mut steps = Steps::new(Grid::ending_at(Monotonic(7200.0), 900.0, 1.0));
        let job = Selection { workload: Some("job11".into()), pids: None };
        log.fill(&mut steps, Monotonic::LONG_AGO, &job);
        let timeline = steps.shares(Moment::default());
        assert_eq!(
            (timeline.steps, timeline.busy[&0][0], timeline.busy[&0][200]),
            (300, None, Some(0.5))
        );
    }
}
