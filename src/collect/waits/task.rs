//! One thread: its exact times, and samples of what it sleeps on.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::channel::{Call, Channel, Place, Signs, parse_call, parse_channel};
use super::mounts::{Mounts, Sighting};
use crate::collect::file::{Polled, open, parse_line};
use crate::collect::workload::process::{self, parse_stat};
use crate::model::look::{Role, Sleep, TaskLook};
use crate::model::time::Monotonic;

/// Finding the mount costs five times what a sample does, so one finding serves for this long.
const PLACED_SECONDS: f64 = 2.0;
/// A task that has no known part in training is watched for this long after it was last active.
const ACTIVE_SECONDS: f64 = 20.0;
const ACTIVE_SHARE: f32 = 0.02;
/// After this many sleeps with no channel, it is taken to be hidden from us.
const BLIND_TRIES: u8 = 4;

#[derive(Clone, Copy)]
struct Totals {
    at: Monotonic,
    ran: f64,
    queued: f64,
    kernel_ticks: u64,
    major_faults: u64,
}

/// What only a watched task has, so that a dormant one holds no descriptor.
struct Watch {
    wchan: Polled,
    stat: Polled,
    schedstat: Polled,
    totals: Option<Totals>,
    look: TaskLook,
    active_at: Monotonic,
    placed: Option<(Monotonic, Signs)>,
}

pub struct Task {
    pub role: Role,
    pub pid: u32,
    /// In the last window.
    pub major_faults: u64,
    id: u32,
    dir: PathBuf,
    watch: Option<Box<Watch>>,
    shows_channel: bool,
    blind_tries: u8,
    refuses_call: bool,
    is_writing: bool,
}

impl Task {
    pub fn new(procfs: &Path, pid: u32, id: u32, role: Role) -> Self {
        let dir = process::path(procfs, pid, &format!("task/{id}"));
        Self {
            role,
            pid,
            major_faults: 0,
            id,
            dir,
            watch: None,
            shows_channel: false,
            blind_tries: 0,
            refuses_call: false,
            is_writing: false,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    fn always_matters(&self) -> bool {
        matches!(self.role, Role::Main | Role::Autograd | Role::Loader)
    }

    /// Starts a window. After a gap the times since the last one are dropped.
    pub fn open(&mut self, after_gap: bool, buffer: &mut Vec<u8>, now: Monotonic) {
        if self.always_matters() && !self.is_watched() {
            self.start_watching(buffer, now);
        } else if let Some(watch) = self.watch.as_mut().filter(|_| after_gap) {
            watch.totals = watch.read_totals(buffer, now);
        }
    }

    fn start_watching(&mut self, buffer: &mut Vec<u8>, now: Monotonic) {
        let file = |name| Polled::new(self.dir.join(name));
        let mut watch = Watch {
            wchan: file("wchan"),
            stat: file("stat"),
            schedstat: file("schedstat"),
            totals: None,
            look: TaskLook::default(),
            active_at: now,
            placed: None,
        };
        watch.totals = watch.read_totals(buffer, now);
        self.watch = Some(Box::new(watch));
    }

    /// Starts to watch a dormant task if it is found running or stalled.
    pub fn probe(&mut self, buffer: &mut Vec<u8>, now: Monotonic) {
        let is_active = match parse_line(&self.dir.join("wchan"), parse_channel) {
            Some(Channel::Plain(sleep)) => sleep.is_stall(),
            Some(Channel::Unknown(_)) | None => parse_line(&self.dir.join("stat"), parse_stat)
                .is_some_and(|stat| matches!(stat.state, 'R' | 'D' | 'I')),
            Some(_) => true,
        };
        if is_active {
            self.start_watching(buffer, now);
        }
    }

    pub fn sample(&mut self, mounts: &mut Mounts, buffer: &mut Vec<u8>, now: Monotonic) {
        let signs = self.read_signs(mounts, buffer, now);
        let Some(watch) = &mut self.watch else { return };
        watch.look.samples += 1;
        let Some(signs) = signs else { return };
        let sleep = signs.sleep();
        watch.look.count(sleep, 1);
        if sleep.is_stall() {
            watch.active_at = now;
            match signs.call {
                Some(Call::Writes(_)) => self.is_writing = true,
                Some(Call::Reads(_)) => self.is_writing = false,
                _ => {}
            }
        }
        match (sleep, signs.place, signs.channel) {
            (Sleep::Remote, Some(Place::Remote(at)), _) => mounts.note(Sighting::On(at)),
            (Sleep::Remote, _, Some(Channel::Remote(kind))) => mounts.note(Sighting::Like(kind)),
            _ => {}
        }
    }

    /// `None` unless it sleeps. Most samples take one read.
    fn read_signs(
        &mut self,
        mounts: &mut Mounts,
        buffer: &mut Vec<u8>,
        now: Monotonic,
    ) -> Option<Signs> {
        let watch = self.watch.as_mut()?;
        let is_worth_reading = self.shows_channel || self.blind_tries < BLIND_TRIES;
        let channel =
            is_worth_reading.then(|| watch.wchan.parse(buffer, parse_channel).ok()).flatten();
        self.shows_channel |= channel.is_some();
        let mut signs = Signs { channel, is_blocked: true, call: None, place: None };
        let is_same = |(at, known): &(Monotonic, Signs)| {
            known.channel == channel && now - *at < PLACED_SECONDS
        };
        match (channel, watch.placed.filter(is_same)) {
            (None, _) if self.shows_channel => return None,
            (Some(Channel::Plain(_)), _) => return Some(signs),
            (_, Some((_, known))) => return Some(known),
            (Some(Channel::Unknown(_)) | None, _) => {
                let state = watch.stat.parse(buffer, parse_stat).ok()?.state;
                signs.is_blocked = matches!(state, 'D' | 'I');
                if state == 'R' {
                    return None;
                }
                self.blind_tries = self.blind_tries.saturating_add(1);
            }
            (Some(_), _) => {}
        }
        signs.call = self.read_call();
        match signs.call {
            // It woke between the two reads.
            Some(Call::Running) => return self.watch.as_ref()?.placed_like(signs),
            Some(Call::Reads(descriptor) | Call::Writes(descriptor)) => {
                let fdinfo = self.dir.join(format!("fdinfo/{descriptor}"));
                signs.place = parse_line(&fdinfo, |text| mounts.place(text, signs.is_blocked));
            }
            _ => {}
        }
        self.watch.as_mut()?.placed = channel.map(|_| (now, signs));
        Some(signs)
    }

    /// This needs more than `wchan` does: under Yama, even for a process of our own user.
    fn read_call(&mut self) -> Option<Call> {
        if self.refuses_call {
            return None;
        }
        let mut line = [0; 256];
        let read = open(&self.dir.join("syscall")).and_then(|mut file| file.read(&mut line));
        self.refuses_call =
            read.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        parse_call(&String::from_utf8_lossy(&line[..read.ok()?]))
    }

    pub fn forget_place(&mut self) {
        self.watch.iter_mut().for_each(|watch| watch.placed = None);
    }

    /// Ends a window. `None` for a task that is dormant or has gone.
    pub fn close(
        &mut self,
        procfs: &Path,
        buffer: &mut Vec<u8>,
        now: Monotonic,
    ) -> Option<TaskLook> {
        let always_matters = self.always_matters();
        let watch = self.watch.as_mut()?;
        let (sampled, after) = (std::mem::take(&mut watch.look), watch.read_totals(buffer, now));
        let times = std::mem::replace(&mut watch.totals, after).zip(after);
        let look = times.map(|(before, after)| {
            let ticks = after.kernel_ticks.saturating_sub(before.kernel_ticks);
            self.major_faults = after.major_faults.saturating_sub(before.major_faults);
            let faults = Some(self.major_faults)
                .filter(|faults| *faults > 0 && process::has_pages_in_swap(procfs, self.pid));
            TaskLook {
                id: self.id,
                role: self.role,
                seconds: rounded(after.at - before.at),
                ran: rounded(after.ran - before.ran),
                queued: rounded(after.queued - before.queued),
                in_kernel: rounded(ticks as f64 / rustix::param::clock_ticks_per_second() as f64),
                faults_with_swap: faults.unwrap_or(0).try_into().unwrap_or(u32::MAX),
                is_writing: self.is_writing,
                ..sampled
            }
        });
        if look.as_ref().is_some_and(|look| look.ran + look.queued >= look.seconds * ACTIVE_SHARE) {
            watch.active_at = now;
        }
        if !always_matters && now - watch.active_at > ACTIVE_SECONDS {
            self.watch = None;
        }
        look.filter(|look| look.seconds > 0.0)
    }
}

impl Watch {
    fn read_totals(&mut self, buffer: &mut Vec<u8>, at: Monotonic) -> Option<Totals> {
        let (ran, queued) = self.schedstat.parse(buffer, crate::collect::cpu::times).ok()?;
        // A task that has not run has neither faulted nor ended, and `stat` is the dearer file.
        if let Some(last) = self.totals.filter(|last| ran > 0.0 && ran == last.ran) {
            return Some(Totals { at, queued, ..last });
        }
        let stat = self.stat.parse(buffer, parse_stat).ok().filter(|stat| stat.state != 'Z')?;
        Some(Totals {
            at,
            ran,
            queued,
            kernel_ticks: stat.kernel_ticks,
            major_faults: stat.major_faults,
        })
    }

    /// What was last found for this channel, however long ago.
    fn placed_like(&self, signs: Signs) -> Option<Signs> {
        let known =
            self.placed.map(|(_, known)| known).filter(|known| known.channel == signs.channel);
        known.or(signs.channel.map(|_| signs))
    }
}

/// To a tenth of a millisecond, which keeps recordings small.
fn rounded(seconds: f64) -> f32 {
    ((seconds.max(0.0) * 1e4).round() / 1e4) as f32
}
