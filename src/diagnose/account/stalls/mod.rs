//! Stall time by cause, for the node and for each workload's cgroup. It blames no GPU's idle time.

mod attribute;
mod evidence;
mod losses;
mod pauses;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::attribute::Attributor;
use self::evidence::{SharedEvidence, rise};
pub use self::losses::{Loss, Losses};
use self::pauses::RecentPauses;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::histogram::Histogram;
use crate::model::report::Stalls;
use crate::model::tick::{Tick, TracedStall, TracedSummary};
use crate::model::time::Monotonic;
use crate::model::workload::{Workload, WorkloadId};

const BUCKETS: &[f64] = &[0.001, 0.01, 0.1, 1.0, 10.0, 60.0];
const TRACED: [Cause; 2] = [Cause::Compaction, Cause::Reclaim];
/// A limit is blamed only if the workload has really been short of memory this recently.
const SHORTAGE_SECONDS: f64 = 30.0;

#[derive(Default)]
struct StallAccount {
    attributor: Attributor,
    /// For each traced cause, the end of the time already counted.
    counted_until: [Monotonic; 2],
    short_of_memory_at: Option<Monotonic>,
}

impl StallAccount {
    /// Stalls of different tasks overlap, so their union is what was lost.
    fn traced<'a>(
        &mut self,
        stalls: impl Iterator<Item = &'a TracedStall>,
    ) -> (SecondsByCause, BTreeMap<Cause, TracedSummary>) {
        let mut stalls: Vec<_> = stalls.collect();
        stalls.sort_by(|a, b| a.start.total_cmp(&b.start));
        let (mut union, mut timed) =
            (SecondsByCause::default(), BTreeMap::<Cause, TracedSummary>::new());
        for stall in stalls {
            let (until, end) = (
                &mut self.counted_until[usize::from(stall.cause == Cause::Reclaim)],
                stall.start + stall.seconds,
            );
            union[stall.cause] += (end - stall.start.max(*until)).max(0.0);
            *until = until.max(end);
            timed.entry(stall.cause).or_default().merge(&stall.into());
        }
        (union, timed)
    }

    fn recycles_cache(&mut self, before: &Workload, after: &Workload, now: Monotonic) -> bool {
        let (old, new) = (&before.usage, &after.usage);

        let mostly_cache =
            new.unreclaimable().zip(new.cache).is_some_and(|(fixed, cache)| cache > fixed / 4);
        let refaults = rise(old.thrashed_pages, new.thrashed_pages)
            + rise(old.swapped_in_bytes, new.swapped_in_bytes) / 4096.0;
        if !mostly_cache || refaults > 256.0 {
            self.short_of_memory_at = Some(now)
                .filter(|_| rise(old.limit_events, new.limit_events) > 0.0)
                .or(self.short_of_memory_at);
        }
        mostly_cache && self.short_of_memory_at.is_none_or(|at| now - at > SHORTAGE_SECONDS)
    }
}

pub struct StallAccounts {
    previous: Option<Arc<Tick>>,
    pauses: RecentPauses,
    node: StallAccount,
    workloads: BTreeMap<WorkloadId, StallAccount>,
    /// For a cause that has no events, a stall is a run of windows that each lost time to it.
    runs: SecondsByCause,
    pub totals: Stalls,
}

impl Default for StallAccounts {
    fn default() -> Self {
        let durations = Cause::stalls().map(|cause| (cause, Histogram::new(BUCKETS))).collect();
        let totals = Stalls { durations, ..Stalls::default() };
        Self {
            previous: None,
            pauses: RecentPauses::default(),
            node: StallAccount::default(),
            workloads: BTreeMap::new(),
            runs: SecondsByCause::default(),
            totals,
        }
    }
}

impl StallAccounts {
    /// Adds what `absorb` measured to the totals, once the ranks' own waits have named it.
    pub fn book(&mut self, losses: &Losses) {
        let lost = losses.node.seconds;
        self.totals.seconds += lost;
        let is_traced = self.totals.lost_events.is_some();
        for (cause, histogram) in self.totals.durations.iter_mut().filter(|_| losses.window > 0.0) {
            if *cause == Cause::MachinePause || (is_traced && TRACED.contains(cause)) {
                continue;
            }
            self.runs[*cause] += lost[*cause];
            if lost[*cause] == 0.0 && self.runs[*cause] > 0.0 {
                histogram.observe(std::mem::take(&mut self.runs[*cause]));
            }
        }
    }

    /// `None` for the first tick, which only opens a window.
    pub fn absorb(&mut self, tick: &Arc<Tick>) -> Option<Losses> {
        self.totals.causes = Cause::timeable(tick.host.pressure.is_ok(), tick.trace.is_some());
        self.totals.lost_events = tick.trace.as_ref().map(|trace| trace.lost);
        let before = self.previous.replace(Arc::clone(tick))?;
        let window = SharedEvidence::between(&before, tick);
        // When the ring overflowed, its events understate the time, and pressure is the better guide.
        let complete = tick.trace.as_ref().is_some_and(|trace| {
            before.trace.as_ref().is_none_or(|old| old.lost == trace.lost)
                || tick.host.pressure.is_err()
        });
        self.pauses.note(&before, tick);
        let traced = tick.trace.iter().flat_map(|trace| &trace.stalls);
        let unpaused: Vec<_> = traced.map(|stall| self.pauses.take_from(stall)).collect();
        let stalls = || unpaused.iter();

        let mut losses = Losses {
            window: window.seconds(),
            is_traced: complete,
            node_counts: window.node_counts(),
            ..Losses::default()
        };
        stalls()
            .filter(|stall| !stall.workloads.is_empty())
            .for_each(|stall| losses.add_traced(stall));
        let (mut worst, mut accounts) =
            (SecondsByCause::default(), std::mem::take(&mut self.workloads));
        let earlier: BTreeMap<_, _> =
            before.workloads.iter().map(|workload| (&workload.id, workload)).collect();
        for workload in tick.workloads.iter().filter(|workload| !workload.ended) {
            let Some(old) = earlier.get(&workload.id) else { continue };
            let mut account = accounts.remove(&workload.id).unwrap_or_default();
            let (traced, timed) =
                account.traced(stalls().filter(|stall| stall.workloads.contains(&workload.id)));
            let evidence =
                window.of_workload(&old.usage, &workload.usage, complete.then_some(traced));
            let seconds = account.attributor.attribute(&evidence);
            seconds.iter().for_each(|(cause, seconds)| worst[cause] = worst[cause].max(seconds));
            let recycles_cache = account.recycles_cache(old, workload, tick.at.monotonic);
            let (read_bytes, kernel_seconds) = (evidence.read_bytes, evidence.kernel_seconds);
            let loss = Loss { seconds, timed, recycles_cache, read_bytes, kernel_seconds };
            losses.workloads.insert(Arc::clone(&workload.id), loss);
            self.workloads.insert(Arc::clone(&workload.id), account);
        }

        let (traced, timed) = self.node.traced(stalls());
        let own =
            self.node.attributor.attribute(&window.of_node(&worst, complete.then_some(traced)));
        // The node's pressure is an average over its busy CPUs, which hides one job's stall.
        let seconds: SecondsByCause =
            Cause::stalls().map(|cause| (cause, own[cause].max(worst[cause]))).collect();
        losses.node = Loss { seconds: seconds.within(losses.window), timed, ..Loss::default() };
        self.observe_lengths(tick, &unpaused);
        Some(losses)
    }

    /// Of the stalls that come one by one.
    fn observe_lengths(&mut self, tick: &Tick, stalls: &[TracedStall]) {
        let pauses = tick.pauses.iter().map(|seconds| (Cause::MachinePause, *seconds));
        for (cause, seconds) in
            stalls.iter().map(|stall| (stall.cause, stall.seconds)).chain(pauses)
        {
            let own = self.totals.durations.iter_mut().filter(|(known, _)| *known == cause);
            own.for_each(|(_, histogram)| histogram.observe(seconds));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tick::Trace;
    use crate::model::time::Moment;

    fn stall(start: f64, seconds: f64, process: &str) -> TracedStall {
        TracedStall {
            cause: Cause::Compaction,
            start: Monotonic(start),
            seconds,
            pid: 1,
            thread: 1,
            process: process.into(),
            cgroup_id: 0,
            workloads: Vec::new(),
        }
    }

    #[test]
    fn a_pause_inside_a_traced_stall_is_charged_once() {
        let tick = |monotonic, pauses, stalls| {
            let (at, trace) = (
                Moment { monotonic: Monotonic(monotonic), ..Moment::default() },
                Some(Trace { stalls, lost: 0 }),
            );
            Arc::new(Tick { at, pauses, trace, ..Tick::default() })
        };
        for (case, early, late, expected) in [
            ("it ends in the pause's window", vec![stall(0.25, 2.25, "a")], vec![], 0.25),
            ("it ends in the next", vec![], vec![stall(0.75, 2.5, "a")], 0.5),
            ("it is too short to hold the pause", vec![stall(0.25, 0.5, "a")], vec![], 0.5),
            ("it comes after the pause", vec![], vec![stall(3.0, 2.5, "a")], 2.5),
        ] {
            let mut accounts = StallAccounts::default();
            for tick in
                [tick(0.0, vec![], vec![]), tick(3.0, vec![2.0], early), tick(6.0, vec![], late)]
            {
                let losses = accounts.absorb(&tick).unwrap_or_default();
                accounts.book(&losses);
            }
            let lost = accounts.totals.seconds;
            assert_eq!(
                (lost[Cause::Compaction], lost[Cause::MachinePause]),
                (expected, 2.0),
                "{case}"
            );
        }
    }

    #[test]
    fn absurd_memory_figures_do_not_wrap_round_to_small_ones() {
        let mut job = crate::model::testing::workload("job", &[]);
        let usage = &mut job.usage;
        (usage.anonymous, usage.shared, usage.cache) = (Some(4096), Some(u64::MAX), Some(8192));
        assert!(!StallAccount::default().recycles_cache(&job, &job, Monotonic(0.0)));
    }

    #[test]
    fn overlapping_stalls_count_once_even_across_ticks() {
        let mut account = StallAccount::default();
        let (union, timed) = account.traced([stall(1.25, 0.5, "b"), stall(1.0, 0.375, "a")].iter());
        assert_eq!(union[Cause::Compaction], 0.75);
        assert_eq!(
            timed[&Cause::Compaction],
            TracedSummary { count: 2, longest: 0.5, process: "b".into() }
        );
        assert_eq!(account.traced([stall(1.5, 0.5, "c")].iter()).0[Cause::Compaction], 0.25);
    }
}
