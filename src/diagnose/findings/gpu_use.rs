//! GPUs that are held for nothing, shared, slower than their siblings, or behind a degraded link.

use super::gpu_health::subject;
use super::{Scene, sentence};
use crate::diagnose::median;
use crate::diagnose::streaks::Streaks;
use crate::diagnose::waiting::{BUSY, Effort};
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::text::{bytes, count, duration, list, percent};

/// Longer than it takes for the slowest reading involved to be refreshed.
const SETTLED_SECONDS: f64 = 6.0;
const LEFTOVER_BYTES: f64 = (1_u64 << 30) as f64;
const SLOWER: f64 = 0.85;

pub fn find(scene: &Scene<'_>, streaks: &mut Streaks, out: &mut Vec<Finding>) {
    // Just after the start all readings are from one poll, so they need no time to agree.
    let patience =
        if scene.last_five_minutes.seconds < SETTLED_SECONDS + 2.0 { 0.0 } else { SETTLED_SECONDS };
    for gpu in &scene.snapshot.gpus.devices {
        let passing = [leftover(scene, gpu), slow(scene, gpu), link(scene, gpu)]
            .into_iter()
            .zip(["leftover", "slow", "link"]);
        for (finding, condition) in passing {
            out.extend(
                finding
                    .filter(|_| streaks.lasted(condition, &gpu.identity.uuid, patience).is_some()),
            );
        }
        out.extend(shared(scene, gpu));
    }
    for workload in scene.snapshot.tick.workloads.iter().filter(|workload| !workload.is_stopped()) {
        let is_idle =
            |uuid: &str| {
                scene.snapshot.gpus.devices.iter().any(|gpu| {
                    gpu.identity.uuid == uuid && gpu.get(Measure::Utilization) == Some(0.0)
                })
            };
        let least = scene.snapshot.limits.idle_after.as_secs_f64();
        let idle: Vec<_> = (scene
            .snapshot
            .gpus_of(workload)
            .into_iter()
            .filter(|used| is_idle(&used.uuid)))
        .filter_map(|used| {
            Some((streaks.lasted("held", &format!("{} {}", used.uuid, workload.id), least)?, used))
        })
        .collect();
        let Some(seconds) = idle.iter().map(|(seconds, _)| *seconds).reduce(f64::min) else {
            continue;
        };
        let indices: Vec<_> = idle.iter().map(|(_, used)| used.index.to_string()).collect();
        let memory: f64 =
            idle.iter().filter_map(|(_, used)| used.memory).map(|bytes| bytes as f64).sum();
        let pid = workload.profile.members.first().map_or(0, |member| member.pid);
        out.push(
            Finding::new(Kind::GpuHeldIdle, Warning, &workload.id, sentence(&format!("{} holds {} that it does not use", workload.title(), count(idle.len(), "GPU"))))
                .evidence(format!("GPU {} ran nothing for {}, with {} allocated.", list(&indices, "and"), duration(seconds), bytes(memory)))
                .fix(format!("If it is a forgotten notebook or shell, end it. If it should be working, see where it is stuck: py-spy dump --pid {pid}")),
        );
    }
}

fn leftover(scene: &Scene<'_>, gpu: &Gpu) -> Option<Finding> {
    let snapshot = scene.snapshot;
    let listed = gpu
        .processes
        .as_ref()
        .ok()
        .filter(|_| snapshot.tick.sees_all_processes && snapshot.node.sees_every_gpu)?;
    // Before driver 510 the driver's own reserve counts as used.
    let accounted: f64 = listed
        .iter()
        .map(|process| process.memory.map_or(f64::INFINITY, |bytes| bytes as f64))
        .sum();
    let stray = gpu.get(Measure::MemoryUsed)? - accounted;
    if gpu.get(Measure::Utilization)? > 0.0
        || gpu.compute_processes().next().is_some()
        || stray < LEFTOVER_BYTES
    {
        return None;
    }
    let device = gpu.identity.minor.map_or("*".into(), |minor| minor.to_string());
    Some(
        Finding::new(Kind::GpuMemoryLeft, Warning, subject(gpu), format!("GPU {} has {} allocated that no process accounts for", gpu.index, bytes(stray)))
            .evidence("It is idle and lists no compute process. Loader workers that outlive their trainer keep its memory in this way.")
            .fix(format!("Find what still has it open, and end that: sudo fuser -v /dev/nvidia{device}")),
    )
}

fn shared(scene: &Scene<'_>, gpu: &Gpu) -> Option<Finding> {
    let titles: Vec<_> =
        scene.snapshot.workloads_on(gpu).iter().take(8).map(|workload| workload.title()).collect();
    (titles.len() > 1 && gpu.get(Measure::MigEnabled) != Some(1.0)).then(|| {
        Finding::new(
            Kind::GpuShared,
            Info,
            subject(gpu),
            format!("Several workloads compute on GPU {}", gpu.index),
        )
        .evidence(format!(
            "{} take turns on it, so each runs slower.",
            sentence(&list(&titles, "and"))
        ))
        .fix("Give each its own GPU with CUDA_VISIBLE_DEVICES, or split the GPU with MIG.")
    })
}

fn siblings<'a>(scene: &Scene<'a>, gpu: &'a Gpu) -> impl Iterator<Item = &'a Gpu> {
    scene
        .snapshot
        .gpus
        .devices
        .iter()
        .filter(move |other| other.index != gpu.index && other.identity.name == gpu.identity.name)
}

fn slow(scene: &Scene<'_>, gpu: &Gpu) -> Option<Finding> {
    const COOLING: &str =
        "Check its cooling and power supply: nvidia-smi -q -d TEMPERATURE,PERFORMANCE -i";
    let finding = |summary: &str| {
        Finding::new(
            Kind::GpuThrottled,
            Warning,
            subject(gpu),
            format!("GPU {} {summary}", gpu.index),
        )
    };
    let temperature = gpu
        .get(Measure::Temperature)
        .map(|degrees| format!(" It is at {degrees} °C."))
        .unwrap_or_default();
    let throttled: f64 =
        scene.last_minute.all().filter_map(|totals| totals.throttled.get(&gpu.index)).sum();
    let share = (throttled / scene.last_minute.seconds).min(1.0);
    if throttled >= 1.0 && share >= 0.1 {
        let evidence = format!(
            "Heat or the power brake held its clocks down for {} of the last {}.{temperature}",
            percent(share),
            duration(scene.last_minute.seconds)
        );
        return Some(
            finding("is being throttled")
                .evidence(evidence)
                .fix(format!("{COOLING} {}", gpu.index)),
        );
    }
    // A GPU that only waits draws little power, and so runs at a clock that no working one reaches.
    let is_working = |gpu: &&Gpu| {
        gpu.get(Measure::Utilization).is_some_and(|share| share >= BUSY)
            && scene.books.gpus.of(gpu).is_none_or(|account| account.effort == Effort::Working)
    };
    // Different jobs load their GPUs differently, and are power-capped to different clocks.
    let owner = |gpu| scene.snapshot.workloads_on(gpu).first().map(|workload| &workload.id);
    let peers = siblings(scene, gpu).filter(is_working).filter(|other| owner(other) == owner(gpu));
    let usual = median(peers.filter_map(|other| other.get(Measure::SmClock)))?;
    let busy = gpu.get(Measure::Utilization).is_some_and(|share| share >= BUSY);
    let clock = gpu.get(Measure::SmClock).filter(|clock| busy && *clock < usual * SLOWER)?;
    Some(
        finding("runs slower than its siblings")
            .evidence(format!("Its SM clock is {:.0} MHz, against their {:.0} MHz. A synchronous job moves at its pace.{temperature}", clock / 1e6, usual / 1e6))
            .fix(format!("Compare its power limit and locked clocks with theirs: nvidia-smi -q -d POWER,CLOCK\n{COOLING} {}", gpu.index)),
    )
}

fn link(scene: &Scene<'_>, gpu: &Gpu) -> Option<Finding> {
    // A link trains down at idle to save power.
    gpu.get(Measure::Utilization).filter(|share| *share >= 0.5)?;
    let below = |now, most| gpu.get(now).zip(gpu.get(most)).filter(|(now, most)| now < most);
    // Cards joined by a bridge leave links unused, so only siblings show how many should be up.
    let most_links =
        siblings(scene, gpu).filter_map(|other| other.get(Measure::NvlinksUp)).reduce(f64::max);
    let links =
        gpu.get(Measure::NvlinksUp).zip(most_links).filter(|(up, most)| up < most && *up > 0.0);
    let faults: Vec<String> = [
        below(Measure::PcieWidth, Measure::PcieMaxWidth)
            .map(|(now, most)| format!("PCIe runs at x{now} of x{most}")),
        below(Measure::PcieGeneration, Measure::PcieMaxGeneration)
            .map(|(now, most)| format!("PCIe runs at generation {now} of {most}")),
        links.map(|(up, most)| format!("{up} NVLinks are up, against its siblings' {most}")),
    ]
    .into_iter()
    .flatten()
    .collect();
    (!faults.is_empty()).then(|| {
        Finding::new(Kind::LinkDegraded, Warning, subject(gpu), format!("A link of GPU {} is degraded under load", gpu.index))
            .evidence(format!("{}.", list(&faults, "and")))
            .fix("Unless the slot is built that way, drain the node and reboot it. If that does not mend it, reseat the GPU.")
    })
}
