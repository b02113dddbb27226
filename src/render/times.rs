//! Times for people. The daemon words them in UTC, and a command in its user's zone.

use std::sync::OnceLock;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::model::time::Wall;

static ZONE: OnceLock<TimeZone> = OnceLock::new();

pub fn use_the_local_zone() {
    let _ = ZONE.set(TimeZone::system());
}

fn zoned(time: Wall) -> ZonedDateTime {
    let time = Timestamp::from_second(time.0.round() as i64).unwrap_or_default();
    time.to_zoned_datetime(ZONE.get().cloned().unwrap_or(TimeZone::UTC))
}

/// As in "2027-01-31 03:00:07 CET", which `--until` takes.
pub fn full(time: Wall) -> String {
    zoned(time).strftime("%F %T %Z").to_string()
}

pub fn minute(time: Wall) -> String {
    zoned(time).strftime("%F %R").to_string()
}

pub fn zone(time: Wall) -> String {
    zoned(time).strftime("%Z").to_string()
}

/// Without its date where that is the same as the other's.
pub fn beside(time: Wall, other: Wall) -> String {
    let time = zoned(time);
    time.strftime(if time.date() == zoned(other).date() { "%T" } else { "%F %T" }).to_string()
}
