//! When all the nodes that can be compared wait: for a rank that has ended, for a node that is out of
//! sight, or for the fabric.

use super::conclusion::{Conclusion, during, name_some};
use super::episode::Episode;
use super::gap::Wait;
use super::members::{Member, Run};
use super::timeline::{Line, Stretch};
use super::ways::{Comparer, Way};
use super::{fabric, outlines};
use crate::model::answer::Culprit;
use crate::model::cause::Cause;
use crate::model::fleet::{FabricSign, FleetVerdict};
use crate::model::text::{count, duration, percent, sentence};

/// Nodes that wait for this share of the time get nothing done.
pub const STANDSTILL: f64 = 0.7;
/// Nodes that tell only their sums all wait if the least does for this share of the time.
const ALL_WAIT: f64 = 0.25;
/// A rank that ended this close to when the waiting began is why: in seconds, or as a part of its age.
const AT_ITS_START: (f64, f64) = (10.0, 0.3);

pub fn conclude(comparer: &Comparer<'_>, episode: &Episode, silent: &[String]) -> Conclusion {
    let (run, timeline) = (comparer.run, comparer.timeline);
    let part =
        timeline.seconds(timeline.in_window(episode.stretch)) / timeline.seconds(timeline.window());
    let fallen = Vec::from_iter(episode.waits.iter().map(|wait| (wait.member, wait.share * part)));
    let lacks_detail = run.members.iter().any(|it| !it.has_detail());
    let by_sums = || lacks_detail.then(|| outlines::conclude(run, &fallen)).flatten();
    if let Some(conclusion) = after_an_end(comparer, episode).or_else(by_sums) {
        return conclusion;
    }
    let ages = |it: Stretch| (timeline.knots[it.near], timeline.knots[it.far]);
    let before = episode.reference.or(timeline.reference(episode.stretch));
    let signs = fabric::signs(run, ages(episode.stretch), before.map(ages));
    let least = percent(episode.waits[0].share.min(1.0));
    let (did, measured) = match episode.way {
        Way::Fall(sign) => {
            ("did less than before", format!("{} fell by {least} or more on each", sign.noun()))
        }
        Way::IdleRise => {
            ("idled more than before", format!("each idled at least {least} more of the time"))
        }
        _ => ("waited", format!("each spun or sat in collectives at least {least} of the time")),
    };
    let mut conclusion = explain(run, &episode.waits, did, signs, silent);
    let evidence =
        format!("{}, {measured}. {}", during(timeline, episode.stretch), conclusion.evidence);
    conclusion.evidence = evidence.trim_end().into();
    conclusion
}

pub fn by_sums(run: &Run<'_>, signs: &[FabricSign], silent: &[String]) -> Option<Conclusion> {
    let waits = outlines::waits(run, &[]);
    (waits.len() > 1 && waits[0].share >= ALL_WAIT)
        .then(|| explain(run, &waits, "waited", signs.into(), silent))
}

fn explain(
    run: &Run<'_>,
    waits: &[Wait],
    did: &str,
    signs: Vec<FabricSign>,
    silent: &[String],
) -> Conclusion {
    let mut is_compared = vec![false; run.members.len()];
    waits.iter().for_each(|wait| is_compared[wait.member] = true);
    let others = run
        .members
        .iter()
        .zip(is_compared)
        .filter(|(it, is_compared)| !is_compared && !it.is_whole());
    let mut unseen =
        Vec::from_iter(others.map(|(member, _)| format!("{} ({})", member.node, why_not(member))));
    let missing = run.missing_ranks(|_| true);
    if missing != Some(0) {
        unseen.extend(silent.iter().map(|node| format!("{node} (no answer)")));
    }
    let elsewhere = missing.filter(|ranks| *ranks > 0 && unseen.is_empty());
    unseen.extend(
        elsewhere.map(|ranks| format!("{} on nodes that were not asked", count(ranks, "rank"))),
    );
    let (number, title) = (waits.len(), &run.title);
    if unseen.is_empty() {
        let all = if number == 2 { "Both".into() } else { format!("All {number}") };
        return fabric::conclude(run, &format!("{all} nodes of {title} {did}"), signs);
    }
    let headline = format!(
        "{} of {title} {did}. steadyd does not know why, as it could not compare {}.",
        count(number, "node"),
        name_some(unseen)
    );
    let fix = "They may be waiting for what was not compared. Run steadyd why there.".into();
    Conclusion { fix, fabric: signs, ..Conclusion::new(FleetVerdict::Unknown, headline) }
}

fn why_not(member: &Member<'_>) -> String {
    let watched =
        member.ranks().filter_map(|(_, rank)| Some(rank.slices.last()?.0)).reduce(f64::max);
    match (member.parts[0].ended, watched) {
        (Some(ago), _) => format!("its part ended {} ago", duration(ago.max(1.0))),
        (None, Some(seconds)) => format!("seen at work for {}", duration(seconds)),
        (None, None) => "it tells only sums".into(),
    }
}

/// The others came to a standstill just as ranks of one node ended.
fn after_an_end(comparer: &Comparer<'_>, episode: &Episode) -> Option<Conclusion> {
    let (run, timeline) = (comparer.run, comparer.timeline);
    let began = timeline.knots[episode.stretch.far];
    let ended_then = |line: &&Line<'_>| {
        let ended = line.rank.slices[0].1 + run.members[line.member].lead;
        (ended - began).abs() <= AT_ITS_START.0.max(began * AT_ITS_START.1)
            && ended > timeline.knots[episode.stretch.near] + AT_ITS_START.0 / 2.0
    };
    let gone = Vec::from_iter(timeline.lines.iter().filter(ended_then));
    let first = gone.first().filter(|first| gone.iter().all(|it| it.member == first.member))?;
    if episode.size() < STANDSTILL || episode.way == Way::IdleRise {
        return None;
    }
    let (node, name) = (run.members[first.member].node, first.rank.name);
    let headline = sentence(&format!(
        "{name} of {} ended on {node}, and the other ranks went on waiting for it.",
        run.title
    ));
    let death = first.part.outline.death.as_deref().map(|death| format!(" {}.", sentence(death)));
    let evidence = format!(
        "{}, they did next to no work.{}",
        during(timeline, episode.stretch),
        death.unwrap_or_default()
    );
    let culprit = Culprit::new(
        &first.part.workload,
        name,
        Cause::Unexplained,
        format!("{headline} {evidence}"),
    );
    Some(Conclusion {
        evidence,
        fix: format!("Read why it ended on {node}: steadyd why --run {}", name.pid),
        culprit: Some(Culprit { node: Some(node.into()), hung: true, ..culprit }),
        ..Conclusion::new(FleetVerdict::Hung, headline)
    })
}
