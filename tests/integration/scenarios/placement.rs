//! A job's CPUs and its `/dev/shm`.

use super::expect;
use crate::simulator::golden::Golden;
use crate::simulator::node::{GIB, Node};
use crate::simulator::parts::pci;
use steadyd::model::cpus::CpuSet;
use steadyd::model::finding::Kind;
use steadyd::model::gpu::{BusDevice, GpuEvent};
use steadyd::model::process::WorkloadShm;
use steadyd::model::workload::WorkloadKind;

#[test]
fn ranks_need_enough_cpus_and_near_ones() {
    let _golden = Golden::start();
    fn cpus(node: &mut Node, count: u32) -> &mut Node {
        node.profile(|profile| profile.allowed_cpus = Some(count))
    }
    fn pinned(node: &mut Node, list: &str) {
        let (numa_node, local_cpus) = (Some(1), Some("32-63".into()));
        let bus = Some(
            (0..4)
                .map(|index| BusDevice {
                    pci: pci(index),
                    driver: Some("nvidia".into()),
                    numa_node,
                    local_cpus: local_cpus.clone(),
                    ..BusDevice::default()
                })
                .collect(),
        );
        node.pending.gpu_events.push(GpuEvent::BusScanned(bus));
        node.profile(|profile| profile.members[2].cpus = CpuSet::parse(list)).run(1);
    }
    const FEW: &str = "warning too_few_cpus";
    expect(&[
        ("4 ranks on 2 CPUs", |n| _ = cpus(n, 2).run(1), FEW),
        (
            "a quota of 2 among 64",
            |n| _ = cpus(n, 64).profile(|p| p.cpu_quota = Some(2.0)).run(1),
            FEW,
        ),
        ("a CPU each, and idle GPUs", |n| _ = cpus(n, 4).busy(0.5).run(60), FEW),
        ("a CPU each, and busy GPUs", |n| _ = cpus(n, 4).run(60), ""),
        ("plenty, and idle GPUs", |n| _ = cpus(n, 32).busy(0.5).run(60), ""),
        ("on the other socket", |n| pinned(n, "0-31"), "warning numa_far"),
        ("on its GPU's socket", |n| pinned(n, "40-47"), ""),
        ("not pinned", |n| pinned(n, "0-63"), ""),
    ]);
}

fn shm(node: &mut Node, kind: WorkloadKind, size: u64, used: Option<u64>) {
    node.job().kind = kind;
    node.profile(|profile| profile.facts.shm = Some(WorkloadShm { size, used })).run(1);
}

#[test]
fn a_workloads_shm_is_judged_by_size_and_by_fullness() {
    let _golden = Golden::start();
    use WorkloadKind::{Container, Slurm};
    expect(&[
        ("Docker's default, empty", |n| shm(n, Container, 64 << 20, Some(0)), "warning shm_small"),
        ("nearly full", |n| shm(n, Container, 8 * GIB, Some(8 * GIB - 9)), "warning shm_full"),
        ("half full", |n| shm(n, Container, 8 * GIB, Some(4 * GIB)), ""),
        ("large, of unknown use", |n| shm(n, Container, 8 * GIB, None), ""),
        ("the node's own", |n| shm(n, Slurm, 256 * GIB, Some(0)), ""),
    ]);
}

#[test]
fn the_fix_for_a_small_shm_fits_what_started_the_job() {
    let _golden = Golden::start();
    for (kind, fix) in [
        (WorkloadKind::Container, "--shm-size"),
        (WorkloadKind::Kubernetes, "emptyDir"),
        (WorkloadKind::Slurm, "of its own"),
    ] {
        let mut node = Node::training(1);
        shm(&mut node, kind, 64 << 20, None);
        let found = node.finding(Kind::ShmSmall);
        assert!(found.fix.contains(fix) && !found.fix.contains("remount"), "{found:?}");
    }
}
