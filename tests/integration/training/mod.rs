//! The daemon's side of the reporter: its rules on simulated jobs, and the real binary's socket.

mod allocator;
mod job;
mod loaders;
mod ranks;
mod socket;
mod steps;
mod trainer;
