//! A worker is this binary under a hidden subcommand, answering lines of JSON on its pipes.
//!
//! Before each step that could hang it writes `@step` to standard error. The supervisor reads
//! those only when an answer is late or done, so they wake nobody.

use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::Timespec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::footprint;
use crate::collect::clock;
use crate::model::reading::Gap;
use crate::model::text::clean_to;

const LINE_LIMIT: usize = 16 << 20;
const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

#[derive(Debug, PartialEq)]
pub enum Fault {
    NotStarted(String),
    Hung,
    /// It exited, crashed or answered nonsense: which, in words.
    Died(String),
}

impl Fault {
    /// `name` is the worker's in a sentence, and `place` says where it was.
    pub fn gap(&self, name: &str, place: &str) -> Gap {
        match self {
            Self::NotStarted(error) => Gap::Failed(format!("cannot start the {name}: {error}")),
            Self::Hung => Gap::Stale,
            Self::Died(how) => Gap::Failed(format!("the {name} {how}{place}")),
        }
    }
}

pub struct Worker {
    child: Child,
    /// The last step announced while answering the current question.
    pub step: String,
    /// The last line of anything else on its standard error.
    complaint: String,
}

/// This very binary, even after an upgrade has replaced its file.
pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("steadyd").arg(subcommand);
    // In a group of its own, Ctrl-C reaches only the daemon, which then stops it politely.
    command.process_group(0).env_remove("NOTIFY_SOCKET");
    command
}

impl Worker {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(stderr) = &child.stderr {
            rustix::io::ioctl_fionbio(stderr, true)?;
        }
        Ok(Self { child, step: String::new(), complaint: String::new() })
    }

    /// `give_up` is asked a few times a second, with the step and the seconds spent on it.
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
        give_up: impl Fn(&str, f64) -> bool,
    ) -> Result<A, Fault> {
        self.step.clear();
        if self.child.stdin.as_mut().is_none_or(|stdin| write_line(stdin, question).is_err()) {
            return Err(self.death());
        }
        let (mut line, mut chunk) = (Vec::new(), [0; 16_384]);
        // Counted in waits, not by the clock, so that a paused machine is not taken for a hang.
        let mut waits = 0.0;
        while !line.ends_with(b"\n") && line.len() < LINE_LIMIT {
            let Some(stdout) = self.child.stdout.as_mut() else { return Err(self.death()) };
            if poll(&mut [PollFd::new(stdout, PollFlags::IN)], Some(&CHECK_EVERY)) == Ok(1) {
                match stdout.read(&mut chunk) {
                    Ok(0) | Err(_) => return Err(self.death()),
                    Ok(length) => line.extend_from_slice(&chunk[..length]),
                }
            } else {
                waits = if self.read_steps() { 0.0 } else { waits + 1.0 };
                if give_up(&self.step, waits * CHECK_EVERY.tv_nsec as f64 / 1e9) {
                    return Err(Fault::Hung);
                }
            }
        }
        self.read_steps();
        serde_json::from_slice(&line)
            .map_err(|error| Fault::Died(clean_to(&format!("answered nonsense: {error}"), 300)))
    }

    /// Whether a new step was announced.
    fn read_steps(&mut self) -> bool {
        let mut bytes = Vec::new();
        if let Some(stderr) = self.child.stderr.as_mut() {
            // Ends in "would block", with everything waiting read.
            let _ = stderr.take(1 << 20).read_to_end(&mut bytes);
        }
        let text = String::from_utf8_lossy(&bytes);
        if let Some(line) = text.lines().rfind(|line| !line.starts_with('@') && !line.is_empty()) {
            self.complaint = clean_to(line, 300);
        }
        let step = text.lines().rev().find_map(|line| line.strip_prefix('@'));
        step.map(|step| step.clone_into(&mut self.step)).is_some()
    }

    fn death(&mut self) -> Fault {
        self.wait(Duration::from_millis(200));
        self.read_steps();
        let status = self.child.try_wait().ok().flatten();
        let how = status.map_or("closed its pipe".into(), |status| format!("ended with {status}"));
        Fault::Died(if self.complaint.is_empty() {
            how
        } else {
            format!("{how}: {}", self.complaint)
        })
    }

    fn wait(&mut self, patience: Duration) -> bool {
        let deadline = clock::monotonic() + patience.as_secs_f64();
        while matches!(self.child.try_wait(), Ok(None)) {
            if clock::monotonic() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        true
    }

    /// Closes its pipe, and kills it if that is not enough. False while it is stuck in the kernel.
    pub fn stop(&mut self, patience: Duration) -> bool {
        if self.child.stdin.take().is_some() && self.wait(patience) {
            return true;
        }
        let _ = self.child.kill();
        self.wait(Duration::from_millis(200))
    }
}

fn write_line(out: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    out.write_all(&line)?;
    out.flush()
}

/// In the worker: takes its name, and arranges to die with its supervisor even if hung.
pub fn enter(name: &std::ffi::CStr) {
    let _ = rustix::thread::set_name(name);
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
}

/// In the worker: answers questions until the pipe closes.
pub fn serve<Q: DeserializeOwned, A: Serialize>(mut answer: impl FnMut(Q) -> A) -> io::Result<()> {
    let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
    let started = Once::new();
    while (&mut stdin).take(LINE_LIMIT as u64).read_until(b'\n', &mut line)? > 0 {
        write_line(&mut io::stdout().lock(), &answer(serde_json::from_slice(&line)?))?;
        line.clear();
        started.call_once(footprint::give_back_start_up_pages);
    }
    Ok(())
}

/// In the worker: names the step that comes next.
pub fn announce(step: std::fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("@{step}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nonsense_is_quoted_short_and_clean() {
        let answer = format!(r#"{{"\u001b[2J{}":0}}"#, "x".repeat(1000));
        let mut command = Command::new("sh");
        command.args(["-c", r#"read -r _; printf '%s\n' "$0""#, &answer]);
        let mut worker = Worker::start(&mut command).unwrap();
        let fault = worker.ask::<Result<(), ()>>(&(), |_, _| false);
        worker.stop(Duration::from_secs(5));
        let Err(Fault::Died(how)) = fault else { panic!("{fault:?}") };
        assert!(how.starts_with("answered nonsense: unknown variant `�[2Jx"), "{how:?}");
        assert_eq!(how.chars().count(), 300);
    }
}
