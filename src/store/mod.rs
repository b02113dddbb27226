//! What steadyd keeps on disk for itself.

pub mod recording;
