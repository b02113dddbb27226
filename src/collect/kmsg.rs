//! Xids from the kernel log. NVML's events miss the worst ones, and replay nothing.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::file;
use crate::config::Paths;
use crate::model::reading::{Gap, Reading};
use crate::model::time::Monotonic;
use crate::model::xid::{FALLEN_OFF_THE_BUS, PciAddress, XidEvent};

/// The kernel refuses a read that cannot hold its longest record.
const RECORD_LIMIT: usize = 8192;
const READS_PER_BATCH: usize = 4096;

pub struct KernelLog {
    path: PathBuf,
    file: File,
    is_device: bool,
    unfinished: Vec<u8>,
}

impl KernelLog {
    /// Starts at the oldest line that the kernel still has.
    pub fn open(paths: &Paths) -> Reading<Self> {
        let path = paths.rootfs.join("dev/kmsg");
        let is_device = path.metadata().is_ok_and(|file| file.file_type().is_char_device());
        if is_device && !paths.procfs_is_real() {
            return Err(Gap::Unsupported("the real kernel log is not read for a fixture".into()));
        }
        let file = file::open(&path).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                Gap::Unsupported(format!("reading {} needs root or CAP_SYSLOG", path.display()))
            }
            _ => file::gap(&path, &error),
        })?;
        Ok(Self { path, file, is_device, unfinished: Vec::new() })
    }

    /// Hands over a batch of events, each with its monotonic time. True when more may be waiting.
    pub fn drain(&mut self, mut found: impl FnMut(Option<Monotonic>, XidEvent)) -> Reading<bool> {
        let mut chunk = [0; RECORD_LIMIT];
        for _ in 0..READS_PER_BATCH {
            let length = match self.file.read(&mut chunk) {
                Ok(0) => return Ok(false),
                Ok(length) => length,
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return Ok(false),
                    // The ring overwrote lines that were not read; the next read goes on.
                    ErrorKind::BrokenPipe | ErrorKind::Interrupted => continue,
                    _ => return Err(file::gap(&self.path, &error)),
                },
            };
            for part in chunk[..length].split_inclusive(|byte| *byte == b'\n') {
                if self.unfinished.len() < RECORD_LIMIT {
                    self.unfinished.extend_from_slice(part);
                }
                if part.ends_with(b"\n") {
                    if let Some((at, event)) = parse(&String::from_utf8_lossy(&self.unfinished)) {
                        found(at, event);
                    }
                    self.unfinished.clear();
                }
            }
        }
        Ok(true)
    }

    /// Returns when there may be more to read, or after a few seconds.
    pub fn wait(&self) {
        // Pausing first turns a flood of lines into a few batches a second.
        std::thread::sleep(Duration::from_millis(200));
        if self.is_device {
            let timeout = rustix::time::Timespec { tv_sec: 5, tv_nsec: 0 };
            let _ = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout));
        }
    }
}

/// A record is `priority,sequence,microseconds,flags;message`.
fn parse(record: &str) -> Option<(Option<Monotonic>, XidEvent)> {
    if !record.starts_with(|first: char| first.is_ascii_digit()) {
        return Some((None, event(record)?));
    }
    let (header, message) = record.split_once(';')?;
    let microseconds: u64 = header.split(',').nth(2)?.parse().ok()?;
    Some((Some(Monotonic(microseconds as f64 / 1e6)), event(message)?))
}

/// Every pattern is anchored, because users choose the process names that later text holds.
fn event(message: &str) -> Option<XidEvent> {
    if let Some(rest) = message.strip_prefix("steadyd: reset ") {
        return PciAddress::parse(rest.trim()).map(XidEvent::Recovered);
    }
    let message = message.strip_prefix("NVRM: ")?;
    if message.starts_with("loading NVIDIA UNIX") {
        return Some(XidEvent::DriverLoaded);
    }
    if let Some(rest) = message.strip_prefix("GPU ") {
        let (address, text) = rest.split_once(": ")?;
        let pci = PciAddress::parse(address)?;
        let fell = text.starts_with("GPU has fallen off the bus");
        return fell.then_some(XidEvent::Xid(pci, FALLEN_OFF_THE_BUS));
    }
    let (place, rest) = message.strip_prefix("Xid (")?.split_once("): ")?;
    let pci = PciAddress::parse(place.trim_start_matches("PCI:").split(' ').next()?)?;
    let (xid, text) = rest.split_once(',').unwrap_or((rest, ""));
    let xid = xid.trim().parse().ok()?;
    let recovered = xid == 154
        && text.starts_with(" GPU recovery action changed")
        && text.trim_end().ends_with("to 0x0 (None)");
    Some(if recovered { XidEvent::Recovered(pci) } else { XidEvent::Xid(pci, xid) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PCI: PciAddress = PciAddress { domain: 0, bus: 0x3b, device: 0 };

    #[test]
    fn every_line_shape_is_understood() {
        let xid = |number| Some(XidEvent::Xid(PCI, number));
        for (message, expected) in [
            ("NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, Ch 00000008", xid(31)),
            ("NVRM: Xid (PCI:0000:3b:00): 48, pid='<unknown>', name=<unknown>, DBE", xid(48)),
            ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, Contained", xid(94)),
            ("NVRM: Xid (0000:3b:00): 13, Graphics Exception", xid(13)),
            ("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", xid(79)),
            ("NVRM: GPU 0000:3b:00.0: RmInitAdapter failed!", None),
            (
                "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64",
                Some(XidEvent::DriverLoaded),
            ),
            (
                "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
                Some(XidEvent::Recovered(PCI)),
            ),
            ("steadyd: reset 0000:3b:00.0", Some(XidEvent::Recovered(PCI))),
            ("python[7]: NVRM: Xid (PCI:0000:3b:00): 79, forged", None),
        ] {
            let expected = expected.map(|event| (Some(Monotonic(1.5)), event));
            assert_eq!(parse(&format!("4,812,1500000,-;{message}\n")), expected, "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_process_name_cannot_change_the_xid(name in "\\PC*") {
            let line = format!("4,1,0,-;NVRM: Xid (PCI:0000:3b:00): 13, pid=1, name={name}): 79,");
            prop_assert_eq!(parse(&line), Some((Some(Monotonic(0.0)), XidEvent::Xid(PCI, 13))));
            prop_assert_eq!(parse(&format!("4,1,0,-;x{name}")), None);
        }
    }
}
