//! Answers queries, with a connection of its own that cannot write.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::calendar::Calendar;
use super::directory::{self, FILE};
use super::error::Stored;
use super::{runs, schema};
use crate::model::kept::End;
use crate::model::stored::{Clock, Extent, Query, Reply};
use crate::model::time::Moment;

/// Whether a daemon is following the runs that the store has as running.
#[derive(Clone, Copy, PartialEq)]
pub enum Watcher {
    Present,
    Absent,
}

pub struct Reader {
    pub(super) db: Connection,
    pub(super) calendar: Calendar,
    pub(super) now: Moment,
    pub(super) end_of_open_runs: Option<End>,
}

impl Reader {
    /// All its answers are of the store as it is now, so it must not be kept for long.
    pub fn open(dir: &Path, clock: &Clock, watcher: Watcher) -> Stored<Self> {
        let db = schema::open_to_read(&dir.canonicalize()?.join(FILE))?;
        db.execute_batch("BEGIN")?;
        let calendar = Calendar::read(&db, clock)?;
        let end_of_open_runs = match calendar.has_present {
            false => {
                let down = -clock.asleep - calendar.time(calendar.last_write).0;
                Some(runs::end_with_its_boot(directory::is_marked(dir), Some(down)))
            }
            true => (watcher == Watcher::Absent).then_some(End::Unseen),
        };
        Ok(Self { db, calendar, now: clock.at, end_of_open_runs })
    }

    pub fn answer(&self, query: &Query) -> Stored<Reply> {
        Ok(match query {
            Query::Extent => Reply::Extent(extent(&self.db, &self.calendar)?),
            Query::Workload(name) => self.find_workload(name)?,
            Query::Run(name) => self.find_run(name)?,
            Query::Runs(filter) => self.list(filter)?,
            Query::Past(span) => Reply::Past(Box::new(self.past(span, true)?)),
            Query::Happenings(span) => Reply::Past(Box::new(self.past(span, false)?)),
            Query::Steps(span, grid) => Reply::Steps(Box::new(self.steps(span, *grid)?)),
        })
    }

    /// By its id, by its name, or by a container's full id.
    fn find_workload(&self, name: &str) -> Stored<Reply> {
        let select = "SELECT id, last FROM workloads
            WHERE id = ?1 OR name = ?1 OR (length(?1) = 64 AND id = substr(?1, 1, 12))
            ORDER BY id = ?1 DESC, last DESC LIMIT 1";
        let found = self.db.query_one(select, [name], |row| {
            Ok((row.get::<_, String>(0)?.into(), self.calendar.time(row.get(1)?)))
        });
        Ok(Reply::Workload(found.optional()?))
    }
}

pub fn extent(db: &Connection, calendar: &Calendar) -> Stored<Extent> {
    let key = |select| db.prepare_cached(select)?.query_one([], |row| row.get::<_, Option<i64>>(0));
    let dropped = key("SELECT max(last) FROM horizons WHERE name = 'incidents'")?;
    Ok(Extent {
        figures_since: key("SELECT min(first) FROM minutes")?.map(|key| calendar.time(key)),
        incidents_since: dropped.max(calendar.first_key()).map(|key| calendar.time(key)),
    })
}
