//! What happened when.

pub mod chronicle;
pub mod incidents;
pub mod seconds;
pub mod slow_steps;
