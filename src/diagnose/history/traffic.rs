//! What has gone through each RDMA port and past them, and with how much trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::trail::Trail;
use crate::model::part::{PortPart, Slice};
use crate::model::rdma::{PortCounter, PortName, PortReading, SocketBytes};
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

struct PortTrail {
    reading: Arc<PortReading>,
    trail: Trail<4>,
}

#[derive(Default)]
pub struct TrafficLog {
    ports: BTreeMap<PortName, PortTrail>,
    sockets: Option<(SocketBytes, Trail<2>)>,
}

/// Counters are read seldom, and what one shows came about in the time since the last reading.
const READ_EVERY_SECONDS: f64 = 10.0;

impl TrafficLog {
    pub fn record(&mut self, snapshot: &Snapshot) {
        let now = snapshot.at.monotonic;
        self.ports.retain(|name, _| snapshot.ports.iter().any(|port| port.reading.name == *name));
        for reading in snapshot.ports.iter().map(|port| &port.reading) {
            let Some(own) = self.ports.get_mut(&reading.name) else {
                let own = PortTrail { reading: Arc::clone(reading), trail: Trail::new(now) };
                self.ports.insert(reading.name.clone(), own);
                continue;
            };
            let before = std::mem::replace(&mut own.reading, Arc::clone(reading));
            if before.counters != reading.counters {
                own.trail.push(now - READ_EVERY_SECONDS, now, rises(&before, reading));
            }
        }
        let Some(bytes) = snapshot.socket_bytes else { return };
        let (before, trail) = self.sockets.get_or_insert_with(|| (bytes, Trail::new(now)));
        if *before != bytes {
            let rise = |of: fn(&SocketBytes) -> u64| of(&bytes).saturating_sub(of(before)) as f32;
            let rises = [rise(|it| it.exchanged), rise(|it| it.over_infiniband)];
            trail.push(now - READ_EVERY_SECONDS, now, rises);
            *before = bytes;
        }
    }

    pub fn ports(&self, now: Monotonic) -> Vec<PortPart> {
        let counted = self.ports.values().filter(|it| !it.reading.counters.is_empty());
        let part = |own: &PortTrail| PortPart {
            name: own.reading.name.to_string(),
            is_up: own.reading.link.as_ref().is_some_and(|link| link.is_up()),
            watched_seconds: now - own.trail.began,
            slices: own.trail.slices(now),
        };
        counted.map(part).collect()
    }

    pub fn sockets(&self, now: Monotonic) -> Vec<Slice> {
        self.sockets.as_ref().map(|(_, trail)| trail.slices(now)).unwrap_or_default()
    }
}

/// In the order of `Traffic`.
fn rises(before: &PortReading, now: &PortReading) -> [f32; 4] {
    let rise = |counters: &[PortCounter]| {
        let each = counters.iter().filter_map(|it| now.count(*it)?.checked_sub(before.count(*it)?));
        each.map(|rise| rise as f32).sum::<f32>()
    };
    [
        rise(&[PortCounter::Transmitted]),
        rise(&PortCounter::PHYSICAL),
        rise(&PortCounter::LOSS),
        rise(&PortCounter::CONGESTION),
    ]
}
