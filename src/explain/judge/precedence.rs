//! Which of the failures in the logs came first, and which only followed from it.

use super::beneath::{Beneath, Fit, REPORT_SECONDS};
use super::directory::Directory;
use super::origin::Origin;
use super::silence;
use crate::explain::group::{Afterwards, Ending, Group, Tone};
use crate::explain::table::{Points, Stage};
use crate::model::explanation::FailureKind::{self, *};
use crate::model::explanation::Owner;
use crate::model::oom::JobOutcome;

/// Between two nodes' clocks, and two writers' buffers.
const SKEW_SECONDS: f64 = 2.0;
/// Of a node's faults of one row, only those this close to the last can stand alone.
const RECENT_SECONDS: f64 = 3600.0;
/// A warning of one of these is no failure unless the job then exits.
const OFTEN_HARMLESS: &[FailureKind] = &[Storage, ProcessLimit, Network, CollectiveTimeout];

/// In the order that they are taken for the cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    OwnError,
    Death,
    Exception,
    /// Logged and not raised, with no exit after it.
    LoggedError,
    Wait,
    BeforeEchoes,
    Echo,
    Warning,
    NodeFault,
    SomeJobsFault,
}

/// The first failure, after the ones that it was found through.
pub struct Chain<'a> {
    pub first: &'a Group,
    pub symptoms: Vec<&'a Group>,
    /// Another could as well have come first.
    pub rival: Option<&'a Group>,
}

pub struct Precedence<'a> {
    /// The failures that may have ended the run's last attempt.
    pub live: Vec<&'a Group>,
    pub beneath: Beneath<'a>,
    /// Whom the ranks that timed out were waiting for.
    pub awaited: Origin,
    directory: &'a Directory<'a>,
}

pub fn is_harmless(group: &Group) -> bool {
    let is_warning = group.tone == Tone::Mild && group.outcome() != JobOutcome::Fatal;
    group.outcome() == JobOutcome::Caught
        || (is_warning
            && (OFTEN_HARMLESS.iter().any(|kind| group.row().is(*kind))
                || (group.row().is(CudaError) && group.row().owner == Owner::Unknown)))
}

impl<'a> Precedence<'a> {
    pub fn new(groups: &'a [Group], directory: &'a Directory<'a>, is_complete: bool) -> Self {
        let is_live =
            |group: &&Group| !is_harmless(group) && group.afterwards < Afterwards::Restarted;
        let live = Vec::from_iter(groups.iter().filter(is_live));
        let awaited = silence::suspect(&live, directory, is_complete);
        let beneath = Beneath { directory, suspect: awaited.began.node.clone() };
        Self { live, beneath, awaited, directory }
    }

    pub fn chain(&self) -> Option<Chain<'a>> {
        let may_lead = |group: &&Group| {
            group.stage() < Stage::Beneath
                || (group.stage() == Stage::Beneath && self.may_stand_alone(group))
        };
        let leaders = Vec::from_iter(
            self.live.iter().copied().filter(may_lead).filter(|it| !self.follows_any(it)),
        );
        let best = leaders.iter().map(|group| self.tier(group)).min()?;
        let equals = || leaders.iter().copied().filter(|group| self.tier(group) == best);
        let first = equals().reduce(|a, b| if b.is_before(a) == Some(true) { b } else { a })?;
        let rival = equals()
            .find(|other| other.row().kind != first.row().kind && other.is_before(first).is_none());
        let mut chain = Chain { first, symptoms: Vec::new(), rival };
        while let Some(beneath) =
            self.explanation_of(chain.first).filter(|_| chain.symptoms.len() < 3)
        {
            chain.symptoms.push(std::mem::replace(&mut chain.first, beneath));
        }
        Some(chain)
    }

    fn tier(&self, group: &Group) -> Tier {
        let is_doubtful = group.tone < Tone::Raised && group.outcome() != JobOutcome::Fatal;
        let has_waits = || self.live.iter().any(|it| it.stage() == Stage::Wait);
        match group.stage() {
            _ if is_doubtful && group.tone == Tone::Mild => Tier::Warning,
            Stage::Origin | Stage::Symptom if is_doubtful => Tier::LoggedError,
            Stage::Origin | Stage::Symptom => Tier::OwnError,
            Stage::Death => Tier::Death,
            Stage::Exception if self.rank_of(group).is_some() || !has_waits() => Tier::Exception,
            Stage::Wait => Tier::Wait,
            // With no rank it may be one that was caught long before a timeout.
            Stage::Exception => Tier::BeforeEchoes,
            Stage::Echo if self.died_unprompted(group) => Tier::BeforeEchoes,
            Stage::Echo => Tier::Echo,
            Stage::Beneath if !group.row().is(CudaError) => Tier::NodeFault,
            Stage::Beneath | Stage::Background => Tier::SomeJobsFault,
        }
    }

    /// A launcher saw this rank end first, and unlike its peers it had not lost another.
    fn died_unprompted(&self, group: &Group) -> bool {
        let losses = self.live.iter().filter(|it| it.row().points == Points::AtTheSilent);
        let losers = losses
            .flat_map(|it| &it.witnesses)
            .map(|(who, (at, _))| self.directory.resolve(who, *at).rank);
        let (losers, rank) = (Vec::from_iter(losers.flatten()), self.rank_of(group));
        group.row().is(Killed)
            && group.first.who.pid.is_some()
            && !losers.is_empty()
            && rank.is_some_and(|it| !losers.contains(&it))
    }

    fn may_stand_alone(&self, fault: &Group) -> bool {
        let is_later = |other: &&Group| {
            other.is_like(fault)
                && other.seconds_after(fault) > Some(RECENT_SECONDS)
                && self.beneath.may_stand_alone(other)
        };
        self.beneath.may_stand_alone(fault) && !self.live.iter().any(is_later)
    }

    fn rank_of(&self, group: &Group) -> Option<u32> {
        self.directory.resolve(&group.first.who, group.first.at).rank
    }

    pub fn follows_any(&self, group: &Group) -> bool {
        group.stage() <= Stage::Exception
            && self
                .live
                .iter()
                .any(|earlier| !std::ptr::eq(*earlier, group) && self.follows(group, earlier))
    }

    fn follows(&self, later: &Group, earlier: &Group) -> bool {
        if earlier.row().is_of_the_node() || earlier.tone < Tone::Raised {
            return false;
        }
        let (at, rank) = (later.first.at, self.rank_of(later));
        let on_same_rank = |is_above: bool| {
            rank.is_some()
                && earlier.witnesses.iter().any(|(who, (its, _))| {
                    its.is_above(at) == is_above && self.directory.resolve(who, *its).rank == rank
                })
        };
        let is_above = earlier.first.at.is_above(at);
        let had_failed =
            is_above && matches!(earlier.ending, Ending::Exited(exit) if exit.is_above(at));
        let is_an_end = later.row().is(Killed) || later.row().is(Scheduler);
        let seconds = later.seconds_after(earlier);
        let is_plain_exit = later.stage() == Stage::Exception && later.tone == Tone::Final;
        // A launcher that names a pid names the first of its processes to fail.
        let died_first = later.row().is(Killed)
            && (later.first.who.pid.is_some() || later.stage() == Stage::Origin);
        match (earlier.stage(), later.stage()) {
            _ if is_plain_exit
                && (on_same_rank(true) || (is_above && earlier.ranks.is_empty())) =>
            {
                true
            }
            (Stage::Wait, _) if earlier.row().is(Network) && (died_first || is_plain_exit) => {
                on_same_rank(true)
            }
            (Stage::Echo, Stage::Death) if earlier.row().is(Scheduler) && is_above => true,
            // A rank that goes on to wait for others has caught its exception.
            (Stage::Wait | Stage::Echo, Stage::Exception)
                if earlier.row().points == Points::AtTheSilent =>
            {
                on_same_rank(true) || on_same_rank(false) || (is_above && rank.is_none())
            }
            (Stage::Echo, Stage::Exception) => {
                is_above && (rank.is_none() || had_failed || on_same_rank(true))
            }
            (Stage::Echo, _) => {
                let had_lost_peer =
                    earlier.row().points == Points::AtTheSilent && later.stage() != Stage::Death;
                seconds > Some(REPORT_SECONDS) || (had_lost_peer && on_same_rank(true))
            }
            (Stage::Exception, Stage::Symptom) => {
                is_above
                    && earlier.tone == Tone::Uncaught
                    && (had_failed || rank != self.rank_of(earlier))
            }
            (Stage::Exception, _) => {
                let then_hung =
                    is_above && earlier.tone == Tone::Uncaught && later.row().is(Scheduler);
                then_hung || (is_an_end && had_failed)
            }
            _ => {
                let is_anonymous = rank.is_none() || earlier.ranks.is_empty();
                (is_above && is_anonymous)
                    || on_same_rank(true)
                    || (is_an_end && had_failed)
                    || seconds > Some(SKEW_SECONDS)
            }
        }
    }

    fn explanation_of(&self, symptom: &Group) -> Option<&'a Group> {
        let explanations =
            self.live.iter().copied().filter(|it| self.beneath.explains(it, symptom));
        // The job's own words before the kernel's, the best fit, and then whichever came first.
        let merit = |it: &Group| -> (bool, Fit, Fit) {
            (
                !it.row().is_of_the_node(),
                self.beneath.in_place(it, symptom),
                self.beneath.in_time(it, symptom),
            )
        };
        explanations.reduce(|a, b| {
            let is_earlier = b.is_before(a) == Some(true);
            if merit(b) > merit(a) || (merit(b) == merit(a) && is_earlier) { b } else { a }
        })
    }
}
