//! The real binary finding and measuring workloads on fixture trees.

mod allocations;
mod discovery;
pub mod fixture;
mod lifetime;
mod readings;
mod tasks;
mod worker;
