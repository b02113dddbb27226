//! Each cause's share of the idle time with its evidence, and the one to fix first.

use std::collections::BTreeMap;

use crate::advice::causes::advise;
use crate::advice::words::Advice;
use crate::diagnose::history::incidents::IncidentRecord;
use crate::diagnose::history::seconds::Summary;
use crate::model::answer::{FixFirst, Share};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::circumstances::Circumstances;
use crate::model::report::Report;
use crate::model::workload::{TracedSummary, WorkloadId};

/// A cause with less of the GPUs' time than this is not worth a change.
const WORTH_FIXING: f64 = 0.01;

pub struct Blame<'a> {
    pub report: &'a Report,
    pub summary: &'a Summary,
    pub records: Vec<&'a IncidentRecord>,
}

impl Blame<'_> {
    pub fn shares(&self, idle: &SecondsByCause) -> Vec<Share> {
        let share = |(cause, seconds): (Cause, f64)| {
            let advice = cause.can_be_blamed().then(|| self.advise(cause, self.worst_hit(cause)));
            Share { cause, seconds, evidence: advice.unwrap_or_default().evidence }
        };
        let place =
            |share: &Share| (!share.cause.can_be_blamed(), share.cause == Cause::NoWorkload);
        let mut shares: Vec<Share> = idle.iter().map(share).collect();
        shares.sort_by(|a, b| place(a).cmp(&place(b)).then(b.seconds.total_cmp(&a.seconds)));
        shares
    }

    /// Without any GPU time to go by, the incidents decide.
    pub fn fix_first(&self, shares: &[Share], held: f64) -> Option<FixFirst> {
        let (cause, id) = if held > 0.0 {
            let matters =
                |top: &&Share| top.cause.can_be_blamed() && top.seconds >= held * WORTH_FIXING;
            shares.first().filter(matters).map(|top| (top.cause, self.worst_hit(top.cause)))?
        } else {
            self.costliest_incidents()?
        };
        let Advice { summary, fix, .. } = self.advise(cause, id);
        Some(FixFirst { cause, workload: id.map(ToString::to_string), summary, fix })
    }

    fn worst_hit(&self, cause: Cause) -> Option<&WorkloadId> {
        let all = self.summary.workloads.iter();
        all.max_by(|a, b| a.1.idle[cause].total_cmp(&b.1.idle[cause])).map(|(id, _)| id)
    }

    fn costliest_incidents(&self) -> Option<(Cause, Option<&WorkloadId>)> {
        let mut lost = BTreeMap::<_, f64>::new();
        for record in &self.records {
            *lost.entry((record.cause, record.workload.as_ref())).or_default() += record.seconds;
        }
        lost.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
    }

    /// An incident keeps its circumstances, so that advice outlasts the workload.
    fn advise(&self, cause: Cause, id: Option<&WorkloadId>) -> Advice {
        let (snapshot, mut timed) = (&self.report.snapshot, TracedSummary::default());
        let is_own =
            |record: &&&IncidentRecord| record.cause == cause && record.workload.as_ref() == id;
        let mut own = self.records.iter().filter(is_own);
        own.clone().for_each(|record| timed.merge(&record.timed));
        let circumstances = own.next_back().map_or_else(
            || {
                Circumstances::of(
                    snapshot,
                    id.and_then(|id| snapshot.workload(id)),
                    &self.report.ranks,
                )
            },
            |record| record.circumstances.clone(),
        );
        advise(cause, &circumstances).traced(&timed)
    }
}
