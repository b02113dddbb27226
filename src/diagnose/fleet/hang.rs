//! Which rank of a hung run, on any node, has not joined the others.

use super::conclusion::{Conclusion, name_some};
use super::members::{Member, Run};
use crate::model::answer::Culprit;
use crate::model::cause::Cause;
use crate::model::fleet::FleetVerdict;
use crate::model::part::{Part, Position, RankPart};
use crate::model::profile::has_begun_fewer;
use crate::model::text::{count, sentence};

#[derive(Clone, Copy)]
struct Placed<'a> {
    node: &'a str,
    part: &'a Part,
    rank: &'a RankPart,
}

impl Placed<'_> {
    fn position(&self) -> Option<&Position> {
        self.rank.position.as_ref()
    }

    fn waits(&self) -> bool {
        self.position().is_some_and(|it| it.waits)
    }

    fn is_behind(&self, other: &Self) -> bool {
        let Some((own, theirs)) = self.position().zip(other.position()) else { return false };
        self.rank.stage.is_none() && has_begun_fewer(&own.collectives, &theirs.collectives)
    }

    fn name(&self) -> String {
        format!("{} on {}", self.rank.name, self.node)
    }
}

/// `None` unless some node calls the run hung. `silent` are the nodes that did not answer.
pub fn conclude(run: &Run<'_>, silent: &[String]) -> Option<Conclusion> {
    let members = Vec::from_iter(run.members.iter().filter(|member| !member.is_whole()));
    let (finder, finding) =
        members.iter().find_map(|it| Some((it.node, it.outlines().find_map(|it| it.hang())?)))?;
    let mut all = Vec::from_iter(members.iter().flat_map(|member| placed(member)));
    all.dedup_by_key(|it| (it.node, it.rank.name.pid));
    let waiting = Vec::from_iter(all.iter().filter(|it| it.waits()).copied());
    // A node that still works is no part of this standstill, so these are separate runs.
    if !run.is_known_as_one() && waiting.len() * 2 < all.len() {
        return None;
    }
    let is_late = |own: &&Placed<'_>| {
        let is_absent = own.position().is_some_and(|it| it.is_absent) && !waiting.is_empty();
        !own.waits() && (is_absent || waiting.first().is_some_and(|other| own.is_behind(other)))
    };
    let late = Vec::from_iter(all.iter().filter(is_late));
    // A helper that came and went has left the run with all its ranks.
    let living =
        |node: &str| all.iter().filter(|it| it.node == node && it.position().is_some()).count();
    let missing = run.missing_ranks(|rank| rank.position.is_some());
    let is_missed = |own: &&Placed<'_>| {
        own.position().is_none()
            && missing.map_or_else(|| living(own.node) < living(finder).max(1), |ranks| ranks > 0)
    };
    let gone = Vec::from_iter(all.iter().filter(is_missed));
    let verdict = if finding.id == "hang" { "is hung" } else { "is probably hung" };
    let hung = sentence(&format!("{} {verdict}", run.title));
    let others = match waiting.len() {
        0 => String::new(),
        1 => "One rank waits in a collective.".into(),
        many => format!("{many} ranks wait in a collective."),
    };
    let is_one_node = |ranks: &[&Placed<'_>]| ranks.iter().all(|it| it.node == ranks[0].node);
    let (headline, evidence, fix, named) = match (&gone[..], &late[..]) {
        ([first, ..], _) if is_one_node(&gone) => (
            format!("{hung}: {} has gone.", first.name()),
            first.part.outline.death.as_deref().map_or(others, |death| format!("{}.", sentence(death))),
            format!("Read why it ended on {}: steadyd why --run {}\nThen restart from the last checkpoint.", first.node, first.rank.name.pid),
            Some((first, Cause::Unexplained)),
        ),
        ([], [first, more @ ..]) if is_one_node(&late) => {
            let position = first.position()?;
            let place = position.whereabouts.as_ref().map_or("Its GPU is idle.".into(), |it| format!("It {it}."));
            let more = Some(more.len()).filter(|more| *more > 0);
            let more = more.map(|more| format!(" Nor have {} there.", count(more, "more rank")));
            (
                format!("{hung}: {} has not joined the collective.{}", first.name(), more.unwrap_or_default()),
                format!("{place} {others}").trim_end().into(),
                format!("Log in to {}.\n{}", first.node, position.fix),
                Some((first, position.cause)),
            )
        }
        ([], []) => {
            let living = Vec::from_iter(all.iter().filter(|it| it.position().is_some()).copied());
            let (headline, fix) = nobody_late(&living, silent);
            (format!("{hung}. {headline}"), format!("On {finder}: {}", finding.evidence), fix, None)
        }
        _ => (
            format!("{hung}. Several ranks have gone or have not joined the collective: {}.", name_some(gone.iter().chain(&late).map(|it| it.name()))),
            others,
            "Run steadyd why on those nodes. If they never reach the collective, every rank must make that call, or none.".into(),
            None,
        ),
    };
    let culprit = named.map(|(it, cause)| Culprit {
        node: Some(it.node.into()),
        hung: true,
        ..Culprit::new(&it.part.workload, it.rank.name, cause, format!("{headline} {evidence}"))
    });
    Some(Conclusion { evidence, fix, culprit, ..Conclusion::new(FleetVerdict::Hung, headline) })
}

fn placed<'a>(member: &Member<'a>) -> Vec<Placed<'a>> {
    member.ranks().map(|(part, rank)| Placed { node: member.node, part, rank }).collect()
}

fn nobody_late(all: &[Placed<'_>], silent: &[String]) -> (String, String) {
    let collectives = || all.iter().filter_map(|it| it.position()?.collective.as_ref());
    let differ = collectives().any(|name| Some(name) != collectives().next())
        || all.iter().any(|own| own.is_behind(&all[0]) || all[0].is_behind(own));
    let is_pipeline = all.iter().any(|it| it.rank.stage.is_some());
    let unseen = all
        .first()
        .and_then(|it| it.part.world_size)
        .map_or(0, |size| (size as usize).saturating_sub(all.len()));
    let (said, fix) = if !all.iter().all(Placed::waits) {
        (
            "steadyd does not know which rank holds it up.".into(),
            "Run steadyd why on its nodes, to see where each rank is.",
        )
    } else if !silent.is_empty() {
        (
            format!(
                "Every rank that was heard of waits, and there is no word from {}.",
                name_some(silent)
            ),
            "See whether those nodes are up, then restart from the last checkpoint.",
        )
    } else if unseen > 0 {
        (
            format!(
                "Every rank on these nodes waits, and it has {} that they do not show.",
                count(unseen, "more rank")
            ),
            "Ask all of the run's nodes. A rank that is on none of them has ended, or never started.",
        )
    } else if differ && !is_pipeline {
        (
            "Its ranks have joined different collectives.".into(),
            "Make every rank call the same collectives in the same order. To have PyTorch check each call, set TORCH_DISTRIBUTED_DEBUG=DETAIL.",
        )
    } else {
        (
            "Every rank waits for the others, and steadyd does not know why.".into(),
            "Look for a link that is down. To have PyTorch check that the collectives agree, set TORCH_DISTRIBUTED_DEBUG=DETAIL.",
        )
    };
    (said, fix.into())
}
