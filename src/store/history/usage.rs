//! Sums GPU time by user, account or namespace.

use std::collections::BTreeMap;

use rusqlite::OptionalExtension;

use super::error::Stored;
use super::format;
use super::reader::Reader;
use crate::model::cause::Cause;
use crate::model::figures::{Figure, OTHER_WORKLOADS, Tally};
use crate::model::kept::SeenWorkload;
use crate::model::stored::Span;
use crate::model::usage::{By, Sum, Sums};
use crate::model::workload::WorkloadId;

const MOST_SUMS: usize = 2000;

/// By workload and pid. Several users can have runs in one unit.
type RunUsers = BTreeMap<WorkloadId, BTreeMap<u32, String>>;

impl Reader {
    pub(super) fn sums(&self, span: &Span, by: By) -> Stored<Sums> {
        let users = if by == By::User { self.run_users(span)? } else { RunUsers::new() };
        let mut parts = BTreeMap::<(WorkloadId, Option<&String>), Sum>::new();
        let (mut untraced, mut window_seconds) = (Sum::default(), 0.0);
        self.each_piece(span, false, |piece| {
            let (sheet, share) = (&piece.sheet, piece.share_in(span));
            window_seconds += sheet.seconds * share;
            add(&mut untraced, &sheet.node, share);
            for (id, ranks) in &sheet.workloads {
                for (pid, tally) in &ranks.0 {
                    let user = users.get(id).and_then(|own| own.get(pid));
                    add(parts.entry((id.clone(), user)).or_default(), tally, share);
                }
            }
        })?;
        let mut named = BTreeMap::<Option<String>, BTreeMap<String, Sum>>::new();
        named.entry(None).or_default().insert(OTHER_WORKLOADS.into(), untraced);
        for ((id, user), part) in parts {
            let seen = self.seen_workload(&id)?;
            let title = seen.as_ref().map_or(id.to_string(), |seen| seen.title.to_string());
            let labels = seen.map(|seen| seen.labels).unwrap_or_default();
            let name = match by {
                By::User => user.cloned().or(labels.user),
                By::Account => labels.account,
                By::Namespace => labels.namespace,
            };
            merge(named.entry(name).or_default().entry(title).or_default(), &part);
        }
        let mut sums = Vec::from_iter(named.into_iter().filter_map(total));
        // A process is on its GPU for a moment before it is traced to its workload.
        let held: f64 = sums.iter().map(|sum| sum.held_seconds).sum();
        sums.retain(|sum| sum.workloads > 0 || sum.held_seconds >= (held * 0.01).max(5.0));
        sums.sort_by(|a, b| b.wasted_seconds.total_cmp(&a.wasted_seconds));
        let unlisted = sums.split_off(sums.len().min(MOST_SUMS)).len();
        Ok(Sums { time: self.now.wall, by, window_seconds, sums, unlisted })
    }

    /// With its `last` on the asker's clock.
    pub(super) fn seen_workload(&self, id: &str) -> Stored<Option<SeenWorkload>> {
        let mut select =
            self.db.prepare_cached("SELECT last, record FROM workloads WHERE id = ?")?;
        let seen = select.query_one([id], |row| {
            let last = self.calendar.time(row.get(0)?);
            Ok(format::parse(&row.get::<_, String>(1)?).map(|it| SeenWorkload { last, ..it }))
        });
        Ok(seen.optional()?.flatten())
    }

    fn run_users(&self, span: &Span) -> Stored<RunUsers> {
        let mut select = self.db.prepare(
            "SELECT workload, pids, user FROM runs INDEXED BY runs_by_last
             WHERE last >= ? AND first <= ? AND user IS NOT NULL",
        )?;
        let mut rows = select.query([span.from, span.to].map(|time| self.calendar.key(time)))?;
        let mut users = RunUsers::new();
        while let Some(row) = rows.next()? {
            let (workload, pids, user): (String, String, String) = row.try_into()?;
            let pids = pids.split_whitespace().filter_map(|pid| pid.parse().ok());
            users.entry(workload.into()).or_default().extend(pids.map(|pid| (pid, user.clone())));
        }
        Ok(users)
    }
}

fn add(sum: &mut Sum, tally: &Tally, share: f64) {
    for (_, figure, seconds) in &tally.amounts {
        let total = match figure {
            Figure::Idle(Cause::NoWorkload) => continue,
            Figure::Idle(cause) => sum.idle.entry(*cause).or_default(),
            Figure::Busy => &mut sum.busy_seconds,
            Figure::Waiting => &mut sum.waiting_seconds,
            _ => continue,
        };
        *total += seconds * share;
    }
}

fn merge(sum: &mut Sum, part: &Sum) {
    sum.busy_seconds += part.busy_seconds;
    sum.waiting_seconds += part.waiting_seconds;
    part.idle.iter().for_each(|(cause, seconds)| *sum.idle.entry(*cause).or_default() += seconds);
    let idle: f64 = sum.idle.values().sum();
    (sum.held_seconds, sum.wasted_seconds) = (sum.busy_seconds + idle, sum.waiting_seconds + idle);
}

/// `None` for one that held no GPU.
fn total((name, by_title): (Option<String>, BTreeMap<String, Sum>)) -> Option<Sum> {
    let holders = by_title.iter().filter(|(title, it)| !title.is_empty() && it.held_seconds > 0.0);
    let worst = holders.clone().max_by(|a, b| a.1.wasted_seconds.total_cmp(&b.1.wasted_seconds));
    let (workloads, worst) = (holders.count(), worst.map(|(title, _)| title.clone()));
    let mut sum = Sum { name, workloads, worst, ..Sum::default() };
    by_title.values().for_each(|part| merge(&mut sum, part));
    (sum.held_seconds > 0.0).then_some(sum)
}
