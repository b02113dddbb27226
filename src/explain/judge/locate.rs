//! Finds the rank and the node on which the first failure began.

use std::collections::{BTreeMap, BTreeSet};

use super::beneath::Fit;
use super::directory::Directory;
use super::origin::{NAMED, Origin};
use super::precedence::{Chain, Precedence};
use crate::explain::group::{Accused, Afterwards, Group, Tone};
use crate::explain::table::{Points, Stage};
use crate::explain::who::short_name;
use crate::model::explanation::FailureKind::{GpuHardware, Network, Scheduler};
use crate::model::explanation::{Certainty, Owner, Whereabouts};
use crate::model::oom::JobOutcome;
use crate::model::text::{count, list_some};

/// A cause that names no rank, such as a kernel message, can take the rank of its symptom.
pub fn cause(
    chain: &Chain,
    precedence: &Precedence,
    directory: &Directory,
    is_complete: bool,
) -> Origin {
    let locate = |group| one_group(group, &precedence.awaited, directory);
    let (first, mut origin) = (chain.first, locate(chain.first));
    let is_own_symptom = |it: &&Group| {
        it.row().points == Points::AtItsWriter && precedence.beneath.explains(first, it)
    };
    let later_symptom = || precedence.live.iter().copied().find(is_own_symptom);
    if let Some(symptom) = chain.symptoms.last().copied().or_else(later_symptom) {
        let hint = locate(symptom).began;
        let is_there = match (&origin.began.node, &hint.node) {
            (Some(node), Some(its)) => short_name(node) == short_name(its),
            (node, _) => node.is_none() || symptom.row().points == Points::AtItsWriter,
        };
        let is_tied = precedence
            .beneath
            .in_place(first, symptom)
            .max(precedence.beneath.in_time(first, symptom))
            == Fit::Yes;
        if is_there
            && is_tied
            && origin.began.rank.is_none()
            && first.row().points == Points::AtItsWriter
        {
            origin.began = Whereabouts { node: origin.began.node.or(hint.node), ..hint };
            origin.certainty = origin.certainty.min(Certainty::Likely);
        }
    }
    let doubts = doubts(chain, precedence);
    let is_alone = first.row().is_of_the_node() && chain.symptoms.is_empty();
    let is_weak = first.stage() == Stage::Echo
        || (first.tone < Tone::Raised && first.outcome() != JobOutcome::Fatal)
        || (is_alone && !first.row().is(GpuHardware) && first.memory.is_none());
    if is_weak || !doubts.is_empty() {
        origin.certainty = Certainty::Possible;
    } else if first.row().is_of_the_node() || !is_complete {
        origin.certainty = origin.certainty.min(Certainty::Likely);
    }
    origin.add_reason(&doubts.join(" "));
    origin
}

fn doubts(Chain { first, symptoms, rival }: &Chain, precedence: &Precedence) -> Vec<String> {
    let (mut doubts, beneath) = (Vec::new(), &precedence.beneath);
    let is_apart = |symptom: &&&Group| {
        first.row().is_of_the_node() && first.first.at.file != symptom.first.at.file
    };
    if let Some(symptom) = symptoms.last().filter(is_apart) {
        if beneath.in_time(first, symptom) == Fit::Unknown {
            doubts.push("The logs' times do not show that this was when the run failed.".into());
        }
        if beneath.in_place(first, symptom) == Fit::Unknown {
            doubts.push("The job's logs do not show that it failed on this node.".into());
        }
    }
    let may_have_cut_it = |it: &&Group| {
        it.row().is(Scheduler) && it.stage() == Stage::Origin && first.first.time.is_none()
    };
    if first.row().is(Network)
        && first.stage() == Stage::Wait
        && precedence.live.iter().any(may_have_cut_it)
    {
        doubts.push(
            "It has no time, so it may be from the moment when the scheduler ended the job.".into(),
        );
    }
    if let Some(rival) = rival.filter(|_| symptoms.is_empty()) {
        doubts.push(format!("Nothing shows whether this or `{}` came first.", rival.row().id));
    }
    if first.afterwards == Afterwards::Steps {
        doubts.push("Steps follow it in the log, so the run may have been started again.".into());
    }
    doubts
}

fn one_group(group: &Group, awaited: &Origin, directory: &Directory) -> Origin {
    let undecided = match accusation(group, directory) {
        Some(origin) if origin.began != Whereabouts::default() => return origin,
        undecided => undecided,
    };
    let mut origin = match group.row().points {
        Points::AtItsWriter => first_writer(group, directory),
        Points::AtTheSilent => awaited.clone(),
        Points::Nowhere => Origin::unseen(""),
    };
    if let Some(undecided) = undecided.filter(|_| origin.began == Whereabouts::default()) {
        origin.add_reason(&undecided.reason);
    }
    origin
}

/// Whom the lines themselves name. The other end of a connection counts only if several agree.
fn accusation(group: &Group, directory: &Directory) -> Option<Origin> {
    let is_firm = group.witnesses.values().any(|(_, testimony)| testimony.is_firm);
    let mut accusers = BTreeMap::<&Accused, BTreeSet<_>>::new();
    for (who, (at, testimony)) in group.witnesses.iter().filter(|(_, it)| it.1.is_firm == is_firm) {
        let Whereabouts { rank, node, .. } = directory.resolve(who, *at);
        match &testimony.accused {
            Some(accused @ Accused::Rank(_)) => {
                accusers.entry(accused).or_default().insert((rank, None))
            }
            Some(accused) => accusers.entry(accused).or_default().insert((None, node)),
            None => continue,
        };
    }
    let votes: usize = accusers.values().map(BTreeSet::len).sum();
    let (accused, most) = accusers.iter().map(|(it, by)| (*it, by.len())).max_by_key(|it| it.1)?;
    let name = |accused: &Accused| match accused {
        Accused::Rank(rank) => format!("rank {rank}"),
        Accused::Node(node) => node.clone(),
    };
    let (certainty, reason) = match is_firm {
        true if accusers.len() == 1 => {
            (Certainty::Certain, format!("The log names {}.", name(accused)))
        }
        _ if most >= 2 && 2 * most > votes => (
            Certainty::Likely,
            format!("{most} of the {votes} that report it name {}.", name(accused)),
        ),
        _ => {
            let names = list_some(accusers.keys().map(|it| name(it)), NAMED);
            return Some(Origin::unseen(format!(
                "At the other end: {names}. The log does not show which end is at fault."
            )));
        }
    };
    Some(match accused {
        Accused::Rank(rank) => Origin::at_rank(*rank, directory, certainty, reason),
        Accused::Node(node) => Origin::at_node(node, certainty, reason),
    })
}

pub fn first_writer(group: &Group, directory: &Directory) -> Origin {
    let mut writers = Vec::from_iter(
        group.witnesses.iter().map(|(who, (at, _))| (*at, directory.resolve(who, *at))),
    );
    writers.sort_by_key(|(at, _)| (at.file != group.first.at.file, *at));
    let all = || writers.iter().map(|(_, writer)| writer);
    let ranks = BTreeSet::from_iter(all().filter_map(|writer| writer.rank));
    let nodes =
        BTreeSet::from_iter(all().filter_map(|writer| writer.node.as_deref()).map(short_name));
    let only_node = all().find_map(|writer| writer.node.clone()).filter(|_| nodes.len() == 1);
    let ranked = all().find(|writer| writer.rank.or(writer.local_rank).is_some());
    let mut began =
        ranked.or_else(|| all().find(|it| it.node.is_some())).cloned().unwrap_or_default();
    began.node = began.node.or(only_node.clone().filter(|_| ranks.len() <= 1));

    let several = match (ranks.len(), nodes.len()) {
        (2.., _) => count(ranks.len(), "rank"),
        (_, 2..) => count(nodes.len(), "node"),
        _ if began == Whereabouts::default() => return only_to_fail(group, directory),
        _ => return Origin::at(began, Certainty::Certain, ""),
    };
    if !group.first_is_known || (group.row().owner == Owner::Node && nodes.len() > 1) {
        let places = if nodes.len() > 1 {
            format!(", on {}", list_some(&nodes, NAMED))
        } else {
            String::new()
        };
        let mut origin = Origin::unseen(format!(
            "{several} report it{places}, and the logs do not show that it began on one."
        ));
        origin.began.node = only_node;
        return origin;
    }
    Origin::at(
        began,
        Certainty::Likely,
        format!("{several} report it; the one named is the first to."),
    )
}

/// torchrun's own "root cause" is whichever rank it noticed first, so it counts only if alone.
fn only_to_fail(group: &Group, directory: &Directory) -> Origin {
    let failed = BTreeSet::from_iter(directory.failed().filter_map(|end| end.who.rank));
    let nodes = BTreeSet::from_iter(directory.failed().filter_map(|end| end.who.node.as_deref()));
    match (Vec::from_iter(failed).as_slice(), Vec::from_iter(nodes).as_slice()) {
        _ if group.stage() > Stage::Exception => Origin::unseen(""),
        ([rank], _) => {
            let reason = "It is the only rank that torchrun saw fail.".into();
            Origin::at_rank(*rank, directory, Certainty::Likely, reason)
        }
        (_, [node]) => {
            Origin::at_node(node, Certainty::Likely, "The log does not show on which rank.".into())
        }
        _ => Origin::unseen(""),
    }
}
