//! Answers queries, with a connection of its own that cannot write.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::calendar::Calendar;
use super::directory::{FILE, Mark};
use super::error::Stored;
use super::{runs, schema};
use crate::model::kept::End;
use crate::model::stored::{Clock, Extent, Query, Reply};
use crate::model::time::{Moment, Monotonic};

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
    extent: Extent,
}

impl Reader {
    /// All its answers are of the store as it is now, so it must not be kept for long.
    pub fn open(dir: &Path, clock: &Clock, watcher: Watcher) -> Stored<Self> {
        let db = schema::open_to_read(&dir.canonicalize()?.join(FILE))?;
        db.execute_batch("BEGIN")?;
        let calendar = Calendar::read(&db, clock)?;
        // The reader's own boot says nothing about another machine's store.
        let is_same_node = calendar.latest().is_some_and(|boot| boot.node == clock.node);
        let down = calendar.down_time(clock);
        let has_crashed = Mark::in_directory(dir).tells_of_a_crash(down);
        let end_of_open_runs = match down {
            Some(down) if is_same_node && (has_crashed || down >= 0.0) => {
                Some(runs::end_with_its_boot(has_crashed, Some(down)))
            }
            Some(_) => Some(End::Unseen),
            None => (watcher == Watcher::Absent).then_some(End::Unseen),
        };
        let mut extent = extent(&db, &calendar, clock)?;
        if is_same_node && has_crashed && down.is_some() {
            extent.crashed_before = Some(Monotonic(-clock.asleep));
        }
        Ok(Self { db, calendar, now: clock.at, end_of_open_runs, extent })
    }

    pub fn answer(&self, query: &Query) -> Stored<Reply> {
        Ok(match query {
            Query::Extent => Reply::Extent(self.extent),
            Query::Workload(name) => self.find_workload(name)?,
            Query::Run(name) => self.find_run(name)?,
            Query::Runs(filter) => self.list(filter)?,
            Query::Past(span) => Reply::Past(Box::new(self.past(span, true)?)),
            Query::Happenings(span) => Reply::Past(Box::new(self.past(span, false)?)),
            Query::Sums(span, by) => Reply::Sums(self.sums(span, *by)?),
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

pub fn extent(db: &Connection, calendar: &Calendar, clock: &Clock) -> Stored<Extent> {
    let key = |select| db.prepare_cached(select)?.query_one([], |row| row.get::<_, Option<i64>>(0));
    let dropped = key("SELECT max(last) FROM horizons WHERE name = 'incidents'")?;
    let last_death = key("SELECT max(last) FROM runs INDEXED BY runs_not_exited
         WHERE ended_by IS NOT 'exit' AND ended_by IN ('oom_kill', 'gpu_fault', 'node_down')")?;
    let has_crashed =
        calendar.has_present && calendar.latest().is_some_and(|it| it.follows_a_crash);
    Ok(Extent {
        last_death: last_death.map(|key| calendar.time(key)),
        crashed_before: has_crashed.then_some(Monotonic(-clock.asleep)),
        figures_since: key("SELECT min(first) FROM minutes")?.map(|key| calendar.time(key)),
        incidents_since: dropped.max(calendar.first_key()).map(|key| calendar.time(key)),
    })
}
