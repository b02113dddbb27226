//! Which GPUs a scheduler has given to which workloads.

use crate::model::allocation::Device;
use crate::model::gpu::Gpu;
use crate::model::workload::{Tick, Workload, WorkloadId};

/// Pairs of a workload and a GPU's index.
pub fn of(tick: &Tick, gpus: &[Gpu]) -> Vec<(WorkloadId, u32)> {
    let live = tick.workloads.iter().filter(|it| !it.ended && !it.profile.devices.is_empty());
    let pairs = |workload: &Workload| {
        Vec::from_iter(given(workload, gpus).into_iter().map(|gpu| (workload.id.clone(), gpu)))
    };
    live.flat_map(pairs).collect()
}

/// The GPUs that a job computes on settle how Slurm counts. If neither way fits, nothing is known.
fn given(workload: &Workload, gpus: &[Gpu]) -> Vec<u32> {
    let devices = &workload.profile.devices;
    let is_used = |gpu: &&Gpu| gpu.compute_processes().any(|it| workload.has_member(it.pid));
    let readings = [Device::clone, Device::in_the_other_order].map(|read| {
        Vec::from_iter(devices.iter().filter_map(|it| Some(read(it).find(gpus)?.index)))
    });
    let fits = |own: &Vec<u32>| gpus.iter().filter(is_used).all(|gpu| own.contains(&gpu.index));
    let mut own = readings.into_iter().find(fits).unwrap_or_default();
    own.sort_unstable();
    own.dedup();
    own
}
