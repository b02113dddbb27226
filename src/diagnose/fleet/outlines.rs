//! Compares nodes by their sums alone: those of the first release, and any in the distant past.

use super::conclusion::{Conclusion, the_others};
use super::gap::{Gap, LEAST_GAP, Wait};
use super::members::{Member, Run};
use crate::model::answer::Culprit;
use crate::model::cause::Cause;
use crate::model::fleet::FleetVerdict;
use crate::model::imbalance::RankName;
use crate::model::text::{duration, percent, sentence};

/// Sums over windows that differ by more are not of the same time.
const SAME_WINDOW: f64 = 0.8;

fn is_own(cause: Cause) -> bool {
    !matches!(cause, Cause::Peers | Cause::Unused)
}

fn is_blamed(cause: Cause) -> bool {
    is_own(cause) && cause.can_be_blamed()
}

/// The least first. `fallen` has, by member, the share of the window that its activity shows it waited.
pub fn waits(run: &Run<'_>, fallen: &[(usize, f64)]) -> Vec<Wait> {
    let window = |member: &Member<'_>| member.parts[0].outline.window_seconds;
    let longest = run.members.iter().map(window).fold(0.0, f64::max);
    let wait = |(at, member): (usize, &Member<'_>)| {
        let seen =
            member.share(|it| it.waiting_seconds + it.idle(|cause| cause == Cause::Peers))?;
        let share = fallen.iter().find(|it| it.0 == at).map_or(seen, |it| it.1.max(seen));
        (window(member) >= longest * SAME_WINDOW && !member.is_whole()).then_some(Wait {
            member: at,
            line: 0,
            share,
        })
    };
    let mut all = Vec::from_iter(run.members.iter().enumerate().filter_map(wait));
    all.sort_by(|a, b| a.share.total_cmp(&b.share));
    all
}

pub fn conclude(run: &Run<'_>, fallen: &[(usize, f64)]) -> Option<Conclusion> {
    let idles_more = |gap: &Gap, is_wanted: &dyn Fn(Cause) -> bool| {
        gap.excess(|wait| run.members[wait.member].share(|it| it.idle(is_wanted)))
    };
    // Under gloo the others idle as much, but for no cause.
    let has_reason =
        |gap: &Gap| idles_more(gap, &is_own).max(idles_more(gap, &is_blamed)) >= gap.size() / 2.0;
    let are_equals =
        |gap: &Gap| run.has_one_hardware() && gap.rest.len() > 1 && gap.do_the_rest_wait_alike();
    // A fall that only some nodes can show may be one that all have.
    let gap = Gap::among(&waits(run, &[]))
        .filter(|gap| has_reason(gap) || are_equals(gap))
        .or_else(|| Gap::among(&waits(run, fallen)).filter(has_reason))?;
    let member = Some(&run.members[gap.latest().member])
        .filter(|it| !it.has_detail() || has_reason(&gap))?;
    let (node, part) = (member.node, member.parts[0]);
    let excess = |cause: Cause| idles_more(&gap, &|it| it == cause);
    let blamed = part.outline.idle.iter().filter(|it| is_blamed(it.cause));
    let loss = blamed.max_by(|a, b| excess(a.cause).total_cmp(&excess(b.cause)));
    let loss = loss.filter(|it| excess(it.cause) >= gap.size() / 3.0);
    let cause = loss.map_or(Cause::Unexplained, |it| it.cause);
    if matches!(cause, Cause::Checkpoint | Cause::Compile) {
        return None;
    }
    let idles = || {
        let more = Some(idles_more(&gap, &is_own)).filter(|_| has_reason(&gap));
        more.map(|more| format!(" Its GPUs idle {} more of the time than theirs.", percent(more)))
            .unwrap_or_default()
    };
    let evidence = format!(
        "Over {}, they waited {} of the time, and {node} {}.{}",
        duration(part.outline.window_seconds),
        percent(gap.theirs),
        percent(gap.latest().share),
        loss.map_or_else(idles, |it| format!(" It loses time to {cause}: {}.", it.evidence))
    );
    // Sums do not tell one of its ranks from another.
    let only =
        member.ranks().next().filter(|_| member.rank_count() == 1).map(|(_, rank)| rank.name);
    let name = part.outline.culprit.as_ref().map(Culprit::name).or(only);
    let name = name.unwrap_or(RankName { rank: None, pid: Culprit::UNKNOWN_PID, gpu: None });
    let culprit = Culprit {
        node: Some(node.into()),
        ..Culprit::new(&part.workload, name, cause, evidence.clone())
    };
    let because = loss.map(|_| format!(", because of {cause}")).unwrap_or_default();
    let headline = sentence(&format!(
        "{} of {} waited for {node}{because}.",
        the_others(gap.rest.len(), run.members.len()),
        run.title
    ));
    let fix =
        part.outline.fix_first.as_ref().filter(|it| it.cause == cause).map(|it| it.fix.clone());
    Some(Conclusion {
        evidence,
        fix: fix.unwrap_or(format!("On {node}, look for faults: steadyd check")),
        culprit: Some(culprit),
        waits: gap.late.iter().chain(&gap.rest).map(|wait| (wait.member, wait.share)).collect(),
        ..Conclusion::new(FleetVerdict::SlowNode, headline)
    })
}

/// A node that stalls far more than the others, where nothing shows whether they wait for it.
pub fn of_the_idlest(run: &Run<'_>) -> Option<Conclusion> {
    let is_stall = |cause| is_blamed(cause) && !matches!(cause, Cause::Checkpoint | Cause::Compile);
    let shares =
        run.members.iter().filter_map(|it| Some((it.share(|own| own.idle(is_stall))?, it)));
    let mut shares = Vec::from_iter(shares);
    shares.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [(most, member), (next, _), ..] = shares[..] else { return None };
    let (node, outline) = (member.node, &member.parts[0].outline);
    let loss = outline
        .idle
        .iter()
        .filter(|it| is_stall(it.cause))
        .max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let headline = format!(
        "steadyd does not know whether the nodes of {} wait for {node}, which loses {} of its GPU time, most of it to {}.",
        run.title,
        percent(most),
        loss.cause
    );
    (most - next >= LEAST_GAP && most >= next * 3.0).then(|| Conclusion {
        evidence: format!(
            "No other node loses more than {}. On {node}, {}.",
            percent(next),
            loss.evidence
        ),
        fix: outline.fix_first.as_ref().map(|it| it.fix.clone()).unwrap_or_default(),
        ..Conclusion::new(FleetVerdict::Unknown, headline)
    })
}

/// Evidence and a fix, if every node loses a notable share to what the first would fix first.
pub fn shared_loss(run: &Run<'_>) -> Option<(String, String)> {
    let advice = run.members[0].parts[0].outline.fix_first.as_ref()?;
    let shares =
        run.members.iter().map(|it| it.share(|own| own.idle(|cause| cause == advice.cause)));
    let least = shares.flatten().reduce(f64::min).filter(|least| *least >= LEAST_GAP)?;
    let evidence = format!(
        "Each loses {} of its GPU time or more to {}. {}",
        percent(least),
        advice.cause,
        advice.summary
    );
    Some((evidence, advice.fix.clone()))
}
