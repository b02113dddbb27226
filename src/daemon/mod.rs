//! The daemon.

pub mod changes;
pub mod log;
pub mod pipeline;
pub mod run;
pub mod sockets;
