//! Memory errors: what their figures show, and what to change.

mod advice;
mod evidence;
mod message;
mod verdict;

use std::collections::BTreeSet;

use self::message::TorchWording;
pub use self::message::{Format, OomMessage, REQUEST, ROCM, leading_size, parse, unit_of};
use self::verdict::OomCause;
use crate::model::explanation::Owner;
use crate::model::oom::OomVerdict;

/// The most ranks, and GPUs, listed for one error.
pub const LISTED: usize = 4096;

/// How a row's message gets its verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryReading {
    Figures(Format),
    Stated(OomVerdict),
    /// The same, told by whoever killed the process.
    Kill(OomVerdict),
    /// A kill with no reason given.
    BareKill,
    /// Shared memory, if the backtrace below it is in NCCL.
    InNccl,
}

impl MemoryReading {
    pub fn needs_whole_message(self) -> bool {
        matches!(self, Self::Figures(_) | Self::InNccl)
    }

    /// Whether the process that failed tells it.
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Kill(_) | Self::BareKill)
    }
}

/// A memory error and its repeats.
#[derive(Clone, Debug)]
pub struct MemoryRepeats {
    verdict: OomVerdict,
    /// What its figures show. `None` where its row states the verdict.
    cause: Option<OomCause>,
    pub first: OomMessage,
    /// The least and the most.
    requests: Option<(u64, u64)>,
    pub gpus: BTreeSet<u32>,
}

/// What to say of a group, whether its row or its figures decide.
pub struct Words {
    pub summary: &'static str,
    pub evidence: String,
    pub fix: String,
    pub owner: Owner,
}

impl MemoryRepeats {
    pub fn new(message: OomMessage) -> Self {
        let (verdict, cause) = match message.format {
            Format::Stated(verdict) => (verdict, None),
            _ => {
                let cause = verdict::judge(&message);
                (cause.verdict(), Some(cause))
            }
        };
        Self {
            verdict,
            cause,
            requests: message.figures.requested.map(|size| (size, size)),
            gpus: message.gpu.into_iter().collect(),
            first: message,
        }
    }

    pub fn verdict(&self) -> OomVerdict {
        self.verdict
    }

    pub fn is_absurd(&self) -> bool {
        self.cause == Some(OomCause::ImpossibleRequest)
    }

    pub fn has_figures(&self) -> bool {
        self.cause.is_some()
    }

    /// What tells two errors of one row apart.
    pub fn key(&self) -> Option<(OomCause, TorchWording)> {
        Some((self.cause?, self.first.wording))
    }

    pub fn is_retried_by(&self, new: &Self) -> bool {
        let differs = |((least, most), (size, _))| !(least..=most).contains(&size);
        self.has_figures()
            && new.gpus.is_subset(&self.gpus)
            && self.requests.zip(new.requests).is_some_and(differs)
    }

    pub fn absorb(&mut self, later: Self) {
        let span = |a: (u64, u64), b: (u64, u64)| (a.0.min(b.0), a.1.max(b.1));
        self.requests = self.requests.into_iter().chain(later.requests).reduce(span);
        self.gpus.extend(later.gpus.into_iter().take(LISTED - self.gpus.len()));
    }

    /// `of_row` are the words of the error's row, which stand unless its figures say more.
    pub fn words(&self, of_row: Words) -> Words {
        let mut words = match self.cause {
            None => of_row,
            Some(cause) => Words {
                summary: evidence::summary(cause, &self.first),
                evidence: evidence::describe(cause, &self.first),
                fix: advice::fix(cause, &self.first),
                owner: match cause {
                    OomCause::ImpossibleRequest | OomCause::HugeRequest => Owner::Code,
                    _ => Owner::Resources,
                },
            },
        };
        match self.requests.map(|(least, most)| (evidence::size(least), evidence::size(most))) {
            Some((least, most)) if least != most => {
                words.evidence +=
                    &format!(" With its repeats, requests ran from {least} to {most}.");
            }
            Some((size, _)) if !self.has_figures() => {
                words.evidence += &format!(" It asked for {size}.")
            }
            _ => {}
        }
        words
    }
}
