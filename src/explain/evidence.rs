//! What happened, in words and with the arithmetic.

use super::message::{IMPOSSIBLE, OomMessage};
use super::phrases::MessageKind;
use super::verdict::OomCause;
use crate::model::text::{list, percent};

const NAMED_PROCESSES: usize = 4;

pub fn summary(cause: OomCause, message: &OomMessage) -> &'static str {
    match cause {
        OomCause::NoFigures => "A GPU allocation failed, and the message gives no figures",
        OomCause::Incomplete => "A GPU allocation failed, and the message is cut short",
        OomCause::ImpossibleRequest => "The size requested is absurd",
        OomCause::ImpossibleFigure => "A GPU allocation failed, and its figures cannot be true",
        OomCause::EnoughFree => "A GPU allocation failed though enough memory was free",
        OomCause::Limit => "The job hit the limit set on its own GPU memory",
        OomCause::HugeRequest => "One allocation is too large for this GPU",
        OomCause::OtherProcess if message.kind == MessageKind::TorchAsync => {
            "Another process probably holds the GPU's memory"
        }
        OomCause::OtherProcess => "Another process holds the GPU's memory",
        OomCause::OtherLibrary => "The job holds much GPU memory outside PyTorch",
        OomCause::Fragmentation => "PyTorch's pool is fragmented",
        OomCause::Full => "The GPU is full",
        OomCause::HostAllocation => "An allocation of host memory failed",
        OomCause::WorkerKilled => "A loader worker was killed, most likely for lack of host memory",
        OomCause::OomKill => "A process was killed for lack of host memory",
        OomCause::Killed => "A process was killed, perhaps for lack of host memory",
        OomCause::SharedMemory => "Shared memory (/dev/shm) ran out",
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
    if let Some(allocated) = figures.allocated.filter(|_| message.kind != MessageKind::Paddle) {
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
        OomCause::NoFigures => "That does not show who held the memory.".into(),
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
                "{} held + {} requested = {}, over the {limit} allowed.",
                size(pool),
                size(figures.requested?),
                size(pool + figures.requested?),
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
            size(figures.requested? - figures.free?),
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
        OomCause::HostAllocation => "That is the host's memory, not the GPU's.".into(),
        OomCause::WorkerKilled => {
            "That is SIGKILL, which the kernel sends when the node or the job's \
            cgroup runs out of memory. The GPU's memory plays no part."
                .into()
        }
        OomCause::OomKill => {
            "The node or the job's cgroup ran out. The GPU's memory plays no part.".into()
        }
        OomCause::Killed => {
            "That is SIGKILL. The kernel sends it when host memory runs out, but so do \
            schedulers and people, and the log does not say who did."
                .into()
        }
        OomCause::SharedMemory => "Loader workers and NCCL pass data through /dev/shm, which in a \
            Docker container is 64 MB unless set. This is neither GPU nor pinned memory."
            .into(),
    })
}

fn full(message: &OomMessage) -> Option<String> {
    let figures = &message.figures;
    let (requested, free, total) = (figures.requested?, figures.free?, figures.total?);
    let short = format!("The request was {} short.", size(requested - free));
    let detail = match figures.unallocated {
        _ if message.kind == MessageKind::Paddle => format!(
            "{} was in use. Paddle counts the whole device, so this shows neither who held it nor \
             fragmentation.",
            size(figures.allocated?)
        ),
        _ if figures.allocated? > total => {
            "Tensors exceed the GPU, so some had spilled to the host.".into()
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
    if message.kind == MessageKind::TorchAsync {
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
