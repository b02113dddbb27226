//! Writes one knob, and reads it back.

use std::fs::File;
use std::io::{ErrorKind, Write};

use super::crash::crash_point;
use super::error::EnforceError;
use crate::collect::settings;
use crate::config::Paths;
use crate::model::setting::Setting;

pub fn write(
    paths: &Paths,
    setting: &Setting,
    part: &str,
    value: &str,
) -> Result<(), EnforceError> {
    let holds = || settings::value(paths, setting, part).map(|now| now == value);
    let is_zero = |form| settings::value(paths, form, "").is_ok_and(|now| now == "0");
    if let Some(partner) = setting.partner().filter(|_| value == "0") {
        // The kernel refuses 0 for the bytes form. It zeroes that form when the ratio changes.
        let ratio = if setting.zero_means_unset() { partner } else { setting };
        if is_zero(ratio) {
            put(paths, ratio, "", "1")?;
            put(paths, ratio, "", "0")?;
            if holds()? {
                return Ok(());
            }
        }
    }
    put(paths, setting, part, value)?;
    if holds()? { Ok(()) } else { Err(EnforceError::overwritten()) }
}

fn put(paths: &Paths, setting: &Setting, part: &str, value: &str) -> Result<(), EnforceError> {
    let path = settings::path(paths, setting, part)
        .ok_or_else(|| EnforceError::new("it has no file to write"))?;
    crash_point();
    // Never created: a file that is not there is a setting that this kernel lacks.
    let written = (File::options().write(true).truncate(true).open(&path))
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()));
    crash_point();
    let file = path.display();
    written.map_err(|error| match error.kind() {
        ErrorKind::ReadOnlyFilesystem => EnforceError::new(format!("{file} is read-only"))
            .help("this is a host-wide setting; run steadyd on the host, not in a container"),
        ErrorKind::PermissionDenied => EnforceError::new(format!("no permission to write {file}"))
            .help("this needs root, with CAP_SYS_ADMIN for kernel.numa_balancing"),
        _ if matches!(
            error.raw_os_error(),
            Some(libc::EINVAL | libc::ERANGE | libc::EOVERFLOW)
        ) =>
        {
            EnforceError::new("the kernel rejected the value")
                .help("choose a value that this kernel accepts")
        }
        _ => EnforceError::new(format!("{file}: {error}")),
    })
}
