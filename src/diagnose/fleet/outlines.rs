//! Compares nodes by their sums alone: those of the first release, and any in the distant past.

use super::conclusion::{Conclusion, the_others};
use super::gap::{Gap, Wait};
use super::members::{Member, Run};
use crate::model::answer::Culprit;
use crate::model::cause::Cause;
use crate::model::fleet::FleetVerdict;
use crate::model::imbalance::RankName;
use crate::model::text::{duration, percent, sentence};

/// Sums over windows that differ by more are not of the same time.
const SAME_WINDOW: f64 = 0.8;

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
    let is_own = |cause| !matches!(cause, Cause::Peers | Cause::Unused);
    let has_reason = |gap: &Gap| idles_more(gap, &is_own) >= gap.size() / 2.0;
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
    let blamed = part.outline.idle.iter().filter(|it| it.cause.can_be_blamed() && is_own(it.cause));
    let loss = blamed.max_by(|a, b| excess(a.cause).total_cmp(&excess(b.cause)));
    let loss = loss.filter(|it| excess(it.cause) >= gap.size() / 3.0);
    let cause = loss.map_or(Cause::Unexplained, |it| it.cause);
    if matches!(cause, Cause::Checkpoint | Cause::Compile) {
        return None;
    }
    let evidence = format!(
        "Over {}, they waited {} of the time, against its {}.{}",
        duration(part.outline.window_seconds),
        percent(gap.theirs),
        percent(gap.latest().share),
        loss.map(|it| format!(" It loses time to {cause}: {}.", it.evidence)).unwrap_or_default()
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
        the_others(gap.rest.len()),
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
