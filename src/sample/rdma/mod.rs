//! The thread that finds the RDMA ports, and has a worker read them.

pub mod process;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::process::{News, Question, Reply};
use super::feed::{Context, Feed, GRACE_SECONDS, Running};
use super::supervisor::Supervisor;
use super::worker;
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
/// The worker itself waits for no port.
const ANSWER_SECONDS: f64 = 3.0;
/// A killed worker stays for as long as one of its ports hangs.
const MOST_STUCK: usize = 2;

fn link_period(config: &Config) -> f64 {
    (config.interval.as_secs_f64() * 2.0).clamp(0.2, 2.0)
}

/// New ports are looked for as often.
fn counter_period(config: &Config) -> f64 {
    link_period(config) * 5.0
}

enum Watch {
    /// Its first reading is `due` a while after the worker has started.
    Starting {
        found: Monotonic,
        due: Monotonic,
    },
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
    /// Those that the worker may read.
    admitted: Vec<PortFiles>,
    is_listed: bool,
    has_too_many: bool,
    socket_bytes: Option<SocketBytes>,
}

pub(super) struct RdmaFeed {
    started: Monotonic,
    ports: Mutex<Ports>,
    /// Those that a frame last carried.
    sent: Mutex<Vec<Arc<PortReading>>>,
}

pub(super) fn start(
    context: &Arc<Context>,
    products: ProductData,
) -> std::io::Result<Running<RdmaFeed>> {
    let feed =
        RdmaFeed { started: context.started, ports: Mutex::default(), sent: Mutex::default() };
    Running::start("rdma", context, feed, move |feed, context| feed.run(context, &products))
}

impl RdmaFeed {
    fn run(&self, context: &Context, products: &ProductData) {
        let config = &context.config;
        let mut sockets = SocketTraffic::new(&config.paths.procfs);
        let mut supervisor = Supervisor::new(worker::command(process::SUBCOMMAND), MOST_STUCK);
        let (mut listing_due, this_thread) = (Monotonic::LONG_AGO, std::thread::current());
        std::thread::scope(|scope| {
            loop {
                if clock::monotonic() >= listing_due {
                    listing_due = context.next_tick(counter_period(config));
                    for port in self.list_new(config) {
                        let this_thread = &this_thread;
                        // On a thread, since an adapter gives its product data slowly.
                        let thread = std::thread::Builder::new().name("rdma-product".into());
                        let _ = thread.spawn_scoped(scope, move || {
                            self.admit(port, products);
                            this_thread.unpark();
                        });
                    }
                    let has_ports = !lock(&self.ports).watched.is_empty();
                    let socket_bytes = has_ports.then(|| sockets.read()).flatten();
                    lock(&self.ports).socket_bytes = socket_bytes;
                }
                if lock(&self.ports).watched.values().all(|it| matches!(it, Watch::Skipped)) {
                    supervisor.dismiss(Duration::from_millis(100));
                    context.park_until_tick(counter_period(config));
                } else {
                    self.read(&mut supervisor, config);
                    context.park_until_tick(link_period(config));
                }
            }
        })
    }

    fn list_new(&self, config: &Config) -> Vec<PortFiles> {
        let is_ignored = |name: &PortName| {
            config.ignored_ports.iter().any(|it| *it == name.device || *it == name.to_string())
        };
        let mut found = rdma::ports(&config.paths.sysfs);
        let (mut ports, now) = (lock(&self.ports), clock::monotonic());
        found.retain(|it| !is_ignored(&it.name) && !ports.watched.contains_key(&it.name));
        let room = MAX_PORTS - ports.watched.len();
        (ports.is_listed, ports.has_too_many) = (true, found.len() > room);
        found.truncate(room);
        for port in &found {
            let watch = Watch::Starting { found: now, due: now + GRACE_SECONDS };
            ports.watched.insert(port.name.clone(), watch);
        }
        found
    }

    fn admit(&self, port: PortFiles, products: &ProductData) {
        if products.is_for_switch_management(&port) {
            lock(&self.ports).watched.insert(port.name, Watch::Skipped);
        } else {
            lock(&self.ports).admitted.push(port);
        }
    }

    /// The ports of a worker that fails go unread, and are reported so.
    fn read(&self, supervisor: &mut Supervisor, config: &Config) {
        let ports = lock(&self.ports).admitted.clone();
        let mut question =
            Question { ports, counter_period: counter_period(config), is_new_round: true };
        let (deadline, mut asked_for) =
            (clock::monotonic() + link_period(config) / 2.0, Vec::new());
        loop {
            asked_for.extend(question.ports.iter().map(|port| port.name.clone()));
            let asked = supervisor.ask::<Reply>(&question, |_, seconds| seconds >= ANSWER_SECONDS);
            let Ok(Reply { news, is_complete }) = asked else {
                return supervisor.dismiss(Duration::ZERO);
            };
            let (mut ports, now) = (lock(&self.ports), clock::monotonic());
            ports.take(news, now);
            // Ports that were admitted meanwhile start at once, so as not to wait for a slow one.
            let added = ports.admitted.iter().filter(|port| !asked_for.contains(&port.name));
            question =
                Question { ports: added.cloned().collect(), is_new_round: false, ..question };
            if question.ports.is_empty() && (is_complete || now >= deadline) {
                return;
            }
        }
    }
}

impl Ports {
    fn take(&mut self, news: Vec<(PortName, News)>, now: Monotonic) {
        for (name, news) in news {
            if let News::Read { at, reading, has_counters } = news {
                let reading = Arc::new(reading);
                self.watched.insert(name, Watch::Read { at, reading, has_counters });
            } else {
                self.watched.remove(&name);
                self.admitted.retain(|port| port.name != name);
            }
        }
        for watch in self.watched.values_mut() {
            if let Watch::Starting { due, .. } = watch {
                *due = due.min(now + FIRST_READING_SECONDS);
            }
        }
    }
}

impl Feed for RdmaFeed {
    fn is_settled(&self, now: Monotonic) -> bool {
        let ports = lock(&self.ports);
        let is_settled = |watch: &Watch| match watch {
            Watch::Starting { due, .. } => now > *due,
            Watch::Read { at, has_counters: false, .. } => now - *at > FIRST_READING_SECONDS,
            _ => true,
        };
        (ports.is_listed || now - self.started > FIRST_READING_SECONDS)
            && ports.watched.values().all(is_settled)
    }

    fn fill(&self, frame: &mut Frame) {
        let (ports, now) = (lock(&self.ports), frame.at.monotonic);
        let (mut readings, mut unread, mut age) = (Vec::new(), Vec::new(), 0.0_f64);
        for (name, watch) in &ports.watched {
            let (at, is_read) = match watch {
                Watch::Skipped => continue,
                Watch::Starting { found, due } => (*found, now <= *due),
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
