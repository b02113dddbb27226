//! The figures that history keeps, and their sums over a stretch of time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::lines::Lines;
use super::workload::WorkloadId;

/// Stands for the ranks of a workload that are too many to tell apart.
pub const OTHER_RANKS: u32 = u32::MAX;
/// The same for workloads. No real one has an empty id.
pub const OTHER_WORKLOADS: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "u16", try_from = "u16")]
pub enum Figure {
    Busy,
    Waiting,
    Throttled,
    Dips,
    Untraced,
    Examined,
    Unexamined,
    Hidden,
    OutsidePhases(Cause),
    Idle(Cause),
    PeerWait(Cause),
    PeerIdle(Cause),
    Suspect(Cause),
    Doubt(Cause),
    Waited(Cause),
    Stall(Cause),
    /// The part of a stall in seconds when no GPU could be read. Only in a `Tally`.
    UnwatchedStall(Cause),
    /// By the number that its owner has for it. Never in a `Tally`.
    Line(u8),
}

// A stored figure's code comes from its places in these lists, so they may only grow at the end.
const PLAIN: [Figure; 8] = {
    use Figure::*;
    [Busy, Waiting, Throttled, Dips, Untraced, Examined, Unexamined, Hidden]
};
const BY_CAUSE: [fn(Cause) -> Figure; 9] = {
    use Figure::*;
    [Idle, Stall, OutsidePhases, Waited, PeerWait, PeerIdle, Suspect, Doubt, UnwatchedStall]
};
#[rustfmt::skip]
const CAUSES: [Cause; Cause::ALL.len()] = {
    use Cause::*;
    [
        Compaction, Reclaim, Swap, MemoryLimit, CpuLimit, CpuContention, DiskIo, NetworkStorage,
        MachinePause, Input, Checkpoint, Compile, Gc, HostCode, Peers, Stopped, NoWorkload, Unexplained,
        Unused,
    ]
};
const CODES_PER_KIND: usize = 32;

impl Figure {
    pub fn is_gpu_time(self) -> bool {
        matches!(self, Self::Busy | Self::Idle(_))
    }

    fn cause(self) -> Option<Cause> {
        use Figure::*;
        match self {
            OutsidePhases(cause)
            | Idle(cause)
            | PeerWait(cause)
            | PeerIdle(cause)
            | Suspect(cause)
            | Doubt(cause)
            | Waited(cause)
            | Stall(cause)
            | UnwatchedStall(cause) => Some(cause),
            _ => None,
        }
    }
}

impl From<Figure> for u16 {
    fn from(figure: Figure) -> Self {
        let by_cause = |cause: Cause| {
            let kind = BY_CAUSE.iter().position(|make| make(cause) == figure)?;
            Some((kind + 1) * CODES_PER_KIND + CAUSES.iter().position(|it| *it == cause)?)
        };
        let code = figure.cause().map_or(PLAIN.iter().position(|it| *it == figure), by_cause);
        code.map_or(Self::MAX, |code| code as Self)
    }
}

impl TryFrom<u16> for Figure {
    type Error = &'static str;

    fn try_from(code: u16) -> Result<Self, Self::Error> {
        let (kind, at) = (usize::from(code) / CODES_PER_KIND, usize::from(code) % CODES_PER_KIND);
        let figure = match kind.checked_sub(1) {
            None => PLAIN.get(at).copied(),
            Some(kind) => BY_CAUSE.get(kind).zip(CAUSES.get(at)).map(|(make, cause)| make(*cause)),
        };
        figure.ok_or("an unknown figure")
    }
}

/// A GPU's index, a figure, and its seconds. A figure that is of no GPU has the index 0.
pub type Amount = (u8, Figure, f64);

/// The figures of one rank, one cgroup or the node. Only what is not zero is listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub amounts: Vec<Amount>,
    pub lines: Lines,
}

impl Tally {
    pub fn add(&mut self, (gpu, figure, amount): Amount) {
        match self.amounts.iter_mut().find(|known| (known.0, known.1) == (gpu, figure)) {
            Some(known) => known.2 += amount,
            None => self.amounts.push((gpu, figure, amount)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.amounts.iter().for_each(|amount| self.add(*amount));
        self.lines.merge(&other.lines);
    }

    pub fn sum(&self, is_wanted: impl Fn(Figure) -> bool) -> f64 {
        self.amounts.iter().filter(|it| is_wanted(it.1)).map(|it| it.2).sum()
    }

    /// How much it matters, where not all can be kept.
    fn weight(&self) -> f64 {
        self.sum(|figure| figure.is_gpu_time() || matches!(figure, Figure::Waited(_)))
    }
}

/// By pid. A cgroup's own figures are under 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankTallies(pub Vec<(u32, Tally)>);

impl RankTallies {
    pub fn of(&mut self, pid: u32) -> &mut Tally {
        let at = self.0.iter().position(|(known, _)| *known == pid).unwrap_or_else(|| {
            self.0.push((pid, Tally::default()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(pid, tally)| self.of(*pid).merge(tally));
    }

    pub fn amounts(&self) -> impl Iterator<Item = &Amount> + Clone {
        self.0.iter().flat_map(|(_, tally)| &tally.amounts)
    }

    /// The least beyond `most` keep their time and lose their pids.
    pub fn condense(&mut self, most: usize) {
        if self.0.len() > most {
            let weight = |(pid, tally): &(u32, Tally)| match *pid {
                0 | OTHER_RANKS => f64::INFINITY,
                _ => tally.weight(),
            };
            self.0.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            let rest = self.0.split_off(most);
            rest.iter().for_each(|(_, tally)| self.of(OTHER_RANKS).merge(tally));
        }
    }
}

/// All the figures of a second, a minute or a longer time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    /// The time that it covers, and the part of it in which no GPU could be read.
    pub seconds: f64,
    pub unwatched: f64,
    /// The node's own stalls, and the GPUs that no known workload had.
    pub node: Tally,
    pub workloads: BTreeMap<WorkloadId, RankTallies>,
}

impl Sheet {
    pub fn merge(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.unwatched += other.unwatched;
        self.node.merge(&other.node);
        for (id, ranks) in &other.workloads {
            self.workloads.entry(id.clone()).or_default().merge(ranks);
        }
    }

    /// Nothing had a GPU or waited, so one of its seconds is as good as another.
    pub fn is_quiet(&self) -> bool {
        self.workloads.is_empty() && self.node.sum(|figure| figure == Figure::Untraced) == 0.0
    }

    pub fn scale(&mut self, factor: f64) {
        (self.seconds, self.unwatched) = (self.seconds * factor, self.unwatched * factor);
        self.tallies().flat_map(|tally| &mut tally.amounts).for_each(|it| it.2 *= factor);
    }

    pub fn tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        let ranks = self.workloads.values_mut().flat_map(|ranks| &mut ranks.0);
        ranks.map(|(_, tally)| tally).chain([&mut self.node])
    }

    /// The least workloads beyond `most` keep their time and lose their ids, unless they are spared.
    pub fn condense(&mut self, most: usize, is_spared: impl Fn(&WorkloadId) -> bool) {
        let weight = |ranks: &RankTallies| ranks.0.iter().map(|it| it.1.weight()).sum::<f64>();
        let named = self.workloads.iter().filter(|(id, _)| ***id != *OTHER_WORKLOADS);
        let mut by_weight = Vec::from_iter(named.map(|(id, ranks)| (id.clone(), weight(ranks))));
        by_weight.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (id, _) in by_weight.into_iter().skip(most).filter(|(id, _)| !is_spared(id)) {
            let ranks = self.workloads.remove(&id).unwrap_or_default();
            let others = self.workloads.entry(OTHER_WORKLOADS.into()).or_default().of(OTHER_RANKS);
            ranks.0.iter().for_each(|(_, tally)| others.merge(tally));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_figure_has_a_code_of_its_own_which_never_changes() {
        let by_cause = BY_CAUSE.iter().flat_map(|make| Cause::all().map(make));
        for figure in by_cause.chain(PLAIN) {
            assert_eq!(Figure::try_from(u16::from(figure)), Ok(figure));
        }
        let some = [Figure::Hidden, Figure::Idle(Cause::Input), Figure::Doubt(Cause::Unexplained)];
        assert_eq!(some.map(u16::from), [7, 41, 273]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn condensing_loses_no_time(each in prop::collection::vec((0..20_u32, 0..20_u32, 0.0..9.0), 0..200)) {
            let mut sheet = Sheet::default();
            for (id, pid, seconds) in &each {
                sheet.workloads.entry(id.to_string().into()).or_default().of(*pid).add((0, Figure::Busy, *seconds));
            }
            sheet.workloads.values_mut().for_each(|ranks| ranks.condense(4));
            sheet.condense(5, |_| false);
            prop_assert!(sheet.workloads.len() <= 6 && sheet.workloads.values().all(|ranks| ranks.0.len() <= 5));
            let kept: f64 = sheet.tallies().map(|tally| tally.sum(|_| true)).sum();
            prop_assert!((kept - each.iter().map(|it| it.2).sum::<f64>()).abs() < 1e-6);
        }
    }
}
