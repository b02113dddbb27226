//! `why --nodes`: the comparing, on simulated nodes, and the asking, with the real binary.

mod fabric;
mod hangs;
mod replies;
mod slow_nodes;
