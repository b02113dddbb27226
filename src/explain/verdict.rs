//! Which cause the figures of a message show. The first rule that fits wins.

use super::markers::Form;
use super::message::{IMPOSSIBLE, Message};
use crate::model::oom::{Figures, Verdict};

/// A verdict, in as much detail as its words need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoFigures,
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
    HostAllocation,
    WorkerKilled,
    OomKill,
    Killed,
    SharedMemory,
}

impl Cause {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoFigures
            | Self::Incomplete
            | Self::ImpossibleRequest
            | Self::ImpossibleFigure
            | Self::EnoughFree
            | Self::Killed => Verdict::Undetermined,
            Self::Limit => Verdict::Limit,
            Self::HugeRequest => Verdict::HugeRequest,
            Self::OtherProcess | Self::OtherLibrary => Verdict::OtherProcess,
            Self::Fragmentation => Verdict::Fragmentation,
            Self::Full => Verdict::Full,
            Self::HostAllocation | Self::WorkerKilled | Self::OomKill => Verdict::HostMemory,
            Self::SharedMemory => Verdict::SharedMemory,
        }
    }
}

pub fn judge(message: &Message) -> Cause {
    match message.form {
        Form::HostAllocation => Cause::HostAllocation,
        Form::WorkerKilled => Cause::WorkerKilled,
        Form::OomKill => Cause::OomKill,
        Form::Killed => Cause::Killed,
        Form::SharedMemory => Cause::SharedMemory,
        _ if message.figures == Figures::default() => Cause::NoFigures,
        _ => gpu(message).unwrap_or(Cause::Incomplete),
    }
}

/// `None` when a rule needs a figure that is missing.
fn gpu(message: &Message) -> Option<Cause> {
    let Figures { requested, total, free, allocated, unallocated, limit } = message.figures;
    if requested > Some(IMPOSSIBLE) {
        return Some(Cause::ImpossibleRequest);
    }
    if [total, free, allocated, unallocated].iter().any(|size| *size > Some(IMPOSSIBLE))
        || total == Some(0)
    {
        return Some(Cause::ImpossibleFigure);
    }
    let (requested, total) = (requested?, total?);
    // Paddle names its limit only when it hit it, and its total is then that limit.
    if message.form == Form::Paddle && limit.is_some() {
        return Some(Cause::Limit);
    }
    if requested > total {
        return Some(Cause::HugeRequest);
    }
    // Before the next rule: a limit refuses a request however much of the GPU is free.
    if let Some(limit) = limit.filter(|limit| *limit < total)
        && message.pool()? + requested > limit
    {
        return Some(Cause::Limit);
    }
    let free = free?;
    if free >= requested {
        return Some(Cause::EnoughFree);
    }
    if message.form != Form::Paddle {
        let outside = message.outside()?;
        if outside > total / 10 && outside >= requested - free {
            let own = message.own.unwrap_or(0).saturating_sub(message.pool()?);
            // A neighbour comes first if it alone would explain the failure.
            let others = outside.saturating_sub(own);
            let is_neighbour = others >= own || (others > total / 10 && others >= requested - free);
            return Some(if is_neighbour { Cause::OtherProcess } else { Cause::OtherLibrary });
        }
    }
    Some(match unallocated {
        Some(unused) if free + unused >= requested && unused > total / 20 => Cause::Fragmentation,
        _ if requested > total / 2 => Cause::HugeRequest,
        _ => Cause::Full,
    })
}
