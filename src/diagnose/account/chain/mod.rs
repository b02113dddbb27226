//! Each rank's chain of waits: what it, and the tasks that it waited for, were stalled by.

mod follow;
mod helpers;
mod task;

use std::collections::BTreeMap;

pub use self::follow::Chain;
use self::follow::{Known, timed};
use self::helpers::{Helpers, SATURATED};
use self::task::{Setting, TaskTime};
use super::phases::STILL;
use super::stalls::{Loss, Losses};
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::look::{Look, RankLook, Sleep, TaskLook};
use crate::model::measure::Measure;
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::workload::Member;

/// A look that covers this much of an interval stands for all of it.
const COVERING: f64 = 0.7;
/// A look can miss its frame, and the one before then stands in for it.
const LATE_SECONDS: f64 = 1.5;
/// A limit's counter moves as a stall begins, which can be some windows before it ends.
const AT_LIMIT_SECONDS: f64 = 3.0;
/// A rank whose GPU has stood still for longer may have finished.
const WORKING_SECONDS: f64 = 8.0;
/// The kernel time outside a run that is too little to hold its workload's memory stalls: as a
/// part of those stalls, and of the window.
const OUTSIDE: (f64, f64) = (0.25, 0.03);

#[derive(Default)]
struct Followed {
    look: RankLook,
    looked_at: Monotonic,
    /// An interval has had this look, so the next one replaces it.
    is_used: bool,
    hit_limit_at: Option<Monotonic>,
    worked_at: Option<Monotonic>,
    /// By thread: the last look's samples, for when this one's all missed a short sleep.
    sleeps: BTreeMap<u32, Vec<(Sleep, u32)>>,
    helpers: Helpers,
}

/// By the rank's pid.
#[derive(Default)]
pub struct Chains(BTreeMap<u32, Followed>);

impl Chains {
    pub fn absorb(&mut self, looks: &[Look], now: Monotonic) {
        for look in looks.iter().flat_map(|look| &look.ranks) {
            let followed = self.0.entry(look.pid).or_default();
            match std::mem::take(&mut followed.is_used) || followed.look.tasks.is_empty() {
                true => followed.look.clone_from(look),
                false => followed.look.extend(look),
            }
            followed.looked_at = now;
            followed.hit_limit_at = look.hit_memory_limit.then_some(now).or(followed.hit_limit_at);
        }
    }

    /// Every rank's chain in one interval. `reported` gives a rank's seconds of loader wait.
    pub fn follow(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        losses: &Losses,
        reported: impl Fn(&Run, u32) -> Option<f64>,
    ) -> BTreeMap<u32, Chain> {
        let now = snapshot.at.monotonic;
        self.0.retain(|_, followed| !followed.is_used || now - followed.looked_at <= LATE_SECONDS);
        let (mut chains, nothing) = (BTreeMap::new(), Loss::default());
        for run in snapshot.runs.iter().filter(|_| losses.window > 0.0) {
            let loss = losses.workloads.get(&run.workload.id).unwrap_or(&nothing);
            let owns_memory_stalls = self.owns_memory_stalls(run, loss, losses.window);
            for member in &run.workload.profile.members {
                let loaders =
                    ranks.get(member.pid).map_or(&[][..], |rank| &rank.latest.message.loaders);
                let reports_workers = loaders.iter().any(|loader| loader.workers > Some(0));
                let reported = reported(run, member.pid);
                let around = Around { snapshot, run, losses, loss, reported, reports_workers };
                let looked = self
                    .0
                    .get_mut(&member.pid)
                    .and_then(|it| it.follow(&around, owns_memory_stalls));
                let mut chain = looked.unwrap_or_else(|| around.unexamined(member));
                chain.waits.stalls[Cause::MachinePause] = loss.seconds[Cause::MachinePause];
                chain.waits.doubts[Cause::MachinePause] = 0.0;
                chains.insert(member.pid, chain);
            }
        }
        self.0.values_mut().for_each(|followed| followed.is_used = true);
        chains
    }

    /// Without eBPF only the cgroup's total is known, and whoever stalled spent it in the kernel.
    fn owns_memory_stalls(&self, run: &Run, loss: &Loss, window: f64) -> bool {
        let tasks = run.pids().filter_map(|pid| self.0.get(&pid)).flat_map(|it| &it.look.tasks);
        let own: f64 = tasks.map(|task| f64::from(task.in_kernel / task.seconds.max(1e-3))).sum();
        let causes = [Cause::Compaction, Cause::Reclaim, Cause::MemoryLimit, Cause::Swap];
        let stalled: f64 = causes.iter().map(|cause| loss.seconds[*cause]).sum();
        loss.kernel_seconds
            .is_some_and(|all| all - own * window <= stalled * OUTSIDE.0 + window * OUTSIDE.1)
    }
}

/// What is known of one rank without a look at its tasks.
struct Around<'a> {
    snapshot: &'a Snapshot,
    run: &'a Run,
    losses: &'a Losses,
    loss: &'a Loss,
    reported: Option<f64>,
    reports_workers: bool,
}

impl Around<'_> {
    /// Only eBPF and the reporter can tell of the rank itself. Its cgroup's stalls are suspects.
    fn unexamined(&self, member: &Member) -> Chain {
        let Self { losses, reported, .. } = *self;
        let traced = |id: &u32| Some(losses.by_thread.get(id)?.seconds);
        let mut theirs = SecondsByCause::default();
        member.workers.iter().filter_map(traced).for_each(|seconds| theirs.raise_to(seconds));
        let theirs = theirs.within(reported.unwrap_or(0.0));
        let workers = member.workers.iter().filter(|_| theirs.total() > 0.0);
        let saturated = self.run.workload.profile.loader.busy.filter(|busy| *busy >= SATURATED);
        let mut chain = Chain {
            input: reported.or(saturated.map(|busy| busy * losses.window)).unwrap_or(0.0),
            timed: timed(workers.copied().chain([member.pid]), losses),
            ..Chain::default()
        };
        chain.waits.stalls = traced(&member.pid).unwrap_or_default();
        chain.waits.stalls += theirs;
        chain.waits.suspects = self.loss.blamable();
        chain.waits.suspects[Cause::MachinePause] = 0.0;
        chain
    }
}

impl Followed {
    fn follow(&mut self, around: &Around<'_>, owns_memory_stalls: bool) -> Option<Chain> {
        let Around { snapshot, run, losses, loss, reported, .. } = *around;
        let (look, now) = (&self.look, snapshot.at.monotonic);
        let seconds = Some(f64::from(look.main()?.seconds)).filter(|seconds| *seconds > 0.0)?;
        let hit_limit = look.hit_memory_limit
            || self.hit_limit_at.is_some_and(|at| now - at <= AT_LIMIT_SECONDS);
        let setting = Setting {
            look,
            seconds,
            losses,
            loss,
            has_pressure: run.workload.usage.pressure.is_some(),
            is_at_memory_limit: hit_limit && !loss.recycles_cache,
            owns_memory_stalls,
        };
        let sampled = look.tasks.iter().map(|task| (task.id, task.sleeps.clone())).collect();
        let earlier = std::mem::replace(&mut self.sleeps, sampled);
        let time = |task: &TaskLook| {
            let stand_in = earlier.get(&task.id).filter(|_| task.sleeps.is_empty());
            TaskTime::new(task, stand_in.unwrap_or(&task.sleeps), &setting)
        };
        let tasks: Vec<TaskTime> = look.tasks.iter().map(time).collect();
        self.helpers.note(&tasks, 1.0 - loss.seconds[Cause::MachinePause] / losses.window);

        let gpus = || snapshot.gpus.devices.iter().filter(|gpu| gpu.has_process(look.pid));
        if gpus().any(|gpu| gpu.get(Measure::Utilization) > Some(STILL)) {
            self.worked_at = Some(now);
        }
        let is_examined = seconds >= losses.window * COVERING;
        let covered = if is_examined { losses.window } else { seconds };
        let known = Known {
            reported: reported.map(|seconds| seconds / losses.window),
            reports_workers: around.reports_workers,
            gpu_works: self.worked_at.is_some_and(|at| now - at <= WORKING_SECONDS),
            shares_gpu: gpus()
                .flat_map(|gpu| gpu.compute_processes())
                .any(|other| !run.has(other.pid)),
        };
        let main = tasks.iter().find(|task| task.id == look.pid)?;
        let chain = Chain::follow(main, &tasks, &self.helpers, &known, &setting, covered);
        Some(Chain { is_examined, input: reported.unwrap_or(chain.input), ..chain })
    }
}
