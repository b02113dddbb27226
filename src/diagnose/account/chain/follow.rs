//! Follows one rank's wait from its main thread to the task that really stalled.

use std::collections::BTreeMap;

use super::helpers::{Helpers, busy};
use super::task::{Setting, TaskTime, Waits};
use crate::diagnose::account::stalls::Losses;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Waiter;
use crate::model::look::{MountLook, RemoteMount, Role, Sleep};
use crate::model::tick::TracedSummary;

/// A main thread that runs less than this beside a working GPU is not what drives it.
const DORMANT: f64 = 0.001;
/// Less than this is what two ways of timing one wait differ by.
const LEAST_WAIT: f64 = 0.03;
const AT_REST: [Sleep; 6] =
    [Sleep::Lock, Sleep::Queue, Sleep::Child, Sleep::Timer, Sleep::Event, Sleep::Hidden];
/// Those in which it may be waiting for another task.
const AWAITING: [Sleep; 4] = [Sleep::Lock, Sleep::Queue, Sleep::Child, Sleep::Hidden];

/// What one rank waited for in one interval, in seconds.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// Its tasks were looked at for most of the interval.
    pub is_examined: bool,
    /// The kernel did not show where they sleep.
    pub is_hidden: bool,
    pub waits: Waits,
    /// The rank's own wait for a CPU. It may have been spinning for its GPU, and lost nothing.
    pub queueing: SecondsByCause,
    pub runnable: f64,
    /// For how long it waited for tasks that could not keep up.
    pub awaiting_helpers: f64,
    /// Its whole wait for a batch, with the stalls that emptied the queue.
    pub input: f64,
    /// Whether any of its tasks did anything.
    pub activity: f64,
    /// The most that any of its tasks waited for a remote mount, whether or not the rank did.
    pub remote: f64,
    pub timed: BTreeMap<Cause, TracedSummary>,
    /// The role of the tasks that it waited for, and their part of the stalls.
    pub helpers: Option<(Role, SecondsByCause)>,
    pub mount: Option<RemoteMount>,
    pub quota: Option<f64>,
}

/// What else is known of the rank.
pub struct Known {
    /// The share of the time that its reporter says it waited for a batch.
    pub reported: Option<f64>,
    /// Its reporter knows of a loader with workers.
    pub reports_workers: bool,
    /// Its GPU has worked in the last few seconds.
    pub gpu_works: bool,
    pub shares_gpu: bool,
}

impl Chain {
    /// `seconds` is the time that the tasks' shares stand for.
    pub fn follow(
        main: &TaskTime,
        tasks: &[TaskTime],
        helpers: &Helpers,
        known: &Known,
        setting: &Setting<'_>,
        seconds: f64,
    ) -> Self {
        let of_role = |role| tasks.iter().filter(move |task| task.role == role);
        let autograd = of_role(Role::Autograd).max_by(|a, b| busy(a).total_cmp(&busy(b)));
        let in_backward = autograd.map_or(0.0, busy).min(main.asleep_in(&AT_REST));
        let resting = |kinds: &[Sleep]| (main.asleep_in(kinds) - in_backward).max(0.0);
        let is_dormant = main.runnable < DORMANT;
        let is_training = known.gpu_works && !(is_dormant && known.shares_gpu);
        let has_loader = of_role(Role::Loader).next().is_some();
        // A task with no known part is as likely to be saving or uploading in the background.
        let may_feed_it = is_training && !has_loader;
        let awaiting = |role| match role {
            // As under Ray, where the main thread only serves requests.
            Role::Loader if is_training && is_dormant => resting(&AT_REST),
            Role::Thread if is_training && is_dormant => resting(&AT_REST),
            Role::Loader => resting(&AWAITING),
            Role::Forked if may_feed_it => resting(&[Sleep::Lock, Sleep::Queue, Sleep::Child]),
            Role::Thread if may_feed_it => resting(&[Sleep::Lock]),
            Role::Forked | Role::Program => resting(&[Sleep::Child]),
            _ => 0.0,
        };

        let mut own = main.waits;
        if let Some(autograd) = autograd {
            own.add(&autograd.waits, in_backward);
        }
        let is_saver =
            |task: &TaskTime| task.role == Role::Thread && task.is_writing && !is_dormant;
        let (followed, waited) =
            awaited(tasks, helpers, known, awaiting, is_saver, resting(&AT_REST));
        let (mut waits, queueing) = own.without_queueing();
        let theirs = Waits::mean(&followed);
        waits.add(&theirs, waited);
        let is_on_chain = |task: &&TaskTime| {
            task.role <= Role::Autograd || followed.iter().any(|other| other.id == task.id)
        };
        for task in tasks.iter().filter(|task| !is_on_chain(task)) {
            let mut stalled = task.waits.stalls;
            stalled += task.waits.suspects;
            let could_wait = awaiting(task.role).max(resting(&AWAITING));
            waits.suspects.raise_to(stalled.each_within(could_wait));
            waits.doubts.raise_to(task.waits.bound());
        }
        // It waited for something that was not found, such as a thread that lived for one batch.
        let lost_track =
            if setting.look.knows_children { resting(&AWAITING) } else { resting(&AT_REST) };
        if followed.is_empty() {
            waits.suspects.raise_to(setting.shares().each_within(lost_track));
            waits.doubts.raise_to(setting.most_unseen().each_within(lost_track));
        }

        let role = followed.first().map(|task| task.role);
        // Only a loader's own work is `input`: a busy child may as well be compiling.
        let inferred = (role == Some(Role::Loader))
            .then(|| waits.stalls.total() + waited - theirs.stalls.total().min(waited));
        let has_share = |share: &f64| *share > 0.0;
        Self {
            is_examined: true,
            is_hidden: has_share(&main.asleep_in(&[Sleep::Hidden, Sleep::Blocked])),
            waits: waits.times(seconds),
            queueing: queueing.times(seconds),
            runnable: (main.runnable + in_backward) * seconds,
            awaiting_helpers: waited * seconds,
            input: known.reported.or(inferred).unwrap_or(0.0) * seconds,
            activity: tasks.iter().map(busy).fold(0.0, f64::max) * seconds,
            remote: seconds
                * tasks
                    .iter()
                    .map(|task| task.waits.stalls[Cause::NetworkStorage])
                    .fold(0.0, f64::max),
            timed: timed(tasks.iter().filter(is_on_chain).map(|task| task.id), setting.losses),
            helpers: role.map(|role| (role, theirs.stalls.within(waited).times(seconds))),
            mount: named_mount(&setting.look.mounts, tasks),
            quota: setting.look.throttling.and_then(|throttling| throttling.quota),
        }
    }

    pub fn waiter(&self, cause: Cause) -> Waiter {
        let all = self.waits.stalls[cause] + self.queueing[cause];
        let helpers = self.helpers.filter(|(_, theirs)| theirs[cause] >= all / 2.0);
        Waiter {
            role: helpers.map_or(Role::Main, |(role, _)| role),
            mount: self.mount.clone().filter(|_| cause == Cause::NetworkStorage),
            quota: self.quota,
        }
    }

    /// All its stalls, whether or not its GPU felt them.
    pub fn stalls(&self) -> SecondsByCause {
        let mut all = self.waits.stalls;
        all += self.queueing;
        all
    }
}

/// The tasks that the rank waits for, and the share of the time that it does.
fn awaited<'a>(
    tasks: &'a [TaskTime],
    helpers: &Helpers,
    known: &Known,
    awaiting: impl Fn(Role) -> f64,
    is_saver: impl Fn(&TaskTime) -> bool,
    at_rest: f64,
) -> (Vec<&'a TaskTime>, f64) {
    let is_named = tasks.iter().any(|task| task.role == Role::Loader);
    let is_loader =
        |role| role == Role::Loader || (role == Role::Forked && known.reports_workers && !is_named);
    let candidates = |role| match known.reported {
        // The reporter has timed the wait, so the workers need not prove that there was one.
        Some(share) if is_loader(role) => {
            let bottleneck =
                Some(helpers.bottleneck(tasks, role)).filter(|found| !found.is_empty());
            (bottleneck.unwrap_or_else(|| helpers.active(tasks, role)), share.min(at_rest))
        }
        // That wait was for no other process, though a loader may hand its reads to threads.
        Some(share) if role != Role::Thread => {
            (helpers.bottleneck(tasks, role), awaiting(role) - share)
        }
        _ => (helpers.bottleneck(tasks, role), awaiting(role)),
    };
    let mut each =
        [Role::Loader, Role::Forked, Role::Thread, Role::Program].into_iter().map(|role| {
            let (mut found, share) = candidates(role);
            found.retain(|task| !is_saver(task));
            (found, share)
        });
    each.find(|(found, share)| !found.is_empty() && *share > LEAST_WAIT).unwrap_or_default()
}

pub fn timed(
    threads: impl Iterator<Item = u32>,
    losses: &Losses,
) -> BTreeMap<Cause, TracedSummary> {
    let mut all = BTreeMap::<Cause, TracedSummary>::new();
    for (cause, one) in
        threads.filter_map(|id| losses.by_thread.get(&id)).flat_map(|loss| &loss.timed)
    {
        all.entry(*cause).or_default().merge(one);
    }
    all
}

/// The one that a task was seen to wait for, or else the only one that can have had work.
fn named_mount(mounts: &[MountLook], tasks: &[TaskTime]) -> Option<RemoteMount> {
    let seen = mounts.iter().filter(|each| each.samples > 0).max_by_key(|each| each.samples);
    let mut working =
        mounts.iter().filter(|each| mounts.len() == 1 || each.request_seconds != Some(0.0));
    // A wait that showed its kind of mount has been matched to one if it could be.
    let showed_kind = tasks.iter().any(|task| task.asleep_in(&[Sleep::Remote]) > 0.0);
    let only = working.next().filter(|_| working.next().is_none() && !showed_kind);
    Some(seen.or(only)?.mount.clone())
}

impl Waits {
    /// Another task's waits, for no longer than this one waited for it.
    fn add(&mut self, other: &Self, waited: f64) {
        self.stalls += other.stalls.within(waited);
        self.suspects += other.suspects.each_within(waited);
        self.doubts += other.doubts.each_within(waited);
        self.unnamed += other.unnamed.min(waited);
    }

    fn mean(tasks: &[&TaskTime]) -> Self {
        let mut sum = Self::default();
        tasks.iter().for_each(|task| sum.add(&task.waits, f64::INFINITY));
        sum.times(1.0 / tasks.len().max(1) as f64)
    }

    fn times(self, factor: f64) -> Self {
        let [stalls, suspects, doubts] =
            [self.stalls, self.suspects, self.doubts].map(|each| each.times(factor));
        Self { stalls, suspects, doubts, unnamed: self.unnamed * factor }
    }

    fn without_queueing(mut self) -> (Self, SecondsByCause) {
        let take = |cause| (cause, std::mem::take(&mut self.stalls[cause]));
        let queueing = [Cause::CpuLimit, Cause::CpuContention].map(take).into_iter().collect();
        (self, queueing)
    }
}
