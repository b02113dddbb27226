//! Keeps the store within its age and its size. The oldest goes first.

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::calendar::{self, Calendar, OPEN};
use super::error::Stored;
use super::schema::PAGE_BYTES;
use crate::model::stored::{Clock, SECONDS_KEPT};

const MINUTES_KEPT: f64 = 30.0 * 86_400.0;
/// One incident, and one event, for this many bytes of the size. That leaves most of it to the rest.
const BYTES_PER_INCIDENT: i64 = 4096;
const BYTES_PER_EVENT: i64 = 16_384;
/// A round drops at most this many rows of each table, and a write is followed by this many rounds.
const ROUND_ROWS: i64 = 16;
const MOST_ROUNDS: usize = 4000;
/// Rounds in one transaction, so that the log stays small.
const ROUNDS_AT_ONCE: usize = 20;

/// Each table that ages, and its indexed column of time.
const AGING: [(&str, &str); 5] = [
    ("seconds", "first"),
    ("minutes", "first"),
    ("runs", "last"),
    ("incidents", "last"),
    ("events", "last"),
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Retention {
    pub max_bytes: u64,
    /// In seconds.
    pub max_age: f64,
}

impl Retention {
    pub(super) fn log_bytes(self) -> i64 {
        (self.max_bytes as i64 / 16).min(2 << 20)
    }

    /// The log, its index and one write more must fit beside the file.
    fn pages(self) -> i64 {
        (self.max_bytes as i64 - 4 * self.log_bytes()) / PAGE_BYTES
    }

    fn age_of(self, table: &str) -> f64 {
        match table {
            "seconds" => self.max_age.min(SECONDS_KEPT + 60.0),
            "minutes" => self.max_age.min(MINUTES_KEPT.max(self.max_age / 3.0)) + 60.0,
            _ => self.max_age,
        }
    }
}

pub fn by_age(db: &mut Connection, retention: Retention, clock: &Clock) -> Stored<()> {
    let change = db.transaction()?;
    let calendar = Calendar::read(&change, clock)?;
    for aging in AGING {
        drop_before(&change, aging, calendar.horizon(retention.age_of(aging.0)))?;
    }
    for (table, bytes) in [("incidents", BYTES_PER_INCIDENT), ("events", BYTES_PER_EVENT)] {
        let newest = format!("SELECT last FROM {table} ORDER BY last DESC LIMIT 1 OFFSET ?");
        let most = retention.max_bytes as i64 / bytes;
        if let Some(horizon) = change.query_one(&newest, [most], |row| row.get(0)).optional()? {
            drop_before(&change, (table, "last"), horizon)?;
        }
    }
    let horizon = calendar.horizon(retention.max_age + 120.0);
    drop_names(&change, horizon)?;
    calendar::forget_boots(&change, horizon)?;
    Ok(change.commit()?)
}

pub fn by_size(db: &mut Connection, retention: Retention) -> Stored<()> {
    let pragma =
        |db: &Connection, name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let used =
        |db: &Connection| Stored::Ok(pragma(db, "page_count")? - pragma(db, "freelist_count")?);
    if pragma(db, "page_count")? <= retention.pages() {
        return Ok(());
    }
    // A little more than is needed, so that the next writes find free pages.
    let target = retention.pages() - retention.pages() / 50;
    let mut horizon = None;
    for _ in 0..MOST_ROUNDS / ROUNDS_AT_ONCE {
        let change = db.transaction()?;
        for _ in 0..ROUNDS_AT_ONCE {
            if used(&change)? > target {
                horizon = drop_the_oldest(&change)?.or(horizon);
            }
        }
        if let Some(horizon) = horizon.take() {
            drop_names(&change, horizon)?;
        }
        let excess = (pragma(&change, "page_count")? - retention.pages())
            .min(retention.log_bytes() / PAGE_BYTES);
        if excess > 0 {
            change.pragma(None, "incremental_vacuum", excess, |_| Ok(()))?;
        }
        let is_done =
            used(&change)? <= target && pragma(&change, "page_count")? <= retention.pages();
        change.commit()?;
        if is_done {
            break;
        }
    }
    Ok(())
}

/// Gives the key before which all has gone.
fn drop_the_oldest(db: &Connection) -> Stored<Option<i64>> {
    let nth = |offset: i64| {
        let mut keys = Vec::new();
        for (table, time) in AGING {
            let select = format!("SELECT {time} FROM {table} ORDER BY {time} LIMIT 1 OFFSET ?");
            keys.extend(db.query_one(&select, [offset], |row| row.get::<_, i64>(0)).optional()?);
        }
        Stored::Ok(keys.into_iter().filter(|key| *key != OPEN).min())
    };
    let Some(horizon) = nth(ROUND_ROWS - 1)?.or(nth(0)?).map(|key| key + 1) else {
        return Ok(None);
    };
    AGING.into_iter().try_for_each(|aging| drop_before(db, aging, horizon))?;
    Ok(Some(horizon))
}

fn drop_before(db: &Connection, (table, time): (&str, &str), horizon: i64) -> Stored<()> {
    if db.execute(&format!("DELETE FROM {table} WHERE {time} < ?"), [horizon])? > 0 {
        db.execute(
            "INSERT INTO horizons VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last = max(last, ?2)",
            params![table, horizon],
        )?;
    }
    Ok(())
}

/// The workloads and setups that nothing after the horizon speaks of.
fn drop_names(db: &Connection, horizon: i64) -> Stored<()> {
    db.execute("DELETE FROM workloads WHERE last < ?", [horizon])?;
    Ok(db.execute("DELETE FROM setups WHERE last < ?", [horizon]).map(drop)?)
}
