//! Lists runs, and finds the one that a user means.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{ToSql, params};

use super::error::Stored;
use super::reader::Reader;
use super::runs::{ids, load};
use crate::model::cause::{Cause, SecondsByCause};
use crate::model::figures::Figure;
use crate::model::kept::{End, KeptRun};
use crate::model::runs::RunRow;
use crate::model::stored::{MOST_RUNS, Reply, RunFilter};
use crate::model::time::{Moment, Wall};

const MOST_CANDIDATES: usize = 10;

impl Reader {
    /// On the asker's clock. `None` if it is damaged.
    pub(super) fn run(&self, id: i64, with_setup: bool) -> Stored<Option<KeptRun>> {
        let Some((key, mut run)) = load(&self.db, id, with_setup)? else { return Ok(None) };
        run.record.retime(|time| self.calendar.convert(key, time));
        let head = &mut run.record.head;
        head.end = head.end.take().or_else(|| self.end_of_open_runs.clone());
        Ok(Some(run))
    }

    fn rows(&self, ids: impl Iterator<Item = i64>) -> Stored<Vec<RunRow>> {
        let each = ids.map(|id| Ok(self.run(id, false)?.map(|run| row(id, &run, self.now))));
        each.filter_map(Result::transpose).collect()
    }

    pub(super) fn list(&self, filter: &RunFilter) -> Stored<Reply> {
        let (from, to) = (self.calendar.key(filter.from), self.calendar.key(filter.to));
        let mut all = ids(
            &self.db,
            "SELECT id FROM runs INDEXED BY runs_by_last
             WHERE last >= ?1 AND first <= ?2 AND (?3 IS NULL OR workload = ?3)",
            params![from, to, filter.workload.as_deref()],
        )?;
        all.sort_unstable();
        let earlier =
            all.iter().rev().filter(|id| filter.before.is_none_or(|before| **id < before));
        Ok(Reply::Runs(self.rows(earlier.take(filter.limit.min(MOST_RUNS)).copied())?, all.len()))
    }

    pub(super) fn find_run(&self, name: &str) -> Stored<Reply> {
        let found = self.candidates(name)?;
        if let [id] = found[..]
            && let Some(run) = self.run(id, true)?
        {
            return Ok(Reply::Run(Box::new((row(id, &run, self.now), run))));
        }
        let listed = self.rows(found.iter().copied().take(MOST_CANDIDATES))?;
        Ok(Reply::Runs(listed, found.len()))
    }

    /// The latest first.
    fn candidates(&self, name: &str) -> Stored<Vec<i64>> {
        let having = |condition: &str, values: &[&dyn ToSql]| {
            ids(
                &self.db,
                &format!("SELECT id FROM runs WHERE {condition} ORDER BY id DESC"),
                values,
            )
        };
        let number = |text: &str| text.parse::<u32>().ok();
        if let Some(id) = name.strip_prefix('r').and_then(number) {
            let found = having("id = ?", &[&id])?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        if let Some((pid, time)) =
            name.split_once('@').and_then(|(a, b)| number(a).zip(b.parse().ok()))
        {
            // A run's incidents and its end are noted a little after it was last seen.
            let time = self.now.monotonic_at(Wall(time));
            let (from, to) = (self.calendar.key(time - 10.0), self.calendar.key(time + 10.0));
            let found = having(
                "last >= ? AND first <= ? AND instr(pids, ?)",
                &[&from, &to, &format!(" {pid} ")],
            )?;
            return Ok(found.into_iter().take(1).collect());
        }
        let counted = name.rsplit_once('~').and_then(|(name, back)| Some((name, number(back)?)));
        let (name, back) = counted.map_or((name, None), |(name, back)| (name, Some(back)));
        if name == "last" {
            let select = "SELECT id FROM runs ORDER BY id DESC LIMIT 1 OFFSET ?";
            return ids(&self.db, select, [back.unwrap_or(0)]);
        }
        // As people complete it in a shell, with its directory.
        let script = name.rsplit('/').next().unwrap_or(name);
        let found = having(
            "name IN (?2, ?2 || '.py') OR workload = ?1 OR title = ?1 OR instr(pids, ?3)",
            &[&name, &script, &number(name).map(|pid| format!(" {pid} "))],
        )?;
        Ok(back
            .map_or(found.clone(), |back| found.get(back as usize).copied().into_iter().collect()))
    }
}

fn row(id: i64, KeptRun { record, sheet, .. }: &KeptRun, now: Moment) -> RunRow {
    let (head, mut busy) = (&record.head, 0.0);
    let (mut idle, mut spun) = (SecondsByCause::default(), SecondsByCause::default());
    for (_, figure, seconds) in sheet.workloads.values().flat_map(|ranks| ranks.amounts()) {
        match figure {
            Figure::Busy => busy += seconds,
            Figure::Idle(cause) => idle[*cause] += seconds,
            Figure::PeerWait(cause) => spun[*cause] += seconds,
            _ => {}
        }
    }
    let amounts = sheet.workloads.values().flat_map(|ranks| ranks.amounts());
    let unused = amounts.filter(|it| it.1 == Figure::Idle(Cause::Unused)).map(|it| u32::from(it.0));
    let unused_gpus = BTreeSet::from_iter(unused).difference(&record.gpus).copied().collect();
    // Long lists are mostly digits.
    let round = |seconds: f64| (seconds * 1e3).round() / 1e3;
    let by_cause =
        |all: SecondsByCause| BTreeMap::from_iter(all.iter().map(|it| (it.0, round(it.1))));
    let (busy, idle, wall) = (round(busy), by_cause(idle), |time| Wall(round(now.wall_at(time).0)));
    RunRow {
        id: format!("r{id}"),
        name: head.name.clone(),
        user: head.user.clone(),
        start: wall(head.start),
        end: head.end.as_ref().map(|_| wall(head.last)),
        ended_by: head.end.as_ref().map(End::by),
        held_seconds: round(busy + idle.values().sum::<f64>()),
        busy_seconds: busy,
        idle,
        peer_seconds: by_cause(spun),
        seconds: round(head.last - head.start),
        workload: head.workload.to_string(),
        title: head.title.to_string(),
        account: head.labels.account.clone(),
        partition: head.labels.partition.clone(),
        job_name: head.labels.job_name.clone(),
        namespace: head.labels.namespace.clone(),
        pid: head.pid,
        ranks: record.ranks.len(),
        gpus: record.gpus.iter().copied().collect(),
        unused_gpus,
        steps_per_second: record.steps.rate(),
        step_seconds: record.step_seconds,
        peak_memory_bytes: record.peak_memory,
        peak_gpu_memory_bytes: record.peak_gpu_memory,
    }
}
