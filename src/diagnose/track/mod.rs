//! What persists between frames.

pub mod gpus;
pub mod persistence;
pub mod settings;
pub mod training;
pub mod xids;
