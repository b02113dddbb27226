//! The caller's pointers, and all of the crate's unsafe code.
//!
//! Only a C caller can make a `Ptr`, and NVML's contract has it null or valid for the length that
//! the call's other arguments give.

use std::ffi::{CStr, c_char, c_int};

use crate::status::{Result, Status, require};

#[repr(transparent)]
pub struct Ptr<T>(*mut T);

impl<T> Ptr<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn checked(&self) -> Result<*mut T> {
        require(!self.is_null(), Status::INVALID_ARGUMENT).map(|()| self.0)
    }

    pub fn get(&self) -> Result<T> {
        // SAFETY: not null, so valid by the contract.
        Ok(unsafe { self.checked()?.read() })
    }

    pub fn set(&self, value: T) -> Result {
        // SAFETY: not null, so valid by the contract.
        unsafe { self.checked()?.write(value) };
        Ok(())
    }

    /// An element of an array. `index` must be below the length that the caller gave.
    pub fn at(&self, index: usize) -> Result<Self> {
        Ok(Self(self.checked()?.wrapping_add(index)))
    }

    /// Writes an array. There must be no more values than the length that the caller gave.
    pub fn fill(&self, values: impl IntoIterator<Item = T>) -> Result {
        let mut values = values.into_iter().enumerate();
        values.try_for_each(|(index, value)| self.at(index)?.set(value))
    }

    /// What directly follows a struct's fixed part.
    pub fn tail<U>(&self) -> Result<Ptr<U>> {
        Ok(Ptr(self.at(1)?.0.cast()))
    }
}

impl Ptr<c_char> {
    pub fn text(&self) -> Result<String> {
        // SAFETY: not null, so a terminated string by the contract.
        let text = unsafe { CStr::from_ptr(self.checked()?) };
        Ok(text.to_string_lossy().into_owned())
    }

    pub fn set_text(&self, text: &str, capacity: u32) -> Result {
        self.checked()?;
        require(text.len() < capacity as usize, Status::INSUFFICIENT_SIZE)?;
        self.fill(text.bytes().chain([0]).map(|byte| byte as c_char))
    }
}

/// A versioned struct names its size as well as its version, so a wrong layout is refused.
pub fn check_version<T>(given: u32, version: u32) -> Result {
    let expected = size_of::<T>() as u32 | (version << 24);
    require(given == expected, Status::ARGUMENT_VERSION_MISMATCH)
}

/// Dies of SIGSEGV, which tells a scripted crash from the abort over a bad scenario.
pub fn segfault() -> ! {
    const SIGSEGV: c_int = 11;
    const SIG_DFL: usize = 0;
    unsafe extern "C" {
        fn signal(number: c_int, handler: usize) -> usize;
        fn raise(number: c_int) -> c_int;
    }
    // SAFETY: neither touches memory. The reset is for Rust hosts, whose handler would return.
    unsafe {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    std::process::abort()
}
