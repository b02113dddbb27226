//! Which cause the figures of a message show. The first rule that fits wins.

use super::message::{Format, IMPOSSIBLE, OomMessage};
use crate::model::oom::{Figures, OomVerdict};

/// A verdict, in as much detail as its words need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomCause {
    Incomplete,
    ImpossibleRequest,
    ImpossibleFigure,
    EnoughFree,
    Limit,
    HugeRequest,
    OtherProcess,
    /// Outside the pool, yet inside the job's own process.
    OtherLibrary,
    Fragmentation,
    Full,
}

impl OomCause {
    pub fn verdict(self) -> OomVerdict {
        match self {
            Self::Incomplete
            | Self::ImpossibleRequest
            | Self::ImpossibleFigure
            | Self::EnoughFree => OomVerdict::Undetermined,
            Self::Limit => OomVerdict::Limit,
            Self::HugeRequest => OomVerdict::HugeRequest,
            Self::OtherProcess | Self::OtherLibrary => OomVerdict::OtherProcess,
            Self::Fragmentation => OomVerdict::Fragmentation,
            Self::Full => OomVerdict::Full,
        }
    }
}

pub fn judge(message: &OomMessage) -> OomCause {
    gpu(message).unwrap_or(OomCause::Incomplete)
}

/// `None` when a rule needs a figure that is missing.
fn gpu(message: &OomMessage) -> Option<OomCause> {
    let Figures { requested, total, free, allocated, unallocated, limit } = message.figures;
    if requested > Some(IMPOSSIBLE) {
        return Some(OomCause::ImpossibleRequest);
    }
    if [total, free, allocated, unallocated].iter().any(|size| *size > Some(IMPOSSIBLE))
        || total == Some(0)
    {
        return Some(OomCause::ImpossibleFigure);
    }
    let (requested, total) = (requested?, total?);
    // Paddle names its limit only when it hit it, and its total is then that limit.
    if message.format == Format::Paddle && limit.is_some() {
        return Some(OomCause::Limit);
    }
    if requested > total {
        return Some(OomCause::HugeRequest);
    }
    // Before the next rule: a limit refuses a request however much of the GPU is free.
    if let Some(limit) = limit.filter(|limit| *limit < total)
        && message.pool()?
            + requested
            + rounding(&[allocated?, unallocated.unwrap_or(0), requested, limit])
            > limit
    {
        return Some(OomCause::Limit);
    }
    let free = free?;
    if free >= requested + rounding(&[free, requested]) {
        return Some(OomCause::EnoughFree);
    }
    let short = requested.saturating_sub(free);
    if message.format != Format::Paddle {
        let outside = message.outside()?;
        if outside > total / 10 && outside >= short {
            let own = message.own.unwrap_or(0).saturating_sub(message.pool()?);
            // A neighbour comes first if it alone would explain the failure.
            let others = outside.saturating_sub(own);
            let is_neighbour = others >= own || (others > total / 10 && others >= short);
            return Some(if is_neighbour {
                OomCause::OtherProcess
            } else {
                OomCause::OtherLibrary
            });
        }
    }
    Some(match unallocated {
        Some(unused) if free + unused >= requested && unused > total / 20 => {
            OomCause::Fragmentation
        }
        _ if requested > total / 2 => OomCause::HugeRequest,
        _ => OomCause::Full,
    })
}

/// How far a sum of these may be off: torch prints two decimals of the largest unit that fits.
fn rounding(figures: &[u64]) -> u64 {
    figures.iter().map(|bytes| unit_size(*bytes) / 200).sum()
}

/// In bytes. torch has none above GiB.
fn unit_size(bytes: u64) -> u64 {
    1 << (10 * (bytes.max(1).ilog2() / 10).min(3))
}
