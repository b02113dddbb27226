//! The process that has the store open.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Access, Mode};
use rustix::process::Signal;
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::home;
use crate::model::reading::{Gap, Reading};
use crate::model::stored::{Batch, Clock, Query, Reply};
use crate::model::text::clean_to;
use crate::sample::{footprint, privileges, worker};
use crate::store::history::{
    Directory, FILE, Opened, Reader, Retention, Status, StoreError, Watcher, Writer,
};

pub const SUBCOMMAND: &str = "history-worker";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Open(Retention),
    Write(Box<Batch>),
    /// The same, as the daemon stops.
    Finish(Box<Batch>),
    Ask(Query),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Response {
    Opened(Opened),
    Written(Status),
    Reply(Reply),
    /// The store has to be opened again.
    Closed(Gap),
    /// The same, and it will be empty. The words say why.
    SetAside(String),
    /// These leave it open.
    Unread(Gap),
    Unwritten(Gap),
}

struct Store {
    path: PathBuf,
    directory: Option<Directory>,
    writer: Option<Writer>,
    boot_id: String,
    /// A long reply leaves free pages behind.
    was_asked: bool,
}

/// The worker process.
pub fn serve(path: PathBuf) -> io::Result<()> {
    // Anyone may ask the daemon, so anyone may read what it has stored.
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let account = privileges::service_account();
    let made = home::make(&path, account);
    privileges::drop_to(account, CapabilitySet::empty())?;
    let _ = rustix::thread::set_name(c"steadyd-history");
    // It ends when its pipe closes, and so can record that the node outlived the daemon.
    rustix::process::set_parent_process_death_signal(Some(Signal::CONT))?;
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut unmade = made.err();
    let mut store =
        Store { path, directory: None, writer: None, boot_id: String::new(), was_asked: false };
    let served = worker::serve(|(clock, request): (Clock, Request)| {
        store.boot_id.clone_from(&clock.boot_id);
        match store.check_home(unmade.take()) {
            Ok(()) => store.respond(request, &clock),
            Err(gap) => Response::Closed(gap),
        }
    });
    store.directory.iter_mut().for_each(|directory| directory.mark_killed(&store.boot_id));
    store.writer.map(|writer| writer.empty_the_log());
    served
}

impl Store {
    /// A daemon that was given no place to write is not broken. One that has lost its place is.
    fn check_home(&mut self, unmade: Option<io::Error>) -> Reading<()> {
        if self.directory.take_if(|directory| !directory.is_still_there()).is_some() {
            self.writer = None;
        }
        if self.directory.is_some() || self.path.join(FILE).exists() {
            return Ok(());
        }
        let usable = home::make(&self.path, None)
            .and_then(|()| Ok(rustix::fs::access(&self.path, Access::WRITE_OK)?));
        usable.map_err(|error| {
            let (dir, error) = (self.path.display(), unmade.unwrap_or(error));
            let words =
                format!("cannot write in {dir}: {error}; choose a directory with --path.history");
            Gap::Unsupported(clean_to(&words, 500))
        })
    }

    fn respond(&mut self, request: Request, clock: &Clock) -> Response {
        let is_query = matches!(request, Request::Ask(_));
        self.was_asked |= is_query;
        let response = match request {
            Request::Open(retention) => self.open(retention, clock),
            Request::Write(batch) => self.write(&batch, clock),
            Request::Finish(batch) => {
                // First, since a slow disk may not let this process live through the write.
                self.directory.iter_mut().for_each(|it| it.mark_stopped(&clock.boot_id));
                self.write(&batch, clock)
            }
            Request::Ask(query) => self.ask(&query, clock),
        };
        response.unwrap_or_else(|error| {
            let error = if is_query { error } else { error.of_writing_in(&self.path) };
            let words = clean_to(&format!("{} {error}", self.path.join(FILE).display()), 500);
            let is_damaged = matches!(error, StoreError::Damaged(_));
            if is_query && !is_damaged {
                return Response::Unread(Gap::Failed(words));
            }
            // Opening takes room, and so could cost the answers too.
            if self.writer.is_some() && matches!(error, StoreError::Full | StoreError::Busy) {
                return Response::Unwritten(Gap::Failed(words));
            }
            self.writer = None;
            let directory = self.directory.as_ref().filter(|_| is_damaged);
            match directory.map(|directory| directory.set_aside(clock.at.wall)) {
                Some(Ok(name)) => {
                    Response::SetAside(format!("{words}, and was set aside as {name}"))
                }
                _ => Response::Closed(Gap::Failed(words)),
            }
        })
    }

    fn open(&mut self, retention: Retention, clock: &Clock) -> Result<Response, StoreError> {
        self.writer = None;
        let taken = self.directory.take().map_or_else(|| Directory::take(&self.path), Ok)?;
        let (writer, opened) = Writer::open(self.directory.insert(taken), retention, clock)?;
        self.writer = Some(writer);
        Ok(Response::Opened(opened))
    }

    fn write(&mut self, batch: &Batch, clock: &Clock) -> Result<Response, StoreError> {
        let gone = || StoreError::Unusable("its directory was removed".into());
        let status = self.writer.as_mut().ok_or_else(gone)?.write(batch, clock)?;
        if std::mem::take(&mut self.was_asked) {
            footprint::give_back_free_pages();
        }
        Ok(Response::Written(status))
    }

    fn ask(&self, query: &Query, clock: &Clock) -> Result<Response, StoreError> {
        let watcher = if self.writer.is_some() { Watcher::Present } else { Watcher::Absent };
        let reply = Reader::open(&self.path, clock, watcher)?.answer(query)?;
        footprint::give_back_free_pages();
        Ok(Response::Reply(reply))
    }
}
