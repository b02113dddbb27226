//! Weighs what the comparisons found: a hang first, then a slow node, then the fabric.

use super::conclusion::{Conclusion, during};
use super::episode::Episode;
use super::members::Run;
use super::search::{Found, search};
use super::timeline::{LEAST_SECONDS, Stretch, Timeline};
use super::ways::{Comparer, Sample, Way};
use super::{fabric, hang, outlines, slow};
use crate::model::answer::Culprit;
use crate::model::fleet::FleetVerdict;
use crate::model::text::{count, duration, percent, sentence};

/// Nodes that tell only their sums all wait if the least does for this share of the time.
const ALL_WAIT: f64 = 0.25;

/// `end` is the age at which the window ends.
pub fn judge(run: &Run<'_>, (end, seconds): (f64, f64), silent: &[String]) -> Conclusion {
    let peers = run.members.iter().filter(|member| !member.is_whole()).count();
    let hung = || hang::conclude(run, silent).filter(|_| end == 0.0);
    if peers < 2 {
        return hung().unwrap_or_else(|| without_peers(run));
    }
    let timeline = Timeline::new(&run.members, end, seconds);
    let comparer = Comparer::new(run, &timeline);
    let found = search(&comparer);
    let told = [&found.slow, &found.all_wait, &found.hardest].into_iter().flatten().next();
    let works = timeline.works(timeline.window());
    let seen = || comparer.waits(Way::Seen, Sample { works: &works, reference: None });
    let waits = told.map_or_else(seen, |episode| episode.waits.clone());
    let mut conclusion =
        hung().unwrap_or_else(|| conclude(&comparer, &found, (end, end + seconds)));
    if conclusion.waits.is_empty() {
        conclusion.waits = waits.iter().map(|it| (it.member, it.share.clamp(0.0, 1.0))).collect();
    }
    conclusion
}

fn conclude(comparer: &Comparer<'_>, found: &Found, window: fabric::Ages) -> Conclusion {
    let (run, timeline) = (comparer.run, comparer.timeline);
    if let Some((episode, gap)) = found.slow.as_ref().and_then(|it| Some((it, it.gap.as_ref()?))) {
        return slow::conclude(comparer, episode, gap);
    }
    let watched = timeline.seconds(timeline.window());
    let lacks_detail = watched < LEAST_SECONDS || run.members.iter().any(|it| !it.has_detail());
    let over_window = |episode: &Episode| {
        let part = timeline.seconds(timeline.in_window(episode.stretch)) / watched;
        Vec::from_iter(episode.waits.iter().map(|wait| (wait.member, wait.share * part)))
    };
    let fallen = found.all_wait.as_ref().map(over_window).unwrap_or_default();
    if let Some(conclusion) = lacks_detail.then(|| outlines::conclude(run, &fallen)).flatten() {
        return conclusion;
    }
    let all = |number: usize| {
        sentence(&format!(
            "{} of {}",
            match number {
                2 if run.members.len() == 2 => "both nodes".into(),
                _ if number == run.members.len() => format!("all {number} nodes"),
                _ => format!("the {} that could be compared", count(number, "node")),
            },
            run.title
        ))
    };
    if let Some(episode) = &found.all_wait {
        let ages = |it: Stretch| (timeline.knots[it.near], timeline.knots[it.far]);
        let before = episode.reference.or(timeline.reference(episode.stretch));
        let signs = fabric::signs(run, ages(episode.stretch), before.map(ages));
        let (nodes, least) = (all(episode.waits.len()), percent(episode.waits[0].share.min(1.0)));
        let (waiting, measured) = match episode.way {
            Way::Fall(sign) => {
                ("did less together", format!("{} fell by {least} or more on each", sign.noun()))
            }
            Way::IdleRise => {
                ("idled more together", format!("each idled at least {least} more of the time"))
            }
            _ => {
                ("waited", format!("each spun or sat in collectives at least {least} of the time"))
            }
        };
        let mut conclusion = fabric::conclude(run, &format!("{nodes} {waiting}"), signs);
        conclusion.evidence =
            format!("{}, {measured}. {}", during(timeline, episode.stretch), conclusion.evidence)
                .trim_end()
                .into();
        return conclusion;
    }
    let sums = outlines::waits(run, &[]);
    let signs =
        fabric::signs(run, (window.0, window.1.min(window.0 + watched.max(LEAST_SECONDS))), None);
    if lacks_detail && sums.len() > 1 && sums[0].share >= ALL_WAIT {
        return fabric::conclude(run, &format!("{} waited", all(sums.len())), signs);
    }
    let title = &run.title;
    let mut conclusion = match found.hardest.as_ref().and_then(|it| Some((it, it.gap.as_ref()?))) {
        Some((episode, gap)) => slow::of_the_hardest(comparer, episode, gap),
        None if found.take_turns => Conclusion {
            fix: "Give the ranks equal work, as by packing or bucketing sequences by length."
                .into(),
            ..Conclusion::new(
                FleetVerdict::Even,
                format!("No one node of {title} is slow. They take turns at being waited for."),
            )
        },
        None if sums.len() < 2 && comparer.timeline.lines.is_empty() => Conclusion::new(
            FleetVerdict::Unknown,
            format!("The nodes of {title} cannot be compared, as they have not been seen to work."),
        ),
        None if watched < LEAST_SECONDS
            && sums.iter().all(|it| {
                run.members[it.member].parts[0].outline.window_seconds < LEAST_SECONDS
            }) =>
        {
            Conclusion::new(
                FleetVerdict::Unknown,
                format!(
                    "The nodes of {title} cannot be compared in {}. It takes 8 s.",
                    duration(watched)
                ),
            )
        }
        None => Conclusion::new(
            FleetVerdict::Even,
            format!("No node of {title} was seen to hold the others up."),
        ),
    };
    // A run that has used TCP from its start shows no fall.
    conclusion.fabric = signs;
    conclusion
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
