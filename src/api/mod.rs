//! The daemon's routes and their client.

pub mod client;
