//! Turns a report into metrics, JSON and terminal text.

pub mod catalogue;
pub mod json;
pub mod metric;
pub mod terminal;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
