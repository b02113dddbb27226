//! Transparent huge page modes and khugepaged's progress, from sysfs.

use std::path::Path;

use super::file::{Polled, names_in, read_number};
use crate::config::Paths;
use crate::model::host::Thp;
use crate::model::reading::Reading;
use crate::model::text::clean;

pub const DIR: &str = "kernel/mm/transparent_hugepage";

/// The modes of the page sizes are half of the files, and only change when someone writes them.
const SIZES_EVERY_TICKS: u32 = 5;

/// The bracketed one of a file's choices, or its only word.
pub fn active_choice(text: &str) -> Option<String> {
    let word = match text.split_once('[') {
        Some((_, rest)) => rest.split_once(']')?.0,
        None => text.trim(),
    };
    (!word.is_empty() && !word.contains(char::is_whitespace)).then(|| clean(word))
}

/// The directories of the sizes that have a mode of their own, with each size in bytes.
pub fn sizes(dir: &Path) -> Vec<(u64, String)> {
    let sized = |name: String| {
        let kilobytes: u64 = name.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        dir.join(&name).join("enabled").exists().then_some((kilobytes.checked_mul(1024)?, name))
    };
    let mut sizes: Vec<_> = names_in(dir).into_iter().filter_map(sized).take(32).collect();
    sizes.sort();
    sizes
}

pub fn page_bytes(sysfs: &Path) -> Option<u64> {
    read_number(&sysfs.join(DIR).join("hpage_pmd_size"))
}

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<Thp> + use<> {
    let mut files = ThpFiles::new(&paths.sysfs);
    move |buffer| files.read(buffer)
}

struct ThpFiles {
    page_bytes: Option<u64>,
    enabled: Polled,
    defrag: Polled,
    shmem: Polled,
    sizes: Vec<(u64, Polled)>,
    size_modes: Vec<(u64, String)>,
    ticks: u32,
    scans: Polled,
    collapses: Polled,
}

impl ThpFiles {
    fn new(sysfs: &Path) -> Self {
        let dir = sysfs.join(DIR);
        let polled = |name: &str| Polled::new(dir.join(name));
        let sized = |(bytes, name)| (bytes, polled(&format!("{name}/enabled")));
        Self {
            page_bytes: page_bytes(sysfs),
            enabled: polled("enabled"),
            defrag: polled("defrag"),
            shmem: polled("shmem_enabled"),
            sizes: sizes(&dir).into_iter().map(sized).collect(),
            size_modes: Vec::new(),
            ticks: 0,
            scans: polled("khugepaged/full_scans"),
            collapses: polled("khugepaged/pages_collapsed"),
        }
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Reading<Thp> {
        let number = |text: &str| text.trim().parse().ok();
        if self.ticks == 0 {
            self.size_modes = (self.sizes.iter_mut())
                .filter_map(|(bytes, file)| Some((*bytes, file.parse(buffer, active_choice).ok()?)))
                .collect();
        }
        self.ticks = (self.ticks + 1) % SIZES_EVERY_TICKS;
        Ok(Thp {
            enabled: self.enabled.parse(buffer, active_choice)?,
            defrag: self.defrag.parse(buffer, active_choice).ok(),
            shmem: self.shmem.parse(buffer, active_choice).ok(),
            sizes: self.size_modes.clone(),
            page_bytes: self.page_bytes,
            khugepaged_scans: self.scans.parse(buffer, number).ok(),
            khugepaged_collapses: self.collapses.parse(buffer, number).ok(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bracketed_choice_is_active() {
        for (text, expected) in [
            ("[always] madvise never\n", Some("always")),
            ("always defer [defer+madvise] madvise never\n", Some("defer+madvise")),
            ("performance\n", Some("performance")),
            ("always madvise never\n", None),
            ("always [mad", None),
            ("", None),
        ] {
            assert_eq!(active_choice(text).as_deref(), expected, "{text}");
        }
    }
}
