//! Turns swap areas off and on again. Never edits fstab.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;

use super::error::EnforceError;
use crate::collect::settings::unescape_path;
use crate::config::Paths;
use crate::model::host::Memory;
use crate::model::text::bytes;

/// From `linux/swap.h`: the low bits of the flags are a priority.
const SWAP_FLAG_PREFER: i32 = 0x8000;

/// `swapoff` reads every swapped page back, and ends in OOM kills if they do not fit.
pub fn check_room(memory: &Memory) -> Result<(), EnforceError> {
    let (Some(used), Some(available), Some(total)) =
        (memory.swap_used, memory.available, memory.total)
    else {
        return Err(EnforceError::new(
            "meminfo does not say whether what is swapped would fit in memory",
        ));
    };
    let needed = used.saturating_mul(2).saturating_add(total / 10);
    if used == 0 || needed <= available {
        return Ok(());
    }
    let [used, needed, available] = [used, needed, available].map(|count| bytes(count as f64));
    Err(EnforceError::new(format!("{used} is swapped, which needs {needed} of available memory to be safe, and there is {available}"))
        .help("swap is turned off once enough memory is free"))
}

fn call(
    paths: &Paths,
    area: &str,
    syscall: impl FnOnce(&CString) -> i32,
) -> Result<(), EnforceError> {
    if !paths.procfs_is_real() {
        return Err(EnforceError::new("a fixture's swap areas are never touched"));
    }
    let path = CString::new(unescape_path(area)).map_err(EnforceError::new)?;
    if syscall(&path) == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    Err(match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => EnforceError::new(error).help(format!(
            "let the unit write the swap file: run `systemctl edit steadyd-enforce` and add [Service] ReadWritePaths={}",
            crate::model::text::clean(area)
        )),
        io::ErrorKind::PermissionDenied => EnforceError::new(error).help("this needs root with CAP_SYS_ADMIN"),
        _ => EnforceError::new(error),
    })
}

pub fn turn_off(paths: &Paths, area: &str) -> Result<(), EnforceError> {
    // SAFETY: the path is a C string that outlives the call.
    call(paths, area, |path| unsafe { libc::swapoff(path.as_ptr()) })
}

/// A negative priority cannot be asked for: the kernel hands those out in order.
pub fn turn_on(paths: &Paths, area: &str, priority: Option<i32>) -> Result<(), EnforceError> {
    let flags =
        priority.filter(|p| (0..SWAP_FLAG_PREFER).contains(p)).map_or(0, |p| SWAP_FLAG_PREFER | p);
    // SAFETY: the path is a C string that outlives the call.
    call(paths, area, |path| unsafe { libc::swapon(path.as_ptr(), flags) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swap_goes_off_only_with_a_wide_margin() {
        for (case, used, available, expected) in [
            ("nothing is swapped", Some(0), Some(1), true),
            ("plenty of room", Some(100), Some(300), true),
            ("it would only just fit", Some(100), Some(250), false),
            ("the room is unknown", Some(100), None, false),
        ] {
            let memory =
                Memory { swap_used: used, available, total: Some(1000), ..Memory::default() };
            assert_eq!(check_room(&memory).is_ok(), expected, "{case}");
        }
    }
}
