//! What one node tells `why --nodes` of its part in each run. These field names are public JSON.
//!
//! Times are ages, in seconds before the node answered, so that no two clocks have to agree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::allocation::Labels;
use super::answer::{Answer, Culprit, FixFirst, Share};
use super::cause::Cause;
use super::finding::{Finding, Kind, Severity};
use super::gpu::MAX_GPUS;
use super::imbalance::RankName;
use super::rdma::MAX_PORTS;
use super::workload::WorkloadKind;

/// The most workloads in one reply.
pub const MOST_PARTS: usize = 16;
pub const MOST_RANKS: usize = MAX_GPUS as usize;
const MOST_SLICES: usize = 256;
const MOST_FINDINGS: usize = 8;

/// The ages of a stretch's start and end, and its sums.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice(pub f64, pub f64, pub Vec<f64>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub parts: Vec<Part>,
    #[serde(default)]
    pub ports: Vec<PortPart>,
    /// Bytes that the busiest interface both sent and received, and bytes sent by IP over
    /// InfiniBand. Only on a node with RDMA ports.
    #[serde(default)]
    pub sockets: Vec<Slice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortPart {
    pub name: String,
    pub is_up: bool,
    /// The age of its first reading.
    pub watched_seconds: f64,
    /// By `Traffic`. Those with nothing to tell are left out.
    pub slices: Vec<Slice>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Sent,
    Errors,
    Losses,
    Congestion,
}

/// One workload on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub workload: String,
    pub title: String,
    pub kind: Option<WorkloadKind>,
    pub labels: Labels,
    /// Its GPUs' models and power limits.
    pub hardware: String,
    /// The age at which it ended.
    pub ended: Option<f64>,
    pub world_size: Option<u32>,
    pub outline: Outline,
    /// Those of its largest run. None where the node no longer has them, or never had.
    pub ranks: Vec<RankPart>,
}

/// What `why` says of a workload, in short.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    pub window_seconds: f64,
    pub held_seconds: f64,
    pub busy_seconds: f64,
    pub waiting_seconds: f64,
    pub idle: Vec<Share>,
    pub step_seconds: Option<f64>,
    pub culprit: Option<Culprit>,
    pub fix_first: Option<FixFirst>,
    pub findings: Vec<Finding>,
    /// How its latest run died, in a sentence with no full stop.
    pub death: Option<String>,
}

/// One rank on one GPU, or with none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankPart {
    #[serde(flatten)]
    pub name: RankName,
    pub stage: Option<u64>,
    pub is_sampled: bool,
    pub memory_bytes: Option<u64>,
    /// Of `Work`, the latest first.
    pub slices: Vec<Slice>,
    /// In the window: for how long it was observed, and what it lost most to.
    pub seconds: f64,
    pub losses: Vec<Loss>,
    /// `None` for one that has gone.
    pub position: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: Cause,
    pub seconds: f64,
    pub evidence: String,
    pub fix: String,
}

/// Where a rank is at this moment. It matters only in a hang.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// It is in a collective, or its GPU spins.
    pub waits: bool,
    /// It does not wait, and is seen to be somewhere else.
    pub is_absent: bool,
    pub collective: Option<String>,
    /// By process group: how many it has begun.
    pub collectives: BTreeMap<String, u64>,
    pub cause: Cause,
    /// Ends a sentence that starts with its name.
    pub whereabouts: Option<String>,
    pub fix: String,
}

impl RankPart {
    pub fn without_work(name: RankName, position: Option<Position>) -> Self {
        let (stage, is_sampled, memory_bytes, slices, seconds, losses) = Default::default();
        Self { name, stage, is_sampled, memory_bytes, slices, seconds, losses, position }
    }
}

impl Outline {
    pub fn of(why: &Answer) -> Self {
        let mut findings = why.findings.clone();
        findings.retain(|finding| finding.severity > Severity::Info);
        findings.sort_by_key(|it| (it.severity != Severity::Critical, !why.is_about_time(it)));
        findings.truncate(MOST_FINDINGS);
        let death = why.look_back.endings.iter().find(|ending| ending.ended_by.is_death());
        Self {
            window_seconds: why.window_seconds,
            held_seconds: why.held_seconds,
            busy_seconds: why.busy_seconds,
            waiting_seconds: why.waiting_seconds,
            idle: why.idle.iter().filter(|it| it.cause != Cause::NoWorkload).cloned().collect(),
            step_seconds: why.runs.iter().rev().find_map(|run| run.step_seconds),
            culprit: why.culprit.clone(),
            fix_first: why.fix_first.clone(),
            findings,
            death: death.map(|ending| ending.summary.clone()),
        }
    }

    pub fn hang(&self) -> Option<&Finding> {
        self.findings.iter().find(|it| it.is(Kind::Hang) || it.is(Kind::ProbableHang))
    }

    pub fn idle(&self, is_wanted: impl Fn(Cause) -> bool) -> f64 {
        self.idle.iter().filter(|it| is_wanted(it.cause)).fold(0.0, |sum, it| sum + it.seconds)
    }
}

impl Parts {
    /// A reply comes from another machine, which may be faulty.
    pub fn is_plausible(&self) -> bool {
        // Dividing by a smaller one could overflow.
        let is_figure = |it: f64| (-1.0..1e12).contains(&it) && (it == 0.0 || it.abs() > 1e-100);
        let fit = |slices: &[Slice]| {
            let fits = |Slice(start, end, sums): &Slice| {
                (0.0..1e9).contains(end)
                    && (*end..1e9).contains(start)
                    && sums.len() <= 64
                    && sums.iter().all(|sum| sum.abs() < 1e20)
            };
            slices.len() <= MOST_SLICES && slices.iter().all(fits)
        };
        let rank_fits = |rank: &RankPart| {
            let mut seconds = rank.losses.iter().map(|loss| loss.seconds).chain([rank.seconds]);
            fit(&rank.slices) && rank.losses.len() <= Cause::ALL.len() && seconds.all(is_figure)
        };
        let part_fits = |Part { outline: it, ranks, ended, .. }: &Part| {
            let sums = [it.window_seconds, it.held_seconds, it.busy_seconds, it.waiting_seconds];
            let shares = it.idle.iter().flat_map(|share| [share.seconds, share.peer_seconds]);
            let blamed = it.culprit.iter().flat_map(|culprit| {
                [culprit.seconds, culprit.peer_seconds].into_iter().chain(culprit.slowdown)
            });
            let others = shares.chain(blamed).chain(it.step_seconds);
            sums.into_iter().chain(others).chain(*ended).all(is_figure)
                && it.idle.len() <= Cause::ALL.len()
                && it.findings.len() <= MOST_FINDINGS
                && ranks.len() <= MOST_RANKS
                && ranks.iter().all(rank_fits)
        };
        (self.parts.len() <= MOST_PARTS && self.parts.iter().all(part_fits))
            && (self.ports.len() <= MAX_PORTS && self.ports.iter().all(|port| fit(&port.slices)))
            && fit(&self.sockets)
    }
}

impl Slice {
    /// How much of it lies between two ages.
    pub fn share_between(&self, near: f64, far: f64) -> f64 {
        let Self(start, end, _) = self;
        ((start.min(far) - end.max(near)) / (start - end).max(1e-3)).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_has_no_figure_that_could_become_infinite() {
        let name = RankName { rank: None, pid: 7, gpu: None };
        for (figure, expected) in [(0.0, true), (0.004, true), (1e-320, false), (1e308, false)] {
            let culprit = Culprit::new("job", name, Cause::DiskIo, String::new());
            let culprit = Some(Culprit { peer_seconds: figure, ..culprit });
            let held = Outline { held_seconds: figure, ..Outline::default() };
            for outline in [held, Outline { culprit, ..Outline::default() }] {
                let parts = vec![Part { outline, ..Part::default() }];
                assert_eq!(
                    Parts { parts, ..Parts::default() }.is_plausible(),
                    expected,
                    "{figure}"
                );
            }
        }
    }
}
