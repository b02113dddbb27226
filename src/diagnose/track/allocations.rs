//! Which GPUs a scheduler has given to which workloads.

use crate::model::allocation::{Device, Order};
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
    let readings = [Device::clone, in_the_other_order].map(|read| {
        Vec::from_iter(devices.iter().filter_map(|it| Some(find(&read(it), gpus)?.index)))
    });
    let fits = |own: &Vec<u32>| gpus.iter().filter(is_used).all(|gpu| own.contains(&gpu.index));
    let mut own = readings.into_iter().find(fits).unwrap_or_default();
    own.sort_unstable();
    own.dedup();
    own
}

fn find<'a>(device: &Device, gpus: &'a [Gpu]) -> Option<&'a Gpu> {
    match device {
        Device::Uuid(uuid) => gpus.iter().find(|gpu| gpu.identity.uuid == *uuid),
        Device::Minor(minor) => gpus.iter().find(|gpu| gpu.identity.minor == Some(*minor)),
        // Slurm then counts instances.
        Device::Slurm(..) if gpus.iter().any(Gpu::is_split) => None,
        Device::Slurm(number, Order::Bus) => gpus.iter().find(|gpu| gpu.index == *number),
        Device::Slurm(number, Order::Files) => {
            let mut by_file = Vec::from_iter(gpus);
            by_file.sort_by_key(|gpu| gpu.identity.minor);
            by_file.get(*number as usize).copied()
        }
    }
}

/// The same number, if Slurm counts the other way.
fn in_the_other_order(device: &Device) -> Device {
    match device {
        Device::Slurm(number, Order::Bus) => Device::Slurm(*number, Order::Files),
        Device::Slurm(number, Order::Files) => Device::Slurm(*number, Order::Bus),
        other => other.clone(),
    }
}
