//! What is known of one GPU across polls, and how fresh it is.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::gpu::{Busy, Gpu, GpuPoll, GpuProcess, Identity, LinkHistory, Presence};
use crate::model::measure::{Call, Measure, NVLINK_ERRORS};
use crate::model::reading::{Gap, Reading};
use crate::model::recent::{RecentPeak, RecentRise};
use crate::model::time::Monotonic;

/// The `uuid` of a GPU that was lost before it could be asked.
pub const UNKNOWN: &str = "unknown";

pub struct Entry {
    pub gpu: Gpu,
    /// When each group of calls last answered.
    answered: BTreeMap<Call, Monotonic>,
    compute: Reading<Vec<GpuProcess>>,
    graphics: Vec<GpuProcess>,
    peak: RecentPeak,
    busy_until: Option<Monotonic>,
    energy: Option<f64>,
    link_errors: BTreeMap<Measure, RecentRise>,
}

impl Entry {
    pub fn new() -> Self {
        let mut gpu = Gpu::new(0, Identity { uuid: UNKNOWN.into(), ..Identity::default() });
        gpu.presence = Presence::Silent;
        Self {
            gpu,
            answered: BTreeMap::new(),
            compute: Err(Gap::Stale),
            graphics: Vec::new(),
            peak: RecentPeak::default(),
            busy_until: None,
            energy: None,
            link_errors: BTreeMap::new(),
        }
    }

    pub fn absorb(&mut self, poll: &GpuPoll, now: Monotonic, patience: f64) {
        self.gpu.index = poll.index;
        if let Some(mut identity) = poll.identity.clone() {
            if identity.uuid.is_empty() {
                identity.uuid.clone_from(&self.gpu.identity.uuid);
            }
            self.gpu.identity = identity;
        }
        if let Some(reason) = &poll.down {
            return self.go_down(reason.clone());
        }
        if !poll.measures.is_empty() {
            self.gpu.presence = Presence::Up;
        }
        for (measure, reading) in poll.measures.iter().cloned() {
            match (measure, &reading) {
                (Measure::MemoryUsed, Ok(bytes)) => self.peak.add(now, *bytes),
                (Measure::Energy, Ok(joules)) => {
                    let restarted =
                        self.energy.replace(*joules).is_some_and(|old| *joules < old / 2.0);
                    self.gpu.reset_at = restarted.then_some(now).or(self.gpu.reset_at);
                }
                (_, Ok(value)) => self.note_link(measure, *value, now),
                _ => {}
            }
            self.answered.insert(measure.call(), now);
            self.gpu.measures.insert(measure, reading);
        }
        let since = std::mem::replace(&mut self.busy_until, poll.busy.map(|_| now));
        let window = since.map(|at| now - at).filter(|seconds| (0.0..=patience).contains(seconds));
        if let Some((busy, window)) = poll.busy.zip(window) {
            self.gpu.observed_seconds += window;
            self.gpu.busy_seconds += window * busy.mean;
            self.gpu.dips += u64::from(busy.dips);
        }
        if let Some(compute) = poll.compute.clone() {
            self.answered.insert(Call::Processes, now);
            self.compute = compute;
        }
        if let Some(graphics) = poll.graphics.clone() {
            self.answered.insert(Call::Graphics, now);
            self.graphics = graphics.unwrap_or_default();
        }
        if let Some(mut mig) = poll.mig.clone() {
            let mut uuids = BTreeSet::new();
            mig.retain(|instance| uuids.insert(instance.uuid.clone()));
            self.gpu.mig = mig;
        }
    }

    fn note_link(&mut self, measure: Measure, value: f64, now: Monotonic) {
        let links = &mut self.gpu.links;
        match measure {
            Measure::NvlinksUp => links.most_nvlinks = links.most_nvlinks.max(value),
            Measure::PcieWidth => links.widest_pcie = links.widest_pcie.max(value),
            Measure::PcieGeneration => {
                links.highest_generation = links.highest_generation.max(value)
            }
            _ if measure == Measure::PcieReplays
                || NVLINK_ERRORS.iter().any(|it| it.1 == measure) =>
            {
                let fresh = || RecentRise::over(LinkHistory::ERRORS_SECONDS);
                self.link_errors.entry(measure).or_insert_with(fresh).update(now, Some(value));
            }
            _ => {}
        }
    }

    pub fn recap(&self) -> GpuPoll {
        let gpu = &self.gpu;
        GpuPoll {
            index: gpu.index,
            identity: Some(gpu.identity.clone()),
            down: match &gpu.presence {
                Presence::Down(reason) => Some(reason.clone()),
                Presence::Up | Presence::Silent => None,
            },
            measures: gpu.measures.clone().into_iter().collect(),
            // A first poll only opens a window, so its figures count for nothing.
            busy: self.busy_until.map(|_| Busy { mean: 0.0, dips: 0 }),
            compute: Some(self.compute.clone()),
            graphics: Some(Ok(self.graphics.clone())),
            mig: Some(gpu.mig.clone()),
        }
    }

    pub fn go_down(&mut self, reason: String) {
        self.withdraw(|_, _| true, &Gap::Failed(reason.clone()));
        self.gpu.presence = Presence::Down(reason);
    }

    pub fn withdraw(&mut self, covers: impl Fn(u32, Call) -> bool, gap: &Gap) {
        let index = self.gpu.index;
        let covers = |call| covers(index, call);
        if covers(Call::Identity) {
            // A lost GPU stays lost while the driver is silent about it.
            if self.gpu.presence == Presence::Up {
                self.gpu.presence = Presence::Silent;
            }
            self.gpu.measures.clear();
        }
        for (measure, reading) in &mut self.gpu.measures {
            if covers(measure.call()) && !matches!(reading, Err(Gap::Unsupported(_))) {
                *reading = Err(gap.clone());
            }
        }
        if covers(Call::Utilization) {
            self.busy_until = None;
        }
        if covers(Call::Processes) {
            self.compute = Err(gap.clone());
        }
        if covers(Call::Graphics) {
            self.graphics.clear();
        }
        if covers(Call::Mig) {
            self.gpu.mig.clear();
        }
    }

    pub fn withdraw_late(&mut self, now: Monotonic, patience: f64) {
        let is_late = |call: &Call, at: &mut Monotonic| now - *at > call.period() + patience;
        let late: Vec<Call> = self.answered.extract_if(.., is_late).map(|(call, _)| call).collect();
        if !late.is_empty() {
            self.withdraw(|_, call| late.contains(&call), &Gap::Stale);
        }
    }

    pub fn view(&self, now: Monotonic) -> Gpu {
        let processes = self.compute.clone().map(|mut processes| {
            let computing: Vec<u32> = processes.iter().map(|process| process.pid).collect();
            processes.extend(self.graphics.iter().filter(|p| !computing.contains(&p.pid)).cloned());
            processes.sort_by_key(|process| std::cmp::Reverse(process.memory));
            processes
        });
        let memory_peak = self.gpu.get(Measure::MemoryUsed).and(self.peak.get(now));
        let rises = self.link_errors.iter().map(|(measure, rise)| (*measure, rise.get(now)));
        let recent_errors = rises.filter(|(_, rise)| *rise > 0.0).collect();
        let links = LinkHistory { recent_errors, ..self.gpu.links };
        Gpu { processes, memory_peak, links, ..self.gpu.clone() }
    }
}
