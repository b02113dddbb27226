//! The thread that follows the kernel log.

use std::sync::Arc;
use std::time::Duration;

use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::slot::Slot;
use super::xids::XidQueue;
use crate::collect::clock;
use crate::collect::kmsg::KernelLog;
use crate::model::frame::Frame;
use crate::model::reading::Reading;
use crate::model::source::SourceId;
use crate::model::time::Monotonic;
use crate::model::xid::XidOrigin;

/// A quiet log is looked at within this time.
const LONGEST_WAIT_SECONDS: f64 = 6.0;

pub struct KernelLogFeed(Slot<Reading<()>>);

pub fn start(
    context: &Arc<Context>,
    opened: Reading<KernelLog>,
    xids: &Arc<XidQueue>,
) -> std::io::Result<Running<KernelLogFeed>> {
    let feed = KernelLogFeed(Slot::new(context.started, LONGEST_WAIT_SECONDS + GRACE_SECONDS));
    let xids = Arc::clone(xids);
    Running::start("kernel-log", context, feed, move |feed, _| run(&feed.0, opened, &xids))
}

impl Feed for KernelLogFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        self.0.is_settled(now)
    }

    fn fill(&self, frame: &mut Frame) {
        frame.sources.push(self.0.source(SourceId::KernelLog, frame.at.monotonic));
    }
}

fn run(state: &Slot<Reading<()>>, opened: Reading<KernelLog>, xids: &XidQueue) {
    let mut log = match opened {
        Ok(log) => log,
        // Privileges are gone by now, so a second try could do no better.
        Err(gap) => return state.put(Err(gap)),
    };
    let mut caught_up = false;
    loop {
        let drained = log.drain(|at, event| {
            // The log's clock drifts from ours, so only replayed lines go by their own stamp.
            let now = clock::monotonic();
            let at = at.filter(|_| !caught_up).map_or(now, |at| at.min(now));
            xids.push(at, XidOrigin::KernelLog, event);
        });
        match drained {
            Ok(true) if !caught_up => std::thread::sleep(Duration::from_millis(1)),
            Ok(_) => {
                caught_up = true;
                state.put(Ok(()));
                log.wait();
            }
            Err(gap) => {
                state.put(Err(gap));
                std::thread::sleep(Duration::from_secs(5));
            }
        }
    }
}
