//! Writes batches, and on opening settles what an earlier daemon or boot left open.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::calendar::{self, Boot, Calendar, OPEN};
use super::directory::{self, Directory};
use super::error::{StoreError, Stored};
use super::tidy::{self, Retention};
use super::{format, reader, runs, schema};
use crate::advice::endings;
use crate::model::kept::{EventKind, IncidentRecord, KeptEvent, KeptRun, Origin};
use crate::model::stored::{Batch, Clock, Extent, Stretch};
use crate::model::text::duration;
use crate::model::time::{Monotonic, Wall};

const TIDY_SECONDS: f64 = 600.0;
/// The log cannot be emptied while someone reads it. Past this many times its size, writing stops.
const LOG_OVERRUN: u64 = 4;

pub struct Writer {
    db: Connection,
    file: PathBuf,
    inode: u64,
    boot: Boot,
    retention: Retention,
    tidied: Monotonic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub bytes: u64,
    pub extent: Extent,
    /// When the node booted, if it had gone down under a running daemon.
    pub unclean_reboot: Option<Wall>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub is_new: bool,
    /// Those of this boot that were running when they were last written.
    pub open_runs: Vec<KeptRun>,
    /// What has just been found out about the last boot's end, a sentence each.
    pub news: Vec<String>,
    pub status: Status,
}

impl Writer {
    pub fn open(
        dir: &mut Directory,
        retention: Retention,
        clock: &Clock,
    ) -> Stored<(Self, Opened)> {
        let file = dir.file();
        let (mut db, is_new) = schema::open_to_write(&file, retention.log_bytes())?;
        let change = db.transaction()?;
        let (calendar, mut news) = (Calendar::read(&change, clock)?, Vec::new());
        let earlier = calendar.latest();
        let close_findings = "UPDATE events SET last = ? WHERE last = ?";
        change.execute(close_findings, [calendar.last_write, OPEN])?;
        let boot = match earlier {
            Some(present) if calendar.has_present => present.clone(),
            _ => {
                let number = earlier.map_or(1, |earlier| earlier.number + 1);
                let has_crashed =
                    dir.earlier_mark(&clock.boot_id).tells_of_a_crash(calendar.down_time(clock));
                let boot = Boot::new(number, clock, has_crashed);
                news = close_last_boot(&change, &calendar, &boot, clock)?;
                boot
            }
        };
        boot.save(&change)?;
        let open_runs = runs::open(&change)?.into_iter().map(|(_, run)| run).collect();
        change.commit()?;
        dir.mark_running(&clock.boot_id)?;
        // Not with the first write, for the daemon is still starting.
        let tidied = clock.at.monotonic - TIDY_SECONDS + 5.0;
        let inode = file.metadata()?.ino();
        let writer = Self { db, file, inode, boot, retention, tidied };
        let status = writer.status(clock)?;
        Ok((writer, Opened { is_new, open_runs, news, status }))
    }

    pub fn write(&mut self, batch: &Batch, clock: &Clock) -> Stored<Status> {
        if self.file.metadata().ok().is_none_or(|found| found.ino() != self.inode) {
            return Err(StoreError::Unusable("it was removed or replaced".into()));
        }
        let is_overrun =
            |file| directory::sizes(file)[1] > self.retention.log_bytes() as u64 * LOG_OVERRUN;
        if is_overrun(&self.file) && !self.empty_the_log()? {
            return Err(StoreError::Busy);
        }
        self.boot.advance(clock);
        let change = self.db.transaction()?;
        put_batch(&change, &self.boot, batch)?;
        self.boot.save(&change)?;
        change.commit()?;

        let now = clock.at.monotonic;
        if now - self.tidied >= TIDY_SECONDS.min(self.retention.max_age / 10.0) {
            self.tidied = now;
            tidy::by_age(&mut self.db, self.retention, clock)?;
        }
        tidy::by_size(&mut self.db, self.retention)?;
        self.status(clock)
    }

    /// Leaves all in the one file, which can then be copied. False if a reader is in the way.
    pub fn empty_the_log(&self) -> Stored<bool> {
        let is_blocked = |row: &rusqlite::Row<'_>| row.get::<_, bool>(0);
        Ok(!self.db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], is_blocked)?)
    }

    fn status(&self, clock: &Clock) -> Stored<Status> {
        Ok(Status {
            bytes: directory::sizes(&self.file).iter().sum(),
            extent: reader::extent(&self.db, &Calendar::read(&self.db, clock)?, clock)?,
            unclean_reboot: self.boot.follows_a_crash.then_some(Wall(self.boot.booted.0.round())),
        })
    }
}

/// Ends the runs that it left open, and records a crash.
fn close_last_boot(
    db: &Connection,
    calendar: &Calendar,
    boot: &Boot,
    clock: &Clock,
) -> Stored<Vec<String>> {
    let last = calendar.latest().map(|_| calendar.last_write);
    let down = calendar.down_time(clock);
    let mut news = Vec::new();
    if boot.follows_a_crash {
        let lasted = down.filter(|seconds| *seconds >= 1.0);
        let lasted = lasted.map(|it| format!(", and booted {} later", duration(it)));
        let text = format!("The node went down without a shutdown{}", lasted.unwrap_or_default());
        let event = KeptEvent::new(EventKind::UncleanReboot, "", boot.first, text.clone());
        let booted = boot.key(Monotonic(0.0));
        put_event(db, &event, [last.unwrap_or(booted), booted])?;
        news.push(text);
    }
    for (id, mut run) in runs::open(db)? {
        run.record.head.end = Some(runs::end_with_its_boot(boot.follows_a_crash, down));
        runs::put_end(db, id, &run.record)?;
        let ending = endings::describe(&run.record.head, clock.at);
        news.extend(ending.map(|ending| format!("run ended: {}", ending.summary)));
    }
    // Any that could not be read.
    db.execute(
        "UPDATE runs SET ended_by = 'unknown' WHERE ended_by IS NOT 'exit' AND ended_by IS NULL",
        [],
    )?;
    Ok(news)
}

fn put_batch(db: &Connection, boot: &Boot, batch: &Batch) -> Stored<()> {
    batch.minutes.iter().try_for_each(|stretch| put_stretch(db, "minutes", boot, stretch))?;
    batch.seconds.iter().try_for_each(|stretch| put_stretch(db, "seconds", boot, stretch))?;
    for (id, seen) in &batch.workloads {
        let mut put = db.prepare_cached(
            "INSERT INTO workloads VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET last = ?2, name = ?3, record = ?4",
        )?;
        put.execute(params![&**id, boot.key(seen.last), seen.title.name, format::json(seen)])?;
    }
    batch.absorbed_runs.iter().try_for_each(|origin| runs::remove(db, boot, *origin))?;
    batch.runs.iter().try_for_each(|run| runs::put(db, boot, run))?;
    for (origin, record, is_open) in &batch.incidents {
        put_incident(db, boot, *origin, record, *is_open)?;
    }
    for Origin(at, serial) in &batch.retracted_incidents {
        let remove = "DELETE FROM incidents WHERE origin = ? AND serial = ?";
        db.execute(remove, params![boot.key(*at), serial])?;
    }
    for event in &batch.events {
        put_event(db, event, [boot.key(event.at), event.until.map_or(OPEN, |it| boot.key(it))])?;
    }
    Ok(())
}

fn put_stretch(db: &Connection, table: &str, boot: &Boot, stretch: &Stretch) -> Stored<()> {
    let Stretch { start, sheets } = stretch;
    let last = sheets.last().map_or(*start, |(end, _)| *end);
    let figures = format::encode(sheets.iter().map(|(end, sheet)| (*end - *start, sheet)));
    let mut put = db.prepare_cached(&format!(
        "INSERT INTO {table} VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET last = ?2, figures = ?3 WHERE figures != ?3"
    ))?;
    Ok(put.execute(params![boot.key(*start), boot.key(last), figures]).map(drop)?)
}

fn put_incident(
    db: &Connection,
    boot: &Boot,
    Origin(at, serial): Origin,
    record: &IncidentRecord,
    is_open: bool,
) -> Stored<()> {
    let mut put = db.prepare_cached(
        "INSERT INTO incidents VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
         ON CONFLICT DO UPDATE SET first = ?3, last = ?4, seconds = ?5, gpu_idle = ?6 RETURNING id",
    )?;
    let IncidentRecord { seconds, gpu_idle, run, .. } = record;
    let (first, last, workload) =
        (boot.key(record.start), boot.key(record.end), record.workload.as_deref());
    let row = params![boot.key(at), serial, first, last, seconds, gpu_idle, workload, run];
    let id: i64 = put.query_one(row, |row| row.get(0))?;
    // The rest of it fills a page and hardly changes, so while it goes on that is written once a minute.
    let mut put_details = db.prepare_cached(
        "INSERT INTO incident_details VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET last = ?2, record = ?3 WHERE NOT ?4 OR ?2 - last >= 60000",
    )?;
    Ok(put_details.execute(params![id, last, format::json(record), is_open]).map(drop)?)
}

fn put_event(db: &Connection, event: &KeptEvent, [first, last]: [i64; 2]) -> Stored<()> {
    let mut put = db.prepare_cached(
        "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
         ON CONFLICT DO UPDATE SET last = ?5, record = ?8, first = iif(?9, min(first, ?4), ?4)",
    )?;
    let (minute, kind) = (calendar::minute_of(first), event.kind.name());
    let (workload, json) = (event.workload.as_deref(), format::json(event));
    let is_minor = event.finding.as_ref().is_some_and(|finding| !finding.is_alarm());
    let is_span = event.finding.is_some();
    let row = params![minute, kind, event.name, first, last, workload, is_minor, json, is_span];
    Ok(put.execute(row).map(drop)?)
}
