//! Each cause's share of the lost time with its evidence, the one to fix first, and the culprit.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::advice::causes::advise;
use crate::advice::unused::Unused;
use crate::advice::words::Advice;
use crate::diagnose::history::runs::PacedRun;
use crate::diagnose::history::totals::{Owner, Summary, Totals};
use crate::diagnose::history::workloads::WorkloadLog;
use crate::diagnose::rules::stragglers;
use crate::model::answer::{Culprit, FixFirst, Share};
use crate::model::cause::Cause;
use crate::model::circumstances::Circumstances;
use crate::model::figures::OTHER_WORKLOADS;
use crate::model::finding::Finding;
use crate::model::imbalance::{RankName, Spell};
use crate::model::kept::IncidentRecord;
use crate::model::report::Hang;
use crate::model::report::Report;
use crate::model::run;
use crate::model::text::{duration, sentence};
use crate::model::tick::TracedSummary;
use crate::model::workload::WorkloadId;

/// A cause with less of the GPUs' time than this is not worth a change.
const WORTH_FIXING: f64 = 0.01;
/// A job that is without its GPUs for less than this is only starting.
const START_SECONDS: f64 = 120.0;

pub struct Blame<'a> {
    pub report: &'a Report,
    pub summary: &'a Summary,
    pub workloads: &'a WorkloadLog,
    pub records: Vec<&'a IncidentRecord>,
    /// The runs whose ranks were imbalanced at some time in the window, the worst first.
    pub imbalanced: Vec<(&'a PacedRun, &'a Spell)>,
    pub hang: Option<&'a Hang>,
}

impl Blame<'_> {
    pub fn shares(&self) -> Vec<Share> {
        let share = |cause: Cause| {
            let seconds = self.summary.all().map(|totals| totals.idle[cause]).sum();
            let peer_seconds = self.summary.all().map(|totals| totals.peer_wait[cause]).sum();
            let advice = (cause.can_be_blamed() && seconds > 0.0)
                .then(|| self.advise(cause, self.worst_hit(cause).as_ref()));
            Share { cause, seconds, peer_seconds, evidence: advice.unwrap_or_default().evidence }
        };
        let place =
            |share: &Share| (!share.cause.can_be_blamed(), share.cause == Cause::NoWorkload);
        let mut shares: Vec<Share> =
            Cause::all().map(share).filter(|share| share.seconds > 0.0).collect();
        shares.sort_by(|a, b| place(a).cmp(&place(b)).then(b.cost().total_cmp(&a.cost())));
        shares
    }

    /// Without any GPU time to go by, the incidents decide.
    pub fn fix_first(&self, held: f64) -> Option<FixFirst> {
        if let Some(hang) = self.hang {
            return Some(repeating(&hang.finding, hang.cause, &hang.title));
        }
        let cost = |cause: Cause| self.summary.all().map(|it| it.own_cost(cause)).sum::<f64>();
        let matters = |cause: &Cause| {
            cause.can_be_blamed() && cost(*cause) >= held * WORTH_FIXING && !self.is_noise(*cause)
        };
        let costliest = Cause::all().filter(matters).min_by(|a, b| cost(*b).total_cmp(&cost(*a)));
        let top = match held > 0.0 {
            true => costliest.map(|cause| (cause, self.worst_hit(cause))),
            false => self.costliest_incidents(),
        };
        // Time in collectives, spun or idle, is only the effect of what makes the ranks differ.
        if let Some((record, finding, culprit)) = self.imbalance() {
            let own = culprit.as_ref().map(|it| it.cause).filter(|cause| cause.can_be_blamed());
            let waited = culprit.map_or(0.0, |culprit| culprit.peer_seconds);
            let is_effect =
                |cause: Cause| cause == Cause::Peers || (own.is_none() && cost(cause) < waited);
            if top.as_ref().is_none_or(|(cause, _)| is_effect(*cause)) {
                return Some(repeating(&finding, own.unwrap_or(Cause::Peers), &record.title));
            }
        }
        let (cause, owner) = top?;
        let Advice { summary, fix, .. } = self.advise(cause, owner.as_ref());
        let shares_workload =
            owner.as_ref().is_some_and(|owner| self.shares_workload(cause, owner));
        let title = owner
            .as_ref()
            .map(|(id, pid)| run::title(&self.title(id), shares_workload.then_some(*pid)));
        let has_ended = shares_workload
            && owner.as_ref().is_some_and(|(_, pid)| self.report.snapshot.run_of(*pid).is_none());
        let is_one_of_several = shares_workload || self.summary.workloads.len() > 1;
        let summary = match title.as_ref().filter(|_| is_one_of_several) {
            Some(title) if has_ended => format!("{} (ended): {summary}", sentence(title)),
            Some(title) => format!("{}: {summary}", sentence(title)),
            None => summary,
        };
        let workload = owner.map(|(id, _)| id.to_string());
        Some(FixFirst { cause, workload, title, summary, fix, finding: None })
    }

    fn imbalance(&self) -> Option<(&PacedRun, Finding, Option<Culprit>)> {
        let (record, spell) = *self.imbalanced.first()?;
        let circumstances =
            |cause, pid| self.circumstances(cause, Some(&(record.workload.clone(), pid)));
        let (finding, culprit) = stragglers::describe(record, spell, self.summary, circumstances);
        Some((record, finding, culprit))
    }

    fn is_noise(&self, cause: Cause) -> bool {
        let Some((id, _)) = self.worst_hit(cause) else { return false };
        let totals = &self.summary.workloads[&id];
        match cause {
            // Any job queues a little. Beside far more unexplained time that is not its trouble.
            Cause::CpuContention => totals.cost(cause) * 3.0 < totals.cost(Cause::Unexplained),
            Cause::Unused => !self.wastes_gpus(&id),
            _ => false,
        }
    }

    /// Any job takes a while to reach its GPUs.
    fn wastes_gpus(&self, id: &WorkloadId) -> bool {
        let (totals, unused) = (&self.summary.workloads[id], self.unused(id));
        let seconds = totals.idle[Cause::Unused];
        let is_long = seconds >= START_SECONDS * totals.unused.len().max(1) as f64;
        (1..unused.given).contains(&unused.throughout.len())
            || (is_long && seconds >= totals.observed() / 4.0)
    }

    fn unused(&self, id: &WorkloadId) -> Unused {
        let totals = &self.summary.workloads[id];
        let held_each = totals.observed() / totals.gpus.len() as f64;
        let throughout = totals.unused.iter().filter(|(_, seconds)| **seconds >= held_each * 0.9);
        Unused {
            kind: self.workloads.0.get(id).map(|seen| seen.title.kind),
            given: totals.gpus.len(),
            throughout: throughout.map(|(gpu, _)| *gpu).collect(),
        }
    }

    pub fn culprit(&self) -> Option<Culprit> {
        let Some(hang) = self.hang else {
            let slow = self.imbalance().and_then(|(_, _, culprit)| culprit);
            return slow.or_else(|| self.latest_rank());
        };
        let culprit = hang.culprit.clone()?;
        let own = self.summary.ranks.get(&(culprit.workload.as_str().into(), culprit.pid));
        let (idle, held_up) = own.map(|own| (own.idle, own.held_up())).unwrap_or_default();
        Some(Culprit {
            seconds: idle[culprit.cause],
            peer_seconds: held_up[culprit.cause],
            ..culprit
        })
    }

    /// The one whose GPU idled while the others waited, however seldom.
    fn latest_rank(&self) -> Option<Culprit> {
        let is_uneven = |(id, pid): &Owner| {
            self.imbalanced.iter().any(|(run, _)| run.workload == *id && run.pids.contains(pid))
        };
        let (owner @ (id, pid), totals) = self.summary.latest_rank(|owner| !is_uneven(owner))?;
        let (cause, peer_seconds) = totals.held_up().largest()?;
        let (seconds, evidence) = (totals.idle[cause], self.advise(cause, Some(owner)).evidence);
        let rank = self.workloads.0.get(id).and_then(|seen| seen.rank_numbers.get(pid).copied());
        let name = RankName { rank, pid: *pid, gpu: totals.gpus.first().copied() };
        let evidence = format!(
            "Its GPU idled for {} while its peers' {} for {} in all: {evidence}.",
            duration(seconds),
            if totals.peer_idle[cause] > totals.peer_wait[cause] { "idled" } else { "spun" },
            duration(peer_seconds)
        );
        Some(Culprit { seconds, peer_seconds, ..Culprit::new(id, name, cause, evidence) })
    }

    fn title(&self, id: &WorkloadId) -> String {
        self.workloads.0.get(id).map_or(id.to_string(), |seen| seen.title.to_string())
    }

    /// Whether another run had GPUs in the same workload in this window, together or in turn.
    fn shares_workload(&self, cause: Cause, owner @ (id, pid): &Owner) -> bool {
        let circumstances = self.circumstances(cause, Some(owner));
        let is_own = |other: &u32| {
            other == pid || circumstances.workload.iter().any(|run| run.pids.contains(other))
        };
        let mut holders = self.summary.ranks.iter().filter(|(_, totals)| totals.observed() > 0.0);
        *pid != 0
            && holders.any(|((workload, other), _)| workload == id && *other != 0 && !is_own(other))
    }

    /// The rank that lost the most, in the workload that did.
    fn worst_hit(&self, cause: Cause) -> Option<Owner> {
        let workloads = self.summary.workloads.iter().filter(|(id, _)| ***id != *OTHER_WORKLOADS);
        let hit = |id: &WorkloadId, totals: &Totals| {
            (cause == Cause::Unused && self.wastes_gpus(id), totals.cost(cause))
        };
        let (id, _) = workloads
            .max_by(|a, b| hit(a.0, a.1).partial_cmp(&hit(b.0, b.1)).unwrap_or(Ordering::Equal))?;
        let ranks = self.summary.ranks.iter().rev().filter(|((workload, _), _)| workload == id);
        ranks
            .max_by(|a, b| a.1.cost(cause).total_cmp(&b.1.cost(cause)))
            .map(|(owner, _)| owner.clone())
    }

    fn costliest_incidents(&self) -> Option<(Cause, Option<Owner>)> {
        let mut lost = BTreeMap::<_, f64>::new();
        for record in &self.records {
            let owner = record.workload.clone().map(|id| (id, record.run));
            *lost.entry((record.cause, owner)).or_default() += record.seconds;
        }
        lost.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
    }

    fn records_of(
        &self,
        cause: Cause,
        owner: Option<&Owner>,
    ) -> impl Iterator<Item = &IncidentRecord> {
        self.records
            .iter()
            .copied()
            .filter(move |record| record.cause == cause && record.is_of(owner))
    }

    /// An incident keeps its circumstances, so that advice outlasts the run.
    fn circumstances(&self, cause: Cause, owner: Option<&Owner>) -> Circumstances {
        let snapshot = &self.report.snapshot;
        let present = || {
            let run = owner.and_then(|(_, pid)| snapshot.run_of(*pid));
            Circumstances::of(snapshot, run.map(|run| &run.workload), &self.report.ranks)
        };
        let costliest =
            self.records_of(cause, owner).max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let latest = self.records_of(cause, owner).max_by(|a, b| a.end.total_cmp(&b.end));
        let mut facts = costliest.map_or_else(present, |record| record.circumstances.clone());
        // How often a job saves or compiles is best known after the last time.
        let latest = latest.and_then(|record| record.circumstances.workload.as_ref());
        if let Some((own, latest)) = facts.workload.as_mut().zip(latest) {
            own.code.clone_from(&latest.code);
        }
        facts
    }

    pub fn advise(&self, cause: Cause, owner: Option<&Owner>) -> Advice {
        if let (Cause::Unused, Some((id, _))) = (cause, owner) {
            let mut advice = self.unused(id).advice();
            if self.summary.workloads.len() > 1 {
                advice.evidence = format!("{}: {}", self.title(id), advice.evidence);
            }
            return advice;
        }
        let mut timed = TracedSummary::default();
        self.records_of(cause, owner).for_each(|record| timed.merge(&record.timed));
        let mut facts = self.circumstances(cause, owner);
        if let Some((id, pid)) = owner {
            // An incident's lines may be from before the window.
            let own = facts.workload.iter().flat_map(|run| &run.pids).filter(|other| *other != pid);
            facts.lines = self.summary.of_ranks(id, own.chain([pid]).copied()).lines;
        }
        advise(cause, &facts).traced(&timed)
    }
}

fn repeating(finding: &Finding, cause: Cause, title: &str) -> FixFirst {
    FixFirst {
        cause,
        workload: Some(finding.subject.to_string()),
        title: Some(title.into()),
        summary: format!("{}. {}", finding.summary, finding.evidence),
        fix: finding.fix.clone(),
        finding: Some(finding.id.clone()),
    }
}
