//! History on disk: one SQLite file in the daemon's own directory. `docs/history.md` has the schema.

mod calendar;
mod directory;
mod error;
mod format;
mod listing;
mod past;
mod reader;
mod runs;
mod schema;
mod tidy;
mod usage;
mod writer;

pub use self::directory::{Directory, FILE};
pub use self::error::StoreError;
pub use self::reader::{Reader, Watcher};
pub use self::schema::VERSION;
pub use self::tidy::Retention;
pub use self::writer::{Opened, Status, Writer};
