//! In the workload worker: looks at ranks on a thread that can be left behind.
//!
//! When a read hangs, a new thread goes on without that one process until the read returns.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::collect::clock;
use crate::collect::waits::{Progress, Watcher};
use crate::config::Paths;
use crate::model::look::{Look, LookQuery};

const LONGEST_WINDOW_SECONDS: f64 = 1.25;
/// One read has hung if it is still going on at this many checks. A paused machine costs only one.
const HUNG_CHECKS: usize = 4;
const CHECK_EVERY: Duration = Duration::from_millis(200);
const MOST_HUNG: usize = 16;

struct Looker {
    queries: Sender<LookQuery>,
    looks: Receiver<Look>,
    progress: Arc<Progress>,
    thread: JoinHandle<()>,
}

pub struct Lookout {
    paths: Paths,
    looker: Option<Looker>,
    /// The threads that were left behind, each with the process that it is reading.
    hung: Vec<(u32, JoinHandle<()>)>,
}

impl Lookout {
    pub fn new(paths: Paths) -> Self {
        Self { paths, looker: None, hung: Vec::new() }
    }

    /// `None` for a window that was lost. A query about no rank ends the thread.
    pub fn look(&mut self, mut query: LookQuery) -> Option<Look> {
        let has_recovered =
            self.hung.extract_if(.., |(_, thread)| thread.is_finished()).count() > 0;
        self.looker.take_if(|_| has_recovered || query.pids.is_empty());
        if query.pids.is_empty() || self.hung.len() == MOST_HUNG {
            return None;
        }
        let looker = self.looker.take().or_else(|| self.start())?;
        let now = clock::monotonic();
        let seconds = (query.until - now).clamp(0.0, LONGEST_WINDOW_SECONDS);
        query.until = now + seconds;
        looker.queries.send(query).ok()?;

        let (mut patience, mut position, mut checks) =
            (Duration::from_secs_f64(seconds), (0, 0), 0);
        while checks < HUNG_CHECKS {
            match looker.looks.recv_timeout(std::mem::take(&mut patience) + CHECK_EVERY) {
                Ok(look) => {
                    self.looker = Some(looker);
                    return Some(look);
                }
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let before = std::mem::replace(&mut position, looker.progress.position());
            checks = if position == before && position.0 != 0 { checks + 1 } else { 0 };
        }
        self.hung.push((position.0, looker.thread));
        None
    }

    fn start(&self) -> Option<Looker> {
        let progress =
            Arc::new(Progress::avoiding(self.hung.iter().map(|(pid, _)| *pid).collect()));
        let mut watcher = Watcher::new(self.paths.clone(), Arc::clone(&progress));
        let ((queries, asked), (answers, looks)) = (channel(), channel());
        let body =
            move || _ = asked.iter().try_for_each(|query| answers.send(watcher.look(&query)));
        let thread = std::thread::Builder::new().name("looks".into()).spawn(body).ok()?;
        Some(Looker { queries, looks, progress, thread })
    }
}
