//! Says why a run died, from its logs. Nothing here does I/O.
//!
//! `reading` matches each log against the `table`, and merges what it finds into groups, each with
//! what became of the job afterwards. `judge` then picks the first cause among the groups of all
//! logs, and uses the `roster` to say where it began. `memory` reads the figures of memory errors.
//!
//! Every buffer has a fixed limit. Of a log's own text, only what fills the holes of a pattern and
//! the names of exceptions reach the result.

mod clock;
mod digits;
mod group;
mod judge;
mod log_file;
mod memory;
mod reading;
mod roster;
pub mod table;
#[cfg(test)]
mod tests;
mod who;

use self::group::Afterwards;
use self::judge::Evidence;
use self::log_file::LogFile;
use self::reading::lines::{Line, Lines};
use self::reading::scanner::Scanner;
use self::reading::sieve::Sieve;
use self::table::Stage;
use crate::model::explanation::LogAnalysis;
use crate::model::oom::JobOutcome;

/// How much of the end of a log is searched for its last time and its last words.
const TAIL_BYTES: usize = 512;

/// Takes the logs of one run, one after another.
#[derive(Default)]
pub struct Explainer {
    evidence: Evidence,
    sieve: Sieve,
}

/// One log that is being read.
pub struct Log<'a> {
    evidence: &'a mut Evidence,
    sieve: &'a mut Sieve,
    tail: Vec<u8>,
    lines: Lines,
    scanner: Scanner,
}

impl Explainer {
    /// The path may tell the log's rank and node.
    pub fn open(&mut self, path: &str) -> Log<'_> {
        let evidence = &mut self.evidence;
        let file = LogFile::new(path, evidence.roster.files.len());
        let owner = file.owner.clone();
        evidence.roster.files.push(file);
        evidence.roster.enrol(&owner);
        Log {
            evidence,
            sieve: &mut self.sieve,
            tail: Vec::new(),
            lines: Lines::default(),
            scanner: Scanner::new(owner),
        }
    }

    /// Some log could not be read to its end, so what is not in the logs proves nothing.
    pub fn note_gap(&mut self) {
        self.evidence.has_gaps = true;
    }

    pub fn finish(mut self) -> LogAnalysis {
        let groups = &mut self.evidence.groups;
        let ended = groups
            .iter()
            .filter(|it| it.outcome() != JobOutcome::Caught && it.stage() < Stage::Beneath);
        let last = ended.filter_map(|group| group.attempt).max();
        for group in groups.iter_mut().filter(|it| it.attempt.is_some() && it.attempt < last) {
            group.afterwards = Afterwards::Restarted;
        }
        judge::judge(&self.evidence)
    }
}

impl Log<'_> {
    /// Takes the next bytes, as UTF-8. Where a chunk ends makes no difference.
    pub fn feed(&mut self, chunk: &[u8]) {
        self.tail.extend(&chunk[chunk.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.lines.feed(chunk, &mut |line| {
            self.scanner.read(line, self.sieve, &mut self.evidence.roster)
        });
    }

    /// Returns how many lines it had.
    pub fn close(self) -> u64 {
        let Self { evidence, sieve, tail, lines, mut scanner } = self;
        let lines = lines.finish(&mut |line| scanner.read(line, sieve, &mut evidence.roster));
        let file = &mut evidence.roster.files[scanner.file()];
        let (groups, wrapper) = scanner.finish(lines, file);
        let (mut last_lines, mut text) = (Lines::default(), String::new());
        let mut keep = |line: Line| text.extend([line.text, "\n"]);
        last_lines.feed(&tail, &mut keep);
        last_lines.finish(&mut keep);
        file.read_ending(&text);
        for mut group in groups {
            group.attempt = file.attempt;
            group::merge_into(&mut evidence.groups, group);
        }
        evidence.wrapper = wrapper.or(evidence.wrapper.take());
        evidence.lines += lines;
        lines
    }
}
