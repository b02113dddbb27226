//! The sums of history's figures over a window.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cause::{Cause, SecondsByCause};
use crate::model::figures::{Amount, Figure, OTHER_RANKS, Sheet, Tally};
use crate::model::lines::Lines;
use crate::model::run::Run;
use crate::model::workload::WorkloadId;

pub struct Entry {
    /// The index of a rank or a workload. 0 stands for the node.
    pub owner: u32,
    pub amount: f32,
    pub gpu: u8,
    pub figure: Figure,
}

impl Entry {
    pub fn amount(&self) -> Amount {
        (self.gpu, self.figure, self.amount.into())
    }
}

/// Sums over a window: for a rank, a run, a workload or none. `Uncertainty` explains some fields.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub gpus: BTreeSet<u32>,
    pub busy: f64,
    pub waiting: f64,
    pub dips: f64,
    pub idle: SecondsByCause,
    pub outside_phases: SecondsByCause,
    /// What other GPUs spun while these idled.
    pub peer_wait: SecondsByCause,
    /// What they idled in a collective meanwhile.
    pub peer_idle: SecondsByCause,
    pub suspects: SecondsByCause,
    pub doubts: SecondsByCause,
    pub examined: f64,
    pub unexamined: f64,
    pub hidden: f64,
    /// The most that any one reporting rank waited.
    pub waited: SecondsByCause,
    /// Of any task in the cgroup.
    pub stalls: SecondsByCause,
    /// The part of them in seconds when no GPU could be read.
    pub unwatched_stalls: SecondsByCause,
    pub untraced: BTreeMap<u32, f64>,
    pub unused: BTreeMap<u32, f64>,
    pub throttled: BTreeMap<u32, f64>,
    /// `add` sums them by number, and the summary then names them.
    pub numbered_lines: BTreeMap<u8, f64>,
    pub lines: Lines,
}

impl Totals {
    fn of(tally: &Tally) -> Self {
        let mut totals = Self { lines: tally.lines.clone(), ..Self::default() };
        totals.add(tally.amounts.iter().copied(), true);
        totals
    }

    /// `watched` is whether any GPU could be read in their second.
    pub fn add(&mut self, amounts: impl Iterator<Item = Amount>, watched: bool) {
        let mut last_gpu = None;
        for (gpu, figure, amount) in amounts {
            if figure.is_gpu_time() && last_gpu.replace(gpu) != Some(gpu) {
                self.gpus.insert(gpu.into());
            }
            match figure {
                Figure::Busy => self.busy += amount,
                Figure::Waiting => self.waiting += amount,
                Figure::Dips => self.dips += amount,
                Figure::Examined => self.examined += amount,
                Figure::Unexamined => self.unexamined += amount,
                Figure::Hidden => self.hidden += amount,
                Figure::Throttled => *self.throttled.entry(gpu.into()).or_default() += amount,
                Figure::Untraced => *self.untraced.entry(gpu.into()).or_default() += amount,
                Figure::OutsidePhases(cause) => self.outside_phases[cause] += amount,
                Figure::Idle(Cause::Unused) => {
                    self.idle[Cause::Unused] += amount;
                    *self.unused.entry(gpu.into()).or_default() += amount;
                }
                Figure::Idle(cause) => self.idle[cause] += amount,
                Figure::PeerWait(cause) => self.peer_wait[cause] += amount,
                Figure::PeerIdle(cause) => self.peer_idle[cause] += amount,
                Figure::Line(number) => *self.numbered_lines.entry(number).or_default() += amount,
                Figure::Suspect(cause) => self.suspects[cause] += amount,
                Figure::Doubt(cause) => self.doubts[cause] += amount,
                Figure::Waited(cause) => self.waited[cause] += amount,
                Figure::Stall(cause) => {
                    self.stalls[cause] += amount;
                    self.unwatched_stalls[cause] += if watched { 0.0 } else { amount };
                }
                Figure::UnwatchedStall(cause) => self.unwatched_stalls[cause] += amount,
            }
        }
    }

    /// Says what the lines of a rank are shares of. A cgroup's own figures have no time of their own.
    pub fn close_lines(&mut self, pid: u32, window: f64) {
        let whole = if self.gpus.is_empty() { window } else { self.observed() };
        self.lines.whole = if pid == 0 { 0.0 } else { whole };
    }

    pub fn merge(&mut self, other: &Self) {
        self.gpus.extend(&other.gpus);
        self.busy += other.busy;
        self.waiting += other.waiting;
        self.dips += other.dips;
        self.idle += other.idle;
        self.outside_phases += other.outside_phases;
        self.peer_wait += other.peer_wait;
        self.peer_idle += other.peer_idle;
        self.lines.merge(&other.lines);
        self.suspects += other.suspects;
        self.doubts += other.doubts;
        self.examined += other.examined;
        self.unexamined += other.unexamined;
        self.hidden += other.hidden;
        self.waited.raise_to(other.waited);
        self.stalls += other.stalls;
        self.unwatched_stalls += other.unwatched_stalls;
        for (own, theirs) in [
            (&mut self.untraced, &other.untraced),
            (&mut self.unused, &other.unused),
            (&mut self.throttled, &other.throttled),
        ] {
            theirs.iter().for_each(|(gpu, seconds)| *own.entry(*gpu).or_default() += seconds);
        }
    }

    pub fn observed(&self) -> f64 {
        self.busy + self.idle.total()
    }

    /// The time for which its GPUs had a process on them.
    pub fn used(&self) -> f64 {
        self.observed() - self.idle[Cause::Unused]
    }

    /// A cause's idle time, and what peers spun for it.
    pub fn cost(&self, cause: Cause) -> f64 {
        self.idle[cause] + self.peer_wait[cause]
    }

    pub fn mostly_waits(&self) -> bool {
        self.waiting >= self.used() * 0.25 && self.waiting >= 5.0
    }

    /// What other GPUs spun or idled for these.
    pub fn held_up(&self) -> SecondsByCause {
        let mut all = self.peer_wait;
        all += self.peer_idle;
        all
    }

    /// Its cost, with the time in collectives put down to the rank that was late for them.
    pub fn own_cost(&self, cause: Cause) -> f64 {
        let explained = if cause == Cause::Peers { self.peer_idle.total() } else { 0.0 };
        (self.cost(cause) + self.peer_idle[cause] - explained).max(0.0)
    }

    /// The idle time that a stall which was not seen could still account for.
    pub fn open(&self) -> f64 {
        let inside = self.idle.iter().filter(|(cause, _)| cause.is_inside());
        let inside: f64 = inside.map(|(_, seconds)| seconds).sum();
        self.idle[Cause::Unexplained] + self.idle[Cause::Input] + inside
    }
}

/// A workload, and the pid of one of its ranks. Its cgroup's own figures are under 0.
pub type Owner = (WorkloadId, u32);

#[derive(Default)]
pub struct Summary {
    /// The time that it covers.
    pub seconds: f64,
    /// The part of it in which no GPU could be read.
    pub unwatched: f64,
    /// The node's own stalls, and the GPUs that no known workload had.
    pub node: Totals,
    /// Boxed, as a map keeps room for entries that it does not have, and is built by copying.
    pub workloads: BTreeMap<WorkloadId, Box<Totals>>,
    /// The same figures, before they were summed by workload.
    pub ranks: BTreeMap<Owner, Box<Totals>>,
}

impl Summary {
    pub fn of(sheet: &Sheet) -> Self {
        let Sheet { seconds, unwatched, .. } = *sheet;
        let mut all = Self { seconds, unwatched, node: Totals::of(&sheet.node), ..Self::default() };
        for (id, ranks) in &sheet.workloads {
            for (pid, tally) in &ranks.0 {
                let mut own = Box::new(Totals::of(tally));
                own.close_lines(*pid, seconds);
                all.workloads.entry(id.clone()).or_default().merge(&own);
                all.ranks.extend((*pid != OTHER_RANKS).then(|| ((id.clone(), *pid), own)));
            }
        }
        all
    }

    pub fn all(&self) -> impl Iterator<Item = &Totals> {
        self.of_workloads().chain([&self.node])
    }

    pub fn of_workloads(&self) -> impl Iterator<Item = &Totals> + Clone {
        self.workloads.values().map(Box::as_ref)
    }

    /// Nothing of an earlier run in the same workload is in them.
    pub fn of_run(&self, run: &Run) -> Totals {
        self.of_ranks(&run.workload.id, run.pids())
    }

    pub fn of_ranks(&self, workload: &WorkloadId, pids: impl Iterator<Item = u32>) -> Totals {
        let mut all = Totals::default();
        pids.filter_map(|pid| self.ranks.get(&(workload.clone(), pid)))
            .for_each(|own| all.merge(own));
        all
    }

    /// The rank of these that its peers waited for, unless they took turns at being late.
    pub fn latest_rank(&self, is_among: impl Fn(&Owner) -> bool) -> Option<(&Owner, &Totals)> {
        const MOSTLY: f64 = 2.0 / 3.0;
        const NOTABLE: f64 = 0.02;
        let ranks = || self.ranks.iter().filter(|(owner, _)| is_among(owner));
        let (owner, late) =
            ranks().max_by(|a, b| a.1.held_up().total().total_cmp(&b.1.held_up().total()))?;
        let fellows = || ranks().filter(|(other, _)| other.0 == owner.0).map(|(_, totals)| totals);
        let waited: f64 = fellows().map(|totals| totals.held_up().total()).sum();
        let held: f64 = fellows().map(|totals| totals.used()).sum();
        (late.held_up().total() >= (waited * MOSTLY).max(held * NOTABLE).max(1.0))
            .then_some((owner, late))
    }

    /// The GPUs that something had, and for how long in all.
    pub fn held(&self) -> (BTreeSet<u32>, f64) {
        let (traced, untraced) = (self.of_workloads(), &self.node.untraced);
        let gpus = traced.clone().flat_map(|totals| &totals.gpus).chain(untraced.keys());
        (
            gpus.copied().collect(),
            traced.map(Totals::observed).chain(untraced.values().copied()).sum(),
        )
    }
}
