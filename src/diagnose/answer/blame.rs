//! Each cause's share of the lost time with its evidence, the one to fix first, and the culprit.

use std::collections::BTreeMap;

use crate::advice::causes::advise;
use crate::advice::words::Advice;
use crate::diagnose::history::incidents::IncidentRecord;
use crate::diagnose::history::totals::{Owner, Summary};
use crate::diagnose::history::workloads::WorkloadLog;
use crate::model::answer::{Culprit, FixFirst, Share};
use crate::model::cause::Cause;
use crate::model::circumstances::Circumstances;
use crate::model::report::Report;
use crate::model::run;
use crate::model::text::{duration, sentence};
use crate::model::workload::{TracedSummary, WorkloadId};

/// A cause with less of the GPUs' time than this is not worth a change.
const WORTH_FIXING: f64 = 0.01;

pub struct Blame<'a> {
    pub report: &'a Report,
    pub summary: &'a Summary,
    pub workloads: &'a WorkloadLog,
    pub records: Vec<&'a IncidentRecord>,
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
    pub fn fix_first(&self, shares: &[Share], held: f64) -> Option<FixFirst> {
        let (cause, owner) = if held > 0.0 {
            let matters = |top: &&Share| {
                top.cause.can_be_blamed()
                    && top.cost() >= held * WORTH_FIXING
                    && !self.is_noise(top.cause)
            };
            shares.iter().find(matters).map(|top| (top.cause, self.worst_hit(top.cause)))?
        } else {
            self.costliest_incidents()?
        };
        let Advice { summary, fix, .. } = self.advise(cause, owner.as_ref());
        let shares_workload =
            owner.as_ref().is_some_and(|owner| self.shares_workload(cause, owner));
        let title = owner
            .as_ref()
            .map(|(id, pid)| run::title(&self.title(id), shares_workload.then_some(*pid)));
        let is_one_of_several = shares_workload || self.summary.workloads.len() > 1;
        let summary = match title.as_ref().filter(|_| is_one_of_several) {
            Some(title) => format!("{}: {summary}", sentence(title)),
            None => summary,
        };
        Some(FixFirst { cause, workload: owner.map(|(id, _)| id.to_string()), title, summary, fix })
    }

    /// Any job queues a little for a CPU. Beside far more unexplained time that is not its trouble.
    fn is_noise(&self, cause: Cause) -> bool {
        let hit = self.worst_hit(cause).and_then(|(id, _)| self.summary.workloads.get(&id));
        cause == Cause::CpuContention
            && hit.is_some_and(|totals| totals.cost(cause) * 3.0 < totals.cost(Cause::Unexplained))
    }

    pub fn culprit(&self) -> Option<Culprit> {
        let (owner @ (id, pid), totals) = self.summary.latest_rank(|_| true)?;
        let (cause, peer_seconds) = totals.peer_wait.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (seconds, evidence) = (totals.idle[cause], self.advise(cause, Some(owner)).evidence);
        Some(Culprit {
            node: None,
            workload: id.to_string(),
            rank: self.workloads.0.get(id).and_then(|seen| seen.rank_numbers.get(pid).copied()),
            pid: *pid,
            gpu: *totals.gpus.first()?,
            cause,
            seconds,
            peer_seconds,
            evidence: format!(
                "Its GPU idled for {} while its peers' spun for {} in all: {evidence}.",
                duration(seconds),
                duration(peer_seconds)
            ),
        })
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
        holders.any(|((workload, other), _)| workload == id && !is_own(other))
    }

    /// The rank that lost the most, in the workload that did.
    fn worst_hit(&self, cause: Cause) -> Option<Owner> {
        let workloads = self.summary.workloads.iter();
        let (id, _) = workloads.max_by(|a, b| a.1.cost(cause).total_cmp(&b.1.cost(cause)))?;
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
        costliest.map_or_else(present, |record| record.circumstances.clone())
    }

    fn advise(&self, cause: Cause, owner: Option<&Owner>) -> Advice {
        let mut timed = TracedSummary::default();
        self.records_of(cause, owner).for_each(|record| timed.merge(&record.timed));
        advise(cause, &self.circumstances(cause, owner)).traced(&timed)
    }
}
