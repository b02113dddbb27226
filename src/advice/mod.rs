//! The words: evidence and fixes.

pub mod allocator;
pub mod causes;
pub mod loader;
