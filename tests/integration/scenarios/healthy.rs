//! What looks like trouble, and must never raise a finding, even for a second.

use crate::simulator::golden::Golden;
use crate::simulator::node::{GIB, Node};
use steadyd::model::cause::Cause::{Compaction, CpuContention, DiskIo, MemoryLimit};
use steadyd::model::gpu::GpuProcess;
use steadyd::model::host::Fragmentation;
use steadyd::model::measure::Measure::*;
use steadyd::model::workload::LoaderCensus;

#[test]
fn a_healthy_job_is_silent() {
    let _golden = Golden::start();
    type Life = fn(&mut Node);
    let cases: [(&str, Life); _] = [
        ("it simply trains", |n| _ = n.run(600)),
        ("its pool fills the GPU", |n| {
            for used in 1..=79 {
                n.set_all(&[(MemoryTotal, 80e9), (MemoryUsed, f64::from(used) * 1e9)]).run(2);
            }
        }),
        ("it reads its weights and compiles before it starts", |n| {
            n.busy(0.0).stall(DiskIo, 0.9, 40).stall(CpuContention, 0.6, 60);
            n.busy(0.5).stall(DiskIo, 0.4, 1).busy(0.98).run(60);
        }),
        ("it saves checkpoints", |n| _ = n.cycle(4, 120, |n| n.stall(DiskIo, 0.9, 15))),
        ("it evaluates at lower power", |n| {
            n.run(60).set_all(&[(Power, 420.0), (TensorActivity, 0.2)]).run(300);
        }),
        ("prefetch hides its workers' stalls", |n| {
            n.stall(DiskIo, 0.8, 60).stall(Compaction, 0.5, 60);
        }),
        ("its dataset is larger than its memory", |n| {
            n.job().usage.cache = Some(90 * GIB);
            n.busy(0.8).stall(MemoryLimit, 0.2, 300);
        }),
        ("memory is fragmented, and old pages are in swap", |n| {
            n.tick.host.fragmentation = Ok(vec![Fragmentation { numa_node: 0, ratio: 0.99 }]);
            n.tick.host.memory.iter_mut().for_each(|memory| memory.swap_used = Some(4 * GIB));
            n.job().usage.swap = Some(GIB);
            n.run(60);
        }),
        ("every GPU is power-capped", |n| {
            n.run(30).set_all(&[(Power, 699.0), (SmClock, 1.4e9)]).set(2, &[(SmClock, 1.3e9)]);
            n.each(120, |n| {
                let always = n.tick.at.monotonic.0;
                n.set_all(&[(ThrottlePowerCap, always)]);
            });
        }),
        ("a desktop draws on its GPU", |n| {
            n.start_job("desktop", 7, 0..1).processes(0).pop();
            n.processes(0).push(GpuProcess { pid: 7, memory: Some(GIB), compute: false });
            n.run(60);
        }),
        ("its validation loader waits", |n| {
            let census =
                LoaderCensus { workers: 16, active: 8, busy: Some(0.5), ..Default::default() };
            n.profile(|profile| profile.loader = census).busy(0.85).run(60);
        }),
        ("a lighter job follows it in the same shell", |n| {
            n.run(60).end_jobs().start_job(crate::simulator::node::JOB, 200, 0..4);
            n.set_all(&crate::simulator::node::SPINNING).run(300);
        }),
    ];
    for (case, live) in cases {
        let mut node = Node::starting(4);
        live(&mut node);
        assert_eq!(node.raised, [""; 0], "{case}");
    }
}
