//! Why the store cannot be used.

use std::path::Path;

use rusqlite::ErrorCode;
use rustix::fs::StatVfsMountFlags;

use crate::model::text::clean_to;

/// Each ends a sentence that starts with the store's path.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "has version {found} of the schema, and this steadyd knows only {known}; it is left untouched, for the release that wrote it"
    )]
    Newer { found: i64, known: i64 },
    #[error("is some other program's database, and is left untouched")]
    Foreign,
    #[error("is damaged ({0})")]
    Damaged(String),
    #[error("has nothing in it yet")]
    Empty,
    #[error("is in use by another steadyd")]
    Taken,
    #[error("cannot be written: its disk is full")]
    Full,
    #[error("cannot be written: its file system is read-only")]
    ReadOnly,
    #[error("cannot be written while another program keeps a lock on it")]
    Busy,
    #[error("cannot be used: {0}")]
    Unusable(String),
}

impl StoreError {
    /// SQLite has one error for many failed writes, and the file system knows which it was.
    pub fn of_writing_in(self, dir: &Path) -> Self {
        const LEAST_FREE_BYTES: u64 = 64 << 10;
        match (&self, rustix::fs::statvfs(dir)) {
            (Self::Unusable(_), Ok(disk)) if disk.f_flag.contains(StatVfsMountFlags::RDONLY) => {
                Self::ReadOnly
            }
            (Self::Unusable(_), Ok(disk))
                if disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES =>
            {
                Self::Full
            }
            _ => self,
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{IntegralValueOutOfRange, InvalidColumnType};
        let words = clean_to(&error.to_string(), 200);
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(words),
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseBusy) => Self::Busy,
            // Our own statements fail in no other way than that the tables are not as we left them.
            Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation) => Self::Damaged(words),
            None if matches!(error, InvalidColumnType(..) | IntegralValueOutOfRange(..)) => {
                Self::Damaged(words)
            }
            _ => Self::Unusable(words),
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unusable(error.to_string()),
        }
    }
}

pub type Stored<T> = Result<T, StoreError>;
