//! The places where the process could be killed. Tests crash at each in turn.

#[cfg(not(test))]
pub fn crash_point() {}
#[cfg(test)]
pub use simulated::crash_point;

#[cfg(test)]
pub mod simulated {
    use std::cell::{Cell, RefCell};
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    thread_local! {
        static STEPS_TO_CRASH: Cell<Option<usize>> = const { Cell::new(None) };
        /// Runs at every crash point, and so between each write and its read-back.
        pub static RIVAL: RefCell<Option<Box<dyn Fn()>>> = const { RefCell::new(None) };
    }

    pub fn crash_point() {
        RIVAL.with_borrow(|rival| rival.as_ref().map(|write| write()));
        let left = STEPS_TO_CRASH.get();
        STEPS_TO_CRASH.set(left.and_then(|left| left.checked_sub(1)));
        if left == Some(0) {
            resume_unwind(Box::new("crash"));
        }
    }

    /// Runs `work`, stopping it dead at its `step`th crash point. False if it had fewer.
    pub fn crash_at(step: usize, work: impl FnOnce()) -> bool {
        STEPS_TO_CRASH.set(Some(step));
        let result = catch_unwind(AssertUnwindSafe(work));
        STEPS_TO_CRASH.set(None);
        result.map_err(|cause| assert_eq!(cause.downcast_ref(), Some(&"crash"))).is_err()
    }
}
