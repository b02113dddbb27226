//! The core trusts a frame to be one that the sampler could have made. A file's is checked first.

use crate::model::cause::{Cause, Class};
use crate::model::frame::Frame;
use crate::model::gpu::{GpuEvent, GpuPoll, MAX_GPUS, MAX_PROCESSES};
use crate::model::host::Pressures;
use crate::model::time::Monotonic;
use crate::model::workload::{MAX_WORKLOADS, Tick, TracedStall, Workload};

/// Three centuries.
const MOST_SECONDS: f64 = 1e10;

fn is_time(seconds: f64) -> bool {
    (0.0..=MOST_SECONDS).contains(&seconds)
}

fn is_share(share: f64) -> bool {
    (0.0..=1.0).contains(&share)
}

/// The error says what cannot be so. `previous` is the time of the frame before.
pub fn check(frame: &Frame, previous: Monotonic) -> Result<(), &'static str> {
    let now = frame.at.monotonic;
    let is_known = |at: Monotonic| is_time(at.0);
    let event_fits = |event: &GpuEvent| match event {
        GpuEvent::Polled { at, poll } => {
            is_known(*at)
                && poll.gpus.len() <= 2 * MAX_GPUS as usize
                && poll.gpus.iter().all(poll_fits)
                && poll.calls.values().all(|(count, seconds)| *count < 1 << 32 && is_time(*seconds))
        }
        _ => true,
    };
    let held_until = frame.maintenance.held_until;
    let checks = [
        (
            is_known(now)
                && is_time(frame.at.wall.0)
                && held_until.is_none_or(|at| at.0.is_finite()),
            "its time is impossible",
        ),
        (now >= previous, "its time runs backwards"),
        (frame.ticks.iter().all(|tick| tick_fits(tick)), "a reading of the host is impossible"),
        (frame.gpu_events.iter().all(event_fits), "a reading of a GPU is impossible"),
        (frame.xids.iter().all(|report| is_known(report.at)), "the time of an Xid is impossible"),
        (
            frame.messages.iter().all(|each| is_known(each.at) && each.message.is_plausible()),
            "a reporter's message is impossible",
        ),
    ];
    checks.into_iter().try_for_each(|(holds, otherwise)| holds.then_some(()).ok_or(otherwise))
}

fn poll_fits(gpu: &GpuPoll) -> bool {
    let lists = [&gpu.compute, &gpu.graphics].into_iter().flatten().flatten();
    gpu.index < MAX_GPUS
        && gpu.busy.is_none_or(|busy| is_share(busy.mean))
        && lists.map(Vec::len).all(|length| length <= MAX_PROCESSES)
        && gpu
            .measures
            .iter()
            .all(|(measure, reading)| reading.iter().all(|value| measure.check(*value).is_ok()))
}

fn tick_fits(tick: &Tick) -> bool {
    let stall_fits = |stall: &TracedStall| {
        is_stall(stall.cause) && is_time(stall.start.0) && is_time(stall.seconds)
    };
    is_time(tick.at.monotonic.0)
        && tick.pauses.iter().copied().all(is_time)
        && tick.host.pressure.iter().all(pressure_fits)
        && tick.trace.iter().flat_map(|trace| &trace.stalls).all(stall_fits)
        && tick.workloads.len() <= MAX_WORKLOADS
        && tick.workloads.iter().all(workload_fits)
}

fn is_stall(cause: Cause) -> bool {
    matches!(cause.row().class, Class::Stall(_))
}

/// The kernel counts these in 64 bits of microseconds, and anything that fits there can be read.
fn is_total(seconds: f64) -> bool {
    (0.0..=u64::MAX as f64).contains(&seconds)
}

fn pressure_fits(pressures: &Pressures) -> bool {
    pressures.totals().filter_map(|(.., seconds)| seconds).all(is_total)
}

fn workload_fits(workload: &Workload) -> bool {
    let (usage, profile) = (&workload.usage, &workload.profile);
    usage.pressure.iter().all(pressure_fits)
        && [usage.throttled_seconds, usage.run_delay, profile.cpu_quota]
            .into_iter()
            .flatten()
            .all(is_total)
        && profile.loader.busy.is_none_or(is_share)
}
