//! GPUs that are held for nothing, shared, or slower than their siblings.

use super::streaks::Streaks;
use super::view::View;
use crate::advice::unused::Unused;
use crate::diagnose::account::effort::{BUSY, Effort};
use crate::diagnose::series::median;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::Gpu;
use crate::model::measure::Measure;
use crate::model::report::Hang;
use crate::model::snapshot::GpuUse;
use crate::model::text::{bytes, count, duration, list, name_gpus, percent, sentence};
use crate::model::workload::Workload;

const LEFTOVER_BYTES: f64 = (1_u64 << 30) as f64;
const SLOWER: f64 = 0.85;

pub fn find(view: &View<'_>, hangs: &[Hang], streaks: &mut Streaks, out: &mut Vec<Finding>) {
    let patience = view.patience();
    for gpu in &view.snapshot.gpus.devices {
        let mut settled = |condition, finding: Option<Finding>| {
            finding.filter(|_| streaks.lasted(condition, &gpu.identity.uuid, patience).is_some())
        };
        let slower = settled("slower", slower(view, gpu));
        out.extend(throttled(view, gpu).or(slower));
        out.extend(settled("leftover", leftover(view, gpu)));
        out.extend(shared(view, gpu));
    }
    for workload in view.snapshot.tick.workloads.iter().filter(|workload| !workload.is_stopped()) {
        out.extend(held_idle(view, hangs, streaks, workload));
        out.extend(unused(view, streaks, workload));
    }
}

fn held_idle(
    view: &View<'_>,
    hangs: &[Hang],
    streaks: &mut Streaks,
    workload: &Workload,
) -> Option<Finding> {
    let snapshot = view.snapshot;
    let is_idle = |used: &GpuUse| {
        let mut gpus = snapshot.gpus.devices.iter();
        gpus.any(|gpu| gpu.identity.uuid == used.uuid && gpu.get(Measure::Utilization) == Some(0.0))
    };
    let least = view.rules.limits.idle_after.as_secs_f64();
    let for_long = |used: GpuUse| {
        Some((streaks.lasted("held", &format!("{} {}", used.uuid, workload.id), least)?, used))
    };
    let idle: Vec<_> =
        snapshot.gpus_of(workload).into_iter().filter(is_idle).filter_map(for_long).collect();
    let seconds = idle.iter().map(|(seconds, _)| *seconds).reduce(f64::min)?;
    let memory = idle.iter().filter_map(|(_, used)| used.memory).reduce(u64::saturating_add);
    let memory = memory.map(|memory| format!(", with {} allocated", bytes(memory as f64)));
    let gpus = name_gpus(idle.iter().map(|(_, used)| used.index));
    let late = hangs.iter().filter_map(|hang| Some(hang.culprit.as_ref()?.pid));
    let mut pids = late.chain(workload.profile.members.iter().map(|member| member.pid));
    let pid = pids.find(|pid| workload.has_member(*pid)).unwrap_or(0);
    let summary =
        format!("{} holds {} that it does not use", workload.title(), count(idle.len(), "GPU"));
    Some(
        Finding::new(Kind::GpuHeldIdle, Warning, workload, sentence(&summary))
            .evidence(format!(
                "{gpus} ran nothing for {}{}.",
                duration(seconds),
                memory.unwrap_or_default()
            ))
            .fix("If it is a forgotten notebook or shell, end it.")
            .fix(format!(
                "If it should be working, see where it is stuck: py-spy dump --pid {pid}"
            )),
    )
}

fn unused(view: &View<'_>, streaks: &mut Streaks, workload: &Workload) -> Option<Finding> {
    let (given, least) = (view.snapshot.given_to(workload), view.rules.limits.idle_after);
    let is_unused = |gpu: &&Gpu| view.gpu_accounts.of(gpu).is_some_and(|it| it.is_unused);
    let for_long = |gpu: &Gpu| {
        let key = format!("{} {}", gpu.identity.uuid, workload.id);
        Some((gpu.index, streaks.lasted("unused", &key, least.as_secs_f64())?))
    };
    let (throughout, times): (Vec<u32>, Vec<f64>) =
        given.clone().filter(is_unused).filter_map(for_long).unzip();
    let seconds = duration(times.into_iter().reduce(f64::min)?);
    let (gpus, given) = (name_gpus(throughout.iter().copied()), given.count());
    let (title, used) = (workload.title(), given - throughout.len());
    let summary = format!("{title} was given {} and uses {used}", count(given, "GPU"));
    Some(
        Finding::new(Kind::GpuUnused, Warning, workload, sentence(&summary))
            .evidence(format!("No process has been on {gpus} for {seconds}."))
            .fix(Unused { kind: Some(workload.kind), given, throughout }.advice().fix),
    )
}

fn leftover(view: &View<'_>, gpu: &Gpu) -> Option<Finding> {
    let snapshot = view.snapshot;
    let listed = gpu
        .processes
        .as_ref()
        .ok()
        .filter(|_| snapshot.tick.sees_all_processes && snapshot.sees_every_gpu())
        .filter(|_| !gpu.identity.is_numa_node)?;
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
        Finding::new(Kind::GpuMemoryLeft, Warning, gpu, format!("GPU {} has {} allocated that no process accounts for", gpu.index, bytes(stray)))
            .evidence("It is idle and lists no compute process. Loader workers that outlive their trainer keep its memory in this way.")
            .fix(format!("Find what still has it open, and end that: sudo fuser -v /dev/nvidia{device}")),
    )
}

fn shared(view: &View<'_>, gpu: &Gpu) -> Option<Finding> {
    let titles: Vec<_> = view
        .snapshot
        .workloads_on(gpu)
        .iter()
        .take(8)
        .map(|workload| workload.title().to_string())
        .collect();
    (titles.len() > 1 && !gpu.is_split()).then(|| {
        Finding::new(
            Kind::GpuShared,
            Info,
            gpu,
            format!("Several workloads compute on GPU {}", gpu.index),
        )
        .evidence(format!(
            "{} take turns on it, so each runs slower.",
            sentence(&list(&titles, "and"))
        ))
        .fix("Give each its own GPU with CUDA_VISIBLE_DEVICES, or split the GPU with MIG.")
    })
}

const COOLING: &str =
    "Check its cooling and power supply: nvidia-smi -q -d TEMPERATURE,PERFORMANCE -i";

fn temperature(gpu: &Gpu) -> String {
    gpu.get(Measure::Temperature)
        .map(|degrees| format!(" It is at {degrees} °C."))
        .unwrap_or_default()
}

fn throttled(view: &View<'_>, gpu: &Gpu) -> Option<Finding> {
    let minute = &view.last_minute;
    let seconds: f64 = minute.all().filter_map(|totals| totals.throttled.get(&gpu.index)).sum();
    let share = (seconds / minute.seconds).min(1.0);
    (seconds >= 1.0 && share >= 0.1).then(|| {
        let evidence = format!(
            "Heat or the power brake held its clocks down for {} of the last {}.{}",
            percent(share),
            duration(minute.seconds),
            temperature(gpu)
        );
        let summary = format!("GPU {} is being throttled", gpu.index);
        Finding::new(Kind::GpuThrottled, Warning, gpu, summary)
            .evidence(evidence)
            .fix(format!("{COOLING} {}", gpu.index))
    })
}

fn slower(view: &View<'_>, gpu: &Gpu) -> Option<Finding> {
    let is_busy = |gpu: &&Gpu| gpu.get(Measure::Utilization).is_some_and(|share| share >= BUSY);
    // A GPU that only waits draws little power, and so runs at a clock that no working one reaches.
    let working_clock = |gpu: &Gpu| match view.gpu_accounts.of(gpu) {
        Some(account) if account.effort != Effort::Working => account.usual_effort.usual_clock(),
        _ => gpu.get(Measure::SmClock),
    };
    // Different jobs load their GPUs differently, and are power-capped to different clocks.
    let owner = |gpu| view.snapshot.workloads_on(gpu).first().map(|workload| &workload.id);
    let peers =
        view.snapshot.gpus.siblings(gpu).filter(is_busy).filter(|other| owner(other) == owner(gpu));
    let usual = median(peers.filter_map(working_clock))?;
    let clock =
        gpu.get(Measure::SmClock).filter(|clock| is_busy(&gpu) && *clock < usual * SLOWER)?;
    let (summary, temperature) =
        (format!("GPU {} runs slower than its siblings", gpu.index), temperature(gpu));
    Some(
        Finding::new(Kind::GpuThrottled, Warning, gpu, summary)
            .evidence(format!("Its SM clock is {:.0} MHz, against their {:.0} MHz. A synchronous job moves at its pace.{temperature}", clock / 1e6, usual / 1e6))
            .fix(format!("Compare its power limit and locked clocks with theirs: nvidia-smi -q -d POWER,CLOCK\n{COOLING} {}", gpu.index)),
    )
}
