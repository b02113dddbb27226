//! Decides from what follows a failure in its log whether the job survived it, and merges repeats.

use super::cue::{ALIVE, BEYOND_DOUBT, CueLine, LINGERING, OutcomeCue};
use super::restart::Aftermath;
use crate::explain::group::{Afterwards, Ending, Group, Tone, merge_into};
use crate::explain::table::Stage;
use crate::model::explanation::FailureKind::{Killed, Scheduler};
use crate::model::oom::JobOutcome;

/// Failures that may await their outcome at once.
const UNSETTLED: usize = 64;
/// An exception this close to the end of the log ended it.
const LAST_LINES: u64 = 200;
/// Extra progress where the job itself says that it goes on or is done. A step may be from a buffer.
const OWN_WORD: u32 = 1;

/// A group, and what has followed it.
struct Unsettled {
    group: Group,
    /// The weight of the later lines that show the job at work. `ALIVE` is one step's.
    progress: u32,
    other_trouble: bool,
}

#[derive(Default)]
pub struct OutcomeTracker {
    unsettled: Vec<Unsettled>,
    settled: Vec<Group>,
    aftermath: Option<Aftermath>,
    /// Where a new attempt began, if the failure that showed it turns out to end the run.
    suspected_start: Option<u64>,
    attempt_start: u64,
}

impl OutcomeTracker {
    /// Whether a line with no failure could change anything.
    pub fn wants_cues(&self) -> bool {
        !self.unsettled.is_empty() || self.aftermath.as_ref().is_some_and(Aftermath::is_open)
    }

    pub fn has_seen_an_end(&self) -> bool {
        self.aftermath.is_some()
    }

    pub fn sight(&mut self, mut new: Group) {
        if new.row().stage == Stage::Background {
            return merge_into(&mut self.settled, new);
        }
        if let Some(aftermath) = self.aftermath.as_ref().filter(|it| it.precedes(&new)) {
            self.suspected_start = aftermath.first_sign;
        }
        let (rank, line) = (new.first.who.number(), new.first.at.line);
        let ends_process = new.row().is(Killed) || new.row().is(Scheduler);
        self.settle(|old| {
            old.other_trouble |= ends_process;
            match old.may_share(rank) {
                true if old.has_gone_on(&new) => Some(Ending::WentOn),
                true if old.is_retried_by(&new) => Some(Ending::TriedAgain),
                _ => None,
            }
        });
        if new.tone == Tone::Final {
            new.ending = Ending::Exited(new.first.at);
            return self.record(new);
        }
        let is_repeat = |old: &&mut Unsettled| {
            old.group.is_like(&new) && old.group.is_same_incident(&new) && !old.shows_life()
        };
        match self.unsettled.iter_mut().find(is_repeat) {
            Some(old) => {
                (old.progress, old.other_trouble) = (0, false);
                // Of a chain of exceptions the last one counts.
                let is_last =
                    old.group.first.who == new.first.who || line > old.group.last_line + LAST_LINES;
                if new.stage() == Stage::Exception && is_last {
                    old.group.first = new.first.clone();
                }
                old.group.absorb(new);
            }
            None => {
                self.unsettled.push(Unsettled { group: new, progress: 0, other_trouble: false })
            }
        }
        if self.unsettled.len() > UNSETTLED {
            let oldest = self.unsettled.remove(0);
            let ending = if oldest.shows_life() { Ending::WentOn } else { Ending::Unseen };
            let mut group = oldest.group;
            group.ending = ending;
            self.record(group);
        }
    }

    pub fn cue(&mut self, line: &CueLine) {
        self.settle(|old| old.read(line));
        if self.aftermath.as_mut().is_some_and(|aftermath| aftermath.read(line)) {
            let start =
                self.aftermath.as_ref().and_then(|it| it.first_sign).unwrap_or(line.at.order);
            self.settle(|old| (old.group.first.at.order < start).then_some(Ending::Unseen));
            self.restart_at(start);
        }
    }

    /// The groups, and the order of the line at which the last attempt starts.
    pub fn finish(mut self, lines: u64) -> (Vec<Group>, u64) {
        let is_near_end = |group: &Group| lines.saturating_sub(group.last_line) <= LAST_LINES;
        let ends_badly = self.aftermath.is_some()
            || self.unsettled.iter().any(|old| !old.shows_life() && is_near_end(&old.group));
        self.doubt_if_steps_followed();
        self.settle(|old| Some(old.ending_at_the_end(is_near_end(&old.group), ends_badly)));
        (self.settled, self.attempt_start)
    }

    fn settle(&mut self, mut ending_of: impl FnMut(&mut Unsettled) -> Option<Ending>) {
        let mut index = 0;
        while let Some(old) = self.unsettled.get_mut(index) {
            match ending_of(old) {
                Some(ending) => {
                    let mut group = self.unsettled.remove(index).group;
                    group.ending = ending;
                    self.record(group);
                }
                None => index += 1,
            }
        }
    }

    fn record(&mut self, group: Group) {
        if may_have_ended_the_run(&group) {
            match self.suspected_start {
                Some(start) if start <= group.first.at.order => self.restart_at(start),
                _ => self.doubt_if_steps_followed(),
            }
            if group.outcome() == JobOutcome::Fatal {
                self.aftermath.get_or_insert_default().add_end(&group);
            }
        }
        merge_into(&mut self.settled, group);
    }

    fn restart_at(&mut self, order: u64) {
        (self.aftermath, self.suspected_start, self.attempt_start) = (None, None, order);
        self.mark_ends(Afterwards::Restarted);
    }

    fn doubt_if_steps_followed(&mut self) {
        if self.aftermath.as_ref().is_some_and(Aftermath::has_steps) {
            self.mark_ends(Afterwards::Steps);
        }
    }

    fn mark_ends(&mut self, afterwards: Afterwards) {
        for mut group in std::mem::take(&mut self.settled) {
            if may_have_ended_the_run(&group) {
                group.afterwards = group.afterwards.max(afterwards);
            }
            merge_into(&mut self.settled, group);
        }
    }
}

fn may_have_ended_the_run(group: &Group) -> bool {
    group.outcome() != JobOutcome::Caught && !group.row().is_of_the_node()
}

impl Unsettled {
    fn shows_life(&self) -> bool {
        self.progress >= ALIVE
    }

    fn read(&mut self, line: &CueLine) -> Option<Ending> {
        let is_raised = self.group.tone >= Tone::Raised;
        match line.cue? {
            OutcomeCue::Exit
                if self.progress <= LINGERING && (is_raised || !self.other_trouble) =>
            {
                self.group.exit_time = line.time;
                return Some(Ending::Exited(line.at));
            }
            OutcomeCue::Exit => return Some(Ending::Unseen),
            _ if !self.may_share(line.rank) || self.group.tone == Tone::Uncaught => return None,
            OutcomeCue::OtherTrouble => self.other_trouble = true,
            _ if line.is_older_than(self.group.first.time) => return None,
            OutcomeCue::Step | OutcomeCue::Bar => self.progress += line.progress(),
            OutcomeCue::CarriesOn | OutcomeCue::Finished => {
                self.progress += line.progress() + OWN_WORD
            }
            OutcomeCue::Start => {}
        }
        let doubted = is_raised && line.cue != Some(OutcomeCue::OtherTrouble);
        (self.progress >= if doubted { BEYOND_DOUBT } else { ALIVE }).then_some(Ending::WentOn)
    }

    fn ending_at_the_end(&self, is_near_end: bool, ends_badly: bool) -> Ending {
        let (tone, is_memory) = (self.group.tone, self.group.memory.is_some());
        // One step may have been printed before the failure, and held back by a buffer.
        let has_only_one_step = self.progress == ALIVE;
        match () {
            () if has_only_one_step && tone == Tone::Raised && is_near_end && !is_memory => {
                Ending::Unseen
            }
            () if self.shows_life() => Ending::WentOn,
            () if tone == Tone::Uncaught || (tone == Tone::Raised && is_near_end) => {
                Ending::EndsLog
            }
            // Much followed it, and none of that was a failure.
            () if !ends_badly && !is_memory && !self.group.row().is_the_kernels() => Ending::WentOn,
            () => Ending::Unseen,
        }
    }

    /// Whether a line of this rank could come from a process that had the failure.
    fn may_share(&self, rank: Option<u32>) -> bool {
        self.group.ranks.is_empty() || rank.is_none_or(|rank| self.group.ranks.contains(&rank))
    }

    /// A step or two between an exception and its echoes may be another rank's, or come from a buffer.
    fn has_gone_on(&self, new: &Group) -> bool {
        let may_be_echo =
            self.group.tone >= Tone::Raised && new.stage() >= Stage::Death && new.memory.is_none();
        self.progress >= if may_be_echo { LINGERING + 1 } else { ALIVE }
    }

    /// A batch-size search logs each failure, and then asks the same GPU for another size.
    fn is_retried_by(&self, new: &Group) -> bool {
        let both = self.group.memory.as_ref().zip(new.memory.as_ref());
        self.group.tone < Tone::Raised && both.is_some_and(|(old, new)| old.is_retried_by(new))
    }
}
