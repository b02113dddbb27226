//! Which GPUs a scheduler has given to which workloads.

use std::collections::BTreeSet;

use crate::model::allocation::{Device, Order};
use crate::model::gpu::Gpu;
use crate::model::tick::Tick;
use crate::model::workload::{Workload, WorkloadId};

#[derive(Default)]
pub struct Allocations {
    /// The jobs that have shown, by where they compute, that Slurm counts the other way.
    counted_otherwise: BTreeSet<WorkloadId>,
}

impl Allocations {
    /// Pairs of a workload and a GPU's index.
    pub fn advance(&mut self, tick: &Tick, gpus: &[Gpu]) -> Vec<(WorkloadId, u32)> {
        self.counted_otherwise.retain(|id| tick.workloads.iter().any(|it| it.id == *id));
        let live = tick.workloads.iter().filter(|it| !it.ended && !it.profile.devices.is_empty());
        let pairs = |workload: &Workload| {
            Vec::from_iter(
                self.given(workload, gpus).into_iter().map(|gpu| (workload.id.clone(), gpu)),
            )
        };
        live.flat_map(pairs).collect()
    }

    /// If it computes on a GPU that it was given by neither way of counting, nothing is known.
    fn given(&mut self, workload: &Workload, gpus: &[Gpu]) -> BTreeSet<u32> {
        let is_used = |gpu: &&Gpu| gpu.compute_processes().any(|it| workload.has_member(it.pid));
        let fits =
            |own: &BTreeSet<u32>| gpus.iter().filter(is_used).all(|gpu| own.contains(&gpu.index));
        let indices = |read: fn(&Device) -> Device| {
            let devices = workload.profile.devices.iter();
            BTreeSet::from_iter(devices.filter_map(|it| Some(find(&read(it), gpus)?.index)))
        };
        if !self.counted_otherwise.contains(&workload.id) {
            let as_told = indices(Device::clone);
            if fits(&as_told) {
                return as_told;
            }
        }
        let otherwise = indices(in_the_other_order);
        if !fits(&otherwise) {
            return BTreeSet::new();
        }
        self.counted_otherwise.insert(workload.id.clone());
        otherwise
    }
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
