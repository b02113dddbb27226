//! Starting, stopping, and what systemd is told.

use std::fs::Permissions;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{Daemon, Node, PATIENCE, wait_until};

fn is_running(pid: i32) -> bool {
    let stat = procfs::process::Process::new(pid).and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.state != 'Z')
}

/// The daemon, and its worker once that is inside a call that never returns.
fn start_and_hang() -> (Node, Daemon, i32) {
    let node = Node::with_gpus("busy-8gpu").recording_calls();
    node.tell_driver("fault.nvmlDeviceGetPowerUsage = hang");
    let daemon = node.spawn();
    // Once it serves, it also handles signals.
    assert_eq!(daemon.get("/-/healthy").status, 200);
    let mut workers = Vec::new();
    wait_until("the hang", || {
        workers = daemon.gpu_workers();
        !workers.is_empty() && node.read("calls").ends_with("nvmlDeviceGetPowerUsage\n")
    });
    (node, daemon, workers[0])
}

#[test]
fn sigterm_ends_it_within_2_s_and_leaves_no_worker_though_the_driver_hangs() {
    let stop = || {
        let (_node, mut daemon, worker) = start_and_hang();
        let asked = Instant::now();
        assert_eq!(daemon.stop(Signal::TERM).code(), Some(0));
        let took = asked.elapsed();
        wait_until("the worker to end", || !is_running(worker));
        took
    };
    // A busy machine can delay one try. A wait for the driver would delay all.
    assert!((0..5).any(|_| stop() < Duration::from_secs(2)));
}

#[test]
fn a_hung_worker_dies_with_a_daemon_that_is_killed() {
    let (_node, mut daemon, worker) = start_and_hang();
    daemon.stop(Signal::KILL);
    wait_until("the worker to end", || !is_running(worker));
}

#[test]
fn a_busy_port_gets_one_line_that_names_the_way_out() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let output = Node::new("6.12-idle").run(&["run", "--web.listen-address", &address]);
    assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:?}");
    for part in [&address, "in use", "--web.listen-address"] {
        assert!(output.stderr.contains(part), "{output:?}");
    }
}

#[test]
fn a_runtime_directory_that_cannot_be_made_gets_a_warning_and_no_more() {
    let node = Node::new("6.12-idle");
    node.write("run", "a file");
    let daemon = node.start();
    wait_until("the warning", || daemon.log().contains("--path.runtime"));
    assert_eq!(daemon.metrics().state("vmstat"), "ok");
}

#[test]
fn systemd_hears_of_readiness_then_of_life_while_the_driver_hangs_then_of_the_stop() {
    let node = Node::with_gpus("busy-8gpu");
    let path = node.path("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    std::fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |wanted: &str| {
        let mut message = [0; 256];
        wait_until(wanted, || {
            let length = systemd.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).lines().any(|line| line == wanted)
        });
    };
    let node = node.env("NOTIFY_SOCKET", path.to_str().unwrap()).env("WATCHDOG_USEC", "3000000");
    node.tell_driver("fault.nvmlInit_v2 = delay:500");

    // systemd names the process that it watches, and only a shell knows its pid before exec.
    let inner = node.command(&["run", "--web.listen-address=127.0.0.1:0"]);
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" \"$@\""]).arg(inner.get_program());
    shell.args(inner.get_args()).env_clear();
    shell.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut daemon = Daemon::spawn(shell);

    hear("READY=1");
    assert_eq!(daemon.get("/-/ready").status, 200);
    node.tell_driver("fault.* = hang");
    daemon.wait_for_state("gpu", "stale");
    // Those from before the hang would prove nothing.
    systemd.set_nonblocking(true).unwrap();
    while systemd.recv(&mut [0; 256]).is_ok() {}
    systemd.set_nonblocking(false).unwrap();
    (0..2).for_each(|_| hear("WATCHDOG=1"));
    assert_eq!(daemon.stop(Signal::INT).code(), Some(0));
    hear("STOPPING=1");
}
