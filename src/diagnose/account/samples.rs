//! Shares a GPU's idle time among what its rank was sampled doing. Each second is spent once.
//!
//! The host runs ahead of the GPU, which works off its queue and only then idles. So of all that the
//! trainer did, what came longest after its last launch gets the idle time first.

use std::collections::VecDeque;

use crate::diagnose::series::push_within;
use crate::diagnose::track::training::rank::Rank;
use crate::model::cause::Cause;
use crate::model::lines::{Line, Lines};
use crate::model::profile::Activity;
use crate::model::time::Monotonic;

/// The driver tells of idle time a moment late, and a second's samples are few.
const CARRIED_SECONDS: f64 = 3.0;
const MOST_KEPT: usize = 1024;
/// A copy mostly waits for kernels. It is blamed only for outlasting them, by this share of the time.
const LEAST_FOR_COPIES: f64 = 0.2;

struct Sampled {
    from: Monotonic,
    until: Monotonic,
    line: Line,
    lag: f64,
    seconds: f64,
    unspent: f64,
}

/// One rank's.
#[derive(Default)]
pub struct Samples(VecDeque<Sampled>);

/// The idle time of one interval that is still to be explained.
pub struct Idle {
    pub start: Monotonic,
    pub end: Monotonic,
    pub seconds: f64,
    pub busy: f64,
    /// Besides: the trainer's own waits for storage, which a checkpoint takes over.
    pub storage: f64,
    /// The part of `seconds` that the loader's exact wait could account for.
    pub loader_wait: f64,
    /// A model that is spread over several GPUs leaves each idle while it runs on another.
    pub is_one_gpu: bool,
}

impl Samples {
    /// Whatever a datagram says, it gets little more than the time since the one before.
    pub fn absorb(&mut self, rank: &Rank) {
        for (from, received) in &rank.new_messages {
            let rows = received.message.profile.iter().flat_map(|profile| &profile.recent);
            let (from, until) = (*from, received.at);
            let claimed: f64 = rows.clone().map(|row| row.seconds).sum();
            let scale = ((until - from).max(0.0) * 1.2 / claimed).min(1.0);
            for row in rows.filter(|row| row.activity.cause() != Cause::Unexplained) {
                let line = Line { activity: row.activity, place: row.place.clone() };
                let (lag, seconds) = (row.lag, row.seconds * scale);
                let each = Sampled { from, until, line, lag, seconds, unspent: seconds };
                push_within(&mut self.0, each, MOST_KEPT);
            }
        }
    }

    /// But for the loader, which is timed, and the model, which is the work itself.
    pub fn take_all(&mut self) -> Lines {
        use Activity::{Copy, Forward, Input, Model};
        let mut lines = Lines::default();
        for each in self.0.drain(..) {
            if !matches!(each.line.activity, Input | Model | Forward | Copy) {
                lines.add(&each.line, each.unspent);
            }
        }
        lines
    }

    /// No interval that starts earlier is still to come.
    pub fn forget_before(&mut self, start: Monotonic) {
        while self.0.pop_front_if(|oldest| oldest.until < start - CARRIED_SECONDS).is_some() {}
    }

    /// Gives the lines that get the time, and how much of it was a checkpoint's wait for storage.
    pub fn explain(&mut self, idle: &Idle) -> (Lines, f64) {
        self.forget_before(idle.start);
        let order = self.longest_lag_first(idle.end);
        let copying = self.least_seconds_in(Activity::Copy, idle) - idle.busy;
        let mut lines = Lines::default();
        let mut spend = |wanted: &dyn Fn(Activity) -> bool, most: f64, lines: &mut Lines| {
            let mut left = most;
            for line in order.iter().filter(|line| wanted(line.activity)) {
                let spent = self.spend(line, idle.end, left);
                if spent > 0.0 {
                    lines.add(line, spent);
                    left -= spent;
                }
            }
            most - left
        };
        let stored = spend(&|it| it == Activity::Checkpoint, idle.storage, &mut lines);
        let launches = |activity| matches!(activity, Activity::Model | Activity::Forward);
        let mut left = idle.seconds;
        left -= spend(&|it| !launches(it) && it != Activity::Copy, left, &mut lines);
        // Samples that fall short of a wait that was timed have only missed a part of it.
        let sampled_wait = lines.seconds_in(&[Activity::Input]);
        let missed = (idle.loader_wait - sampled_wait).min(left);
        if sampled_wait > 0.0 && missed > 0.0 {
            lines.add(&Line { activity: Activity::Input, place: None }, missed);
            left -= missed;
        }
        if idle.is_one_gpu {
            left -= spend(&launches, left, &mut lines);
            if copying >= (idle.end - idle.start) * LEAST_FOR_COPIES {
                spend(&|it| it == Activity::Copy, left.min(copying), &mut lines);
            }
        }
        (lines, stored)
    }

    /// By the datagram that has least of it, since they do not say when in their time it was.
    fn least_seconds_in(&self, activity: Activity, idle: &Idle) -> f64 {
        let overlap = |each: &Sampled| each.until.min(idle.end) - each.from.max(idle.start);
        let own =
            self.0.iter().filter(|each| each.line.activity == activity && overlap(each) > 0.0);
        let (mut covered, mut least_share) = (0.0, 1.0_f64);
        for rows in Vec::from_iter(own).chunk_by(|a, b| a.until == b.until) {
            let seconds: f64 = rows.iter().map(|each| each.seconds).sum();
            covered += overlap(rows[0]);
            least_share = least_share.min(seconds / (rows[0].until - rows[0].from));
        }
        if covered >= (idle.end - idle.start) * 0.99 { covered * least_share } else { 0.0 }
    }

    fn longest_lag_first(&self, end: Monotonic) -> Vec<Line> {
        let mut sums: Vec<(&Line, f64, f64)> = Vec::new();
        for each in self.0.iter().filter(|each| each.from <= end && each.unspent > 0.0) {
            match sums.iter_mut().find(|(line, ..)| **line == each.line) {
                Some((_, seconds, lags)) => {
                    (*seconds, *lags) = (*seconds + each.unspent, *lags + each.lag * each.unspent)
                }
                None => sums.push((&each.line, each.unspent, each.lag * each.unspent)),
            }
        }
        sums.sort_by(|a, b| (b.2 / b.1).total_cmp(&(a.2 / a.1)));
        sums.into_iter().map(|(line, ..)| line.clone()).collect()
    }

    /// The oldest first, as it is the first to lapse.
    fn spend(&mut self, line: &Line, end: Monotonic, most: f64) -> f64 {
        let mut spent = 0.0;
        for each in self.0.iter_mut().filter(|each| each.from <= end && each.line == *line) {
            let part = each.unspent.min(most - spent).max(0.0);
            each.unspent -= part;
            spent += part;
        }
        spent
    }
}
