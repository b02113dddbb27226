//! Decides from what follows an error whether the job survived it, and merges repeats.

use std::collections::BTreeSet;

use super::cue::Cue;
use super::message::Message;
use super::verdict::{self, Cause};
use super::{advice, evidence};
use crate::model::oom::{MemoryError, Outcome, Verdict};

/// Errors that may await their outcome at once.
const UNSETTLED: usize = 64;
/// The most ranks, and GPUs, listed for one error.
const LISTED: usize = 4096;
/// Progress that shows the job alive: one logged step, or three drawings of a bar.
const ALIVE: u32 = 3;
/// Other ranks log on for a while after one has died. Up to the first, progress before an exit is
/// taken for theirs; beyond the second it cannot be. Between them the outcome is unknown.
const LINGERING: u32 = 5 * ALIVE;
const BEYOND_DOUBT: u32 = 100 * ALIVE;
/// An exception this close to the end of the log ended it.
const LAST_LINES: u64 = 200;

#[derive(Clone, Copy)]
pub struct Sighting {
    pub line: u64,
    pub rank: Option<u32>,
    /// Printed as an exception or a kill, not as a line that the job chose to log.
    pub raised: bool,
}

#[derive(Clone, Copy)]
enum Fate {
    Exited(u64),
    EndsLog,
    WentOn,
    TriedAgain,
    Unseen,
}

/// An error and its repeats.
struct Group {
    cause: Cause,
    first: Message,
    count: u64,
    lines: (u64, u64),
    /// The least and the most.
    requests: Option<(u64, u64)>,
    ranks: BTreeSet<u32>,
    gpus: BTreeSet<u32>,
    raised: bool,
    /// What has followed it.
    progress: u32,
    other_trouble: bool,
}

#[derive(Default)]
pub struct Ledger {
    unsettled: Vec<Group>,
    /// At most one for each cause, form and outcome.
    settled: Vec<(Group, Fate)>,
    last_line: u64,
}

impl Ledger {
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    pub fn saw_line(&mut self, number: u64) {
        self.last_line = number;
    }

    pub fn error(&mut self, message: Message, sighting: Sighting) {
        let new = Group::new(message, sighting);
        self.settle(|old| match old.may_share(sighting.rank) {
            true if old.progress >= ALIVE => Some(Fate::WentOn),
            true if old.is_retried_by(&new) => Some(Fate::TriedAgain),
            _ => None,
        });
        match self.unsettled.iter_mut().find(|old| old.is_like(&new) && old.progress < ALIVE) {
            Some(old) => old.absorb(new),
            None => self.unsettled.push(new),
        }
        if self.unsettled.len() > UNSETTLED {
            let oldest = self.unsettled.remove(0);
            let fate = if oldest.progress >= ALIVE { Fate::WentOn } else { Fate::Unseen };
            self.record(oldest, fate);
        }
    }

    pub fn cue(&mut self, cue: Cue, rank: Option<u32>, line: u64) {
        self.settle(|group| {
            match cue {
                Cue::Exit if group.progress > LINGERING => return Some(Fate::Unseen),
                Cue::Exit if group.raised || !group.other_trouble => {
                    return Some(Fate::Exited(line));
                }
                Cue::Exit => return Some(Fate::Unseen),
                _ if !group.may_share(rank) => return None,
                Cue::Bar => group.progress += 1,
                Cue::Progress => group.progress += ALIVE,
                Cue::OtherTrouble => group.other_trouble = true,
            }
            let doubted = group.raised && cue != Cue::OtherTrouble;
            (group.progress >= if doubted { BEYOND_DOUBT } else { ALIVE }).then_some(Fate::WentOn)
        });
    }

    pub fn finish(mut self) -> Vec<MemoryError> {
        let end = self.last_line;
        self.settle(|group| {
            Some(match group.raised && end.saturating_sub(group.lines.1) <= LAST_LINES {
                _ if group.progress >= ALIVE => Fate::WentOn,
                true => Fate::EndsLog,
                false => Fate::Unseen,
            })
        });
        // A bare SIGKILL adds nothing to a kill whose reason is given.
        if self.settled.iter().any(|(group, _)| group.cause == Cause::OomKill) {
            self.settled.retain(|(group, _)| group.cause != Cause::Killed);
        }
        let mut errors: Vec<_> =
            self.settled.into_iter().map(|(group, fate)| group.explain(fate)).collect();
        errors.sort_by_key(|e| (e.outcome, e.verdict == Verdict::Undetermined, e.first_line));
        errors
    }

    fn settle(&mut self, mut fate_of: impl FnMut(&mut Group) -> Option<Fate>) {
        let mut index = 0;
        while let Some(group) = self.unsettled.get_mut(index) {
            match fate_of(group) {
                Some(fate) => {
                    let group = self.unsettled.remove(index);
                    self.record(group, fate);
                }
                None => index += 1,
            }
        }
    }

    fn record(&mut self, group: Group, fate: Fate) {
        let mut settled = self.settled.iter_mut();
        match settled.find(|(old, its)| old.is_like(&group) && its.outcome() == fate.outcome()) {
            Some((old, _)) => old.absorb(group),
            None => self.settled.push((group, fate)),
        }
    }
}

impl Fate {
    fn outcome(self) -> Outcome {
        match self {
            Self::Exited(_) | Self::EndsLog => Outcome::Fatal,
            Self::WentOn | Self::TriedAgain => Outcome::Caught,
            Self::Unseen => Outcome::Unknown,
        }
    }

    fn evidence(self) -> String {
        match self {
            Self::Exited(line) => format!("Line {line} reports that the job failed."),
            Self::EndsLog => "The log ends on this error.".into(),
            Self::WentOn => "The job went on afterwards.".into(),
            Self::TriedAgain => "The job tried again with another size.".into(),
            Self::Unseen => "The log does not show whether the job survived it.".into(),
        }
    }
}

impl Group {
    fn new(message: Message, sighting: Sighting) -> Self {
        Self {
            cause: verdict::judge(&message),
            count: 1,
            lines: (sighting.line, sighting.line),
            requests: message.figures.requested.map(|size| (size, size)),
            ranks: sighting.rank.into_iter().collect(),
            gpus: message.gpu.into_iter().collect(),
            first: message,
            raised: sighting.raised,
            progress: 0,
            other_trouble: false,
        }
    }

    /// Whether a line of this rank could come from a process that had the error.
    fn may_share(&self, rank: Option<u32>) -> bool {
        self.ranks.is_empty() || rank.is_none_or(|rank| self.ranks.contains(&rank))
    }

    /// A batch-size search logs each failure, and then asks the same GPU for another size.
    fn is_retried_by(&self, new: &Self) -> bool {
        let differs = |((least, most), (size, _))| !(least..=most).contains(&size);
        !self.raised
            && new.gpus.is_subset(&self.gpus)
            && self.requests.zip(new.requests).is_some_and(differs)
    }

    fn is_like(&self, other: &Self) -> bool {
        let key = |group: &Self| (group.cause, group.first.wording, group.first.form);
        key(self) == key(other) || (self.cause, other.cause) == (Cause::NoFigures, Cause::NoFigures)
    }

    fn absorb(&mut self, other: Self) {
        if other.lines.0 < self.lines.0 {
            self.first = other.first;
        }
        let span = |a: (u64, u64), b: (u64, u64)| (a.0.min(b.0), a.1.max(b.1));
        self.count += other.count;
        self.lines = span(self.lines, other.lines);
        self.requests = self.requests.into_iter().chain(other.requests).reduce(span);
        for (mine, theirs) in [(&mut self.ranks, other.ranks), (&mut self.gpus, other.gpus)] {
            let room = LISTED - mine.len();
            mine.extend(theirs.into_iter().take(room));
        }
        self.raised |= other.raised;
        (self.progress, self.other_trouble) = (other.progress, other.other_trouble);
    }

    fn explain(self, fate: Fate) -> MemoryError {
        let mut evidence = evidence::describe(self.cause, &self.first);
        if let Some((least, most)) = self.requests.filter(|(least, most)| least < most) {
            let (least, most) = (evidence::size(least), evidence::size(most));
            evidence += &format!(" With its repeats, requests ran from {least} to {most}.");
        }
        MemoryError {
            verdict: self.cause.verdict(),
            summary: evidence::summary(self.cause, &self.first).into(),
            evidence,
            fix: advice::fix(self.cause, &self.first),
            outcome: fate.outcome(),
            outcome_evidence: fate.evidence(),
            count: self.count,
            first_line: self.lines.0,
            last_line: self.lines.1,
            ranks: self.ranks,
            gpus: self.gpus,
            figures: self.first.figures,
        }
    }
}
