//! A pair of counters summed over several cgroups, which come and go. The sum never falls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::collect::file::Polled;

#[derive(Default)]
pub struct Summed {
    files: BTreeMap<PathBuf, (Polled, Option<[u64; 2]>)>,
    total: Option<[u64; 2]>,
    is_readable: bool,
    counts_the_past: bool,
}

impl Summed {
    /// Also adds what a group counted before it was found. That would distort a window's time.
    pub fn of_all_time() -> Self {
        Self { counts_the_past: true, ..Self::default() }
    }

    pub fn watch(&mut self, paths: BTreeSet<PathBuf>) {
        self.files.retain(|path, _| paths.contains(path));
        for path in paths {
            self.files.entry(path).or_insert_with_key(|path| (Polled::new(path.clone()), None));
        }
    }

    pub fn read(&mut self, buffer: &mut Vec<u8>, parse: fn(&str) -> Option<[u64; 2]>) {
        let from_zero = self.counts_the_past || self.total.is_none();
        self.is_readable = false;
        for (file, last) in self.files.values_mut() {
            let Ok(values) = file.parse(buffer, parse) else { continue };
            let before = last.replace(values).unwrap_or(if from_zero { [0; 2] } else { values });
            let total = self.total.get_or_insert_default();
            (0..2).for_each(|at| {
                total[at] = total[at].saturating_add(values[at].saturating_sub(before[at]))
            });
            self.is_readable = true;
        }
    }

    pub fn latest(&self) -> Option<[u64; 2]> {
        self.total.filter(|_| self.is_readable)
    }
}
