//! The framework's memory pool. A full pool is healthy: only allocated bytes and retries say otherwise.

use std::collections::{BTreeMap, VecDeque};

use super::view::View;
use crate::advice::allocator::{complaints, fragmentation_fix};
use crate::diagnose::track::training::rank::{PoolSample, Rank};
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::measure::Measure;
use crate::model::text::{bytes, count, duration, percent};
use crate::model::training::{Message, Pool, RankReport, release};
use crate::model::workload::Workload;

const SMALLER: &str =
    "Lower the batch size and accumulate gradients, or use activation checkpointing.";

struct RankPool<'a> {
    workload: &'a Workload,
    rank: &'a RankReport,
    pool: &'a Pool,
    /// What the process may use.
    total: Option<f64>,
    /// From the end of the warm-up, for ten minutes at most.
    samples: &'a VecDeque<PoolSample>,
    outlived_oom: bool,
}

pub fn find(view: &View<'_>, out: &mut Vec<Finding>) {
    for workload in view.snapshot.live_workloads() {
        let ranks = || view.ranks.iter().filter(|rank| rank.workload == workload.id && rank.fresh);
        let inside = || ranks().filter(|rank| rank.message.framework.is_some());
        out.extend(match inside().next() {
            Some(_) => inside().find_map(|rank| setting(workload, Some(&rank.message))),
            None => setting(workload, None),
        });
        for rank in ranks() {
            for (pool, (_, uuid)) in rank.message.devices.iter().zip(&rank.gpus) {
                let installed = || {
                    view.snapshot
                        .gpus
                        .devices
                        .iter()
                        .find(|gpu| gpu.identity.uuid == *uuid)?
                        .get(Measure::MemoryTotal)
                };
                let fraction = rank.message.allocator.memory_fraction.unwrap_or(1.0);
                let total = pool
                    .total_bytes
                    .map(|total| total as f64)
                    .or_else(installed)
                    .map(|total| total * fraction);
                let tracked = view.tracked_ranks.get(rank.pid);
                let samples = tracked.and_then(|tracked| tracked.pools.get(&pool.index));
                let pool = RankPool {
                    workload,
                    rank,
                    pool,
                    total: total.filter(|total| *total > 0.0),
                    samples: samples.unwrap_or(const { &VecDeque::new() }),
                    outlived_oom: tracked.is_some_and(Rank::outlived_oom),
                };
                let pressure = pool.fragmentation().or_else(|| pool.retries());
                out.extend(
                    [pressure, pool.headroom(), pool.growth(), pool.emptied(), pool.survived()]
                        .into_iter()
                        .flatten(),
                );
            }
        }
    }
}

/// The reporter sees the environment as the framework does. `/proc` shows it as it was at the start.
fn setting(workload: &Workload, inside: Option<&Message>) -> Option<Finding> {
    let details = &workload.profile.facts.details;
    let (framework, version, environment) = match inside {
        Some(message) => (&message.framework, &message.version, &message.allocator.environment),
        None => (&details.framework, &details.framework_version, &details.environment),
    };
    let has_fraction = inside.map(|message| message.allocator.memory_fraction.is_some());
    let found = complaints(
        framework.as_deref()?,
        version.as_deref().and_then(release),
        environment.as_ref()?,
        has_fraction,
    );
    let summary = format!("An allocator setting of {} does not do what it says", workload.title());
    let evidence: Vec<_> = found.iter().take(4).map(|complaint| complaint.what.as_str()).collect();
    let finding = Finding::new(Kind::AllocatorSetting, Warning, workload, summary)
        .evidence(evidence.join(" "));
    (!found.is_empty()).then(|| {
        found.iter().take(4).fold(finding, |finding, complaint| finding.fix(&complaint.fix))
    })
}

impl RankPool<'_> {
    fn finding(
        &self,
        kind: Kind,
        severity: crate::model::finding::Severity,
        what: &str,
    ) -> Finding {
        Finding::new(
            kind,
            severity,
            self.workload,
            format!("Rank {} of {} {what}", self.rank.rank, self.workload.title()),
        )
    }

    fn rise(&self, figure: fn(&PoolSample) -> u64) -> u64 {
        self.samples
            .back()
            .zip(self.samples.front())
            .map_or(0, |(last, first)| figure(last).saturating_sub(figure(first)))
    }

    fn span(&self) -> String {
        duration(
            self.samples
                .back()
                .zip(self.samples.front())
                .map_or(0.0, |(last, first)| last.at - first.at),
        )
    }

    /// Split blocks cost nothing until an allocation fails for want of a whole one.
    fn fragmentation(&self) -> Option<Finding> {
        let (split, total) = (self.pool.inactive_split_bytes? as f64, self.total?);
        let failures = self.rise(|sample| sample.retries).max(self.rise(|sample| sample.ooms));
        let cornered = !self.samples.is_empty()
            && self.pool.reserved_bytes? as f64 >= total * 0.9
            && split >= total * 0.2;
        if !cornered && (failures == 0 || split < total * 0.05) {
            return None;
        }
        let at_oom = self.pool.oom_requested_bytes.zip(self.pool.oom_largest_free_bytes).map(
            |(wanted, largest)| {
                format!(
                    " At the last OOM it wanted {}, and the largest free block was {}.",
                    bytes(wanted as f64),
                    bytes(largest as f64)
                )
            },
        );
        let (message, none) = (&self.rank.message, BTreeMap::new());
        Some(
            self.finding(
                Kind::PoolFragmented,
                if failures > 0 { Warning } else { Info },
                "has a fragmented memory pool",
            )
            .evidence(format!(
                "{} of {} is free only as pieces of split blocks, with {} in {}.{}",
                bytes(split),
                bytes(total),
                count(failures as usize, "failed allocation"),
                self.span(),
                at_oom.unwrap_or_default()
            ))
            .fix(fragmentation_fix(
                message.version.as_deref().and_then(release),
                message.allocator.environment.as_ref().unwrap_or(&none),
            )),
        )
    }

    fn retries(&self) -> Option<Finding> {
        // An OOM is retried first, and has a finding of its own.
        let retries =
            self.rise(|sample| sample.retries).saturating_sub(self.rise(|sample| sample.ooms));
        (retries >= 2).then(|| {
            self.finding(Kind::AllocatorRetries, Warning, "keeps flushing its memory pool to make room")
                .evidence(format!("The allocator retried {retries} times in {}. Each retry stops the GPU while the cache is freed.", self.span()))
                .fix(SMALLER)
        })
    }

    fn headroom(&self) -> Option<Finding> {
        // A peak from before the warm-up ended may be a search for the batch size.
        let peak = self.pool.peak_allocated_bytes.filter(|_| self.rise(|sample| sample.peak) > 0);
        let most = self.samples.iter().map(|sample| sample.allocated).chain(peak).max()? as f64;
        let total = self.total.filter(|total| most >= total * 0.95)?;
        Some(
            self.finding(Kind::LowHeadroom, Warning, "is close to running out of GPU memory")
                .evidence(format!(
                    "Its tensors reached {} of {} ({}). One larger batch would fail.",
                    bytes(most),
                    bytes(total),
                    percent(most / total)
                ))
                .fix(SMALLER),
        )
    }

    /// Allocated bytes swing within a step, so the floor of each quarter of the window is compared.
    /// Samples can drift slowly through that swing, so the pool's own high-water mark must agree.
    fn growth(&self) -> Option<Finding> {
        let (quarter, steps) = (self.samples.len() / 4, self.rise(|sample| sample.steps));
        let floors = |figure: fn(&PoolSample) -> u64| {
            let floor = |part: usize| {
                let samples = self.samples.iter().rev().skip((3 - part) * quarter).take(quarter);
                samples.map(figure).min().unwrap_or(0) as f64
            };
            [0, 1, 2, 3].map(floor)
        };
        let climbs = |floors: [f64; 4]| {
            let grown = floors[3] - floors[0];
            grown >= self.total.map_or(5e8, |total| total * 0.01)
                && floors.windows(2).all(|pair| pair[1] - pair[0] >= grown / 6.0)
        };
        let confirmed =
            climbs(floors(|sample| sample.peak)) || climbs(floors(|sample| sample.reserved));
        let floors = floors(|sample| sample.allocated);
        (quarter >= 4 && steps >= 20 && climbs(floors) && confirmed).then(|| {
            self.finding(Kind::MemoryGrowth, Warning, "allocates more GPU memory step after step")
                .evidence(format!("The least it holds rose from {} to {} over {steps} steps in {}.", bytes(floors[0]), bytes(floors[3]), self.span()))
                .fix("Look for tensors kept across steps, such as a loss added to a total or a list without .item() or .detach().")
        })
    }

    fn emptied(&self) -> Option<Finding> {
        let (steps, frees) = (self.rise(|sample| sample.steps), self.rise(|sample| sample.frees));
        // One call frees many segments at once, so the frees must also be spread over the window.
        let pairs = || {
            self.samples.iter().zip(self.samples.iter().skip(1)).filter(|(a, b)| b.steps > a.steps)
        };
        // A sample can fall between a step's mark and its call.
        let freeing = pairs().filter(|(a, b)| b.frees > a.frees).count();
        let throughout = freeing >= 3 && freeing * 5 >= pairs().count() * 4;
        (steps >= 10 && frees >= steps && throughout && self.rise(|sample| sample.retries) == 0).then(|| {
            self.finding(Kind::EmptyCache, Warning, "gives its GPU memory back on every step")
                .evidence(format!("{frees} device frees in {steps} steps. Each stops the GPU, and the memory has to be allocated again."))
                .fix("Remove empty_cache() from the training loop. It is slow, and cures no OOM.")
        })
    }

    fn survived(&self) -> Option<Finding> {
        let ooms = self.pool.ooms.filter(|ooms| *ooms > 0 && self.outlived_oom)?;
        Some(
            self.finding(Kind::OomSurvived, Info, "ran out of GPU memory and went on")
                .evidence(format!(
                    "{} since it started. A search for the batch size provokes these on purpose.",
                    count(ooms as usize, "OOM")
                ))
                .fix("If they are not on purpose, pass the job's log to steadyd explain."),
        )
    }
}
