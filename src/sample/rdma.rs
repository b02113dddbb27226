//! The threads that read RDMA ports: one a port, so that one that hangs costs only itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use crate::collect::clock;
use crate::collect::rdma::{self, PortFiles, ProductData};
use crate::collect::sockets::SocketTraffic;
use crate::config::Config;
use crate::lock::lock;
use crate::model::frame::Frame;
use crate::model::rdma::{MAX_PORTS, PortName, PortReading, SocketBytes};
use crate::model::reading::Gap;
use crate::model::source::{Source, SourceId};
use crate::model::text::{clean, list};
use crate::model::time::Monotonic;

/// A port that is slower than this to give its first reading does not hold up the rest.
const FIRST_READING_SECONDS: f64 = 1.0;
/// Counters that refused are tried again this often.
const RETRY_SECONDS: f64 = 3600.0;

fn link_period(config: &Config) -> f64 {
    (config.interval.as_secs_f64() * 2.0).clamp(0.2, 2.0)
}

/// New ports are looked for as often.
fn counter_period(config: &Config) -> f64 {
    link_period(config) * 5.0
}

enum Watch {
    Starting(Monotonic),
    /// It only manages NVLink.
    Skipped,
    Read {
        at: Monotonic,
        reading: Arc<PortReading>,
        has_counters: bool,
    },
}

#[derive(Default)]
struct Ports {
    watched: BTreeMap<PortName, Watch>,
    is_listed: bool,
    has_too_many: bool,
    socket_bytes: Option<SocketBytes>,
}

pub struct RdmaFeed {
    started: Monotonic,
    ports: Mutex<Ports>,
    /// Those that a frame last carried.
    sent: Mutex<Vec<Arc<PortReading>>>,
}

pub fn start(context: &Arc<Context>, products: ProductData) -> std::io::Result<Running<RdmaFeed>> {
    let feed =
        RdmaFeed { started: context.started, ports: Mutex::default(), sent: Mutex::default() };
    Running::start("rdma", context, feed, move |feed, context| feed.run(context, &products))
}

impl RdmaFeed {
    fn run(&self, context: &Context, products: &ProductData) {
        let config = &context.config;
        let is_ignored = |name: &PortName| {
            config.ignored_ports.iter().any(|it| *it == name.device || *it == name.to_string())
        };
        let mut sockets = SocketTraffic::new(&config.paths.procfs);
        std::thread::scope(|scope| {
            loop {
                let mut found = rdma::ports(&config.paths.sysfs);
                let mut ports = lock(&self.ports);
                found.retain(|it| !is_ignored(&it.name) && !ports.watched.contains_key(&it.name));
                let room = MAX_PORTS - ports.watched.len();
                (ports.is_listed, ports.has_too_many) = (true, found.len() > room);
                for port in found.into_iter().take(room) {
                    ports.watched.insert(port.name.clone(), Watch::Starting(clock::monotonic()));
                    // A port without its thread is reported as one that does not answer.
                    let thread = std::thread::Builder::new().name("rdma-port".into());
                    let _ =
                        thread.spawn_scoped(scope, move || self.watch(context, &port, products));
                }
                let has_ports = !ports.watched.is_empty();
                drop(ports);
                let socket_bytes = has_ports.then(|| sockets.read()).flatten();
                lock(&self.ports).socket_bytes = socket_bytes;
                context.park_until_tick(counter_period(config));
            }
        })
    }

    fn watch(&self, context: &Context, port: &PortFiles, products: &ProductData) {
        let put = |watch| lock(&self.ports).watched.insert(port.name.clone(), watch);
        if products.is_for_switch_management(port) {
            put(Watch::Skipped);
            return;
        }
        let (mut reading, mut refused) = (port.describe(), Vec::new());
        let (mut counted, mut retried) = (None, clock::monotonic());
        let publish = |reading: &PortReading, has_counters| {
            put(Watch::Read {
                at: clock::monotonic(),
                reading: reading.clone().into(),
                has_counters,
            })
        };
        loop {
            reading.link = port.link(&reading.link_layer);
            // An adapter leaves when it is given to a container, or its driver is unloaded.
            if reading.link.is_none() && !port.exists() {
                lock(&self.ports).watched.remove(&port.name);
                return;
            }
            publish(&reading, counted.is_some());
            let now = clock::monotonic();
            if now - retried >= RETRY_SECONDS {
                (refused, retried) = (Vec::new(), now);
            }
            if counted.is_none_or(|at| now - at >= counter_period(&context.config) * 0.9) {
                (reading.counters, counted) = (port.counters(&mut refused), Some(now));
                publish(&reading, true);
            }
            context.park_until_tick(link_period(&context.config));
        }
    }
}

impl Feed for RdmaFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        let ports = lock(&self.ports);
        let is_read = |watch: &Watch| {
            matches!(watch, Watch::Skipped | Watch::Read { has_counters: true, .. })
        };
        (ports.is_listed && ports.watched.values().all(is_read))
            || now - self.started > FIRST_READING_SECONDS
    }

    fn fill(&self, frame: &mut Frame) {
        let (ports, now) = (lock(&self.ports), frame.at.monotonic);
        let (mut readings, mut unread, mut age) = (Vec::new(), Vec::new(), 0.0_f64);
        for (name, watch) in &ports.watched {
            let (at, is_read) = match watch {
                Watch::Skipped => continue,
                Watch::Starting(at) => (*at, now - *at <= FIRST_READING_SECONDS),
                Watch::Read { at, reading, has_counters } => {
                    let is_late = now - *at > GRACE_SECONDS;
                    readings.push(if is_late { withdrawn(reading) } else { Arc::clone(reading) });
                    let is_whole = *has_counters || now - *at <= FIRST_READING_SECONDS;
                    (*at, !is_late && is_whole && reading.link.is_some())
                }
            };
            age = age.max(now - at);
            unread.extend((!is_read).then(|| name.to_string()));
        }
        let gap = if !unread.is_empty() {
            Some(Gap::Failed(clean(&format!("no answer from port {}", list(&unread, "and")))))
        } else {
            ports.has_too_many.then(|| {
                Gap::Failed(format!(
                    "there are over {MAX_PORTS} ports; leave some out with rdma.ignore"
                ))
            })
        };
        // Most machines have no adapter, and nothing to miss.
        if !ports.watched.is_empty() {
            frame.sources.push(Source::new(SourceId::Rdma, gap.as_ref(), age));
        }
        frame.socket_bytes = ports.socket_bytes;
        let mut sent = lock(&self.sent);
        if *sent != readings {
            sent.clone_from(&readings);
            frame.ports = Some(readings);
        }
    }
}

fn withdrawn(reading: &PortReading) -> Arc<PortReading> {
    Arc::new(PortReading { link: None, counters: BTreeMap::new(), ..reading.clone() })
}
