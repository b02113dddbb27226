//! Stored times. A key is a boot's number and the milliseconds into it, so no step of the wall
//! clock can reorder rows or make them old. Each boot's row says when it was, as last known.

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::error::{StoreError, Stored};
use super::format;
use crate::model::stored::Clock;
use crate::model::time::{Monotonic, Wall};

/// Enough for 34 years.
const TIME_BITS: u32 = 40;
const LONGEST_MILLISECONDS: i64 = (1 << TIME_BITS) - 1;
/// The `last` of a finding that still stands.
pub const OPEN: i64 = i64::MAX;
/// The time between boots counts no more than this towards age, as a clock can be wrong by years.
const LONGEST_REST_SECONDS: f64 = 86_400.0;
const MOST_SLEEPS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    #[serde(skip)]
    pub number: i64,
    pub id: String,
    pub node: Option<String>,
    pub booted: Wall,
    /// When a daemon first and last wrote in it.
    pub first: Monotonic,
    pub last: Monotonic,
    /// From when on the machine had been suspended for how long in all.
    pub sleeps: Vec<(Monotonic, f64)>,
    /// The boot before it ended under a running daemon.
    pub follows_a_crash: bool,
}

impl Boot {
    pub fn new(number: i64, clock: &Clock, follows_a_crash: bool) -> Self {
        let (id, now) = (clock.boot_id.clone(), clock.at.monotonic);
        let sleeps = vec![(Monotonic(0.0), clock.asleep)];
        let booted = Wall::default();
        let mut boot = Self {
            number,
            id,
            node: clock.node.clone(),
            booted,
            first: now,
            last: now,
            sleeps,
            follows_a_crash,
        };
        boot.advance(clock);
        boot
    }

    /// A clock that has run backwards is another boot's, whatever its id.
    pub fn is_now(&self, clock: &Clock) -> bool {
        self.id == clock.boot_id && self.last - clock.at.monotonic < 60.0
    }

    pub fn advance(&mut self, clock: &Clock) {
        if (clock.asleep - self.asleep_at(Monotonic::NEVER)).abs() > 1.0 {
            self.sleeps.push((self.last + 1e-3, clock.asleep));
            self.sleeps.drain(..self.sleeps.len().saturating_sub(MOST_SLEEPS));
        }
        self.booted = clock.at.wall - clock.at.monotonic.0 - clock.asleep;
        self.last = self.last.max(clock.at.monotonic);
    }

    pub fn key(&self, time: Monotonic) -> i64 {
        self.number << TIME_BITS | ((time.0 * 1e3).round() as i64).clamp(0, LONGEST_MILLISECONDS)
    }

    fn asleep_at(&self, time: Monotonic) -> f64 {
        let latest = self.sleeps.iter().rfind(|(since, _)| *since <= time);
        latest.or(self.sleeps.first()).map_or(0.0, |(_, asleep)| *asleep)
    }

    pub fn uptime(&self, time: Monotonic) -> f64 {
        time.0 + self.asleep_at(time)
    }

    fn monotonic(&self, uptime: f64) -> Monotonic {
        let mut next = Monotonic::NEVER;
        for (since, asleep) in self.sleeps.iter().rev() {
            if uptime - asleep >= since.0 {
                return Monotonic(uptime - asleep).min(next);
            }
            next = *since;
        }
        Monotonic(uptime - self.asleep_at(Monotonic(0.0))).min(next)
    }

    pub fn save(&self, db: &Connection) -> Stored<()> {
        let mut put = db.prepare_cached("REPLACE INTO boots VALUES (?, ?)")?;
        Ok(put.execute(params![self.number, format::json(self)]).map(drop)?)
    }
}

/// Its time on its own boot's clock.
pub fn time_in_boot(key: i64) -> Monotonic {
    Monotonic((key & LONGEST_MILLISECONDS) as f64 / 1e3)
}

pub fn minute_of(key: i64) -> i64 {
    key - (key & LONGEST_MILLISECONDS) % 60_000
}

pub fn is_same_boot(a: i64, b: i64) -> bool {
    a >> TIME_BITS == b >> TIME_BITS
}

/// The boots as someone sees them now.
pub struct Calendar {
    /// Oldest first, each with what turns its uptime into a time on the asker's clock.
    boots: Vec<(Boot, f64)>,
    /// Whether the last is the asker's own.
    pub has_present: bool,
    pub last_write: i64,
}

impl Calendar {
    pub fn read(db: &Connection, clock: &Clock) -> Stored<Self> {
        let mut select = db.prepare("SELECT number, record FROM boots ORDER BY number")?;
        let mut boots = Vec::new();
        for row in select.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))? {
            let (number, record) = row?;
            let boot = format::parse(&record).filter(|_| (0..1 << 22).contains(&number));
            let boot = boot.ok_or_else(|| StoreError::Damaged("a boot cannot be read".into()))?;
            boots.push(Boot { number, ..boot });
        }
        Ok(Self::of(boots, clock))
    }

    pub fn of(mut boots: Vec<Boot>, clock: &Clock) -> Self {
        let last_write = boots.last().map_or(0, |boot| boot.key(boot.last));
        let present = boots.last_mut().filter(|boot| boot.is_now(clock));
        let has_present = present.map(|boot| boot.advance(clock)).is_some();
        // One boot comes after another, and all before now, whatever their clocks said.
        let (mut next, mut is_present) = (clock.at.monotonic, has_present);
        let place = |boot: Boot| {
            let as_told = clock.at.monotonic_at(boot.booted).0;
            let shift = match std::mem::take(&mut is_present) {
                true => -boot.asleep_at(Monotonic::NEVER),
                false => as_told.min(next.0 - boot.uptime(boot.last)),
            };
            next = Monotonic(boot.uptime(boot.first) + shift);
            (boot, shift)
        };
        let mut boots = Vec::from_iter(boots.into_iter().rev().map(place));
        boots.reverse();
        Self { boots, has_present, last_write }
    }

    pub fn latest(&self) -> Option<&Boot> {
        self.boots.last().map(|(boot, _)| boot)
    }

    /// The time from the last write to the asker's boot, if that is a later one.
    pub fn down_time(&self, clock: &Clock) -> Option<f64> {
        let earlier = self.latest().filter(|_| !self.has_present);
        earlier.map(|_| -clock.asleep - self.time(self.last_write).0)
    }

    pub fn first_key(&self) -> Option<i64> {
        self.boots.first().map(|(boot, _)| boot.key(boot.first))
    }

    /// A time on the clock of the boot that `key` is in, on the asker's clock.
    pub fn convert(&self, key: i64, time: Monotonic) -> Monotonic {
        let at = self.boots.partition_point(|(boot, _)| boot.number < key >> TIME_BITS);
        self.boots.get(at).map_or(time, |(boot, shift)| Monotonic(boot.uptime(time) + shift))
    }

    pub fn time(&self, key: i64) -> Monotonic {
        self.convert(key, time_in_boot(key))
    }

    /// A time between two boots gets a key that lies between theirs.
    pub fn key(&self, time: Monotonic) -> i64 {
        let mut boots = self.boots.iter();
        let own = boots.find(|(boot, shift)| time.0 <= boot.uptime(boot.last) + shift + 1e-3);
        let own = own.or(self.boots.last());
        own.map_or(0, |(boot, shift)| boot.key(boot.monotonic(time.0 - shift)))
    }

    /// The key before which everything is older than this.
    pub fn horizon(&self, age: f64) -> i64 {
        let (mut left, mut next) = (age, None::<f64>);
        for (boot, shift) in self.boots.iter().rev() {
            let rest = next.map_or(0.0, |next| next - boot.uptime(boot.last) - shift);
            left -= rest.clamp(0.0, LONGEST_REST_SECONDS);
            if left <= boot.last - boot.first {
                return boot.key(boot.last - left.max(-1.0));
            }
            left -= boot.last - boot.first;
            next = Some(boot.uptime(boot.first) + shift);
        }
        0
    }
}

/// Forgets the boots that ended before a key.
pub fn forget_boots(db: &Connection, horizon: i64) -> Stored<()> {
    Ok(db.execute("DELETE FROM boots WHERE number < ?", [horizon >> TIME_BITS]).map(drop)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::time::Moment;

    fn clock(boot: usize, booted: f64, monotonic: f64, asleep: f64) -> Clock {
        let at =
            Moment { monotonic: Monotonic(monotonic), wall: Wall(booted + monotonic + asleep) };
        Clock { node: None, boot_id: boot.to_string(), at, asleep }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn keys_and_times_keep_their_order_whatever_the_clocks_said(
            lives in prop::collection::vec((0.0..4e9, 1.0..1e6, prop_oneof![Just(0.0), 2.0..1e5]), 1..6),
            now in 0.0..4e9,
        ) {
            let live = |(at, (booted, length, asleep)): (usize, &(f64, f64, f64))| {
                let mut boot = Boot::new(at as i64 + 1, &clock(at, *booted, 10.0, 0.0), false);
                boot.advance(&clock(at, *booted, 10.0 + length, 0.0));
                boot.advance(&clock(at, *booted, 10.0 + length * 2.0, *asleep));
                boot
            };
            let boots = Vec::from_iter(lives.iter().enumerate().map(live));
            let inside = |boot: &Boot| [0.1, 0.4, 0.9].map(|at| boot.key(boot.first + (boot.last - boot.first) * at));
            let keys = Vec::from_iter(boots.iter().flat_map(inside));
            let calendar = Calendar::of(boots, &clock(99, now, 5.0, 0.0));
            let times = Vec::from_iter(keys.iter().map(|key| calendar.time(*key)));
            prop_assert!(times.is_sorted() && times.iter().all(|time| time.0 <= 5.0));
            prop_assert_eq!(Vec::from_iter(times.iter().map(|time| calendar.key(*time))), keys);
        }
    }

    #[test]
    fn the_time_between_boots_ages_history_by_a_day_at_most() {
        let boots = [(1, 0.0), (2, 1e9)].map(|(number, booted)| {
            let mut boot = Boot::new(number, &clock(number as usize, booted, 0.0, 0.0), false);
            boot.advance(&clock(number as usize, booted, 1000.0, 0.0));
            boot
        });
        let calendar = Calendar::of(boots.to_vec(), &clock(2, 1e9, 1000.0, 0.0));
        let horizons =
            [400.0, 1000.0 + 86_400.0 + 400.0, 90_000.0].map(|age| calendar.horizon(age));
        assert_eq!(horizons, [boots[1].key(Monotonic(600.0)), boots[0].key(Monotonic(600.0)), 0]);
    }
}
