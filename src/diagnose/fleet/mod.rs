//! One answer for a whole run, from what each of its nodes tells. `docs/fleet.md` has the reasoning.

mod chance;
mod conclusion;
mod episode;
mod fabric;
mod first_rank;
mod gap;
mod hang;
mod judge;
mod members;
mod outlines;
mod search;
mod slow;
mod timeline;
mod together;
mod ways;

use std::collections::BTreeMap;

use self::conclusion::{Conclusion, name_some};
use self::members::{Member, Run};
use crate::model::answer::Share;
use crate::model::cause::Cause;
use crate::model::finding::{Finding, Severity};
use crate::model::fleet::{FleetAnswer, FleetVerdict, Heard, NodeFinding, NodeRow};
use crate::model::part::Outline;
use crate::model::question::Question;
use crate::model::subject::Subject;
use crate::model::text::{count, duration};
use crate::model::time::Wall;

const MOST_FINDINGS: usize = 32;

pub fn answer(heard: &[Heard], question: &Question, now: Wall) -> FleetAnswer {
    let failed =
        heard.iter().filter_map(|it| Some((it.node.clone(), it.reply.as_ref().err()?.clone())));
    let unreachable = Vec::from_iter(failed.clone().map(|(node, _)| node));
    let nodes =
        Vec::from_iter(heard.iter().filter(|it| it.reply.is_ok()).map(|it| it.node.clone()));
    let runs = members::runs(heard);
    let members = runs.first().map_or(&[][..], |run| &run.members);
    let mut conclusion = match runs.first() {
        Some(run) => {
            let ago = question.until.map(|until| (now - until).max(0.0));
            judge::judge(run, ago.or(run.ended()).unwrap_or(0.0), question.since, &unreachable)
        }
        None => Conclusion::new(FleetVerdict::NoRun, no_run(question, nodes.len())),
    };
    if !unreachable.is_empty() {
        conclusion.headline +=
            &format!(" {} of {} did not answer.", unreachable.len(), count(heard.len(), "node"));
    }
    let outlines = || members.iter().flat_map(Member::outlines);
    let sum = |figure: fn(&Outline) -> f64| outlines().map(figure).sum();
    FleetAnswer {
        time: now,
        since_seconds: question.since,
        window_seconds: outlines().map(|it| it.window_seconds).fold(0.0, f64::max),
        run: runs.first().map(|run| run.title.clone()),
        parts: rows(members, &conclusion),
        held_seconds: sum(|it| it.held_seconds),
        busy_seconds: sum(|it| it.busy_seconds),
        waiting_seconds: sum(|it| it.waiting_seconds),
        idle: idle(members),
        findings: findings(members, &conclusion),
        notes: notes(&runs, &nodes, question, &conclusion),
        verdict: conclusion.verdict,
        headline: conclusion.headline,
        evidence: conclusion.evidence,
        fix: conclusion.fix,
        culprit: conclusion.culprit,
        fabric: conclusion.fabric,
        nodes,
        unreachable,
        errors: failed.collect(),
    }
}

fn no_run(question: &Question, nodes: usize) -> String {
    let nodes = count(nodes, "node");
    match &question.workload {
        Some(name) => {
            format!("No GPU time or ranks of {name} are known on the {nodes} that answered.")
        }
        None => format!(
            "In those {}, no run was seen on the {nodes} that answered.",
            duration(question.since)
        ),
    }
}

fn rows(members: &[Member<'_>], conclusion: &Conclusion) -> Vec<NodeRow> {
    let waits = BTreeMap::from_iter(conclusion.waits.iter().copied());
    let is_blamed = |node: &str, cause: Cause| {
        let culprit = conclusion.culprit.as_ref().filter(|it| it.node.as_deref() == Some(node));
        culprit.is_some_and(|it| it.cause == cause && cause.can_be_blamed())
    };
    let row = |(at, member): (usize, &Member<'_>)| {
        let held = member.held();
        let lost = |cause| {
            (cause, member.outlines().map(|it| it.idle(|own| own == cause)).sum::<f64>() / held)
        };
        let losses = Cause::all().filter(|_| held > 0.0).map(lost);
        NodeRow {
            node: member.node.into(),
            workload: member.parts[0].workload.clone(),
            hardware: member.hardware().into(),
            ranks: member.rank_count(),
            busy_ratio: (held > 0.0)
                .then(|| member.outlines().map(|it| it.busy_seconds).sum::<f64>() / held),
            wait_ratio: waits.get(&at).copied(),
            most_lost_to: losses.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(cause, share)| {
                *share >= 0.03 || (is_blamed(member.node, *cause) && *share > 0.0)
            }),
        }
    };
    let mut rows = Vec::from_iter(members.iter().enumerate().map(row));
    rows.sort_by(|a, b| a.wait_ratio.unwrap_or(2.0).total_cmp(&b.wait_ratio.unwrap_or(2.0)));
    let culprit = conclusion.culprit.as_ref().and_then(|it| it.node.as_ref());
    rows.sort_by_key(|row| Some(&row.node) != culprit);
    rows
}

/// Largest first, each with the evidence of the node that lost the most to it.
fn idle(members: &[Member<'_>]) -> Vec<Share> {
    let of = |cause: Cause| {
        let own = members
            .iter()
            .flat_map(Member::outlines)
            .flat_map(|it| &it.idle)
            .filter(|it| it.cause == cause);
        let worst = own.clone().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
        Some(Share { seconds: own.map(|it| it.seconds).sum(), peer_seconds: 0.0, ..worst.clone() })
    };
    let mut all = Vec::from_iter(Cause::all().filter_map(of));
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}

fn findings(members: &[Member<'_>], conclusion: &Conclusion) -> Vec<NodeFinding> {
    let culprit = conclusion.culprit.as_ref().and_then(|it| it.node.as_deref());
    let matters = |node: &str, finding: &Finding| {
        let is_of_hardware = matches!(finding.subject, Subject::Gpu(_) | Subject::Port(_));
        finding.severity == Severity::Critical
            || (is_of_hardware && culprit.is_none_or(|it| it == node))
    };
    let mut all = Vec::new();
    for member in members {
        let first = all.len();
        for finding in
            member.outlines().flat_map(|it| &it.findings).filter(|it| matters(member.node, it))
        {
            let found = NodeFinding { node: member.node.into(), finding: finding.clone() };
            all.extend((!all[first..].contains(&found)).then_some(found));
        }
    }
    all.sort_by_key(|it: &NodeFinding| std::cmp::Reverse(it.finding.severity));
    all.truncate(MOST_FINDINGS);
    all
}

fn notes(
    runs: &[Run<'_>],
    answered: &[String],
    question: &Question,
    conclusion: &Conclusion,
) -> Vec<String> {
    let Some((run, others)) = runs.split_first() else { return Vec::new() };
    let nodes_where = |holds: &dyn Fn(&Member<'_>) -> bool| {
        Vec::from_iter(run.members.iter().filter(|it| holds(it)).map(|it| it.node))
    };
    let members = nodes_where(&|_| true);
    let outside = answered.iter().map(String::as_str).filter(|node| !members.contains(node));
    let is_blind = |member: &Member<'_>| {
        member.held() == 0.0 && member.ranks().all(|(_, rank)| !rank.is_sampled)
    };
    let said = |start: &str, names: Vec<&str>, end: &str| {
        (!names.is_empty()).then(|| format!("{start} {}{end}.", name_some(names)))
    };
    let is_one_pod = question.workload.as_ref().is_some_and(|asked| {
        let first = run.members[0].parts[0];
        first.labels.namespace.is_some() && !first.labels.is_run(asked)
    });
    let goes_on = run.ended().is_none();
    let is_unlinked = run.members.iter().all(|it| it.parts[0].world_size.is_none());
    let all = [
        match run.name.as_ref().filter(|_| is_one_pod) {
            Some(name) => Some(format!("That is one pod. For its whole run, give --workload {name}")),
            None => said("The run has no part on", outside.collect(), ""),
        },
        said("Its part has ended on", nodes_where(&|it| it.parts[0].ended.is_some() && goes_on), ""),
        (is_unlinked && members.len() > 1 && conclusion.culprit.is_some()).then(|| {
            "No launcher has told these processes of their peers. If they are independent, none waits for another.".into()
        }),
        said(
            "Only sums are known of",
            nodes_where(&|it| !it.has_detail() && it.held() > 0.0 && members.len() > 1),
            ", as with an older steadyd or a run that ended over an hour ago. In those, a wait shorter than a sample does not show",
        ),
        said("No GPU or reporter shows the waits on", nodes_where(&is_blind), ""),
        said(
            "Also on these nodes, for --workload:",
            others
                .iter()
                .map(|it| it.name.as_deref().unwrap_or(&it.members[0].parts[0].workload))
                .collect(),
            "",
        ),
    ];
    all.into_iter().flatten().collect()
}
