//! A node in a temporary directory: `/proc` and `/sys` from a snapshot, GPUs from the stand-in.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Daemon, files_below, in_repository};

const SCENARIO: &str = "scenarios/live";

pub struct Node {
    root: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Node {
    /// A node with no GPU, from `tests/fixtures/snapshots/NAME.txt`. It samples ten times a second.
    pub fn new(snapshot: &str) -> Self {
        let node = Self { root: TempDir::new().unwrap(), variables: Vec::new() };
        node.load_snapshot(snapshot);
        node.make_dir(Path::new("sys/bus/pci/devices"));
        node.write("dev/kmsg", "");
        node.write("etc/steadyd/conf.d/00-fast.toml", "sampling.interval = \"100ms\"\n");
        node.write(SCENARIO, "init = error:DRIVER_NOT_LOADED\n");
        // Even with no GPU, so that a developer's real library is never loaded.
        let library = std::env::current_exe().unwrap().with_file_name("libnvml_standin.so");
        node.write("lib/libnvidia-ml.so.1", fs::read(library).unwrap());
        node
    }

    /// An idle 6.12 node with the GPUs of a shipped scenario, and no PCI bus to contradict it.
    pub fn with_gpus(scenario: &str) -> Self {
        let node = Self::new("6.12-idle");
        fs::remove_dir(node.path("sys/bus/pci/devices")).unwrap();
        let shipped = in_repository("tests/nvml-standin/scenarios");
        for file in files_below(&shipped, "scenario") {
            node.write(Path::new("scenarios").join(&file), fs::read(shipped.join(file)).unwrap());
        }
        node.write(SCENARIO, format!("include = {scenario}.scenario\n"));
        node
    }

    /// Sets a variable for every command.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Has the stand-in append the name of each call to the file `calls`.
    pub fn recording_calls(self) -> Self {
        let calls = self.path("calls");
        self.write("calls", "");
        fs::set_permissions(&calls, Permissions::from_mode(0o666)).unwrap();
        self.env("NVML_STANDIN_CALLS", calls.to_str().unwrap())
    }

    pub fn load_snapshot(&self, name: &str) {
        let path = in_repository(&format!("tests/fixtures/snapshots/{name}.txt"));
        let text = fs::read_to_string(path).unwrap();
        let mut files: Vec<(&str, String)> = Vec::new();
        for line in text.split_inclusive('\n') {
            match line.strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --\n")) {
                Some(path) => files.push((path, String::new())),
                None => files.last_mut().unwrap().1.push_str(line),
            }
        }
        files.iter().for_each(|(path, content)| self.write(path, content));
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Replaces a file in one step. Anyone may read it, since a daemon started as root leaves root.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        self.make_dir(path.as_ref().parent().unwrap());
        let draft = self.path("draft");
        fs::write(&draft, content).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o644)).unwrap();
        fs::rename(draft, self.path(path)).unwrap();
    }

    fn make_dir(&self, dir: &Path) {
        fs::create_dir_all(self.path(dir)).unwrap();
        for dir in dir.ancestors() {
            fs::set_permissions(self.path(dir), Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn append(&self, path: &str, text: &str) {
        let mut file = File::options().append(true).open(self.path(path)).unwrap();
        file.write_all(format!("{text}\n").as_bytes()).unwrap();
    }

    /// Appends lines to the scenario.
    pub fn tell_driver(&self, lines: &str) {
        self.append(SCENARIO, lines);
    }

    /// Appends a record to the kernel log, stamped with the present.
    pub fn log_in_kernel(&self, message: &str) {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        let microseconds = now.tv_sec * 1_000_000 + now.tv_nsec / 1000;
        self.append("dev/kmsg", &format!("4,1,{microseconds},-;{message}"));
    }

    /// A command of steadyd that sees only this node.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_steadyd"));
        command.args(arguments).stdin(Stdio::null()).env_clear();
        command.env("LD_LIBRARY_PATH", self.path("lib"));
        command.env("NVML_STANDIN_SCENARIO", self.path(SCENARIO));
        command.envs(self.variables.iter().cloned());
        for (flag, dir) in [
            ("--path.procfs", "proc"),
            ("--path.sysfs", "sys"),
            ("--path.rootfs", ""),
            ("--path.runtime", "run/steadyd"),
            ("--path.state", "var/lib/steadyd"),
        ] {
            command.arg(flag).arg(self.path(dir));
        }
        command
    }

    /// Runs a command to its end. Its output has `ROOT` for this node's directory.
    pub fn run(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        let root = self.root.path().to_str().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().replace(root, "ROOT");
        Output {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Starts the daemon on a free loopback port, and waits only until it listens.
    pub fn spawn(&self) -> Daemon {
        Daemon::spawn(self.command(&["run", "--web.listen-address=127.0.0.1:0"]))
    }

    /// Starts the daemon, and waits until it is ready.
    pub fn start(&self) -> Daemon {
        let daemon = self.spawn();
        super::wait_until("readiness", || daemon.get("/-/ready").status == 200);
        daemon
    }
}
