//! The tables, their version, and how a connection is set up.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::error::{StoreError, Stored};

pub const VERSION: i64 = 1;
/// "stdy".
const APPLICATION_ID: i64 = 0x7374_6479;
/// A write touches a few small rows in each table, and each page that it touches is written whole.
pub const PAGE_BYTES: i64 = 1024;

/// Every `first` and `last` is a key of the calendar.
const TABLES: &str = "
CREATE TABLE boots (number INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;
CREATE TABLE seconds (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, figures BLOB NOT NULL) STRICT;
CREATE TABLE minutes (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, figures BLOB NOT NULL) STRICT;
CREATE TABLE workloads (
    id TEXT NOT NULL UNIQUE, last INTEGER NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL
) STRICT;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, first INTEGER NOT NULL, serial INTEGER NOT NULL,
    last INTEGER NOT NULL, name TEXT, user TEXT, workload TEXT NOT NULL, title TEXT NOT NULL,
    pids TEXT NOT NULL, ended_by TEXT, is_imbalanced INTEGER NOT NULL, setup INTEGER NOT NULL,
    UNIQUE (first, serial)
) STRICT;
CREATE INDEX runs_by_last ON runs (last);
CREATE INDEX runs_not_exited ON runs (ended_by, last) WHERE ended_by IS NOT 'exit';
CREATE TABLE run_details (
    id INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, record TEXT NOT NULL,
    figures BLOB NOT NULL
) STRICT;
CREATE TABLE setups (id INTEGER PRIMARY KEY, last INTEGER NOT NULL, record TEXT NOT NULL) STRICT;
CREATE TABLE incidents (
    id INTEGER PRIMARY KEY, origin INTEGER NOT NULL, serial INTEGER NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, seconds REAL NOT NULL, gpu_idle REAL NOT NULL,
    workload TEXT, pid INTEGER NOT NULL, UNIQUE (origin, serial)
) STRICT;
CREATE TABLE incident_details (
    id INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, last INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX incidents_by_last ON incidents (last, first, seconds, workload, pid);
CREATE TABLE events (
    minute INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, first INTEGER NOT NULL,
    last INTEGER NOT NULL, workload TEXT, is_minor INTEGER NOT NULL, record TEXT NOT NULL,
    UNIQUE (minute, kind, name)
) STRICT;
CREATE INDEX events_by_last ON events (last);
CREATE TABLE horizons (name TEXT PRIMARY KEY, last INTEGER NOT NULL) STRICT, WITHOUT ROWID;
";

fn connect(file: &Path, flags: OpenFlags) -> Stored<Connection> {
    let always = OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let db = Connection::open_with_flags(file, flags | always)?;
    // Root may read a file that a less trusted account wrote.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    // This also leaves the log's files, which a reader who may not write here needs.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(Duration::from_secs(1))?;
    Ok(db)
}

/// False for a file with nothing in it.
fn has_our_tables(db: &Connection) -> Stored<bool> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let tables: i64 = db.query_one("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION_ID, VERSION) => Ok(true),
        (APPLICATION_ID, found) if found > VERSION => {
            Err(StoreError::Newer { found, known: VERSION })
        }
        (APPLICATION_ID, version) => Err(StoreError::Damaged(format!("its version is {version}"))),
        (0, 0) if tables == 0 => Ok(false),
        _ => Err(StoreError::Foreign),
    }
}

pub fn open_to_read(file: &Path) -> Stored<Connection> {
    // With no log beside it nobody writes to it, and its reader need not be able to make one.
    let is_alone = !file.with_extension("db-wal").exists();
    let escaped =
        String::from_iter(file.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")));
    let uri = format!("file:{escaped}?immutable={}", u8::from(is_alone));
    let db = connect(uri.as_ref(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    if !has_our_tables(&db)? {
        return Err(StoreError::Empty);
    }
    db.execute_batch("PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY")?;
    Ok(db)
}

/// Also says whether the file is new. `log_bytes` is the size at which the log is moved into it.
pub fn open_to_write(file: &Path, log_bytes: i64) -> Stored<(Connection, bool)> {
    let db = connect(file, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    let is_new = !has_our_tables(&db)?;
    if is_new {
        db.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL"
        ))?;
    }
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
         PRAGMA cache_size = -128; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {log_bytes}",
        log_bytes / PAGE_BYTES
    ))?;
    if is_new {
        db.execute_batch(&format!(
            "BEGIN; {TABLES}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT"
        ))?;
    }
    db.set_prepared_statement_cache_capacity(20);
    Ok((db, is_new))
}
