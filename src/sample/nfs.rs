//! The thread that reads the NFS mounts' totals. A node can have thousands of mounts to list.

use std::sync::Arc;

use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::slot::Slot;
use crate::collect::nfs::NfsStats;
use crate::model::frame::Frame;
use crate::model::look::NfsMount;
use crate::model::reading::{Gap, Reading};
use crate::model::source::{Source, SourceId};
use crate::model::time::Monotonic;

const PERIOD_TICKS: f64 = 10.0;
const LONGEST_PERIOD_SECONDS: f64 = 10.0;

pub struct NfsFeed(Slot<Reading<Arc<[NfsMount]>>>);

pub fn start(context: &Arc<Context>, mut stats: NfsStats) -> std::io::Result<Running<NfsFeed>> {
    let period = (context.config.interval.as_secs_f64() * PERIOD_TICKS).min(LONGEST_PERIOD_SECONDS);
    let feed = NfsFeed(Slot::new(context.started, period + GRACE_SECONDS));
    Running::start("nfs", context, feed, move |feed, context| {
        loop {
            feed.0.put(stats.read().map(Arc::from));
            context.park_until_tick(period);
        }
    })
}

impl Feed for NfsFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.0.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        let (reading, age) = self.0.get(frame.at.monotonic);
        let reading = reading.unwrap_or(Err(Gap::Stale));
        frame.sources.push(Source::new(SourceId::Nfs, reading.as_ref().err(), age));
        frame.nfs = reading.unwrap_or_default();
    }
}
