//! One version of the scenario file, and typed look-ups in it.

mod file;
mod keys;
mod line;
mod value;
mod watch;

use std::collections::BTreeMap;

pub use keys::{LINKS, SLOTS};
use line::Line;
pub use line::Place;
pub use value::{Fault, Value};
pub use watch::{POLL, Watch};

use crate::now;
use crate::status::{Result, Status};

/// A new `xid` line.
pub type Xid = (Place, Result<u64>);

#[derive(Default)]
pub struct Scenario {
    /// Oldest first under each key.
    values: BTreeMap<String, Vec<Line>>,
    /// Kept apart because a later `fault.*` overrides lines with other keys.
    faults: Vec<Line>,
    pub since: u64,
}

impl Scenario {
    /// The version that follows this one, and the Xids that it adds.
    pub fn next(&self, lines: Vec<Line>, since: u64) -> (Self, Vec<Xid>) {
        let mut next = Self { since, ..Self::default() };
        let mut xids = Vec::new();
        for mut line in Line::defaults().chain(lines) {
            if line.key.starts_with("fault.") {
                next.faults.push(line);
                continue;
            }
            // The third `xid = 48` is new only if the last version had fewer than three.
            let repeats = next.copies(&line).count();
            let earlier = self.copies(&line).nth(repeats).map(|old| old.since);
            match earlier {
                Some(since) => line.since = since,
                None if line.key == "xid" => xids.push((line.place, total([&line].into_iter()))),
                None => {}
            }
            next.values.entry(line.key.clone()).or_default().push(line);
        }
        (next, xids)
    }

    fn copies<'a>(&'a self, line: &'a Line) -> impl Iterator<Item = &'a Line> {
        let lines = self.values.get(&line.key).into_iter().flatten();
        lines.filter(|other| other.says_the_same(line))
    }

    fn lines(&self, place: Place, key: &str) -> impl DoubleEndedIterator<Item = &Line> + use<'_> {
        let lines = self.values.get(key).into_iter().flatten();
        lines.filter(move |line| line.place.covers(place))
    }

    /// `None` when the key has no default and the scenario leaves it out.
    pub fn get(&self, place: Place, key: &str) -> Result<Option<&Value>> {
        let line = self.lines(place, key).next_back();
        line.map(|line| line.value.as_ref().map_err(|&status| status)).transpose()
    }

    pub fn number(&self, place: Place, key: &str) -> Result<u64> {
        self.optional_number(place, key).expect("the key has a default")
    }

    pub fn optional_number(&self, place: Place, key: &str) -> Option<Result<u64>> {
        self.lines(place, key).next()?;
        Some(total(self.lines(place, key)))
    }

    pub fn text(&self, place: Place, key: &str) -> Result<Option<&str>> {
        match self.get(place, key)? {
            Some(Value::Text(text)) => Ok(Some(text)),
            _ => Ok(None),
        }
    }

    pub fn driver(&self) -> Result<&str> {
        Ok(self.text(Place::System, "driver")?.unwrap_or_default())
    }

    pub fn fault(&self, place: Place, symbol: &str) -> Result<Fault> {
        if let Some(Value::Symbols(missing)) = self.get(Place::System, "missing")?
            && missing.iter().any(|name| name == symbol)
        {
            return Err(Status::FUNCTION_NOT_FOUND);
        }
        let line = self.faults.iter().rfind(|line| {
            line.place.covers(place) && ["*", symbol].contains(&&line.key["fault.".len()..])
        });
        match line.map(|line| &line.value) {
            Some(Ok(Value::Fault(fault))) => Ok(*fault),
            Some(Err(status)) => Err(*status),
            _ => Ok(Fault::None),
        }
    }
}

/// The present value of a number, given every line that has set it.
fn total<'a>(lines: impl Iterator<Item = &'a Line>) -> Result<u64> {
    let (mut base, mut rate, mut since) = (Ok(0), 0, 0);
    for line in lines {
        (base, rate) = match line.value {
            Ok(Value::Number(number)) => (Ok(number), 0),
            Ok(Value::Rising { base: given, per_second }) => {
                let reached = risen(base.unwrap_or(0), rate, since, line.since);
                (Ok(given.unwrap_or(reached)), per_second)
            }
            Ok(_) => unreachable!("`{}` is not a number", line.key),
            Err(status) => (Err(status), 0),
        };
        since = line.since;
    }
    base.map(|base| risen(base, rate, since, now()))
}

fn risen(base: u64, per_second: u64, from: u64, to: u64) -> u64 {
    let gained = u128::from(per_second) * u128::from(to.saturating_sub(from)) / 1_000_000;
    base.wrapping_add(gained as u64)
}
