//! Serves the sockets in the runtime directory, and makes them again if they are removed.

use std::convert::Infallible;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::sync::Notify;

use super::sockets::listen_locally;
use crate::api::socket::API_SOCKET;
use crate::collect::reporter;
use crate::model::failure::Failure;
use crate::model::reading::{Gap, Reading};
use crate::model::time::Monotonic;
use crate::sample::Sampler;
use crate::web::server::{self, Listener};

const MAX_CONNECTIONS: usize = 32;
const LOOK_EVERY: Duration = Duration::from_secs(3);

/// Notices that the sockets are gone. A thread that wakes anyway calls it, so that the server can sleep.
pub struct RemovalWatch {
    dir: PathBuf,
    noticed: Arc<Notify>,
    looked: Monotonic,
}

impl RemovalWatch {
    pub fn look_if_due(&mut self, now: Monotonic) {
        if now - self.looked >= LOOK_EVERY.as_secs_f64() {
            self.looked = now;
            if are_removed(&self.dir) {
                self.noticed.notify_waiters();
            }
        }
    }
}

fn are_removed(dir: &Path) -> bool {
    let is_gone = |name| {
        dir.join(name).metadata().is_err_and(|it| matches!(it.kind(), NotFound | NotADirectory))
    };
    [API_SOCKET, reporter::SOCKET].into_iter().any(is_gone)
}

pub struct LocalSockets {
    dir: PathBuf,
    removal: Arc<Notify>,
    /// `None` if they could not be made at the start.
    api: Option<UnixListener>,
}

impl LocalSockets {
    /// Also gives the reporters' socket.
    pub fn open(dir: PathBuf) -> (Self, Reading<UnixDatagram>) {
        let (api, reporter) = match listen_locally(&dir) {
            Ok((api, reporter)) => (Some(api), Ok(reporter)),
            Err(error) => {
                let problem = format!("cannot make sockets in {}: {error}", dir.display());
                tracing::warn!(
                    "{problem}; `why` and reporters will not find this daemon unless it is given --path.runtime"
                );
                (None, Err(Gap::Unsupported(problem)))
            }
        };
        (Self { dir, removal: Arc::default(), api }, reporter)
    }

    pub fn watch(&self) -> RemovalWatch {
        let (dir, noticed) = (self.dir.clone(), Arc::clone(&self.removal));
        RemovalWatch { dir, noticed, looked: Monotonic::LONG_AGO }
    }

    /// Returns when it is best to exit and be restarted.
    pub async fn serve(mut self, routes: Router, sampler: &Sampler) -> Failure {
        let Some(api) = self.api.take() else { return std::future::pending().await };
        let Err(failure) = self.serve_and_renew(api, routes, sampler).await;
        failure
    }

    async fn serve_and_renew(
        &self,
        mut api: UnixListener,
        routes: Router,
        sampler: &Sampler,
    ) -> Result<Infallible, Failure> {
        loop {
            let listener = Listener::Local(tokio::net::UnixListener::from_std(api)?);
            tokio::select! {
                () = server::serve(listener, routes.clone(), MAX_CONNECTIONS) => {}
                () = self.removal() => {}
            }
            api = self.renew(sampler).await?;
        }
    }

    async fn removal(&self) {
        while !are_removed(&self.dir) {
            self.removal.notified().await;
        }
    }

    async fn renew(&self, sampler: &Sampler) -> Result<UnixListener, Failure> {
        let dir = self.dir.display();
        loop {
            match listen_locally(&self.dir) {
                Ok((api, reporter)) => {
                    tracing::warn!("the sockets in {dir} were removed, and have been made again");
                    sampler.hear_reporters_on(Ok(reporter));
                    return Ok(api);
                }
                Err(error) => {
                    let problem = format!("the sockets in {dir} were removed: {error}");
                    // Only systemd may make a directory in /run, and it does so at each start.
                    if sd_notify::watchdog_enabled().is_some() {
                        return Err(Failure::new(format!("{problem}; exiting, to be restarted")));
                    }
                    sampler.hear_reporters_on(Err(Gap::Failed(problem)));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
