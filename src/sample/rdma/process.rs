//! The RDMA worker: one thread a port, so that one that hangs costs only itself.
//!
//! No signal ends a wait for an adapter's firmware, so such a thread would keep the daemon from exiting.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::collect::clock;
use crate::collect::rdma::PortFiles;
use crate::model::rdma::{PortName, PortReading};
use crate::model::time::Monotonic;
use crate::sample::worker;

pub const SUBCOMMAND: &str = "rdma-worker";
/// A slow port holds back the others' readings for no longer than this.
const PATIENCE: Duration = Duration::from_millis(50);
/// Counters that refused are tried again this often.
const RETRY_SECONDS: f64 = 3600.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    /// Each is read, unless it is still busy with its last reading.
    pub ports: Vec<PortFiles>,
    pub counter_period: f64,
    /// The ports of earlier questions are no longer waited for.
    pub is_new_round: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub news: Vec<(PortName, News)>,
    pub is_complete: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum News {
    Read { at: Monotonic, reading: PortReading, has_counters: bool },
    Gone,
}

/// `None` ends a reading.
type Told = (PortName, Option<News>);

struct Readers {
    /// Each takes the period of the counters, and then reads once.
    orders: BTreeMap<PortName, Sender<f64>>,
    busy: BTreeSet<PortName>,
    /// Of those, the ones that began in this round.
    awaited: BTreeSet<PortName>,
    tell: Sender<Told>,
    told: Receiver<Told>,
}

pub fn serve() -> std::io::Result<()> {
    worker::enter(c"steadyd-rdma");
    let ((tell, told), (orders, busy, awaited)) = (channel(), Default::default());
    let mut readers = Readers { orders, busy, awaited, tell, told };
    worker::serve(|Question { mut ports, counter_period, is_new_round }| {
        let mut news = readers.collect(Duration::ZERO);
        // The daemon has not heard yet that these have gone.
        for (name, _) in news.iter().filter(|(_, news)| matches!(news, News::Gone)) {
            ports.retain(|port| port.name != *name);
        }
        if is_new_round {
            readers.awaited.clear();
        }
        readers.start(ports, counter_period);
        news.extend(readers.collect(PATIENCE));
        Reply { news, is_complete: readers.awaited.is_empty() }
    })
}

impl Readers {
    fn start(&mut self, ports: Vec<PortFiles>, counter_period: f64) {
        for port in ports.into_iter().filter(|port| !self.busy.contains(&port.name)) {
            let name = port.name.clone();
            let order = match self.orders.entry(name.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => {
                    let ((order, orders), tell) = (channel(), self.tell.clone());
                    let thread = std::thread::Builder::new().name("rdma-port".into());
                    // A port without its thread is reported as one that does not answer.
                    let Ok(_) = thread.spawn(move || watch(&port, &orders, &tell)) else {
                        continue;
                    };
                    vacant.insert(order)
                }
            };
            self.awaited.extend(order.send(counter_period).is_ok().then_some(name));
        }
        self.busy.extend(self.awaited.iter().cloned());
    }

    fn collect(&mut self, patience: Duration) -> Vec<(PortName, News)> {
        let (deadline, mut all) = (Instant::now() + patience, Vec::new());
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = if self.awaited.is_empty() { Duration::ZERO } else { left };
            let Ok((name, news)) = self.told.recv_timeout(wait) else { return all };
            if let Some(News::Gone) = news {
                self.orders.remove(&name);
            }
            if !matches!(news, Some(News::Read { .. })) {
                self.busy.remove(&name);
                self.awaited.remove(&name);
            }
            all.extend(news.map(|news| (name, news)));
        }
    }
}

fn watch(port: &PortFiles, orders: &Receiver<f64>, tell: &Sender<Told>) {
    let say = |news| _ = tell.send((port.name.clone(), news));
    let publish = |reading: &PortReading, has_counters| {
        say(Some(News::Read { at: clock::monotonic(), reading: reading.clone(), has_counters }));
    };
    let (mut reading, mut refused) = (port.describe(), Vec::new());
    let (mut counted, mut retried) = (None, clock::monotonic());
    for counter_period in orders {
        reading.link = port.link(&reading.link_layer);
        // An adapter leaves when it is given to a container, or its driver is unloaded.
        if reading.link.is_none() && !port.exists() {
            return say(Some(News::Gone));
        }
        publish(&reading, counted.is_some());
        let now = clock::monotonic();
        if now - retried >= RETRY_SECONDS {
            (refused, retried) = (Vec::new(), now);
        }
        if counted.is_none_or(|at| now - at >= counter_period * 0.9) {
            (reading.counters, counted) = (port.counters(&mut refused), Some(now));
            publish(&reading, true);
        }
        say(None);
    }
}
