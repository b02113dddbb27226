//! Writes one knob, and reads it back.

use std::fs::File;
use std::io::{ErrorKind, Write};

use super::{Problem, crash_point};
use crate::collect::settings;
use crate::config::Paths;
use crate::model::setting::Setting;

pub fn write(paths: &Paths, setting: &Setting, part: &str, value: &str) -> Result<(), Problem> {
    let path = settings::path(paths, setting, part)
        .ok_or_else(|| Problem::new("it has no file to write"))?;
    crash_point();
    // Never created: a file that is not there is a setting that this kernel lacks.
    let written = (File::options().write(true).truncate(true).open(&path))
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()));
    crash_point();
    let file = path.display();
    written.map_err(|error| match error.kind() {
        ErrorKind::ReadOnlyFilesystem => Problem::new(format!("{file} is read-only"))
            .help("this is a host-wide setting; run steadyd on the host, not in a container"),
        ErrorKind::PermissionDenied => Problem::new(format!("no permission to write {file}"))
            .help("this needs root, with CAP_SYS_ADMIN for kernel.numa_balancing"),
        ErrorKind::InvalidInput => Problem::new("the kernel rejected the value")
            .help("choose a value that this kernel accepts"),
        _ => Problem::new(format!("{file}: {error}")),
    })?;
    match settings::value(paths, setting, part)? {
        now if now == value => Ok(()),
        _ => Err(Problem::new("the value did not hold when it was read back")),
    }
}
