//! The ways in which waiting shows, and what each takes before it may name a node.

use super::gap::{Gap, Wait};
use super::members::Run;
use super::timeline::{Stretch, Timeline};
use crate::model::work::{Field, Sign, Work};

/// Pipelines seldom have this many stages, so fewer ranks than one in this many are not a stage.
const MOST_STAGES: usize = 16;
/// Chips of one model draw up to this much less power than others, for the same work.
const CHIPS_DIFFER: f64 = 0.25;
const FIRM_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// Against its own work at another time: its activity fell, or its idle time rose.
    Fall(Sign),
    IdleRise,
    /// Against the other nodes: it spins or sits in a collective, does less while busy, or idles.
    Seen,
    Intensity(Sign),
    Idle,
}

/// Each line's work in a stretch, and in the time that it is measured against.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub works: &'a [Option<Work>],
    pub reference: Option<&'a [Option<Work>]>,
}

pub struct Comparer<'a> {
    pub run: &'a Run<'a>,
    pub timeline: &'a Timeline<'a>,
    /// Only a reporter sees a rank in a collective, so with some that have none that is left out.
    is_sampling_mixed: bool,
    pub is_sampled: bool,
    pub is_pipeline: bool,
    has_one_hardware: bool,
}

impl Way {
    /// The plainest evidence first.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let signs = Sign::ALL.iter().copied();
        let by_signs = signs.clone().map(Self::Fall).chain(signs.map(Self::Intensity));
        [Self::Seen].into_iter().chain(by_signs).chain([Self::IdleRise, Self::Idle])
    }

    pub fn needs_reference(self) -> bool {
        matches!(self, Self::Fall(_) | Self::IdleRise)
    }

    /// Under gloo a GPU idles while it waits. Under NCCL it is the late one that idles.
    fn takes_idling_for_waiting(self) -> bool {
        matches!(self, Self::IdleRise | Self::Idle)
    }
}

impl<'a> Comparer<'a> {
    pub fn new(run: &'a Run<'a>, timeline: &'a Timeline<'a>) -> Self {
        let ranks = || timeline.lines.iter().map(|line| line.rank);
        let is_sampled = ranks().all(|rank| rank.is_sampled);
        Self {
            run,
            timeline,
            is_sampling_mixed: !is_sampled && ranks().any(|rank| rank.is_sampled),
            is_sampled,
            is_pipeline: ranks().any(|rank| rank.stage.is_some()),
            has_one_hardware: run.has_one_hardware(),
        }
    }

    /// Of the ranks that can be compared in this way, node by node.
    fn rank_waits(&self, way: Way, sample: Sample<'_>) -> impl Iterator<Item = Wait> {
        let best = match way {
            Way::Intensity(sign) if self.has_one_hardware => sample
                .works
                .iter()
                .filter_map(|it| it.as_ref()?.working_level(sign))
                .reduce(f64::max),
            _ => None,
        };
        let idle = |work: &Work| work.share(Field::Unexplained) + work.share(Field::InCollective);
        let share = move |at: usize| {
            let (work, rank) = (sample.works[at].as_ref()?, self.timeline.lines[at].rank);
            let reference = || sample.reference?[at].as_ref();
            match way {
                _ if rank.name.gpu.is_none() && !rank.is_sampled => None,
                Way::Fall(sign) => work.fall_from(reference()?, sign),
                Way::Intensity(sign) => work.short_of(best?, sign),
                Way::Seen if self.is_sampling_mixed && rank.name.gpu.is_some() => {
                    Some(work.share(Field::Spun))
                }
                Way::Seen => Some(work.seen_wait()),
                _ if self.is_sampling_mixed => None,
                Way::IdleRise => Some(idle(work) - idle(reference()?)),
                Way::Idle => Some(idle(work)),
            }
        };
        let members = self.timeline.lines.iter().map(|line| line.member).enumerate();
        members.filter_map(move |(line, member)| {
            Some(Wait { member, line, share: share(line).filter(|it| it.abs() < 100.0)? })
        })
    }

    /// The same of the nodes, the least first.
    pub fn waits(&self, way: Way, sample: Sample<'_>) -> Vec<Wait> {
        let mut waits = Vec::<Wait>::new();
        for own in self.rank_waits(way, sample) {
            match waits.last_mut().filter(|last| last.member == own.member) {
                Some(last) if own.share < last.share => *last = own,
                Some(_) => {}
                None => waits.push(own),
            }
        }
        waits.sort_by(|a, b| a.share.total_cmp(&b.share));
        waits
    }

    /// By how much more of the time the latest's GPU idled than the others'.
    pub fn idles_more(&self, way: Way, gap: &Gap, sample: Sample<'_>) -> f64 {
        gap.excess(|wait| {
            self.timeline.lines[wait.line].rank.name.gpu?;
            let work = sample.works[wait.line]?;
            let as_waiting = way.takes_idling_for_waiting().then(|| work.share(Field::Unexplained));
            Some(work.own_idle() - as_waiting.unwrap_or(0.0))
        })
    }

    pub fn slowed_more(&self, gap: &Gap, sample: Sample<'_>) -> f64 {
        gap.excess(|wait| {
            let work = sample.works[wait.line]?;
            let reference = sample.reference.and_then(|all| all[wait.line]);
            Some(reference.map_or(work.share(Field::Slowed), |it| work.slowed_since(&it)))
        })
    }

    /// Whether the gap shows a slow node, and not one that is weaker or has more to do.
    pub fn names(&self, way: Way, gap: &Gap, sample: Sample<'_>, stretch: Stretch) -> bool {
        let reason = self.idles_more(way, gap, sample).max(self.slowed_more(gap, sample));
        let has_reason = reason >= gap.size() / 2.0;
        let is_pair = gap.late.len() + gap.rest.len() == 2;
        let work = |wait: &Wait| sample.works[wait.line];
        let are_few = gap.late.len() == 1 || gap.late.len() < gap.rest.len();
        let are_equals =
            are_few && self.has_one_hardware && !self.is_pipeline && gap.do_the_rest_wait_alike();
        // Ranks that hold the same part of a model hold as much memory.
        let memory =
            gap.compare(|wait| Some(self.timeline.lines[wait.line].rank.memory_bytes? as f64));
        let hold_the_same = memory.is_none_or(|(own, theirs)| (own - theirs).abs() <= theirs * 0.1);
        // With no reporter, the stages of a pipeline can wait alike for a while by chance.
        let seem_equal = are_equals
            && hold_the_same
            && !is_pair
            && gap.spread() <= gap.size() / 4.0
            && stretch == self.timeline.window();
        let is_no_stage =
            || stretch == self.timeline.window() && self.is_no_stage(way, gap, sample);
        match way {
            Way::Fall(sign) => {
                let levels = gap.compare(|wait| work(wait)?.level(sign));
                let lead = levels
                    .filter(|_| self.has_one_hardware)
                    .map(|(own, theirs)| own / theirs - 1.0);
                // One that did less than its equals, and now does as much, has not become slow.
                let has_caught_up = lead.is_some_and(|lead| lead.abs() < 0.03);
                // When one of two recovers, it begins to wait, and its peer's activity rises.
                let may_be_a_recovery = gap.latest().share < -0.03
                    && (sign.follows_the_clock() || lead.is_none_or(|lead| lead < 0.04));
                let is_doubtful = is_pair && (may_be_a_recovery || !self.run.is_known_as_one());
                has_reason || !(has_caught_up || is_doubtful)
            }
            Way::IdleRise => {
                let in_collectives =
                    -gap.excess(|wait| Some(work(wait)?.share(Field::InCollective)));
                let is_plain = has_reason || in_collectives >= gap.size() / 2.0;
                self.run.is_known_as_one()
                    && (is_plain || (!is_pair && gap.latest().share >= -0.03))
                    && self.keeps_working(gap, sample)
            }
            Way::Seen => {
                has_reason || (are_equals && self.is_sampled) || seem_equal || is_no_stage()
            }
            Way::Intensity(sign) => {
                let others_spin = -gap.excess(|wait| Some(work(wait)?.share(Field::Waiting)));
                // Power differs from chip to chip, so it is no proof by itself.
                let is_proved =
                    are_equals && hold_the_same && self.is_sampled && !sign.follows_the_clock();
                let is_beyond_chips = !sign.follows_the_clock() || gap.size() >= CHIPS_DIFFER;
                let is_plain = seem_equal
                    && others_spin >= gap.size() / 2.0
                    && self.is_steady(gap.latest().line, sign, stretch);
                // Utilization that reads too low makes both the gap and the idle time, and that passes.
                let is_firm = self.timeline.seconds(stretch) >= FIRM_SECONDS
                    || self.idles_more(Way::Idle, gap, sample).max(self.slowed_more(gap, sample))
                        >= gap.size() / 2.0;
                self.run.is_known_as_one()
                    && ((has_reason && is_firm)
                        || is_proved
                        || is_plain
                        || (is_beyond_chips && is_no_stage()))
            }
            Way::Idle => {
                self.run.is_known_as_one() && has_reason && self.keeps_working(gap, sample)
            }
        }
    }

    /// Whether the ranks that do not wait are something other than a pipeline's heaviest stage.
    fn is_no_stage(&self, way: Way, gap: &Gap, sample: Sample<'_>) -> bool {
        let (lines, middle) = (&self.timeline.lines, gap.theirs - gap.size() / 2.0);
        let (late, rest): (Vec<Wait>, Vec<Wait>) =
            self.rank_waits(way, sample).partition(|it| it.share < middle);
        let stage = |wait: &Wait| lines[wait.line].rank.stage;
        let is_last = |wait: &Wait| {
            let line = &lines[wait.line];
            line.rank
                .name
                .rank
                .zip(line.part.world_size)
                .is_some_and(|(rank, size)| size.checked_sub(rank) == Some(1))
        };
        // The last stage also has the output layer, and so is the heaviest most often.
        let stages = if late.iter().any(is_last) { 2 * MOST_STAGES } else { MOST_STAGES };
        self.has_one_hardware
            && match stage(&gap.latest()) {
                None => late.len() * stages <= late.len() + rest.len(),
                own => rest.iter().filter(|it| stage(it) == own).count() > late.len(),
            }
    }

    /// In a phase that all have entered, the one that falls least has fallen too.
    fn is_steady(&self, line: usize, sign: Sign, stretch: Stretch) -> bool {
        let [last, first] = stretch.ends().map(|end| self.timeline.work(line, end)?.level(sign));
        last.zip(first).is_some_and(|(last, first)| last >= first * 0.9)
    }

    /// One that does not idle with the others may instead be spinning for them.
    fn keeps_working(&self, gap: &Gap, sample: Sample<'_>) -> bool {
        let line = gap.latest().line;
        let Some(work) = sample.works[line] else { return false };
        let reference = sample.reference.and_then(|all| all[line]);
        let falls = Sign::ALL.iter().filter_map(|sign| work.fall_from(&reference?, *sign));
        falls.chain([work.share(Field::Waiting)]).all(|wait| wait <= gap.theirs / 3.0)
    }
}
