//! Words the wait for one node, and finds what makes that node late.

use super::conclusion::{Conclusion, during, name_some, the_others};
use super::episode::Episode;
use super::first_rank;
use super::gap::{Gap, Wait};
use super::ways::{Comparer, Sample, Way};
use crate::model::answer::Culprit;
use crate::model::cause::Cause;
use crate::model::fleet::FleetVerdict;
use crate::model::part::Loss;
use crate::model::text::{percent, sentence};

/// What holds a node back explains the others' wait if it is this part of it.
const EXPLAINS: f64 = 1.0 / 3.0;

/// What makes the late node late.
struct Lateness {
    cause: Cause,
    /// The end of the headline, from its comma on. It can be empty.
    because: String,
    /// A sentence.
    reason: String,
    fix: String,
}

pub fn conclude(comparer: &Comparer<'_>, episode: &Episode, gap: &Gap) -> Conclusion {
    let (timeline, run) = (comparer.timeline, comparer.run);
    let inside = timeline.in_window(episode.stretch);
    let (works, earlier) = (timeline.works(inside), episode.reference.map(|it| timeline.works(it)));
    let sample = Sample { works: &works, reference: earlier.as_deref() };
    let (line, member) = (&timeline.lines[gap.latest().line], &run.members[gap.latest().member]);
    let (node, name, seconds) = (member.node, line.rank.name, timeline.seconds(inside));
    let idles = comparer.idles_more(episode.way, gap, sample);
    let slowed = comparer.slowed_more(gap, sample);
    let Lateness { cause, because, reason, fix } = lateness(comparer, gap, idles, slowed, seconds);
    let peers: usize = gap.rest.iter().map(|wait| run.members[wait.member].rank_count()).sum();
    let evidence = format!(
        "{} {reason}{}",
        contrast(comparer, episode, gap),
        first_rank::hint(line.rank, cause, idles >= gap.size() / 2.0)
    );
    let wait = match (episode.is_ongoing() && timeline.knots[0] < 1.0, gap.rest.len()) {
        (false, _) => "waited",
        (true, 1) => "waits",
        (true, _) => "wait",
    };
    let others = sentence(&format!(
        "{} of {} {wait}",
        the_others(gap.rest.len(), run.members.len()),
        run.title
    ));
    if let Some(phase) = first_rank::phase(comparer, episode, gap, cause) {
        let conclusion = Conclusion::new(
            FleetVerdict::Phase,
            format!("{others} while {name} on {node} {phase}."),
        );
        let fix = format!(
            "If that is not what it does, see where it is on {node}: py-spy dump --pid {}",
            name.pid
        );
        return Conclusion { evidence: contrast(comparer, episode, gap), fix, ..conclusion };
    }
    let mut conclusion = if matches!(cause, Cause::Checkpoint | Cause::Compile) {
        let phase = if cause == Cause::Compile { "compiling" } else { "checkpoints" };
        Conclusion::new(
            FleetVerdict::Phase,
            format!("No node is slow. {others} for the {phase} of {name} on {node}."),
        )
    } else {
        let also = match &gap.late[1..] {
            [] => String::new(),
            more => format!(
                " Like it, {} did not wait.",
                name_some(more.iter().map(|it| run.members[it.member].node))
            ),
        };
        let culprit = Culprit {
            node: Some(node.into()),
            seconds: idles.max(0.0) * seconds,
            peer_seconds: gap.size() * seconds * peers as f64,
            slowdown: Some(1.0 / (1.0 - gap.size().min(0.99))),
            ..Culprit::new(&line.part.workload, name, cause, evidence.clone())
        };
        let headline = format!("{others} for {node}: {name}{because}.{also}");
        Conclusion { culprit: Some(culprit), ..Conclusion::new(FleetVerdict::SlowNode, headline) }
    };
    (conclusion.evidence, conclusion.fix) = (evidence, fix);
    conclusion
}

/// `idles` and `slowed` are by how much more of the time than the others its GPU did so.
fn lateness(comparer: &Comparer<'_>, gap: &Gap, idles: f64, slowed: f64, seconds: f64) -> Lateness {
    let name = comparer.timeline.lines[gap.latest().line].rank.name;
    let node = comparer.run.members[gap.latest().member].node;
    let may_be_lost = name.gpu.is_none() || idles >= gap.size() * EXPLAINS;
    let loss = loss(comparer, gap, seconds).filter(|_| may_be_lost && idles >= slowed);
    let cause = loss.map_or(Cause::Unexplained, |loss| loss.cause);
    let (because, reason, fix) = match (loss, name.gpu) {
        (Some(loss), _) => (
            format!(", because of {cause}"),
            format!("It loses time to {cause}: {}.", loss.evidence),
            loss.fix.clone(),
        ),
        (None, Some(gpu)) if slowed >= gap.size() * EXPLAINS => (
            ", whose GPU is slowed down".into(),
            "Its GPU is throttled, or runs at a lower clock.".into(),
            format!(
                "On {node}, check its cooling, power limit and clocks: nvidia-smi -q -d TEMPERATURE,POWER,PERFORMANCE -i {gpu}"
            ),
        ),
        (None, Some(_)) if may_be_lost => (
            String::new(),
            format!(
                "Its GPU idles {} more of the time than theirs, for no reason that was seen.",
                percent(idles)
            ),
            format!("On {node}, see what it does meanwhile: py-spy dump --pid {}", name.pid),
        ),
        (None, _) => (
            String::new(),
            "No stall or throttling was seen that explains it.".into(),
            format!(
                "On {node}, look for faults: steadyd check\nBefore you drain it, try the job without it. If the slowness stays with the rank, it is the rank's data or code."
            ),
        ),
    };
    Lateness { cause, because, reason, fix }
}

/// The cause to which it lost the most beyond what the others did.
fn loss<'a>(comparer: &Comparer<'a>, gap: &Gap, seconds: f64) -> Option<&'a Loss> {
    let rank = |wait: &Wait| comparer.timeline.lines[wait.line].rank;
    let own = rank(&gap.latest());
    let excess = |loss: &Loss| {
        own.seconds
            * gap.excess(|wait| {
                let lost = rank(wait).losses.iter().find(|it| it.cause == loss.cause);
                Some(lost.map_or(0.0, |it| it.seconds) / rank(wait).seconds.max(1.0))
            })
    };
    let largest = own.losses.iter().max_by(|a, b| excess(a).total_cmp(&excess(b)));
    largest.filter(|loss| excess(loss) >= gap.size() * seconds.min(own.seconds) * EXPLAINS)
}

/// A sentence.
fn contrast(comparer: &Comparer<'_>, episode: &Episode, gap: &Gap) -> String {
    let (theirs, own) = (percent(gap.theirs.min(1.0)), percent(gap.latest().share.max(0.0)));
    let (node, when) = (
        comparer.run.members[gap.latest().member].node,
        during(comparer.timeline, episode.stretch),
    );
    let others = if gap.rest.len() == 1 { "the other node" } else { "the others" };
    let how = match episode.way {
        Way::Fall(sign) => format!("the change in each GPU's {}", sign.noun()),
        Way::Intensity(sign) => format!("how their GPUs' {} differs", sign.noun()),
        Way::Seen => "spinning GPUs and time in collectives".into(),
        Way::IdleRise => "the change in idle time that no stall explains".into(),
        Way::Idle => "idle time that no stall explains".into(),
    };
    format!("{when}, {others} waited {theirs} of the time and {node} {own}, judging by {how}.")
}

/// For a node that the run waits for, and that may be no slower than it should be.
pub fn of_the_hardest(comparer: &Comparer<'_>, episode: &Episode, gap: &Gap) -> Conclusion {
    let run = comparer.run;
    let (member, title) = (&run.members[gap.latest().member], &run.title);
    let (node, hardware) = (member.node, member.hardware());
    let other =
        gap.rest.iter().map(|it| run.members[it.member].hardware()).find(|it| *it != hardware);

    let mut conclusion = match other {
        Some(other) => Conclusion::new(
            FleetVerdict::Even,
            format!("No node of {title} is slow, but it moves at the pace of {node}, which has {hardware} where others have {other}."),
        ),
        None if comparer.is_pipeline => Conclusion::new(
            FleetVerdict::Even,
            format!("No node of {title} is slow. It is a pipeline, and the stage on {node} has the most to do."),
        ),
        None => Conclusion {
            fix: "Start the job with STEADYD_WATCH=1, which tells a pipeline from ranks that do the same work.".into(),
            ..Conclusion::new(
                FleetVerdict::Unknown,
                format!("steadyd does not know whether a node of {title} is slow. The one that works hardest is {node}, which may be slow or have more to do."),
            )
        },
    };
    conclusion.evidence = contrast(comparer, episode, gap);
    conclusion
}
