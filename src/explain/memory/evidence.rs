//! What happened, in words and with the arithmetic.

use super::message::{Format, IMPOSSIBLE, OomMessage};
use super::verdict::OomCause;
use crate::model::text::{list, percent};

const NAMED_PROCESSES: usize = 4;

pub fn summary(cause: OomCause, message: &OomMessage) -> &'static str {
    match cause {
        OomCause::Incomplete => "A GPU allocation failed, and the message is cut short",
        OomCause::ImpossibleRequest => "The size requested is absurd",
        OomCause::ImpossibleFigure => "A GPU allocation failed, and its figures cannot be true",
        OomCause::EnoughFree => "A GPU allocation failed though enough memory was free",
        OomCause::Limit => "The job hit the limit set on its own GPU memory",
        OomCause::HugeRequest => "One allocation is too large for this GPU",
        OomCause::OtherProcess if message.format == Format::TorchAsync => {
            "Another process probably holds the GPU's memory"
        }
        OomCause::OtherProcess => "Another process holds the GPU's memory",
        OomCause::OtherLibrary => "The job holds much GPU memory outside PyTorch",
        OomCause::Fragmentation => "PyTorch's pool is fragmented",
        OomCause::Full => "The GPU is full",
    }
}

pub fn describe(cause: OomCause, message: &OomMessage) -> String {
    let reasoning = reasoning(cause, message).unwrap_or_default();
    [figures(message), reasoning].join(" ").trim_end().into()
}

/// With the two decimals that torch prints, so that a figure can be found in the log.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    match ["B", "KiB", "MiB", "GiB", "TiB"][power as usize] {
        "B" => format!("{bytes} B"),
        unit => format!("{:.2} {unit}", bytes as f64 / (1_u64 << (10 * power)) as f64),
    }
}

fn figures(message: &OomMessage) -> String {
    let figures = &message.figures;
    let Some(requested) = figures.requested.map(size) else {
        return format!("The log says \"{}\".", message.phrase);
    };
    let mut text = match (figures.free.map(size), figures.total.map(size)) {
        (Some(free), Some(total)) => format!("Asked for {requested} with {free} free of {total}."),
        (None, Some(total)) => format!("Asked for {requested} of {total}."),
        (Some(free), None) => format!("Asked for {requested} with {free} free."),
        (None, None) => format!("Asked for {requested}."),
    };
    if let Some(allocated) = figures.allocated.filter(|_| message.format != Format::Paddle) {
        let unused =
            figures.unallocated.map(|unused| format!(", and the pool {} more", size(unused)));
        text += &format!(" Tensors held {}{}.", size(allocated), unused.unwrap_or_default());
    }
    text
}

fn reasoning(cause: OomCause, message: &OomMessage) -> Option<String> {
    let figures = &message.figures;
    let share = |bytes: u64| Some(percent(bytes as f64 / figures.total? as f64));
    Some(match cause {
        OomCause::Incomplete if message.is_cut_by_torch => "torch 2.3 cuts this message short itself, just before the figures that tell the causes apart.".into(),
        OomCause::Incomplete => "The figures that tell the causes apart are missing.".into(),
        OomCause::ImpossibleRequest => {
            format!("No GPU has {}: a shape or an index is wrong.", size(IMPOSSIBLE))
        }
        OomCause::ImpossibleFigure => {
            "No GPU has that total, so it could not be read properly.".into()
        }
        OomCause::EnoughFree => "The request would have fitted. Memory may have been freed just \
            after the failure, or the allocator rounded the request up, or the driver refused it."
            .into(),
        OomCause::Limit => match (message.pool(), size(figures.limit?)) {
            (Some(pool), limit) => format!(
                "{} held + {} requested = {}, {} the {limit} allowed.",
                size(pool),
                size(figures.requested?),
                size(pool + figures.requested?),
                if Some(pool + figures.requested?) > figures.limit { "over" } else { "which within rounding is" },
            ),
            (None, limit) => format!("FLAGS_gpu_memory_limit_mb allows {limit}."),
        },
        OomCause::HugeRequest if figures.requested > figures.total => {
            format!(
                "The request is {} of the GPU: it would not fit an empty one.",
                share(figures.requested?)?
            )
        }
        OomCause::HugeRequest => {
            format!("The request alone is {} of the GPU.", share(figures.requested?)?)
        }
        OomCause::OtherProcess | OomCause::OtherLibrary => format!(
            "{} total - {} free - {} in PyTorch = {} held elsewhere ({} of the GPU), and the \
             request was {} short.{}",
            size(figures.total?),
            size(figures.free?),
            size(message.pool()?),
            size(message.outside()?),
            share(message.outside()?)?,
            size(figures.requested?.saturating_sub(figures.free?)),
            holders(message),
        ),
        OomCause::Fragmentation => format!(
            "{} free + {} unused in the pool = {}, which covers the request, but no one piece did. \
             The unused part is {} of the GPU.",
            size(figures.free?),
            size(figures.unallocated?),
            size(figures.free? + figures.unallocated?),
            share(figures.unallocated?)?,
        ),
        OomCause::Full => full(message)?,
    })
}

fn full(message: &OomMessage) -> Option<String> {
    let figures = &message.figures;
    let (requested, free, total) = (figures.requested?, figures.free?, figures.total?);
    let short = match requested.saturating_sub(free) {
        0 => "The request was as large as what was free, as far as the figures are printed.".into(),
        short => format!("The request was {} short.", size(short)),
    };
    let detail = match figures.unallocated {
        _ if message.format == Format::Paddle => format!(
            "{} was in use. Paddle counts the whole device, so this shows neither who held it nor \
             fragmentation.",
            size(figures.allocated?)
        ),
        _ if figures.allocated? > total => {
            "Tensors exceed the GPU, so some that PyTorch counts were not on it.".into()
        }
        Some(unused) if free + unused >= requested => format!(
            "The pool's unused part is only {:.1}% of the GPU: ordinary slack, not fragmentation.",
            unused as f64 / total as f64 * 100.0
        ),
        Some(unused) => {
            format!("Even with the pool's unused part there was only {}.", size(free + unused))
        }
        None => format!(
            "Tensors take {} of the GPU.",
            percent(figures.allocated? as f64 / total as f64)
        ),
    };
    Some(format!("{short} {detail}"))
}

fn holders(message: &OomMessage) -> String {
    if message.format == Format::TorchAsync {
        return " cudaMallocAsync does not print its pool's reserve, which may be part of that."
            .into();
    }
    let mut processes = message.processes.clone();
    processes.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    let others = (processes.iter().take(NAMED_PROCESSES))
        .map(|(pid, bytes)| format!("process {pid} held {}", size(*bytes)));
    let own = message.own.map(|own| format!("the job's own process held {}", size(own)));
    match others.chain(own).collect::<Vec<_>>()[..] {
        [] => " The message names no process, so another library in the job could be the holder."
            .into(),
        ref holders => format!(" In all, {}.", list(holders, "and")),
    }
}
