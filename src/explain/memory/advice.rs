//! What to do. torch refuses to start on an allocator key it does not know, so a setting is
//! advised only where the wording of the message shows that it exists.

use super::message::{Format, OomMessage, ROCM, TorchWording};
use super::verdict::OomCause;

const WHO_HOLDS: &str =
    "See who holds the GPU: nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv";
const WHO_HOLDS_ROCM: &str = "See who holds the GPU: rocm-smi --showpids";
const SMALLER_BATCH: &str =
    "Lower the batch size, and accumulate gradients to keep the effective one.";
const SPLIT_LIMIT: &str = "export PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128";

pub fn fix(cause: OomCause, message: &OomMessage) -> String {
    let rocm = message.phrase.starts_with("HIP");
    let who_holds = if rocm { WHO_HOLDS_ROCM } else { WHO_HOLDS };
    let paddle = message.format == Format::Paddle;
    let steps: &[&str] = match cause {
        OomCause::Fragmentation => return fragmentation(message),
        OomCause::EnoughFree | OomCause::ImpossibleFigure => &[
            who_holds,
            "Stop any process of yours left from an earlier run, and give each rank its own GPU.",
            "If the job is alone there, lower the batch size.",
        ],
        OomCause::Incomplete if message.is_cut_by_torch => &[
            "Upgrade to torch 2.4 or later for the whole message, or print torch.cuda.memory_summary() when it fails.",
            who_holds,
        ],
        OomCause::Incomplete => {
            &["Run this on the job's original output, where the message is whole.", who_holds]
        }
        OomCause::ImpossibleRequest => &[
            "Print the shapes and sizes passed to the last call in the traceback: one is corrupt.",
        ],
        OomCause::Limit if paddle => &["Raise or unset FLAGS_gpu_memory_limit_mb.", SMALLER_BATCH],
        OomCause::Limit => &[
            "Raise or remove the memory fraction: search the job for per_process_memory_fraction.",
            SMALLER_BATCH,
        ],
        OomCause::HugeRequest => &[
            "Check the shapes at the last call in the traceback, for a broadcast or an outsized input.",
            "If they are right, compute it in chunks, or shorten the sequence, image or batch.",
        ],
        OomCause::OtherProcess => &[
            who_holds,
            "Stop it if it is yours, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
            "If the holders are this job's ranks, call torch.cuda.set_device(local_rank) first in each.",
        ],
        OomCause::OtherLibrary => &[
            "Look for another GPU library in the process (TensorFlow, JAX, CuPy, DALI, NCCL), and cap it.",
            SMALLER_BATCH,
        ],
        OomCause::Full if paddle => {
            &[who_holds, SMALLER_BATCH, "Or use mixed precision or recomputation."]
        }
        OomCause::Full => &[
            SMALLER_BATCH,
            "Or use mixed precision, activation checkpointing or a sharded optimizer.",
            "If it fails only after many steps, look for tensors kept across them: log loss.item().",
        ],
    };
    steps.join("\n")
}

fn fragmentation(message: &OomMessage) -> String {
    const EXPAND: &str = "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";
    const UPGRADE: &str = "Upgrade to torch 2.1 or later, whose pool can be set to grow in place.";
    const STEADY: &str = "Pad or bucket inputs to a few shapes, or lower the batch size.";
    match message.wording {
        TorchWording::Early1 => format!("{STEADY}\n{UPGRADE}"),
        TorchWording::UpTo2_0 => {
            format!(
                "{UPGRADE}\nOn 1.13 or 2.0, as a last resort that can cost speed: {SPLIT_LIMIT}\n{STEADY}"
            )
        }
        TorchWording::From2_1 if message.phrase == ROCM => {
            format!("Where the ROCm build supports it: {EXPAND}\n{STEADY}")
        }
        TorchWording::From2_1 => format!(
            "Start the job with: {EXPAND}\n\
             If that is set already, pad or bucket inputs to a few shapes, or lower the batch size."
        ),
    }
}
