//! The core trusts a frame to be one that the sampler could have made. A file's is checked first.

use crate::model::cause::{Cause, Class};
use crate::model::frame::Frame;
use crate::model::gpu::{GpuEvent, GpuPoll, MAX_GPUS, MAX_PROCESSES};
use crate::model::host::Pressures;
use crate::model::look::{Look, MAX_LOOKED_RANKS, MAX_MOUNTS, MAX_TASKS, RankLook, TaskLook};
use crate::model::rdma::MAX_PORTS;
use crate::model::tick::{Tick, TracedStall};
use crate::model::time::Monotonic;
use crate::model::training::Received;
use crate::model::workload::{MAX_WORKLOADS, Workload};

/// Three centuries.
const MOST_SECONDS: f64 = 1e10;

fn is_time(seconds: f64) -> bool {
    (0.0..=MOST_SECONDS).contains(&seconds)
}

fn is_share(share: f64) -> bool {
    (0.0..=1.0).contains(&share)
}

/// The times of the latest frame, tick and poll.
#[derive(Default)]
pub struct Checker {
    frame: Monotonic,
    tick: Monotonic,
    poll: Monotonic,
}

impl Checker {
    /// The error says what cannot be so.
    pub fn check(&mut self, frame: &Frame) -> Result<(), &'static str> {
        // A reading can be later than its own frame, but not than the next.
        self.frame = self.frame.max(self.tick).max(self.poll);
        let follows = |latest: &mut Monotonic, at: Monotonic| {
            is_time(at.0) && std::mem::replace(latest, at) <= at
        };
        let event_fits = |event: &GpuEvent| match event {
            GpuEvent::Polled { at, poll } => {
                follows(&mut self.poll, *at)
                    && poll.gpus.len() <= 2 * MAX_GPUS as usize
                    && poll.gpus.iter().all(poll_fits)
                    && poll
                        .calls
                        .values()
                        .all(|(count, seconds)| *count < 1 << 32 && is_time(*seconds))
            }
            _ => true,
        };
        let message_fits = |each: &Received| is_time(each.at.0) && each.message.is_plausible();
        let checks = [
            (is_time(frame.at.monotonic.0) && is_time(frame.at.wall.0), "its time is impossible"),
            (follows(&mut self.frame, frame.at.monotonic), "its time runs backwards"),
            (
                frame
                    .ticks
                    .iter()
                    .all(|tick| follows(&mut self.tick, tick.at.monotonic) && tick_fits(tick)),
                "a reading of the host is impossible",
            ),
            (frame.gpu_events.iter().all(event_fits), "a reading of a GPU is impossible"),
            (
                frame.xids.iter().all(|report| is_time(report.at.0)),
                "the time of an Xid is impossible",
            ),
            (
                frame.troubles.iter().all(|report| is_time(report.at.0)),
                "the time of a kernel message is impossible",
            ),
            (frame.ports.iter().all(|ports| ports.len() <= MAX_PORTS), "it has too many ports"),
            (frame.looks.iter().all(look_fits), "a look at a rank's tasks is impossible"),
            (frame.messages.iter().all(message_fits), "a reporter's message is impossible"),
        ];
        checks.into_iter().try_for_each(|(holds, otherwise)| holds.then_some(()).ok_or(otherwise))
    }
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
    tick.pauses.iter().copied().all(is_time)
        && tick.host.pressure.iter().all(pressure_fits)
        && tick.trace.iter().flat_map(|trace| &trace.stalls).all(stall_fits)
        && tick.workloads.len() <= MAX_WORKLOADS
        && tick.workloads.iter().all(workload_fits)
}

fn look_fits(look: &Look) -> bool {
    let task_fits = |task: &TaskLook| {
        let times = [task.seconds, task.ran, task.queued, task.in_kernel];
        times.map(f64::from).into_iter().all(is_time) && task.sleeps.len() <= 16
    };
    let rank_fits = |rank: &RankLook| {
        let throttling = rank.throttling.iter().flat_map(|each| [each.quota, Some(each.seconds)]);
        let requests = rank.mounts.iter().map(|each| each.request_seconds);
        (rank.tasks.len() <= MAX_TASKS && rank.mounts.len() <= MAX_MOUNTS)
            && rank.tasks.iter().all(task_fits)
            && throttling.chain(requests).chain([rank.disk_seconds]).flatten().all(is_total)
    };
    look.ranks.len() <= MAX_LOOKED_RANKS && look.ranks.iter().all(rank_fits)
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
        && [usage.throttled_seconds, usage.run_delay, usage.kernel_seconds, profile.cpu_quota]
            .into_iter()
            .flatten()
            .all(is_total)
        && profile.devices.len() <= 2 * MAX_GPUS as usize
        && profile.loader.busy.is_none_or(is_share)
        && profile.members.iter().all(|member| member.loader.busy.is_none_or(is_share))
}
