//! Turns a report into metrics, JSON and terminal text.

pub mod catalogue;
pub mod headline;
pub mod json;
pub mod metric;
mod notes;
pub mod terminal;
pub mod times;
mod verdict;
