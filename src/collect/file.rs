//! Bounded reads of small kernel files that never wait on a FIFO or a device.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

use crate::model::reading::{Gap, Reading};

/// No file that steadyd reads whole is honestly larger.
const LIMIT: usize = 4 << 20;
/// The kernel stops a read early only at a line that does not fit in its page. No file that is read
/// often has a line this long, so a shorter read has reached the end.
const HALF_PAGE: usize = 2048;
/// procfs, sysfs, cgroup and cgroup2.
const KERNEL_FILESYSTEMS: [u64; 4] = [0x9fa0, 0x6265_6572, 0x0027_e0eb, 0x6367_7270];

pub fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn gap(path: &Path, error: &io::Error) -> Gap {
    match error.kind() {
        ErrorKind::NotFound => Gap::Unsupported(format!("{} does not exist", path.display())),
        _ if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
            Gap::Unsupported(format!("{} is turned off", path.display()))
        }
        _ => Gap::Failed(format!("cannot read {}: {error}", path.display())),
    }
}

fn too_large() -> io::Error {
    io::Error::other("it is larger than 4 MiB")
}

pub fn read_bytes(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    file.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > LIMIT { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a file once. Bytes that are not UTF-8 are replaced.
pub fn read(path: &Path) -> Reading<String> {
    let bytes = open(path).and_then(read_bytes).map_err(|error| gap(path, &error))?;
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// For a file of one line, which takes one read. `None` if it is over 2 KiB.
pub fn parse_line<T>(path: &Path, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut buffer = [0; HALF_PAGE];
    let length = open(path).ok()?.read(&mut buffer).ok().filter(|length| *length < HALF_PAGE)?;
    parse(&lossy(&buffer[..length]))
}

pub fn read_number<T: std::str::FromStr>(path: &Path) -> Option<T> {
    parse_line(path, |text| text.trim().parse().ok())
}

/// `from_utf8` is several times as fast as `from_utf8_lossy`.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// The names in a directory, sorted. Empty when it cannot be listed.
pub fn names_in(dir: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.take(65_536).filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The kernel gives out the lowest free number, so kept files take at most a quarter of the limit.
fn can_spare(file: &File) -> bool {
    getrlimit(Resource::Nofile).current.is_none_or(|limit| (file.as_raw_fd() as u64) < limit / 4)
}

/// A file that is read again and again. Keeping its descriptor halves the cost.
pub struct Polled {
    path: PathBuf,
    kept: Option<File>,
    /// Not one of the kernel's: it can be replaced, and a kept descriptor would not notice.
    is_ordinary: bool,
    limit: usize,
}

impl Polled {
    pub fn new(path: PathBuf) -> Self {
        Self::head(path, LIMIT)
    }

    /// Reads only the start, for a file whose first line is all that matters.
    pub fn head(path: PathBuf, bytes: usize) -> Self {
        Self { path, kept: None, is_ordinary: false, limit: bytes }
    }

    /// Reads the file afresh and parses it. `parse` gives `None` for text it cannot use.
    pub fn parse<T>(
        &mut self,
        buffer: &mut Vec<u8>,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Reading<T> {
        let text = self.text(buffer).map_err(|error| gap(&self.path, &error))?;
        parse(&text)
            .ok_or_else(|| Gap::Failed(format!("{} holds nothing readable", self.path.display())))
    }

    fn text<'a>(&mut self, buffer: &'a mut Vec<u8>) -> io::Result<Cow<'a, str>> {
        let (file, keep) = match self.kept.take() {
            Some(file) => (file, true),
            None => {
                let file = open(&self.path)?;
                self.is_ordinary = self.is_ordinary
                    || !rustix::fs::fstatfs(&file)
                        .is_ok_and(|fs| KERNEL_FILESYSTEMS.contains(&(fs.f_type as u64)));
                let keep = !self.is_ordinary && can_spare(&file);
                (file, keep)
            }
        };
        let mut length = 0;
        while length < self.limit {
            if length == buffer.len() {
                buffer.resize((length * 2).max(8192), 0);
            }
            let end = buffer.len().min(self.limit);
            let count = rustix::io::pread(&file, &mut buffer[length..end], length as u64)?;
            length += count;
            if count < HALF_PAGE && length < end {
                break;
            }
        }
        if length == LIMIT {
            *buffer = Vec::new();
            return Err(too_large());
        }
        self.kept = keep.then_some(file);
        Ok(lossy(&buffer[..length]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::reading::State;

    fn length(path: &Path) -> Result<usize, State> {
        let polled = Polled::new(path.into()).parse(&mut Vec::new(), |text| Some(text.len()));
        polled.map_err(|gap| gap.state())
    }

    #[test]
    fn a_fifo_or_an_endless_file_fails_at_once() {
        let dir = tempfile::tempdir().unwrap();
        let fifo = dir.path().join("fifo");
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
        assert_eq!(length(&fifo), Err(State::Failed));
        assert_eq!(length(Path::new("/dev/zero")), Err(State::Failed));
        assert_eq!(read(Path::new("/dev/zero")).unwrap_err().state(), State::Failed);
        assert_eq!(length(&dir.path().join("absent")), Err(State::Unsupported));
    }

    #[test]
    fn a_kernel_file_of_several_pages_is_read_to_its_last_line() {
        let path = PathBuf::from("/proc/zoneinfo");
        let whole = std::fs::read_to_string(&path).unwrap();
        let lines = |text: &str| Some(text.lines().count());
        assert!(whole.len() > HALF_PAGE);
        assert_eq!(Polled::new(path).parse(&mut Vec::new(), lines).ok(), lines(&whole));
    }

    #[test]
    fn a_replaced_file_is_read_whole_and_afresh() {
        let dir = tempfile::tempdir().unwrap();
        let (path, next) = (dir.path().join("a"), dir.path().join("b"));
        let (mut polled, mut buffer) = (Polled::new(path.clone()), Vec::new());
        for size in [20_000, 8192, 8193, 3] {
            std::fs::write(&next, "x".repeat(size)).unwrap();
            std::fs::rename(&next, &path).unwrap();
            assert_eq!(polled.parse(&mut buffer, |text| Some(text.len())), Ok(size));
        }
    }
}
