//! Follows each writer's lines in one log. Most lines are only sifted; a few get a close look.

use super::cue::{self, CueLine, OutcomeCue};
use super::drafts::Drafts;
use super::finder::{Candidate, FINDER};
use super::hit::{Context, Hit};
use super::kernel;
use super::lines::Line;
use super::memory_error;
use super::prefix::{self, LineOrigin};
use super::python;
use super::sieve::Sieve;
use super::writers::{TAIL, Writers};
use crate::explain::clock::LogTime;
use crate::explain::group::{Group, Position, Sighting};
use crate::explain::log_file::LogFile;
use crate::explain::memory::{MemoryReading, REQUEST};
use crate::explain::roster::Roster;
use crate::explain::table::EXCEPTION;
use crate::explain::who::Who;
use crate::model::kmsg::Interpreter;
use crate::model::oom::Figures;

pub struct Scanner {
    writers: Writers,
    candidates: Vec<usize>,
    kernel: Interpreter,
    has_kernel_lines: bool,
    drafts: Drafts,
    /// The last exception that only passes on another's failure.
    wrapper: Option<Sighting>,
}

impl Scanner {
    pub fn new(owner: Who) -> Self {
        Self {
            writers: Writers::new(owner),
            candidates: Vec::new(),
            kernel: Interpreter::default(),
            has_kernel_lines: false,
            drafts: Drafts::default(),
            wrapper: None,
        }
    }

    pub fn read(&mut self, line: Line, sieve: &mut Sieve, roster: &mut Roster) {
        let (origin, text) = if line.continued {
            (LineOrigin::default(), line.text)
        } else {
            prefix::split(line.text)
        };
        self.has_kernel_lines |= origin.is_kernel;
        self.writers.switch_to(&origin, roster);
        let has_prefix = origin.writer.is_some() || line.continued;
        let at = Position { file: self.file(), order: line.order, line: line.number };
        let writer = self.writers.current();
        writer.sifted = sieve.sift(writer.sifted, text, &mut self.candidates);
        if !self.candidates.is_empty()
            || writer.is_inside_a_message()
            || self.drafts.open(writer.draft).is_some()
        {
            let author = self.writers.author(has_prefix).clone();
            self.look(line, at, text, author, roster);
        } else if self.drafts.wants_cues() {
            let (cue, rank) = (cue::of(text), self.writers.author(has_prefix).number());
            let wants_time = cue.is_some() || self.drafts.wants_times();
            let time = wants_time.then(|| LogTime::find(line.text)).flatten();
            self.drafts.add_cue(CueLine { cue, rank, at, time, promises_report: false });
            self.drafts.deliver_complete();
        }
        self.writers.current().keep_tail(text);
    }

    pub fn file(&self) -> usize {
        self.writers.owner().file
    }

    /// The groups, and the last exception that only passed on another's failure.
    pub fn finish(self, lines: u64, file: &mut LogFile) -> (Vec<Group>, Option<Sighting>) {
        let (groups, attempt_start) = self.drafts.finish(lines);
        file.attempt_start = attempt_start;
        file.is_of_a_node |= self.has_kernel_lines;
        (groups, self.wrapper.filter(|it| it.at.order >= attempt_start))
    }

    fn look(&mut self, line: Line, at: Position, text: &str, mut who: Who, roster: &mut Roster) {
        let writer = self.writers.current();
        let was_in_traceback = writer.python.in_traceback();
        let exception = writer.python.follow(text);
        let joined = [writer.tail.as_str(), if line.continued { "" } else { " " }, text].concat();
        let whole = &line.text[..text.as_ptr().addr() - line.text.as_ptr().addr() + text.len()];
        let context = Context {
            at,
            whole,
            time: LogTime::find(whole),
            joined: &joined,
            line_start: joined.len() - text.len(),
            is_raised: writer.python.in_exception(),
            // A traceback quotes source code, which is full of steps and losses.
            cue: cue::of(text).filter(|cue| {
                *cue <= OutcomeCue::Exit
                    || *cue == OutcomeCue::Bar
                    || !was_in_traceback
                    || exception.is_some()
            }),
        };
        let in_traceback = was_in_traceback || writer.python.in_traceback();
        writer.report.read(text, context.at, &mut who, in_traceback, roster);
        let is_ignored = writer.python.is_ignored() || writer.report.is_of_an_earlier_container();

        let hits = self.match_candidates(&context, &who, roster);
        let hits = if is_ignored { Vec::new() } else { hits };
        let cue = self.cue(&context, &hits, exception.is_some() && !is_ignored);
        let cue_line = CueLine {
            cue,
            rank: who.number(),
            at,
            time: context.time,
            promises_report: cue == Some(OutcomeCue::Exit) && text.contains("failed (exitcode"),
        };
        // Trouble is told first, so that it does not count against this line's own failure.
        let is_trouble = cue == Some(OutcomeCue::OtherTrouble);
        if is_trouble {
            self.drafts.add_cue(cue_line);
        }
        self.gather(&context, &hits, &who, roster);
        if let Some(name) = exception.filter(|_| hits.is_empty() && !is_ignored) {
            let sighting = context.sighting(&EXCEPTION, who.clone(), name.into());
            match python::is_wrapper(name) {
                true => self.wrapper = Some(sighting),
                false => _ = self.drafts.add(sighting, Figures::default()),
            }
        }
        if !is_trouble {
            self.drafts.add_cue(cue_line);
        }
        self.drafts.deliver_complete();
    }

    /// Takes in the facts and the kernel's messages, and returns the hits of the first row to have any.
    fn match_candidates<'a>(
        &mut self,
        context: &Context<'a>,
        who: &Who,
        roster: &mut Roster,
    ) -> Vec<Hit<'a>> {
        let (mut hits, mut may_be_kernel) = (Vec::new(), false);
        for number in &self.candidates {
            match FINDER.candidate(*number) {
                Candidate::Row(row, pattern) if hits.is_empty() => {
                    hits = context.hits(row, pattern)
                }
                Candidate::Fact(fact, pattern) => {
                    for found in pattern.find(context.joined, context.line_start) {
                        let subject = context.subject(&found, who.clone());
                        self.writers.current().report.notice(*fact, &subject);
                        roster.learn(*fact, &found, subject, context.at);
                    }
                }
                Candidate::Kernel => may_be_kernel = true,
                Candidate::Row(..) | Candidate::Notable => {}
            }
        }
        let event = may_be_kernel.then(|| self.kernel.read(context.text())).flatten();
        if let Some((row, said)) = event.and_then(kernel::describe) {
            self.has_kernel_lines = true;
            self.drafts.add(context.sighting(row, who.clone(), said), Figures::default());
        }
        hits
    }

    /// In a line with a failure, a step number or an "exit code" may be the failure's own.
    fn cue(&self, context: &Context, hits: &[Hit], is_exception: bool) -> Option<OutcomeCue> {
        let is_memory_error =
            hits.iter().any(|hit| hit.row.memory.is_some_and(MemoryReading::is_error));
        match context.cue {
            Some(OutcomeCue::CarriesOn) if is_memory_error || !is_exception => context.cue,
            _ if is_memory_error => None,
            Some(OutcomeCue::Exit) => context.cue,
            _ if is_exception => Some(OutcomeCue::OtherTrouble),
            other => other.filter(|cue| hits.is_empty() || *cue == OutcomeCue::OtherTrouble),
        }
    }

    /// Adds a sighting for each hit, and the text between hits to the message that it belongs to.
    fn gather(&mut self, context: &Context, hits: &[Hit], who: &Who, roster: &mut Roster) {
        let writer = self.writers.current();
        if hits.is_empty() && context.cue > Some(OutcomeCue::Exit) {
            return;
        }
        let mut gathered = context.line_start;
        for hit in hits {
            let start = hit.found.start;
            if let Some(draft) = self.drafts.open(writer.draft) {
                // The request follows "CUDA out of memory" at once, or it belongs to another message.
                if hit.pattern.source == REQUEST && draft.text.len() < TAIL {
                    continue;
                }
                draft.gather(&context.joined[gathered..start.max(gathered)]);
                draft.is_open = false;
            }
            // Only a wrapped message is still its writer's without the prefix.
            let is_below_name = writer.python.is_below_exception()
                && hit.row.memory.is_some_and(MemoryReading::is_error);
            let is_wrapped =
                start < context.line_start || (is_below_name && who.number().is_none());
            let who = if is_wrapped { &writer.who } else { who };
            let sighting = context.sighting_of(hit, who.clone());
            roster.files[who.file].check_against(&sighting.who);
            writer.draft = self.drafts.add(sighting, memory_error::stated_figures(&hit.found));
            gathered = start;
        }
        if let Some(draft) = self.drafts.open(writer.draft) {
            draft.gather(&context.joined[gathered..]);
            draft.end_line();
        }
    }
}
