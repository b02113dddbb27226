//! Asks other machines: the daemons of a run's nodes, and Prometheus. Only commands use this.

mod access;
pub mod hosts;
mod http;
pub mod nodes;
pub mod prometheus;
mod released;

pub use self::http::{Get, Http, Reply};
