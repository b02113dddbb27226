//! Which GPUs there are across polls and worker restarts, though they can change order or be lost.

mod entry;

use std::collections::BTreeSet;

use self::entry::{Entry, UNKNOWN};
use crate::model::gpu::{GpuEvent, GpuPoll, Gpus, LinkHistory, MAX_GPUS, Poll, Presence, Skip};
use crate::model::reading::Gap;
use crate::model::time::Monotonic;

#[derive(Default)]
pub struct GpuTracker {
    entries: Vec<Entry>,
    summary: Gpus,
    polled: Monotonic,
}

impl GpuTracker {
    /// `patience` is how late a reading may be before it is withdrawn.
    pub fn apply(&mut self, event: &GpuEvent, patience: f64) {
        match event {
            GpuEvent::Polled { at, poll } => self.absorb(poll, *at, patience),
            GpuEvent::BusScanned(bus) => self.summary.bus.clone_from(bus),
            GpuEvent::Withdrawn(skip, gap) => self.withdraw(*skip, gap),
            GpuEvent::WorkerLost => self.summary.worker_restarts += 1,
            GpuEvent::ForgetLost => {
                self.entries.retain(|entry| !matches!(entry.gpu.presence, Presence::Down(_)));
                self.entries.iter_mut().for_each(|entry| entry.gpu.links = LinkHistory::default());
            }
        }
    }

    /// The events that bring a new tracker to where this one stands, with its totals at 0.
    pub fn recap(&self) -> Vec<GpuEvent> {
        let driver = self.summary.driver.clone();
        let silence = driver.is_none().then_some(GpuEvent::Withdrawn(Skip::EVERYTHING, Gap::Stale));
        let gpus = self.entries.iter().map(Entry::recap).collect();
        let poll = Poll {
            driver: driver.unwrap_or_default(),
            gpus,
            is_partial: self.summary.is_partial,
            ..Poll::default()
        };
        let known = [
            GpuEvent::BusScanned(self.summary.bus.clone()),
            GpuEvent::Polled { at: self.polled, poll },
        ];
        known.into_iter().chain(silence).collect()
    }

    fn absorb(&mut self, poll: &Poll, now: Monotonic, patience: f64) {
        self.polled = now;
        self.summary.driver = Some(poll.driver.clone());
        self.summary.is_partial = poll.is_partial;
        for (call, (count, seconds)) in &poll.calls {
            let total = self.summary.calls.entry(*call).or_default();
            *total = (total.0 + count, total.1 + seconds);
        }
        let mut earlier = std::mem::take(&mut self.entries);
        // GPUs can change order, so those that name themselves are matched first.
        let (named, nameless): (Vec<_>, Vec<_>) =
            poll.gpus.iter().partition(|gpu| uuid(gpu).is_some());
        for gpu in named.into_iter().chain(nameless) {
            let by_uuid =
                earlier.iter().position(|e| Some(e.gpu.identity.uuid.as_str()) == uuid(gpu));
            let by_index = earlier.iter().position(|entry| {
                entry.gpu.index == gpu.index
                    && (uuid(gpu).is_none() || entry.gpu.identity.uuid == UNKNOWN)
            });
            // If the order changed too, a lost GPU can still be only one that is unaccounted for.
            let by_elimination =
                (gpu.down.is_some() && uuid(gpu).is_none() && earlier.len() == 1).then_some(0);
            let mut entry = by_uuid
                .or(by_index)
                .or(by_elimination)
                .map_or_else(Entry::new, |at| earlier.remove(at));
            entry.absorb(gpu, now, patience);
            self.entries.push(entry);
        }
        for mut entry in earlier.into_iter().filter(|entry| entry.gpu.identity.uuid != UNKNOWN) {
            entry.go_down("the driver no longer lists it".into());
            self.entries.push(entry);
        }
        // A driver that repeats a UUID would give two series the same labels. The listed GPU stays.
        let mut labels = BTreeSet::new();
        self.entries.retain(|e| labels.insert((e.gpu.index, e.gpu.identity.uuid.clone())));
        self.entries.truncate(2 * MAX_GPUS as usize);
        self.entries.sort_by_key(|entry| entry.gpu.index);
    }

    /// Withdraws the readings of calls that are not being made.
    fn withdraw(&mut self, skip: Skip, gap: &Gap) {
        if skip == Skip::EVERYTHING {
            self.summary.driver = None;
        }
        for entry in &mut self.entries {
            entry.withdraw(|index, call| skip.covers(Some(index), call), gap);
        }
    }

    pub fn view(&mut self, now: Monotonic, patience: f64) -> Gpus {
        if now - self.polled > patience && self.summary.driver.is_some() {
            self.withdraw(Skip::EVERYTHING, &Gap::Stale);
        }
        let view = |entry: &mut Entry| {
            entry.withdraw_late(now, patience);
            entry.view(now)
        };
        Gpus { devices: self.entries.iter_mut().map(view).collect(), ..self.summary.clone() }
    }
}

fn uuid(poll: &GpuPoll) -> Option<&str> {
    poll.identity.as_ref().map(|identity| identity.uuid.as_str()).filter(|uuid| !uuid.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu::{Busy, Gpu, Identity, MigInstance};
    use crate::model::measure::Measure;

    fn gpu(index: u32, uuid: &str, busy: f64) -> GpuPoll {
        GpuPoll {
            index,
            identity: Some(Identity { uuid: uuid.into(), ..Identity::default() }),
            measures: vec![(Measure::Utilization, Ok(busy))],
            busy: Some(Busy { mean: busy, dips: 0 }),
            ..GpuPoll::default()
        }
    }

    fn after(polls: Vec<(f64, Vec<GpuPoll>)>, now: f64) -> Vec<Gpu> {
        let mut tracker = GpuTracker::default();
        for (at, gpus) in polls {
            tracker.absorb(&Poll { gpus, ..Poll::default() }, Monotonic(at), 10.0);
        }
        tracker.view(Monotonic(now), 10.0).devices
    }

    #[test]
    fn busy_seconds_follow_the_uuid_when_gpus_change_order() {
        let first = vec![gpu(0, "a", 1.0), gpu(1, "b", 0.25)];
        let swapped = vec![gpu(0, "b", 0.25), gpu(1, "a", 1.0)];
        let gpus = after(vec![(0.0, first.clone()), (2.0, first), (4.0, swapped)], 4.0);
        let busy: Vec<_> =
            gpus.iter().map(|g| (g.identity.uuid.as_str(), g.busy_seconds)).collect();
        assert_eq!(busy, [("b", 1.0), ("a", 4.0)]);
    }

    #[test]
    fn a_lost_gpu_keeps_its_identity_and_loses_its_values() {
        let lost = GpuPoll { index: 0, down: Some("lost".into()), ..GpuPoll::default() };
        for later in [vec![lost], vec![]] {
            let gpus = after(vec![(0.0, vec![gpu(0, "a", 1.0)]), (1.0, later)], 1.0);
            assert!(matches!(gpus[0].presence, Presence::Down(_)));
            assert_eq!(
                (gpus[0].identity.uuid.as_str(), gpus[0].get(Measure::Utilization)),
                ("a", None)
            );
        }
    }

    #[test]
    fn a_repeated_uuid_gives_no_two_things_the_same_labels() {
        let twins = vec![gpu(0, "a", 1.0), gpu(1, "a", 1.0)];
        let gpus = after(vec![(0.0, twins), (1.0, vec![gpu(1, "a", 0.5)])], 1.0);
        assert_eq!(Vec::from_iter(gpus.iter().map(|g| g.get(Measure::Utilization))), [Some(0.5)]);

        let instance = |uuid: &str| MigInstance {
            uuid: uuid.into(),
            name: None,
            memory_used: None,
            memory_total: None,
        };
        let split = GpuPoll { mig: Some(["m", "n", "m"].map(instance).into()), ..gpu(0, "a", 1.0) };
        assert_eq!(after(vec![(0.0, vec![split])], 0.0)[0].mig, ["m", "n"].map(instance));
    }

    #[test]
    fn silence_withdraws_values_and_is_not_counted_as_time() {
        let gpus = after(vec![(0.0, vec![gpu(0, "a", 1.0)])], 11.0);
        assert_eq!(
            (&gpus[0].presence, gpus[0].get(Measure::Utilization)),
            (&Presence::Silent, None)
        );
        for (case, times) in [("a gap", [0.0, 99.0]), ("a recording out of order", [99.0, 98.0])] {
            let gpus = after(times.map(|at| (at, vec![gpu(0, "a", 1.0)])).into(), 99.0);
            assert_eq!(gpus[0].observed_seconds, 0.0, "{case}");
        }
    }
}
