//! Runs: their rows, and finding the one that a user means.

use rusqlite::{Connection, OptionalExtension, ToSql, params};

use super::calendar::Boot;
use super::error::Stored;
use super::format;
use super::reader::Reader;
use crate::model::cause::SecondsByCause;
use crate::model::figures::Figure;
use crate::model::kept::{End, KeptRun, Origin, RunRecord, Setup};
use crate::model::runs::RunRow;
use crate::model::stored::{MOST_RUNS, Reply, RunFilter, Selection};
use crate::model::time::{Moment, Wall};

/// A node that boots this soon after its daemon was stopped was rebooted under its runs.
const REBOOT_SECONDS: f64 = 600.0;
/// A setup's `last` lies up to this far ahead, so that it is seldom written.
const SETUP_MILLISECONDS: i64 = 3_600_000;
const MOST_CANDIDATES: usize = 10;

pub fn put(db: &Connection, boot: &Boot, run: &KeptRun) -> Stored<()> {
    let KeptRun { record, setup, sheet } = run;
    let (head, Origin(first, serial)) = (&record.head, record.origin);
    let (first, last, setup) = (boot.key(first), boot.key(head.last), format::json(setup));
    let digest = ring::digest::digest(&ring::digest::SHA256, setup.as_bytes());
    let setup_id = digest.as_ref().first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let mut put_setup = db.prepare_cached(
        "INSERT INTO setups VALUES (?1, ?2 + ?3, ?4)
         ON CONFLICT DO UPDATE SET last = ?2 + ?3 WHERE last < ?2",
    )?;
    put_setup.execute(params![setup_id, last, SETUP_MILLISECONDS, setup])?;

    let pids = record.pids().fold(String::from(" "), |all, pid| format!("{all}{pid} "));
    let ended_by = head.end.as_ref().map(|end| end.by().name());
    let row = params![
        first,
        serial,
        last,
        head.name,
        head.user,
        &*head.workload,
        head.title.name,
        pids,
        ended_by,
        record.imbalance.is_some(),
        setup_id
    ];
    // An insert that turns into an update would still use up a number.
    let mut update = db.prepare_cached(
        "UPDATE runs SET last = ?3, name = ?4, user = ?5, workload = ?6, title = ?7, pids = ?8,
             ended_by = ?9, is_imbalanced = ?10, setup = ?11
         WHERE first = ?1 AND serial = ?2 RETURNING id",
    )?;
    let id: i64 = match update.query_one(row, |row| row.get(0)).optional()? {
        Some(id) => id,
        None => db
            .prepare_cached("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .insert(row)?,
    };
    let mut put_details = db.prepare_cached(
        "INSERT INTO run_details VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET record = ?2, figures = ?3 WHERE record != ?2 OR figures != ?3",
    )?;
    let figures = format::encode(std::iter::once((0.0, sheet)));
    Ok(put_details.execute(params![id, format::json(record), figures]).map(drop)?)
}

pub fn put_end(db: &Connection, id: i64, record: &RunRecord) -> Stored<()> {
    let ended_by = record.head.end.as_ref().map(|end| end.by().name());
    db.execute("UPDATE runs SET ended_by = ? WHERE id = ?", params![ended_by, id])?;
    let update = "UPDATE run_details SET record = ? WHERE id = ?";
    Ok(db.execute(update, params![format::json(record), id]).map(drop)?)
}

pub fn remove(db: &Connection, boot: &Boot, Origin(first, serial): Origin) -> Stored<()> {
    let remove = "DELETE FROM runs WHERE first = ? AND serial = ?";
    Ok(db.execute(remove, params![boot.key(first), serial]).map(drop)?)
}

/// With the times of their own boot.
pub fn open(db: &Connection) -> Stored<Vec<(i64, KeptRun)>> {
    // They were written last, so there is no need to go through all.
    let ids = ids(
        db,
        "SELECT id FROM (SELECT id, ended_by FROM runs ORDER BY last DESC LIMIT 4096)
         WHERE ended_by IS NULL ORDER BY id",
        [],
    )?;
    let loaded = ids.into_iter().map(|id| Ok(load(db, id, true)?.map(|(_, run)| (id, run))));
    loaded.filter_map(Result::transpose).collect()
}

/// `down` is the time from the last write to the next boot.
pub fn end_with_its_boot(has_crashed: bool, down: Option<f64>) -> End {
    match has_crashed || down.is_some_and(|seconds| seconds <= REBOOT_SECONDS) {
        true => End::NodeDown { was_shut_down: !has_crashed },
        false => End::Unseen,
    }
}

pub fn ids(db: &Connection, select: &str, params: impl rusqlite::Params) -> Stored<Vec<i64>> {
    Ok(db.prepare(select)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// With a key of its boot. `None` if it is damaged.
fn load(db: &Connection, id: i64, with_setup: bool) -> Stored<Option<(i64, KeptRun)>> {
    let mut select = db.prepare_cached(
        "SELECT first, record, figures, (SELECT record FROM setups WHERE ?2 AND id = setup)
         FROM runs JOIN run_details USING (id) WHERE id = ?1",
    )?;
    let found = select.query_one(params![id, with_setup], |row| {
        let text = |at| row.get_ref(at).ok()?.as_str().ok();
        let run = || {
            let figures = row.get_ref(2).ok()?.as_blob().ok()?;
            let (_, sheet) = format::decode(figures, &Selection::default())?.pop()?;
            let setup = text(3).and_then(format::parse::<Setup>).unwrap_or_default();
            Some(KeptRun { record: format::parse(text(1)?)?, setup, sheet })
        };
        Ok(Some(row.get(0)?).zip(run()))
    });
    Ok(found.optional()?.flatten())
}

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
    let (head, mut idle, mut busy) = (&record.head, SecondsByCause::default(), 0.0);
    for (_, figure, seconds) in sheet.workloads.values().flat_map(|ranks| ranks.amounts()) {
        match figure {
            Figure::Busy => busy += seconds,
            Figure::Idle(cause) => idle[*cause] += seconds,
            _ => {}
        }
    }
    RunRow {
        id: format!("r{id}"),
        name: head.name.clone(),
        user: head.user.clone(),
        start: now.wall_at(head.start),
        end: head.end.as_ref().map(|_| now.wall_at(head.last)),
        ended_by: head.end.as_ref().map(End::by),
        held_seconds: busy + idle.total(),
        busy_seconds: busy,
        idle: idle.iter().collect(),
        seconds: head.last - head.start,
        workload: head.workload.to_string(),
        title: head.title.to_string(),
        pid: head.pid,
        ranks: record.ranks.len(),
        gpus: record.gpus.iter().copied().collect(),
        steps_per_second: record.steps.rate(),
        step_seconds: record.step_seconds,
        peak_memory_bytes: record.peak_memory,
        peak_gpu_memory_bytes: record.peak_gpu_memory,
    }
}
