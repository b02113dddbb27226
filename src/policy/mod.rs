//! Settings against the policy.

pub mod drift;
