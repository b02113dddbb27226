//! Turns a pattern's match in a line into a sighting: whose it is, how grave, and whom it accuses.

use super::cue::OutcomeCue;
use super::pattern::{Hole, Match, Pattern};
use super::wording;
use crate::explain::clock::LogTime;
use crate::explain::digits::leading_digits;
use crate::explain::group::{Accused, Position, Sighting, Testimony, Tone, Work};
use crate::explain::memory::MemoryReading;
use crate::explain::table::{Row, Stage};
use crate::explain::who::{GroupRank, Who};
use crate::model::explanation::FailureKind::{CollectiveTimeout, GpuHardware, Killed, Scheduler};

/// A line that is being looked at closely.
pub struct Context<'a> {
    pub at: Position,
    /// With its prefixes.
    pub whole: &'a str,
    pub time: Option<LogTime>,
    /// The end of its writer's last line, and then its own text from `line_start` on.
    pub joined: &'a str,
    pub line_start: usize,
    /// It names an exception, or is just below the name of one.
    pub is_raised: bool,
    pub cue: Option<OutcomeCue>,
}

pub struct Hit<'a> {
    pub row: &'static Row,
    pub pattern: &'static Pattern,
    pub found: Match<'a>,
}

impl<'a> Context<'a> {
    pub fn text(&self) -> &'a str {
        &self.joined[self.line_start..]
    }

    pub fn before(&self, found: &Match) -> &'a str {
        &self.joined[self.line_start..found.start.max(self.line_start)]
    }

    pub fn hits(&self, row: &'static Row, pattern: &'static Pattern) -> Vec<Hit<'a>> {
        if row.unless.iter().any(|words| self.whole.contains(words)) {
            return Vec::new();
        }
        let is_meant = |found: &Match| {
            let (before, after) = (self.before(found), &self.joined[found.end..]);
            let may_be_prose = !self.is_raised && !row.memory.is_some_and(MemoryReading::is_error);
            !(wording::is_mention(before, after, self.is_raised)
                || (may_be_prose && wording::is_prose(before)))
        };
        let matches = pattern.find(self.joined, self.line_start).into_iter().filter(is_meant);
        matches.map(|found| Hit { row, pattern, found }).collect()
    }

    /// One with no pattern of the table.
    pub fn sighting(&self, row: &'static Row, who: Who, said: String) -> Sighting {
        Sighting {
            row,
            wording: "",
            at: self.at,
            who,
            time: self.time,
            said,
            tone: self.raised(),
            testimony: Testimony::default(),
            waited: None,
        }
    }

    pub fn sighting_of(&self, Hit { row, pattern, found }: &Hit, writer: Who) -> Sighting {
        let who = self.subject(found, writer);
        let quote = pattern.quote(found);
        let said = match found.text(Hole::ExitCode) {
            Some(code) => format!("exit code {code}"),
            None => format!(
                "The log says \"{}\".",
                quote
                    .trim_start_matches(']')
                    .trim_matches([':', ';', ',', '.', '(', '<', '\'', ' '])
            ),
        };
        Sighting {
            wording: pattern.source,
            waited: waited(self.text()),
            tone: self.tone(row, found),
            testimony: testimony(found, self.before(found), &who),
            ..self.sighting(row, who, said)
        }
    }

    /// Whom the words are about: their writer, unless they name someone.
    pub fn subject(&self, found: &Match, mut who: Who) -> Who {
        who.read_signature(self.before(found));
        if self.text().starts_with("slurmstepd") || self.text().starts_with("error: ") {
            // Slurm's own lines carry the label of the node's first task.
            who.task = None;
        }
        let local_rank = found.number(Hole::LocalRank).or(found.number(Hole::OnlyRank));
        if local_rank.is_some() {
            who = Who { rank: None, local_rank, ..who };
        }
        Who {
            pid: found.number(Hole::Pid).or(who.pid),
            rank: found.number(Hole::Rank).or(who.rank),
            task: found.number(Hole::Task).or(who.task),
            node: found.text(Hole::Node).map(str::to_owned).or(who.node),
            ..who
        }
    }

    fn raised(&self) -> Tone {
        let prefixes = &self.whole[..self.whole.len() - self.text().len()];
        let rest = prefixes
            .strip_suffix("]: ")
            .map(|rest| rest.trim_end_matches(|c: char| c.is_ascii_digit()));
        if self.is_raised && rest.is_some_and(|rest| rest.ends_with("[rank")) {
            Tone::Uncaught
        } else {
            Tone::Raised
        }
    }

    fn tone(&self, row: &Row, found: &Match) -> Tone {
        let prefixes = self.whole.len() - self.text().len();
        let lead = &self.whole[..prefixes + self.before(found).len()];
        // What was killed may have been a helper, so what follows still counts.
        let is_kill = row.is(Killed) || matches!(row.memory, Some(MemoryReading::Kill(_)));
        let is_end = row.is(Scheduler) || row.stage == Stage::Exception;
        let is_fatal = [GpuHardware, CollectiveTimeout].iter().any(|kind| row.is(*kind));
        let is_mild = !self.is_raised && wording::is_mild(lead);
        match () {
            () if is_kill => Tone::Raised,
            () if self.cue == Some(OutcomeCue::CarriesOn) && !self.is_raised => Tone::Mild,
            () if is_end
                || (is_fatal && !is_mild && (self.is_raised || wording::is_alarmed(lead))) =>
            {
                Tone::Final
            }
            () if self.is_raised => self.raised(),
            () if wording::is_as_if_raised(self.whole) => Tone::Raised,
            () if is_mild => Tone::Mild,
            () => Tone::Logged,
        }
    }
}

fn waited(text: &str) -> Option<f64> {
    let (_, rest) =
        ["Timeout(ms)=", "Timed out waiting "].iter().find_map(|it| text.split_once(it))?;
    Some(leading_digits(rest).parse::<f64>().ok()? / 1e3)
}

fn testimony(found: &Match, before: &str, who: &Who) -> Testimony {
    let rank = |hole| found.number(hole).map(Accused::Rank);
    let node = |hole| {
        let name =
            found.text(hole).filter(|name| !name.starts_with("127.") && *name != "localhost");
        name.map(|name| Accused::Node(name.into()))
    };
    let firm = rank(Hole::Culprit).or_else(|| node(Hole::LostNode));
    let work = || {
        GroupRank::last_in(before)
            .filter(|it| it.may_be_global && who.rank.is_none_or(|rank| rank == it.rank))?;
        Some(Work {
            sequence: found.number(Hole::Sequence)?,
            operation: found.text(Hole::Operation)?.into(),
            elements: found.number(Hole::Elements)?,
        })
    };
    Testimony {
        is_firm: firm.is_some(),
        accused: firm.or_else(|| rank(Hole::OtherRank)).or_else(|| node(Hole::Peer)),
        work: work(),
    }
}
