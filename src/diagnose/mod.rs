//! Conclusions from readings. Nothing here does I/O, reads a clock, takes a lock or logs.

pub mod gpu_ledger;
pub mod quarantine;
pub mod recent;
pub mod xid_ledger;
