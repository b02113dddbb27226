//! The framework's own view, from the in-process reporter.

use crate::model::histogram::Histogram;
use crate::model::profile::{Activity, Profile};
use crate::model::report::{Report, WorkloadReport};
use crate::model::training::{MainLoader, Pool, RankReport, Receipt, STEP_BUCKETS};
use crate::render::metric::{Metric, Scope, counter, gauge, histogram};

fn exported(report: &Report) -> impl Iterator<Item = &RankReport> {
    let has_series = |rank: &&RankReport| {
        report.workloads.iter().any(|each| each.exported && each.workload.id == rank.workload)
    };
    report.ranks.iter().filter(has_series)
}

impl Scope for RankReport {
    const LABELS: &'static [&'static str] = &["workload", "rank"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        exported(report).for_each(|rank| visit(&[&rank.workload, &rank.rank], rank));
    }
}

impl Scope for Pool {
    const LABELS: &'static [&'static str] = &["workload", "rank", "gpu", "uuid"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        for rank in exported(report) {
            for (pool, (gpu, uuid)) in rank.message.devices.iter().zip(&rank.gpus) {
                // An ended rank holds no memory, but its last OOM must still be scraped.
                let counters = Pool {
                    retries: pool.retries,
                    ooms: pool.ooms,
                    mallocs: pool.mallocs,
                    frees: pool.frees,
                    ..Pool::default()
                };
                visit(
                    &[&rank.workload, &rank.rank, gpu, uuid],
                    if rank.fresh { pool } else { &counters },
                );
            }
        }
    }
}

fn framework<'a>(report: &'a Report, each: &'a WorkloadReport) -> Option<[&'a str; 2]> {
    let details = &each.workload.profile.facts.details;
    let reported = report
        .ranks
        .iter()
        .filter(|rank| rank.workload == each.workload.id && (rank.fresh || each.workload.ended))
        .map(|rank| (&rank.message.framework, &rank.message.version));
    let mut known = reported.chain([(&details.framework, &details.framework_version)]);
    known.find_map(|(name, version)| Some([name.as_deref()?, version.as_deref().unwrap_or("")]))
}

fn sampled(rank: &RankReport) -> Option<&Profile> {
    rank.message.profile.as_ref().filter(|profile| profile.sampled)
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    vec![
        gauge("workload_framework_info", "Always 1. A workload's framework and version, from its reporter or from its mapped libraries.")
            .by(&["workload", "framework", "version"], |report: &Report, out| for each in report.workloads.iter().filter(|each| each.exported) {
                framework(report, each).inspect(|[name, version]| out.add(&[&each.workload.id, name, version], 1));
            }),
        counter("reporter_messages_total", "Datagrams from reporters, by result: accepted, or why one was dropped.")
            .by(&["result"], |report: &Report, out| for receipt in Receipt::ALL {
                out.add(&[receipt.name()], report.snapshot.receipts.get(receipt).copied().unwrap_or(0));
            }),
        histogram("step_duration_seconds", "The time from one optimizer step, or one steadyd.step(), to the next.")
            .by(&[], |rank: &RankReport, out| if let Some(steps) = &rank.message.steps {
                out.add_histogram(&[], &Histogram::from_counts(STEP_BUCKETS, &steps.buckets, steps.seconds));
            }),
        gauge("step_slowdown_ratio", "Recent step time over the run's own good pace. Absent for its first minute or so.")
            .of(|rank: &RankReport| rank.slowdown.filter(|_| rank.fresh)),
        counter("slow_steps_total", "Steps over three times the usual length that were not start-up, a phase known to recur, or more work for a busy GPU.")
            .of(|rank: &RankReport| rank.message.steps.as_ref().map(|_| rank.slow_steps)),
        counter("phase_seconds_total", "Time in slow steps that come at a steady interval, as with evaluation.")
            .of(|rank: &RankReport| rank.message.steps.as_ref().map(|_| rank.phase_seconds)),
        counter("loader_wait_seconds_total", "Time that a rank spent waiting for a DataLoader, or was sampled waiting for another loader.")
            .of(|rank: &RankReport| rank.message.waited_for_batches()),
        gauge("loader_workers", "The workers of the DataLoader that a rank has lately waited for most.")
            .of(|rank: &RankReport| match rank.main_loader.as_ref().filter(|_| rank.fresh) {
                Some(MainLoader::DataLoader(loader)) => loader.workers,
                _ => None,
            }),
        gauge("loader_worker_memory_bytes", "The resident memory of a rank's loader workers, without files and shared memory.")
            .of(|rank: &RankReport| rank.message.worker_bytes().filter(|_| rank.fresh)),
        counter("trainer_seconds_total", "What a rank's own thread was doing, whether or not its GPU waited. Without stack sampling, only `gc`.")
            .by(&["activity"], |rank: &RankReport, out| if let Some(profile) = &rank.message.profile {
                for (activity, name) in Activity::NAMES.iter().filter(|(it, _)| profile.sampled || *it == Activity::Gc) {
                    out.add(&[name], profile.seconds.get(activity).copied().unwrap_or(0.0));
                }
            }),
        counter("checkpoints_total", "Checkpoints that a rank was seen to save.")
            .of(|rank: &RankReport| sampled(rank).map(|profile| profile.checkpoints.map_or(0, |saves| saves.count))),
        counter("recompiles_total", "Times that a rank compiled a function again.")
            .of(|rank: &RankReport| sampled(rank).map(Profile::recompile_count)),
        gauge("allocator_info", "Always 1. The allocator's backend and its effective configuration.")
            .by(&["backend", "config"], |rank: &RankReport, out| if let Some(backend) = rank.message.allocator.backend.as_ref().filter(|_| rank.fresh) {
                out.add(&[backend, rank.message.allocator.config.as_deref().unwrap_or("")], 1);
            }),
        gauge("allocator_pinned_bytes", "The pool of pinned host memory.")
            .of(|rank: &RankReport| rank.message.allocator.pinned_bytes.filter(|_| rank.fresh)),
        gauge("allocator_allocated_bytes", "GPU memory in live tensors.").of(|pool: &Pool| pool.allocated_bytes),
        gauge("allocator_reserved_bytes", "GPU memory that the pool has taken, used or not.").of(|pool: &Pool| pool.reserved_bytes),
        gauge("allocator_peak_allocated_bytes", "The most that has been in live tensors.").of(|pool: &Pool| pool.peak_allocated_bytes),
        gauge("allocator_inactive_split_bytes", "Free pieces of split blocks, which cannot be given back. Absent where the backend has no such thing.")
            .of(|pool: &Pool| pool.inactive_split_bytes),
        gauge("allocator_oom_largest_free_bytes", "The largest free block at the last OOM.").of(|pool: &Pool| pool.oom_largest_free_bytes),
        counter("allocator_retries_total", "Allocations that failed until the pool's cache was freed.").of(|pool: &Pool| pool.retries),
        counter("allocator_ooms_total", "Allocations that failed for good, caught or not.").of(|pool: &Pool| pool.ooms),
        counter("allocator_device_mallocs_total", "Times the pool took memory from the driver.").of(|pool: &Pool| pool.mallocs),
        counter("allocator_device_frees_total", "Times it gave memory back.").of(|pool: &Pool| pool.frees),
    ]
}
