//! The rows of a run.

use rusqlite::{Connection, OptionalExtension, params};

use super::calendar::Boot;
use super::error::Stored;
use super::format;
use crate::model::kept::{End, KeptRun, Origin, RunRecord, Setup};
use crate::model::stored::Selection;

/// A node that boots this soon after its daemon was stopped was rebooted under its runs.
const REBOOT_SECONDS: f64 = 600.0;
/// A setup's `last` lies up to this far ahead, so that it is seldom written.
const SETUP_MILLISECONDS: i64 = 3_600_000;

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
    let select = "SELECT id FROM runs INDEXED BY runs_not_exited
        WHERE ended_by IS NOT 'exit' AND ended_by IS NULL ORDER BY id";
    let ids = ids(db, select, [])?;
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
pub fn load(db: &Connection, id: i64, with_setup: bool) -> Stored<Option<(i64, KeptRun)>> {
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
