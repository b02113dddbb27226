//! The typed routes, shared by the server and by the client that commands use.

pub mod answers;
pub mod client;
pub mod credentials;
pub mod remote;
pub mod routes;
pub mod socket;
