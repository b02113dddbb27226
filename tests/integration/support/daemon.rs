//! A running steadyd, killed when dropped. A failing test prints its log.

use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::http::{self, Response};
use super::{Metrics, poll};

pub struct Daemon {
    child: Child,
    log: NamedTempFile,
    pub address: SocketAddr,
}

impl Daemon {
    pub fn spawn(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut daemon = Self { child, log, address: ([127, 0, 0, 1], 0).into() };
        let address = poll(|| {
            assert_eq!(daemon.child.try_wait().unwrap(), None, "steadyd did not start");
            let log = daemon.log();
            log.split_once("listening on http://")?.1.split_once(['\n', '"'])?.0.parse().ok()
        });
        daemon.address = address.expect("steadyd never logged its address");
        daemon
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn get(&self, path: &str) -> Response {
        http::get(self.address, path, "")
    }

    pub fn metrics(&self) -> Metrics {
        let response = self.get("/metrics");
        assert_eq!(response.status, 200);
        Metrics::parse(response.text())
    }

    /// The first scrape of which `holds` is true.
    #[track_caller]
    pub fn metrics_when(&self, what: &str, mut holds: impl FnMut(&Metrics) -> bool) -> Metrics {
        match poll(|| Some(self.metrics()).filter(&mut holds)) {
            Some(metrics) => metrics,
            None => panic!("gave up waiting for {what}:\n{}", self.metrics()),
        }
    }

    #[track_caller]
    pub fn wait_for_value(&self, selector: &str, value: f64) -> Metrics {
        self.metrics_when(&format!("{selector} = {value}"), |m| m.get(selector) == Some(value))
    }

    #[track_caller]
    pub fn wait_for_state(&self, source: &str, state: &str) -> Metrics {
        self.metrics_when(&format!("{source} to be {state}"), |m| m.state(source) == state)
    }

    /// The pids of its children that hold NVML.
    pub fn gpu_workers(&self) -> Vec<i32> {
        self.workers("steadyd-gpu")
    }

    pub fn workers(&self, name: &str) -> Vec<i32> {
        let all = procfs::process::all_processes().unwrap().filter_map(|p| p.ok()?.stat().ok());
        all.filter(|stat| stat.ppid == self.pid() && stat.comm == name)
            .map(|stat| stat.pid)
            .collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        poll(|| self.child.try_wait().unwrap()).expect("steadyd did not exit")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- steadyd's log ---\n{}", self.log());
        }
    }
}
