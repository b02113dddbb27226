//! The store, read by a command while no daemon runs.

use std::io::{
    self,
    ErrorKind::{NotADirectory, NotFound},
};
use std::path::{Path, PathBuf};

use super::recall::Memory;
use crate::collect::node;
use crate::config::Paths;
use crate::diagnose::{Answerer, Diagnoser};
use crate::model::failure::Failure;
use crate::model::question::Refusal;
use crate::model::stored::{Clock, Extent, Query, Reply};
use crate::model::text::clean_to;
use crate::store::history::{FILE, Reader, Watcher};

pub struct Offline {
    dir: PathBuf,
    clock: Clock,
    diagnoser: Diagnoser,
    extent: Extent,
}

/// One that may not be looked at is worth the error that it gives.
fn has_store(dir: &Path) -> bool {
    let is_absent = |error: io::Error| matches!(error.kind(), NotFound | NotADirectory);
    !dir.join(FILE).metadata().is_err_and(is_absent)
}

impl Offline {
    pub fn exists(paths: &Paths) -> bool {
        paths.history_dirs().iter().any(|dir| has_store(dir))
    }

    pub fn open(paths: &Paths) -> Result<Self, Failure> {
        let dirs = paths.history_dirs();
        let written = |dir: &&PathBuf| dir.join(FILE).metadata().and_then(|it| it.modified()).ok();
        let Some(dir) = dirs.iter().filter(|dir| has_store(dir)).max_by_key(written).cloned()
        else {
            let places =
                Vec::from_iter(dirs.iter().map(|dir| clean_to(&dir.to_string_lossy(), 1024)));
            let message =
                format!("no daemon is running, and there is no history in {}", places.join(" or "));
            return Err(Failure::new(message).help(
                "the daemon keeps it: start that with `steadyd run`, or give --path.history",
            ));
        };
        let clock = node::clock(paths);
        let mut offline =
            Self { dir, diagnoser: Diagnoser::at(clock.at), clock, extent: Extent::default() };
        if let Reply::Extent(extent) = offline.read(&Query::Extent)? {
            offline.extent = extent;
        }
        Ok(offline)
    }

    fn read(&self, query: &Query) -> Result<Reply, Refusal> {
        let reply =
            Reader::open(&self.dir, &self.clock, Watcher::Absent).and_then(|it| it.answer(query));
        let file = self.dir.join(FILE);
        reply.map_err(|error| {
            Refusal::Unavailable(clean_to(&format!("{} {error}", file.display()), 1500))
        })
    }
}

impl Memory for Offline {
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T {
        ask(&self.diagnoser.answerer())
    }

    fn extent(&self) -> Extent {
        self.extent
    }

    async fn fetch(&self, query: Query) -> Result<Reply, Refusal> {
        self.read(&query)
    }
}
