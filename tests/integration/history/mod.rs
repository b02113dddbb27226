//! History on disk: on the simulated node with a real store, and with the real binary.

mod commands;
mod comparisons;
mod endings;
mod faults;
mod kept;
mod rig;
mod runs;
mod windows;
