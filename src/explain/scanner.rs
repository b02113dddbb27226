//! Follows each writer's lines, gathers its messages, and hands events on in the log's order.

use std::collections::{BTreeMap, VecDeque};

use super::cue::{self, OutcomeCue};
use super::lines::Line;
use super::outcomes::{Occurrence, OutcomeTracker};
use super::phrases::{self, MessageKind, PhraseFinder, PhraseMatch};
use super::{message, prefix};
use crate::model::oom::MemoryError;

/// How far a message may run, in bytes without spaces and in its writer's lines.
const MESSAGE_BYTES: usize = 4096;
const MESSAGE_LINES: u32 = 48;
/// Events that may wait behind a message whose writer has gone quiet.
const WAITING: usize = 2048;
const WRITERS: usize = 4096;
const TRACEBACK_LINES: u32 = 400;
/// A message may start this many lines below the name of its exception.
const EXCEPTION_LINES: u32 = 3;

struct DraftMessage {
    hit: PhraseMatch,
    text: Vec<u8>,
    lines: u32,
    open: bool,
    occurrence: Occurrence,
}

enum LogEvent {
    Error(DraftMessage),
    OutcomeCue { cue: OutcomeCue, rank: Option<u32>, line: u64 },
}

#[derive(Default)]
struct Writer {
    /// The end of its last line, where a wrapped phrase may have started.
    tail: Vec<u8>,
    rank: Option<u32>,
    /// The number of the event that it is still writing.
    draft: Option<u64>,
    /// For how many more lines it counts as inside a traceback, and inside an exception.
    traceback: u32,
    exception: u32,
}

#[derive(Default)]
pub struct Scanner {
    phrases: PhraseFinder,
    /// The writer of the last line. A line with no prefix is taken to continue it.
    writer: Writer,
    writer_id: u64,
    others: BTreeMap<u64, Writer>,
    waiting: VecDeque<LogEvent>,
    delivered: u64,
    outcomes: OutcomeTracker,
}

impl Scanner {
    pub fn read(&mut self, line: Line) {
        let (origin, text) =
            if line.continued { (Default::default(), line.text) } else { prefix::split(line.text) };
        if let Some(id) = origin.writer {
            self.switch_to(id);
            self.writer.rank = origin.rank;
        }
        let is_exception = self.writer.follow(text);
        let mut squeezed = std::mem::take(&mut self.writer.tail);
        let seen = squeezed.len();
        append_squeezed(&mut squeezed, text);
        let mut hits = self.phrases.find(&squeezed, seen);
        hits.retain(|hit| !hit.is_mention(&squeezed));
        if hits.is_empty() && cue::is_kill(text) {
            hits.push(PhraseMatch {
                start: seen,
                end: seen,
                phrase: "Killed",
                kind: MessageKind::Killed,
            });
        }

        let cue = self.cue(text, is_exception, !hits.is_empty());
        let interrupts =
            matches!(cue, Some(OutcomeCue::Bar | OutcomeCue::Progress)) && hits.is_empty();
        if interrupts && self.draft().is_some() {
            squeezed.truncate(seen);
        }
        let mut gathered = seen;
        for hit in hits {
            self.gather(&squeezed[gathered..hit.start.max(gathered)]);
            gathered = hit.start.max(gathered);
            if self.continues_draft(&hit) {
                continue;
            }
            let wrapped =
                hit.start < seen || line.continued || (self.writer.exception > 0 && !is_exception);
            let occurrence = Occurrence {
                line: line.number,
                rank: origin.rank.or(self.writer.rank.filter(|_| wrapped)),
                raised: self.writer.exception > 0
                    || matches!(hit.kind, MessageKind::OomKill | MessageKind::Killed),
            };
            self.open(hit, occurrence);
            gathered = hit.start;
        }
        self.gather(&squeezed[gathered..]);
        if let Some(draft) = self.draft() {
            draft.lines += 1;
            draft.open = draft.lines < MESSAGE_LINES && draft.text.len() < MESSAGE_BYTES;
        }
        squeezed.drain(..squeezed.len().saturating_sub(phrases::LONGEST));
        self.writer.tail = squeezed;

        if let Some(cue) = cue {
            self.waiting.push_back(LogEvent::OutcomeCue {
                cue,
                rank: origin.rank,
                line: line.number,
            });
        }
        self.deliver(WAITING);
        self.outcomes.saw_line(line.number);
    }

    pub fn finish(mut self) -> Vec<MemoryError> {
        self.deliver(0);
        self.outcomes.finish()
    }

    fn switch_to(&mut self, id: u64) {
        if id == self.writer_id {
            return;
        }
        let next = self.others.remove(&id).unwrap_or_default();
        if self.others.len() == WRITERS {
            self.others.pop_first();
        }
        let mut last = std::mem::replace(&mut self.writer, next);
        // Or each writer would keep a buffer the size of its longest line.
        last.tail.shrink_to(1024);
        self.others.insert(std::mem::replace(&mut self.writer_id, id), last);
    }

    fn cue(&self, text: &str, is_exception: bool, has_error: bool) -> Option<OutcomeCue> {
        if has_error {
            return cue::carries_on(text).then_some(OutcomeCue::Progress);
        }
        if self.waiting.is_empty() && self.outcomes.is_settled() {
            return None;
        }
        match cue::of(text) {
            Some(OutcomeCue::Exit) => Some(OutcomeCue::Exit),
            _ if is_exception => Some(OutcomeCue::OtherTrouble),
            // A traceback quotes source code, which is full of steps and losses.
            Some(OutcomeCue::Progress) if self.writer.traceback > 0 => None,
            other => other,
        }
    }

    fn draft(&mut self) -> Option<&mut DraftMessage> {
        let index = self.writer.draft?.checked_sub(self.delivered)?;
        match self.waiting.get_mut(usize::try_from(index).ok()?)? {
            LogEvent::Error(draft) if draft.open => Some(draft),
            _ => None,
        }
    }

    /// The request follows "CUDA out of memory" at once, or it belongs to another message.
    fn continues_draft(&mut self, hit: &PhraseMatch) -> bool {
        let is_fresh = |draft: &mut DraftMessage| {
            draft.hit.kind == MessageKind::Torch && draft.text.len() < phrases::LONGEST
        };
        hit.phrase == phrases::REQUEST && self.draft().is_some_and(is_fresh)
    }

    fn open(&mut self, hit: PhraseMatch, occurrence: Occurrence) {
        if let Some(draft) = self.draft() {
            draft.open = false;
        }
        self.writer.draft = Some(self.delivered + self.waiting.len() as u64);
        let draft = DraftMessage { hit, text: Vec::new(), lines: 0, open: true, occurrence };
        self.waiting.push_back(LogEvent::Error(draft));
    }

    fn gather(&mut self, text: &[u8]) {
        if let Some(draft) = self.draft() {
            draft.text.extend(text.iter().take(MESSAGE_BYTES - draft.text.len()));
        }
    }

    /// Hands on what is complete, and whatever else it takes to leave at most `keep` events.
    fn deliver(&mut self, keep: usize) {
        while self.waiting.len() > keep
            || !matches!(
                self.waiting.front(),
                None | Some(LogEvent::Error(DraftMessage { open: true, .. }))
            )
        {
            self.delivered += 1;
            match self.waiting.pop_front() {
                Some(LogEvent::Error(draft)) => {
                    let text = String::from_utf8_lossy(&draft.text);
                    if let Some(message) = message::parse(draft.hit.kind, draft.hit.phrase, &text) {
                        self.outcomes.error(message, draft.occurrence);
                    }
                }
                Some(LogEvent::OutcomeCue { cue, rank, line }) => {
                    self.outcomes.cue(cue, rank, line)
                }
                None => break,
            }
        }
    }
}

impl Writer {
    /// Tracks Python's tracebacks, and tells whether this line names an exception.
    fn follow(&mut self, text: &str) -> bool {
        let is_exception =
            cue::is_exception(text) || (self.traceback > 0 && text.contains("Error: "));
        (self.traceback, self.exception) = match is_exception {
            true => (0, EXCEPTION_LINES),
            false if text.contains("Traceback (most") => (TRACEBACK_LINES, 0),
            false => (self.traceback.saturating_sub(1), self.exception.saturating_sub(1)),
        };
        is_exception
    }
}

fn append_squeezed(squeezed: &mut Vec<u8>, text: &str) {
    let mut length = squeezed.len();
    squeezed.resize(length + text.len(), 0);
    // No branch: spaces come too irregularly to predict, and this loop sees the whole log.
    for byte in text.bytes() {
        squeezed[length] = byte;
        length += usize::from(byte != b' ');
    }
    squeezed.truncate(length);
}
