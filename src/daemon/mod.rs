//! The programs that stay running: the daemon with its pipeline, and the resident enforcer.

mod changes;
pub mod enforcer;
pub mod history;
mod local;
mod log;
pub mod offline;
pub mod pipeline;
pub mod recall;
mod relay;
mod run;
mod sockets;

pub use self::run::run;
