//! Finds and explains the memory errors in a training log. Nothing here does I/O.
//!
//! Bytes are cut into `lines`. The `scanner` turns those into events: a `message` or a `cue`. Then
//! `outcomes` decides which errors the job survived, and merges repeats.
//! Every buffer has a fixed limit, and no text of the log reaches the result: only its numbers.

mod advice;
mod cue;
mod evidence;
mod lines;
mod message;
mod outcomes;
mod phrases;
mod prefix;
mod scanner;
#[cfg(test)]
mod tests;
mod verdict;

use self::lines::Lines;
use self::scanner::Scanner;
use crate::model::oom::LogAnalysis;

#[derive(Default)]
pub struct Explainer {
    lines: Lines,
    scanner: Scanner,
}

impl Explainer {
    /// Takes the next bytes of the log, as UTF-8. Where a chunk ends makes no difference.
    pub fn feed(&mut self, chunk: &[u8]) {
        self.lines.feed(chunk, &mut |line| self.scanner.read(line));
    }

    pub fn finish(self) -> LogAnalysis {
        let Self { lines, mut scanner } = self;
        let lines = lines.finish(&mut |line| scanner.read(line));
        LogAnalysis { errors: scanner.finish(), lines }
    }
}
