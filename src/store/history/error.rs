//! Why the store cannot be used.

use rusqlite::ErrorCode;

use super::schema::VERSION;
use crate::model::text::clean_to;

/// Each ends a sentence that starts with the store's path.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "has version {0} of the schema, and this steadyd knows only {VERSION}; it is left untouched, for the release that wrote it"
    )]
    Newer(i64),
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
    #[error("cannot be written while another program keeps a lock on it")]
    Busy,
    #[error("cannot be used: {0}")]
    Unusable(String),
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
