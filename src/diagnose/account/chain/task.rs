//! One task's window, as shares of it, with each wait put down to a cause.
//!
//! The shares are the task's own. Counters of its cgroup and of the node only name them.

use crate::diagnose::account::stalls::{Loss, Losses};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::look::{MountLook, RankLook, Role, Sleep, TaskLook, Throttling};

/// Any busy task waits this share of the time for a CPU. It is scheduling, not a stall.
const QUEUE_FLOOR: f64 = 0.05;
/// Throttled time is booked up to a period late, which must not pass for contention.
const THROTTLING_SLACK: f64 = 0.1;
/// A job that uses up its quota this often would get no more done with no rival at all.
const BOUND_BY_QUOTA: f64 = 0.5;
/// Storage that had work for less than this part of a wait cannot be what was waited for.
const LEAST_WORK: f64 = 0.3;
const LEAST_PRESSURE: f64 = 0.01;
/// A task that was seen for less than this part of its rank's window counts as idle for the rest.
const WHOLE_WINDOW: f64 = 0.75;

/// What is known around one rank's tasks.
pub struct Setting<'a> {
    pub look: &'a RankLook,
    /// The length of the look.
    pub seconds: f64,
    pub losses: &'a Losses,
    /// Its workload's.
    pub loss: &'a Loss,
    pub has_pressure: bool,
    pub is_at_memory_limit: bool,
    /// Nothing outside its run can have had the workload's memory stalls.
    pub owns_memory_stalls: bool,
}

/// What a task lost, by how sure that is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waits {
    pub stalls: SecondsByCause,
    /// It did wait, and this is one of the things that it may have waited for.
    pub suspects: SecondsByCause,
    /// Nothing points to it, but it would not have been seen.
    pub doubts: SecondsByCause,
    /// It stalled for this long, and no cause can be blamed.
    pub unnamed: f64,
}

#[derive(Clone, Debug)]
pub struct TaskTime {
    pub id: u32,
    pub role: Role,
    pub is_writing: bool,
    pub samples: u32,
    /// Running, or waiting for a CPU.
    pub runnable: f64,
    sleeps: Vec<(Sleep, f64)>,
    pub waits: Waits,
}

impl TaskTime {
    /// `sleeps` are its latest samples that found it asleep, which may be of an earlier window.
    pub fn new(task: &TaskLook, sleeps: &[(Sleep, u32)], setting: &Setting<'_>) -> Self {
        let seconds = f64::from(task.seconds).max(setting.seconds * WHOLE_WINDOW);
        let share = |part: f32| (f64::from(part) / seconds).min(1.0);
        // Whatever a task was waiting for when the machine stopped, it seems to have waited on.
        let paused = setting.share_of(Cause::MachinePause);
        let runnable = (share(task.ran) + share(task.queued)).min(1.0);
        let asleep = (share(task.seconds) - runnable - paused).max(0.0);
        let samples: f64 = sleeps.iter().map(|(_, count)| f64::from(*count)).sum();
        let part =
            |(sleep, count): &(Sleep, u32)| (*sleep, asleep * f64::from(*count) / samples.max(1.0));
        let mut time = Self {
            id: task.id,
            // A fork that writes is saving and not loading, so it counts as any other child does.
            role: match task.role {
                Role::Forked if task.is_writing => Role::Program,
                role => role,
            },
            is_writing: task.is_writing,
            samples: task.samples,
            runnable,
            sleeps: sleeps.iter().map(part).collect(),
            waits: Waits::default(),
        };
        time.name_queueing(
            (share(task.queued) - paused).max(0.0),
            setting.look.throttling,
            setting,
        );
        time.name_kernel_time(share(task.in_kernel), task, setting);
        time.name_blocked_time(task, setting);
        time
    }

    pub fn asleep_in(&self, kinds: &[Sleep]) -> f64 {
        self.sleeps.iter().filter(|(sleep, _)| kinds.contains(sleep)).map(|(_, share)| share).sum()
    }

    /// Asleep for a reason that is not its own choice.
    pub fn blocked(&self) -> f64 {
        self.sleeps.iter().filter(|(sleep, _)| sleep.is_stall()).map(|(_, share)| share).sum()
    }

    fn name_queueing(
        &mut self,
        queued: f64,
        throttling: Option<Throttling>,
        setting: &Setting<'_>,
    ) {
        let Some(Throttling { periods, throttled_periods, seconds, .. }) = throttling else {
            self.waits.unnamed += queued;
            self.waits.suspects[Cause::CpuLimit] = queued;
            self.waits.suspects[Cause::CpuContention] = queued;
            return;
        };
        let often = throttled_periods as f64 / periods.max(throttled_periods).max(1) as f64;
        let by_periods = if often >= BOUND_BY_QUOTA { queued } else { queued * often };
        let limited = by_periods.max(seconds / setting.seconds).min(queued);
        self.waits.stalls[Cause::CpuLimit] = limited;
        if queued - limited > QUEUE_FLOOR + if limited > 0.0 { THROTTLING_SLACK } else { 0.0 } {
            self.waits.stalls[Cause::CpuContention] = queued - limited;
        }
    }

    /// A task compacts and reclaims memory on its own CPU, so it never looks asleep meanwhile.
    fn name_kernel_time(&mut self, in_kernel: f64, task: &TaskLook, setting: &Setting<'_>) {
        let Setting { losses, .. } = setting;
        if let Some(traced) = losses.by_thread.get(&task.id) {
            self.waits.stalls += traced.seconds.times(1.0 / losses.window);
        }
        let untraced = [
            (Cause::Compaction, !losses.is_traced && losses.node_counts.compactions > 0.0),
            (Cause::Reclaim, !losses.is_traced && losses.node_counts.reclaims > 0.0),
            (Cause::MemoryLimit, setting.is_at_memory_limit),
            (Cause::Swap, task.faults_with_swap > 0),
        ];
        let possible =
            untraced.iter().filter(|(_, is_possible)| *is_possible).map(|(cause, _)| *cause);
        self.waits.doubts += possible.clone().map(|cause| (cause, in_kernel)).collect();
        let pressure: SecondsByCause =
            possible.map(|cause| (cause, setting.share_of(cause))).collect();
        let untimed =
            in_kernel - self.waits.stalls[Cause::Compaction] - self.waits.stalls[Cause::Reclaim];
        match setting.owns_memory_stalls {
            true => self.waits.stalls += pressure.within(untimed),
            false => {
                self.waits.suspects += pressure.within(untimed);
                self.waits.unnamed += pressure.within(untimed).total();
            }
        }
    }

    fn name_blocked_time(&mut self, task: &TaskLook, setting: &Setting<'_>) {
        use Sleep::*;
        let [mut disk, remote, mut file, mut fault, limit, kernel, mut blocked, hidden] =
            [Disk, Remote, File, Fault, MemoryLimit, Kernel, Blocked, Hidden]
                .map(|sleep| self.asleep_in(&[sleep]));
        let waits = &mut self.waits;
        waits.stalls[Cause::NetworkStorage] += remote;
        waits.stalls[Cause::MemoryLimit] += limit;

        // Each of its faults can be from swap only if the node read a page from there.
        let swapped = (setting.losses.node_counts.swapped_in_pages
            / f64::from(task.faults_with_swap))
        .min(1.0);
        if task.faults_with_swap > 0 {
            waits.stalls[Cause::Swap] += (fault + blocked) * swapped;
            (fault, blocked) = (fault * (1.0 - swapped), blocked * (1.0 - swapped));
        }
        // A limit that is too tight makes a job read again what it has just dropped.
        if setting.is_at_memory_limit {
            let waited = disk + file + fault + blocked;
            let limited = (setting.share_of(Cause::MemoryLimit) - limit).clamp(0.0, waited);
            waits.stalls[Cause::MemoryLimit] += limited;
            waits.suspects[Cause::MemoryLimit] += if setting.has_pressure { 0.0 } else { waited };
            let rest = if waited > 0.0 { 1.0 - limited / waited } else { 0.0 };
            [disk, file, fault, blocked] = [disk, file, fault, blocked].map(|share| share * rest);
        }
        waits.stalls[Cause::DiskIo] += disk;
        for (sleep, share) in [(File, file), (Fault, fault), (Blocked, blocked)] {
            waits.place(sleep, share, task.ran == 0.0, setting);
        }

        // A lock may be held by a task that waits for storage, and FUSE's waits look like any sleep.
        waits.unnamed += kernel;
        waits.doubts[Cause::DiskIo] += kernel;
        if !setting.look.mounts.is_empty() {
            waits.doubts[Cause::NetworkStorage] += kernel + hidden;
        }
    }
}

impl Waits {
    /// A wait that shows no mount is blamed on one kind of storage only if the other is excluded.
    fn place(&mut self, sleep: Sleep, share: f64, is_stuck: bool, setting: &Setting<'_>) {
        let Setting { look, loss, .. } = setting;
        let is_enough = |seconds: f64| seconds >= share * setting.seconds * LEAST_WORK;
        let works =
            |each: &MountLook| each.samples > 0 || each.request_seconds.is_some_and(is_enough);
        let remote_works = look.mounts.iter().any(works);
        // NFS counts a request when it ends, so an outage looks like no work at all.
        let may_be_remote = remote_works
            || look.mounts.iter().any(|each| each.request_seconds.is_none() || is_stuck);
        let disk_works = look.disk_seconds.is_none_or(is_enough);
        let may_be_disk = match sleep {
            Sleep::Blocked => {
                disk_works && (!setting.has_pressure || loss.seconds[Cause::DiskIo] > 0.0)
            }
            Sleep::Fault if remote_works && !is_stuck => disk_works && loss.read_bytes > 0.0,
            _ => disk_works,
        };
        // A task that shows only as blocked may wait for a lock or a limit too, so ruling out the
        // network is not enough to blame the disk.
        let is_bare = sleep == Sleep::Blocked;
        let is_in_doubt = is_bare && setting.is_at_memory_limit && !setting.has_pressure;
        let disk_is_shown = !is_bare || look.disk_seconds.is_some() || setting.has_pressure;
        let by_mapping =
            look.maps_remote_data.filter(|_| sleep == Sleep::Fault && may_be_disk && may_be_remote);
        match by_mapping.map_or((may_be_disk, may_be_remote), |is_remote| (!is_remote, is_remote)) {
            (true, false) if disk_is_shown && !is_in_doubt => self.stalls[Cause::DiskIo] += share,
            (false, true) if (remote_works || !is_bare) && !is_in_doubt => {
                self.stalls[Cause::NetworkStorage] += share
            }
            _ => {
                self.unnamed += share;
                self.suspects[Cause::DiskIo] += if may_be_disk { share } else { 0.0 };
                self.suspects[Cause::NetworkStorage] += if may_be_remote { share } else { 0.0 };
            }
        }
    }

    /// The most that each cause can have taken.
    pub fn bound(&self) -> SecondsByCause {
        let mut all = self.stalls;
        all += self.suspects;
        all += self.doubts;
        all
    }
}

impl Setting<'_> {
    /// The shares of the window that the workload's cgroup lost, other than to a pause.
    pub fn shares(&self) -> SecondsByCause {
        let own = Cause::stalls().filter(|cause| *cause != Cause::MachinePause);
        own.map(|cause| (cause, self.share_of(cause))).collect()
    }

    /// The most that a task which was not looked at can have lost. A cgroup's pressure is an
    /// average over its tasks, so any at all may be the whole of one's time.
    pub fn most_unseen(&self) -> SecondsByCause {
        let is_possible = |cause: &Cause| match cause {
            Cause::NetworkStorage => !self.look.mounts.is_empty(),
            _ => !self.has_pressure || self.share_of(*cause) >= LEAST_PRESSURE,
        };
        Cause::stalls().filter(is_possible).map(|cause| (cause, 1.0)).collect()
    }

    /// The share of the window that the workload's cgroup lost to a cause.
    fn share_of(&self, cause: Cause) -> f64 {
        self.loss.blamable()[cause] / self.losses.window
    }
}
