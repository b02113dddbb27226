//! How hard each rank has worked since it began, for comparing it with its peers on other nodes.

use std::collections::BTreeMap;

use super::trail::Trail;
use crate::diagnose::account::effort::spins;
use crate::diagnose::account::interval::{GpuInterval, Interval};
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::answer::HISTORY_SECONDS;
use crate::model::cause::Cause;
use crate::model::gpu::{self, Gpu};
use crate::model::imbalance::RankName;
use crate::model::measure::Measure;
use crate::model::part::MOST_RANKS;
use crate::model::run::Run;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;
use crate::model::work::{FIELDS, Field, Sign, Work};
use crate::model::workload::WorkloadId;

const MOST_TRAILS: usize = 2 * MOST_RANKS;
/// A GPU that is this busy has begun its work.
const WORKING: f64 = 0.2;
/// A GPU that idles or spins draws about this share of its power limit.
const IDLE_POWER: f64 = 0.18;
/// One that draws this share is held to a low clock by its cap, which is normal.
const CAPPED: f64 = 0.9;

pub struct RankTrail {
    pub name: RankName,
    pub world_size: Option<u32>,
    pub stage: Option<u64>,
    pub is_sampled: bool,
    pub memory: Option<u64>,
    pub trail: Trail<FIELDS>,
    /// As it was at first, so that a new limit does not change the scale.
    power_limit: Option<f64>,
}

#[derive(Default)]
pub struct WorkLog(BTreeMap<(WorkloadId, u32, Option<u32>), RankTrail>);

/// A helper beside the training, such as an evaluator, waits for nobody and must not count.
pub fn main_run<'a>(snapshot: &'a Snapshot, workload: &WorkloadId) -> Option<&'a Run> {
    let size = |run: &&Run| {
        let world_size = run.workload.profile.members.first().and_then(|it| it.peering.world_size);
        (world_size > Some(1), run.pids().count(), std::cmp::Reverse(run.id()))
    };
    snapshot.teams.iter().filter(|run| run.workload.id == *workload).max_by_key(size)
}

impl WorkLog {
    pub fn record(&mut self, snapshot: &Snapshot, ranks: &Ranks, interval: &Interval) {
        let now = snapshot.at.monotonic;
        let has_stepped = |pid| ranks.get(pid).is_some_and(|rank| rank.under_way.is_some());
        for part in &interval.gpus {
            let gpu = snapshot.gpus.devices.iter().find(|gpu| gpu.index == part.gpu);
            let (Some(id), Some(pid), Some(gpu)) = (&part.workload, part.pid, gpu) else {
                continue;
            };
            let has_begun = part.busy > part.observed * WORKING;
            let place = (id.clone(), pid, Some(gpu.index));
            if let Some(own) = self.follow(snapshot, ranks, place, has_begun, interval.seconds) {
                own.memory =
                    gpu.compute_processes().find(|it| it.pid == pid).and_then(|it| it.memory);
                own.power_limit = own.power_limit.or(gpu.get(Measure::PowerLimit));
                let work = on_gpu(part, gpu, own.power_limit);
                own.trail.push(now - interval.seconds, now, work.0);
            }
        }
        for waits in &interval.waits {
            let (id, pid) = (&waits.workload, waits.pid);
            let is_read = |gpu: &Gpu| gpu.has_process(pid) && gpu.observed_seconds > 0.0;
            if snapshot.gpus.devices.iter().any(is_read) {
                continue;
            }
            let place = (id.clone(), pid, None);
            if let Some(own) =
                self.follow(snapshot, ranks, place, has_stepped(pid), interval.seconds)
            {
                let mut work = Work::default();
                work[Field::Observed] = interval.seconds as f32;
                work[Field::InCollective] = waits.seconds[Cause::Peers] as f32;
                own.trail.push(now - interval.seconds, now, work.0);
            }
        }
        for change in &interval.amendments {
            let Some((id, pid)) = change.after.workload.clone().zip(change.after.pid) else {
                continue;
            };
            if let Some(own) = self.0.get_mut(&(id, pid, Some(change.after.gpu))) {
                own.trail.amend(change.end, (times(&change.after) - times(&change.before)).0);
            }
        }
        self.0.retain(|_, own| now - own.trail.end() < HISTORY_SECONDS);
    }

    fn follow(
        &mut self,
        snapshot: &Snapshot,
        ranks: &Ranks,
        place: (WorkloadId, u32, Option<u32>),
        has_begun: bool,
        seconds: f64,
    ) -> Option<&mut RankTrail> {
        let (now, pid, gpu) = (snapshot.at.monotonic, place.1, place.2);
        let members = &main_run(snapshot, &place.0)?.workload.profile.members;
        let peering = members.iter().find(|member| member.pid == pid)?.peering;
        if !(self.0.contains_key(&place) || (has_begun && self.make_room(now))) {
            return None;
        }
        let own = self.0.entry(place).or_insert_with(|| RankTrail {
            name: RankName { rank: None, pid, gpu },
            world_size: None,
            stage: None,
            is_sampled: false,
            memory: None,
            trail: Trail::new(now - seconds),
            power_limit: None,
        });
        let told = ranks.get(pid).map(|rank| &rank.latest.message);
        own.name.rank = told.and_then(|told| told.rank).or(peering.rank);
        own.world_size = told.and_then(|told| told.world_size).or(peering.world_size);
        own.stage = told.and_then(|told| told.stage()).or(own.stage);
        own.is_sampled |= told.is_some_and(|told| told.is_sampled());
        Some(own)
    }

    /// The one that ended first gives way.
    fn make_room(&mut self, now: Monotonic) -> bool {
        if self.0.len() >= MOST_TRAILS {
            let oldest =
                self.0.values().map(|own| own.trail.end()).fold(now - 60.0, Monotonic::min);
            self.0.retain(|_, own| own.trail.end() > oldest);
        }
        self.0.len() < MOST_TRAILS
    }

    /// The ranks of the workload's last run that had begun by then, with those that it has lost.
    pub fn of(&self, workload: &WorkloadId, by: Monotonic) -> Vec<&RankTrail> {
        let all = self
            .0
            .range((workload.clone(), 0, None)..=(workload.clone(), u32::MAX, Some(u32::MAX)));
        let all = all.map(|(_, own)| own).filter(|own| own.trail.began < by);
        let latest_start =
            all.clone().map(|own| own.trail.began).fold(Monotonic::LONG_AGO, Monotonic::max);
        all.filter(|own| own.trail.end() > latest_start).take(MOST_RANKS).collect()
    }
}

/// The part that a rank's samples can correct later.
fn times(part: &GpuInterval) -> Work {
    let mut work = Work::default();
    work[Field::InCollective] = part.idle[Cause::Peers] as f32;
    work[Field::Unexplained] = part.idle[Cause::Unexplained] as f32;
    work
}

fn on_gpu(part: &GpuInterval, gpu: &Gpu, power_limit: Option<f64>) -> Work {
    let (mut work, power, clock) =
        (times(part), gpu.get(Measure::Power), gpu.get(Measure::SmClock));
    let mut put = |field, amount: f64| work[field] = amount as f32;
    put(Field::Observed, part.observed);
    put(Field::Busy, part.busy);
    put(Field::Spun, if spins(gpu) { part.busy } else { 0.0 });
    put(Field::Waiting, part.waiting);
    put(Field::Clock, clock.unwrap_or(0.0) / 1e9 * part.busy);
    let is_below_cap =
        power.zip(gpu.get(Measure::PowerLimit)).is_some_and(|it| it.0 < it.1 * CAPPED);
    let clocks = clock.zip(gpu.get(Measure::SmMaxClock)).filter(|_| is_below_cap);
    let low_clock = clocks.map_or(0.0, |(now, most)| (1.0 - now / most) * part.busy);
    put(Field::Slowed, part.throttled.max(low_clock));
    let above_idle =
        power.zip(power_limit).map(|(drawn, limit)| (drawn / limit - IDLE_POWER).max(0.0));
    for (sign, level) in [
        (Sign::Sm, gpu.get(Measure::SmActivity)),
        (Sign::Tensor, gpu.get(Measure::TensorActivity)),
        (Sign::Memory, gpu.get(Measure::MemoryUtilization)),
        (Sign::Power, above_idle),
    ] {
        put(Field::Level(sign), level.unwrap_or(0.0) * part.observed);
        put(Field::Read(sign), level.map_or(0.0, |_| part.busy));
    }
    work
}

pub fn hardware(snapshot: &Snapshot, is_own: impl Fn(u32) -> bool) -> String {
    let own = snapshot.gpus.devices.iter().filter(|gpu| is_own(gpu.index));
    gpu::hardware(own.map(|gpu| (gpu.identity.name.as_deref(), gpu.get(Measure::PowerLimit))))
}
