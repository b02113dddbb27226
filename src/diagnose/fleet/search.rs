//! Looks through a window for a time in which the nodes waited: for one of them, or all together.

use std::collections::BTreeMap;

use super::chance::stands_out;
use super::episode::{Episode, LASTING_SECONDS, has_rivals, is_worth_a_word};
use super::gap::{Gap, LEAST_GAP};
use super::timeline::Stretch;
use super::ways::{Comparer, Sample, Way};
use crate::model::work::Sign;

/// A run spends some time in collectives that no computing hides.
const ALL_WAIT: f64 = 0.1;
/// Less of a difference in power than this is no reason even to mention a node.
const USUAL_CHIPS_DIFFER: f64 = 0.15;
/// Testing an episode is costly, so only this many of a kind are tried, and this many in all.
const MOST_TRIED: (usize, usize) = (48, 400);
/// Of ways that show about as much, the plainer is told.
const PLAINER: f64 = 1.03;
const NEARLY_AS_MUCH: f64 = 0.5;

#[derive(Default)]
pub struct Found {
    pub slow: Option<Episode>,
    /// One is waited for, which may be weaker or have more to do.
    pub hardest: Option<Episode>,
    pub all_wait: Option<Episode>,
    /// Now one is waited for, and now another.
    pub take_turns: bool,
}

/// Of episodes with the same latest node and standing, only the weightiest is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    latest: Option<usize>,
    is_ongoing: bool,
    is_worth_a_word: bool,
}

struct Candidate {
    kind: Kind,
    way: Way,
    stretch: Stretch,
    rank: f64,
}

pub fn search(comparer: &Comparer<'_>) -> Found {
    let (mut candidates, mut hardest) = (Vec::new(), None);
    for stretch in comparer.timeline.stretches() {
        for (place, (episode, is_named)) in episodes(comparer, stretch, Way::all()).enumerate() {
            if is_named {
                let kind = Kind {
                    latest: episode.latest(),
                    is_ongoing: episode.is_ongoing(),
                    is_worth_a_word: is_worth_a_word(comparer, &episode),
                };
                // The largest falls are from a brief reference, and those seldom stand the test.
                let reference = episode.reference.map(|it| comparer.timeline.seconds(it));
                let trust =
                    reference.map_or(1.0, |seconds| (seconds / LASTING_SECONDS).min(1.0).sqrt());
                // A sharp wait outranks the same loss spread over a longer time.
                let rank =
                    episode.weight * episode.size().sqrt() * trust / PLAINER.powi(place as i32);
                candidates.push(Candidate { kind, way: episode.way, stretch, rank });
            } else if stretch == comparer.timeline.window() && may_be_working_hardest(&episode) {
                hardest = hardest.or_else(|| Some(episode).filter(|it| stands_out(comparer, it)));
            }
        }
    }
    Found { hardest, ..choose(comparer, &weightiest_of_each_kind(comparer, candidates)) }
}

fn may_be_working_hardest(episode: &Episode) -> bool {
    match episode.way {
        Way::Intensity(sign) => sign != Sign::Power || episode.size() >= USUAL_CHIPS_DIFFER,
        way => way == Way::Seen,
    }
}

fn weightiest_of_each_kind(
    comparer: &Comparer<'_>,
    mut candidates: Vec<Candidate>,
) -> Vec<Episode> {
    candidates.sort_by(|a, b| b.rank.total_cmp(&a.rank));
    let (mut tries, mut all_tries, mut found) = (BTreeMap::<Kind, usize>::new(), 0, Vec::new());
    for Candidate { kind, way, stretch, .. } in candidates {
        let tried = tries.entry(kind).or_default();
        if *tried < MOST_TRIED.0 && all_tries < MOST_TRIED.1 {
            let episode = episodes(comparer, stretch, [way].into_iter()).next().map(|it| it.0);
            let episode = episode.filter(|episode| stands_out(comparer, episode));
            *tried = if episode.is_some() { MOST_TRIED.0 } else { *tried + 1 };
            all_tries += 1;
            found.extend(episode);
        }
    }
    found
}

fn choose(comparer: &Comparer<'_>, all: &[Episode]) -> Found {
    let weightiest = |is_wanted: &dyn Fn(&Episode) -> bool| {
        let wanted = all.iter().filter(|it| is_worth_a_word(comparer, it) && is_wanted(it));
        wanted.max_by(|a, b| a.weight.total_cmp(&b.weight))
    };
    let (all_wait, costliest) =
        (weightiest(&|it| it.gap.is_none()), weightiest(&|it| it.gap.is_some()));
    // A wait that goes on outweighs itself without its last moments, and another node's that is over.
    let current = weightiest(&|it| {
        let has_lasted = comparer.timeline.seconds(it.stretch) >= LASTING_SECONDS / 2.0;
        let outweighs = |other: &Episode| match it.latest() == other.latest() {
            true => it.weight >= other.weight * NEARLY_AS_MUCH,
            false => has_lasted,
        };
        it.is_ongoing() && it.gap.is_some() && costliest.is_some_and(outweighs)
    });
    let slow = costliest.filter(|it| it.is_ongoing()).or(current).or(costliest).filter(|slow| {
        slow.is_ongoing()
            || all_wait.is_none_or(|all| !all.is_ongoing() || all.weight < slow.weight)
    });
    let take_turns = slow.is_some_and(|slow| has_rivals(comparer, slow, all));
    Found {
        slow: slow.filter(|_| !take_turns).cloned(),
        hardest: None,
        all_wait: all_wait.cloned(),
        take_turns,
    }
}

/// Each with whether it is of all nodes, or may name its latest.
fn episodes(
    comparer: &Comparer<'_>,
    stretch: Stretch,
    ways: impl Iterator<Item = Way>,
) -> impl Iterator<Item = (Episode, bool)> {
    let timeline = comparer.timeline;
    let (inside, reference) = (timeline.in_window(stretch), timeline.reference(stretch));
    let (works, earlier) = (timeline.works(inside), reference.map(|it| timeline.works(it)));
    let can_tell = move |way: &Way| {
        if way.needs_reference() { reference.is_some() } else { stretch == inside }
    };
    ways.filter(can_tell).filter_map(move |way| {
        let against = earlier.as_deref().filter(|_| way.needs_reference());
        let sample = Sample { works: &works, reference: against };
        let waits = comparer.waits(way, sample);
        let gap = Gap::among(&waits);
        let least = match way {
            _ if gap.is_some() => f64::NEG_INFINITY,
            Way::Fall(_) | Way::IdleRise => LEAST_GAP,
            Way::Seen => ALL_WAIT,
            Way::Intensity(_) | Way::Idle => return None,
        };
        if waits.first()?.share < least {
            return None;
        }
        let is_named = gap.as_ref().is_none_or(|gap| comparer.names(way, gap, sample, stretch));
        let mut episode =
            Episode { way, stretch, reference: against.and(reference), waits, gap, weight: 0.0 };
        episode.weight = (episode.size() - LEAST_GAP / 2.0) * timeline.seconds(inside);
        Some((episode, is_named))
    })
}
