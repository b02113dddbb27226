//! What steadyd keeps on disk for itself.

pub mod history;
pub mod recording;
