//! Decides from what follows an error whether the job survived it, and merges repeats.

use std::collections::BTreeSet;

use super::cue::OutcomeCue;
use super::message::OomMessage;
use super::verdict::{self, OomCause};
use super::{advice, evidence};
use crate::model::oom::{JobOutcome, MemoryError, OomVerdict};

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
pub struct Occurrence {
    pub line: u64,
    pub rank: Option<u32>,
    /// Printed as an exception or a kill, not as a line that the job chose to log.
    pub raised: bool,
}

#[derive(Clone, Copy)]
enum OutcomeReason {
    Exited(u64),
    EndsLog,
    WentOn,
    TriedAgain,
    Unseen,
}

/// An error and its repeats.
struct ErrorGroup {
    cause: OomCause,
    first: OomMessage,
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
pub struct OutcomeTracker {
    unsettled: Vec<ErrorGroup>,
    /// At most one for each cause, kind and outcome.
    settled: Vec<(ErrorGroup, OutcomeReason)>,
    last_line: u64,
}

impl OutcomeTracker {
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    pub fn saw_line(&mut self, number: u64) {
        self.last_line = number;
    }

    pub fn error(&mut self, message: OomMessage, occurrence: Occurrence) {
        let new = ErrorGroup::new(message, occurrence);
        self.settle(|old| match old.may_share(occurrence.rank) {
            true if old.progress >= ALIVE => Some(OutcomeReason::WentOn),
            true if old.is_retried_by(&new) => Some(OutcomeReason::TriedAgain),
            _ => None,
        });
        match self.unsettled.iter_mut().find(|old| old.is_like(&new) && old.progress < ALIVE) {
            Some(old) => old.absorb(new),
            None => self.unsettled.push(new),
        }
        if self.unsettled.len() > UNSETTLED {
            let oldest = self.unsettled.remove(0);
            let reason = if oldest.progress >= ALIVE {
                OutcomeReason::WentOn
            } else {
                OutcomeReason::Unseen
            };
            self.record(oldest, reason);
        }
    }

    pub fn cue(&mut self, cue: OutcomeCue, rank: Option<u32>, line: u64) {
        self.settle(|group| {
            match cue {
                OutcomeCue::Exit if group.progress > LINGERING => {
                    return Some(OutcomeReason::Unseen);
                }
                OutcomeCue::Exit if group.raised || !group.other_trouble => {
                    return Some(OutcomeReason::Exited(line));
                }
                OutcomeCue::Exit => return Some(OutcomeReason::Unseen),
                _ if !group.may_share(rank) => return None,
                OutcomeCue::Bar => group.progress += 1,
                OutcomeCue::Progress => group.progress += ALIVE,
                OutcomeCue::OtherTrouble => group.other_trouble = true,
            }
            let doubted = group.raised && cue != OutcomeCue::OtherTrouble;
            (group.progress >= if doubted { BEYOND_DOUBT } else { ALIVE })
                .then_some(OutcomeReason::WentOn)
        });
    }

    pub fn finish(mut self) -> Vec<MemoryError> {
        let end = self.last_line;
        self.settle(|group| {
            Some(match group.raised && end.saturating_sub(group.lines.1) <= LAST_LINES {
                _ if group.progress >= ALIVE => OutcomeReason::WentOn,
                true => OutcomeReason::EndsLog,
                false => OutcomeReason::Unseen,
            })
        });
        // A bare SIGKILL adds nothing to a kill whose reason is given.
        if self.settled.iter().any(|(group, _)| group.cause == OomCause::OomKill) {
            self.settled.retain(|(group, _)| group.cause != OomCause::Killed);
        }
        let mut errors: Vec<_> =
            self.settled.into_iter().map(|(group, reason)| group.explain(reason)).collect();
        errors.sort_by_key(|e| (e.outcome, e.verdict == OomVerdict::Undetermined, e.first_line));
        errors
    }

    fn settle(&mut self, mut reason_of: impl FnMut(&mut ErrorGroup) -> Option<OutcomeReason>) {
        let mut index = 0;
        while let Some(group) = self.unsettled.get_mut(index) {
            match reason_of(group) {
                Some(reason) => {
                    let group = self.unsettled.remove(index);
                    self.record(group, reason);
                }
                None => index += 1,
            }
        }
    }

    fn record(&mut self, group: ErrorGroup, reason: OutcomeReason) {
        let mut settled = self.settled.iter_mut();
        match settled.find(|(old, its)| old.is_like(&group) && its.outcome() == reason.outcome()) {
            Some((old, _)) => old.absorb(group),
            None => self.settled.push((group, reason)),
        }
    }
}

impl OutcomeReason {
    fn outcome(self) -> JobOutcome {
        match self {
            Self::Exited(_) | Self::EndsLog => JobOutcome::Fatal,
            Self::WentOn | Self::TriedAgain => JobOutcome::Caught,
            Self::Unseen => JobOutcome::Unknown,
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

impl ErrorGroup {
    fn new(message: OomMessage, occurrence: Occurrence) -> Self {
        Self {
            cause: verdict::judge(&message),
            count: 1,
            lines: (occurrence.line, occurrence.line),
            requests: message.figures.requested.map(|size| (size, size)),
            ranks: occurrence.rank.into_iter().collect(),
            gpus: message.gpu.into_iter().collect(),
            first: message,
            raised: occurrence.raised,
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
        let key = |group: &Self| (group.cause, group.first.wording, group.first.kind);
        key(self) == key(other)
            || (self.cause, other.cause) == (OomCause::NoFigures, OomCause::NoFigures)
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

    fn explain(self, reason: OutcomeReason) -> MemoryError {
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
            outcome: reason.outcome(),
            outcome_evidence: reason.evidence(),
            count: self.count,
            first_line: self.lines.0,
            last_line: self.lines.1,
            ranks: self.ranks,
            gpus: self.gpus,
            figures: self.first.figures,
        }
    }
}
