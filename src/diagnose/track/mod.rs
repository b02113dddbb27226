//! What persists between frames: the GPUs, the ports, what the kernel logged, the settings and the reporting ranks.

mod allocations;
mod gpus;
mod persistence;
pub mod ports;
mod runs;
mod settings;
pub mod training;
mod troubles;
mod xids;

use std::sync::Arc;

use self::allocations::Allocations;
use self::gpus::GpuTracker;
use self::ports::PortTracker;
use self::runs::ShellSiblings;
use self::settings::SettingTracker;
use self::training::ranks::Ranks;
use self::troubles::TroubleTracker;
use self::xids::XidTracker;
use crate::model::frame::Frame;
use crate::model::recent::RecentRate;
use crate::model::rules::Rules;
use crate::model::setting::{SettingStatus, Settings};
use crate::model::snapshot::Snapshot;
use crate::model::tick::Tick;

#[derive(Default)]
pub struct Tracker {
    tick: Arc<Tick>,
    kernel_settings: Arc<Settings>,
    gpus: GpuTracker,
    xids: XidTracker,
    allocations: Allocations,
    troubles: TroubleTracker,
    ports: PortTracker,
    settings: SettingTracker,
    swapped_in: RecentRate,
    pub ranks: Ranks,
    /// Bytes a second, over the last minute.
    pub swap_in_rate: Option<f64>,
}

impl Tracker {
    pub fn advance(&mut self, frame: &Frame, rules: &Rules) -> Snapshot {
        let now = frame.at.monotonic;
        if let Some(tick) = frame.ticks.last() {
            self.tick = Arc::clone(tick);
        }
        if let Some(settings) = &frame.settings {
            self.kernel_settings = Arc::clone(settings);
        }
        for event in &frame.gpu_events {
            self.gpus.apply(event, rules.gpu_patience);
        }
        for report in &frame.xids {
            self.xids.apply(report);
        }
        self.troubles.advance(frame);
        if let Some(ports) = &frame.ports {
            self.ports.apply(now, ports);
        }
        let gpus = self.gpus.view(now, rules.gpu_patience);
        let tick = if frame.has_fresh_tick { Arc::clone(&self.tick) } else { Arc::default() };
        let reported = |pid| self.ranks.get(pid).map(|rank| &*rank.latest.message);
        let live =
            tick.workloads.iter().filter(|workload| !workload.ended && !workload.only_holds());
        let [runs, teams] = [ShellSiblings::Apart, ShellSiblings::Together].map(|siblings| {
            let of =
                |workload| runs::of(&runs::with_numbers(workload, siblings, reported), siblings);
            live.clone().flat_map(of).collect()
        });
        let snapshot = Snapshot {
            at: frame.at,
            ready: frame.ready,
            sources: frame.sources.clone(),
            given: self.allocations.advance(&tick, &gpus.devices),
            tick,
            runs,
            teams,
            nfs: Arc::clone(&frame.nfs),
            has_fresh_tick: frame.has_fresh_tick,
            wakeups: frame.wakeups.clone(),
            xids: self.xids.counts(frame.at, &gpus),
            gpus,
            troubles: Arc::clone(&self.troubles.0),
            ports: self.ports.view(now),
            socket_bytes: frame.socket_bytes,
            receipts: frame.receipts.clone(),
            node: frame.node,
            settings: Arc::clone(&self.kernel_settings),
            maintenance: frame.maintenance.clone(),
            own: frame.own.clone(),
        };
        self.ranks.advance(&snapshot, &frame.messages);
        self.settings.advance(&snapshot, &rules.policy);
        let swapped_in = snapshot.tick.host.vmstat.as_ref().ok().and_then(|all| all.swap_in_bytes);
        self.swap_in_rate = self.swapped_in.update(now, swapped_in.map(|bytes| bytes as f64));
        snapshot
    }

    /// The same `Arc` for as long as nothing about them changes.
    pub fn settings(&self) -> &Arc<[SettingStatus]> {
        &self.settings.statuses
    }

    /// One frame that brings a new tracker to the `latest` snapshot. Ranks soon report by themselves.
    pub fn recap(&self, latest: &Snapshot) -> Frame {
        Frame {
            at: latest.at,
            ready: latest.ready,
            sources: latest.sources.clone(),
            ticks: latest.has_fresh_tick.then(|| Arc::clone(&self.tick)).into_iter().collect(),
            has_fresh_tick: latest.has_fresh_tick,
            looks: Vec::new(),
            nfs: Arc::clone(&latest.nfs),
            wakeups: latest.wakeups.clone(),
            gpu_events: self.gpus.recap(),
            xids: self.xids.recap(),
            troubles: self.troubles.recap(),
            ports: Some(self.ports.readings()),
            socket_bytes: latest.socket_bytes,
            messages: Vec::new(),
            receipts: latest.receipts.clone(),
            node: latest.node,
            settings: Some(Arc::clone(&self.kernel_settings)),
            maintenance: latest.maintenance.clone(),
            own: latest.own.clone(),
        }
    }
}
