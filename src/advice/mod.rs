//! The words: evidence and fixes, by cause and by scheduler.

pub mod allocator;
pub mod causes;
pub mod endings;
mod inside;
pub mod loader;
pub mod resources;
pub mod settings;
mod storage;
pub mod unused;
pub mod words;
