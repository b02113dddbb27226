//! History on disk, as the daemon uses it. Only a worker touches the disk, and only one thread
//! waits for that worker, so a disk that hangs stops nothing else.

mod home;
pub mod link;
pub mod scribe;
pub mod worker;
