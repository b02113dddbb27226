//! Weighs what the comparisons found: a hang first, then a slow node, then the fabric.

use super::conclusion::Conclusion;
use super::members::Run;
use super::search::{Found, search};
use super::timeline::{LEAST_SECONDS, Timeline};
use super::ways::{Comparer, Sample, Way};
use super::{fabric, hang, outlines, slow, together};
use crate::model::answer::Culprit;
use crate::model::fleet::FleetVerdict;
use crate::model::text::{count, sentence};

/// `end` is the age at which the window ends.
pub fn judge(run: &Run<'_>, end: f64, seconds: f64, silent: &[String]) -> Conclusion {
    let hung = if end == 0.0 { hang::conclude(run, silent) } else { None };
    if run.members.iter().filter(|member| !member.is_whole()).count() < 2 {
        return hung
            .filter(|it| it.culprit.is_some() || !silent.is_empty())
            .unwrap_or_else(|| without_peers(run));
    }
    let timeline = Timeline::new(&run.members, end, seconds);
    let comparer = Comparer::new(run, &timeline);
    let found = search(&comparer);
    let compared = conclude(&comparer, &found, (end, end + seconds), silent);
    let all_stand_still =
        found.slow.as_ref().is_some_and(|it| it.is_ongoing() && it.size() >= together::STANDSTILL);
    let mut conclusion = match hung {
        // A kernel that never ends keeps its GPU busy, and only the comparison shows it.
        Some(hung) if hung.culprit.is_none() && all_stand_still && compared.culprit.is_some() => {
            Conclusion {
                verdict: hung.verdict,
                headline: sentence(&format!(
                    "{} is probably hung. {}",
                    run.title, compared.headline
                )),
                culprit: compared.culprit.map(|it| Culprit { hung: true, slowdown: None, ..it }),
                ..compared
            }
        }
        hung => hung.unwrap_or(compared),
    };
    if conclusion.waits.is_empty() {
        conclusion.waits = waits(&comparer, &found);
    }
    conclusion
}

/// By member. Without a reporter, that no wait was seen does not mean that there was none.
fn waits(comparer: &Comparer<'_>, found: &Found) -> Vec<(usize, f64)> {
    let seen = || {
        let works = comparer.timeline.works(comparer.timeline.window());
        let all = comparer.waits(Way::Seen, Sample { works: &works, reference: None });
        Some(all).filter(|all| comparer.is_sampled || all.iter().any(|it| it.share >= 0.01))
    };
    let told = [&found.slow, &found.all_wait, &found.hardest].into_iter().flatten().next();
    let waits = told.map(|episode| episode.waits.clone()).or_else(seen).unwrap_or_default();
    waits.iter().map(|it| (it.member, it.share.clamp(0.0, 1.0))).collect()
}

fn conclude(
    comparer: &Comparer<'_>,
    found: &Found,
    window: fabric::Ages,
    silent: &[String],
) -> Conclusion {
    let (run, timeline) = (comparer.run, comparer.timeline);
    if let Some((episode, gap)) = found.slow.as_ref().and_then(|it| Some((it, it.gap.as_ref()?))) {
        return slow::conclude(comparer, episode, gap);
    }
    if let Some(episode) = &found.all_wait {
        return together::conclude(comparer, episode, silent);
    }
    let watched = timeline.seconds(timeline.window());
    let signs =
        fabric::signs(run, (window.0, window.1.min(window.0 + watched.max(LEAST_SECONDS))), None);
    let lacks_detail = watched < LEAST_SECONDS || run.members.iter().any(|it| !it.has_detail());
    let by_sums =
        || outlines::conclude(run, &[]).or_else(|| together::by_sums(run, &signs, silent));
    let conclusion =
        lacks_detail.then(by_sums).flatten().unwrap_or_else(|| nobody_waits(comparer, found));
    // A run that has used TCP from its start shows no fall.
    Conclusion { fabric: signs, ..conclusion }
}

fn nobody_waits(comparer: &Comparer<'_>, found: &Found) -> Conclusion {
    let (run, title) = (comparer.run, &comparer.run.title);
    if let Some((episode, gap)) = found.hardest.as_ref().and_then(|it| Some((it, it.gap.as_ref()?)))
    {
        return slow::of_the_hardest(comparer, episode, gap);
    }
    if found.take_turns {
        let headline =
            format!("No one node of {title} is slow. They take turns at being waited for.");
        let fix =
            "Give the ranks equal work, as by packing or bucketing sequences by length.".into();
        return Conclusion { fix, ..Conclusion::new(FleetVerdict::Even, headline) };
    }
    let can_be_compared = run.members.iter().filter(|member| {
        let is_seen = member.share(|it| it.busy_seconds).is_some()
            || member.ranks().any(|it| it.1.is_sampled);
        is_seen && member.parts[0].outline.window_seconds >= LEAST_SECONDS
    });
    if can_be_compared.count() < 2 {
        let headline = format!(
            "The nodes of {title} cannot be compared. That takes 8 s of their work, on GPUs or with a reporter."
        );
        return Conclusion::new(FleetVerdict::Unknown, headline);
    }
    let headline = format!("No node of {title} was seen to hold the others up.");
    let (evidence, fix) = outlines::shared_loss(run).unwrap_or_default();
    let even = Conclusion { evidence, fix, ..Conclusion::new(FleetVerdict::Even, headline) };
    outlines::of_the_idlest(run).unwrap_or(even)
}

/// Its ranks are all on one node, or each node has a run of its own. That node's answer stands.
fn without_peers(run: &Run<'_>) -> Conclusion {
    let title = sentence(&run.title);
    let [member] = &run.members[..] else {
        let nodes = count(run.members.len(), "node");
        return Conclusion::new(
            FleetVerdict::Even,
            format!("{title} is on {nodes}, and the ranks on each have no peers on the others."),
        );
    };
    let (node, outline) = (member.node, &member.parts[0].outline);
    let is_alone = member.is_whole() || member.parts[0].world_size.is_none();
    let found = format!("{title} was found only on {node}");
    let culprit = outline.culprit.clone().map(|it| Culprit { node: Some(node.into()), ..it });
    let (verdict, headline) = match (&culprit, outline.hang()) {
        (_, Some(hang)) => (FleetVerdict::Hung, format!("{found}. {}.", hang.summary)),
        (Some(culprit), None) => (
            FleetVerdict::SlowNode,
            format!("{found}, where the others wait for {}.", culprit.name()),
        ),
        (None, None) if is_alone => (FleetVerdict::Even, format!("{found}.")),
        (None, None) => {
            (FleetVerdict::Unknown, format!("{found}, so its nodes cannot be compared."))
        }
    };
    let (evidence, fix) =
        outline.fix_first.clone().map(|it| (it.summary, it.fix)).unwrap_or_default();
    Conclusion { evidence, fix, culprit, ..Conclusion::new(verdict, headline) }
}
