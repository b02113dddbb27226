//! Times as people type them, in the local zone.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use crate::model::stored::LONGEST_SECONDS;
use crate::model::time::Wall;

const HELP: &str =
    "use a time such as 03:00, 3am, \"yesterday 23:30\", \"2027-01-31 03:00\" or \"2h ago\"";
const LONGEST_TEXT: usize = 100;

/// The start of a window: its length, or a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Since {
    Seconds(f64),
    Time(Wall),
}

impl Since {
    /// The length of a window that ends at `until`, or now.
    pub fn seconds(self, until: Option<Wall>) -> Result<f64, &'static str> {
        match self {
            Self::Seconds(seconds) => Ok(seconds),
            Self::Time(start) => Some(until.unwrap_or_else(|| wall(Timestamp::now())) - start)
                .filter(|seconds| (1.0..=LONGEST_SECONDS as f64).contains(seconds))
                .ok_or("--since must lie from 1 s to 3650 days before --until, or before now"),
        }
    }
}

pub fn since(text: &str) -> Result<Since, String> {
    match humantime::parse_duration(text).map(|length| length.as_secs_f64()) {
        Ok(seconds) if (1.0..=LONGEST_SECONDS as f64).contains(&seconds) => {
            Ok(Since::Seconds(seconds))
        }
        _ => parse(text, &ZonedDateTime::now())
            .filter(|_| humantime::parse_duration(text).is_err())
            .map(|time| Since::Time(wall(time)))
            .ok_or_else(|| format!("use a duration from 1s to 3650d, such as 30m; or {HELP}")),
    }
}

pub fn time(text: &str) -> Result<Wall, String> {
    let now = ZonedDateTime::now();
    match parse(text, &now).ok_or(HELP)? {
        time if time.as_second() > now.timestamp().as_second() + 60 => {
            Err(format!("that is in the future; it is {} here", now.strftime("%F %R %Z")))
        }
        time => Ok(wall(time)),
    }
}

fn wall(time: Timestamp) -> Wall {
    Wall(time.as_millisecond() as f64 / 1e3)
}

fn parse(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_TEXT)?;
    let lower = text.to_lowercase();
    let length = lower.strip_suffix("ago").or(lower.strip_prefix('-')).unwrap_or(&lower);
    if let Ok(length) = humantime::parse_duration(if lower == "now" { "0s" } else { length.trim() })
    {
        return now.timestamp().checked_sub(length).ok();
    }
    // A bare number could be a year or a time of day, unless it is as long as a Unix time.
    if let Some(unix) = text.strip_prefix('@').or((text.len() >= 9).then_some(text))
        && let Ok(seconds) = unix.parse::<f64>()
    {
        return Timestamp::from_millisecond((seconds * 1e3) as i64)
            .ok()
            .filter(|_| seconds.is_finite());
    }
    let with_offset = ["%F %R %z", "%F %T %z", "%F %R %:z", "%F %T %:z"].into_iter();
    let mut with_offset = with_offset.filter_map(|format| Timestamp::strptime(format, text).ok());
    let words = Vec::from_iter(lower.split_whitespace().filter(|word| *word != "last"));
    let local = |words: &[&str], now: &ZonedDateTime| {
        now.time_zone().to_zoned_datetime(civil(&words.join(" "), now)?).ok()
    };
    // UTC, or the local zone by its abbreviation. Another zone's could mean several.
    let with_a_zone = |at: usize| {
        let now = if words[at] == "utc" { now.with_time_zone(TimeZone::UTC) } else { now.clone() };
        let time = local(&[&words[..at], &words[at + 1..]].concat(), &now)?;
        time.strftime("%Z").to_string().eq_ignore_ascii_case(words[at]).then_some(time)
    };
    let zoned = || local(&words, now).or_else(|| (0..words.len()).find_map(with_a_zone));
    text.parse().ok().or_else(|| with_offset.next()).or_else(|| Some(zoned()?.timestamp()))
}

/// A day, a time of day, or both. What is left open is the latest that has been.
fn civil(text: &str, now: &ZonedDateTime) -> Option<DateTime> {
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let text =
        text.replace(',', " ").replace(" at ", " ").replace(" am", "am").replace(" pm", "pm");
    let mut words = Vec::from_iter(text.split_whitespace());
    let at = words.iter().position(|word| time_of_day(word).is_some());
    let time = at.and_then(|at| time_of_day(words.remove(at))).unwrap_or_default();
    let (day, is_open) = (words.join(" "), at.is_some() || !words.is_empty());
    let is_meant = |date: &Date| {
        let named = |format| date.strftime(format).to_string().to_lowercase() == day;
        match &*day {
            "today" => *date == now.date(),
            "yesterday" => now.date().yesterday().is_ok_and(|it| it == *date),
            _ => {
                date.to_datetime(time) <= now.datetime()
                    && (day.is_empty()
                        || ["%a", "%A", "%b %-d", "%B %-d", "%-d %b", "%-d %B", "%b %d", "%m-%d"]
                            .into_iter()
                            .any(named))
            }
        }
    };
    // As `date` and systemd print it.
    let printed =
        || ["%a %F", "%a %b %d %Y"].into_iter().find_map(|it| Date::strptime(it, &day).ok());
    let date = day
        .parse()
        .ok()
        .or_else(printed)
        .or_else(|| now.date().series(-1.day()).take(366).find(is_meant))?;
    is_open.then(|| date.to_datetime(time))
}

fn time_of_day(word: &str) -> Option<Time> {
    match word {
        "noon" => Some(Time::constant(12, 0, 0, 0)),
        "midnight" => Some(Time::midnight()),
        _ => ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"]
            .into_iter()
            .find_map(|format| Time::strptime(format, word).ok()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A Monday morning in Berlin, the day after its clocks went forward.
    fn now() -> ZonedDateTime {
        let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        zone.to_zoned_datetime("2027-03-29 09:30".parse().unwrap()).unwrap()
    }

    #[test]
    fn a_time_is_the_latest_that_fits_in_the_local_zone() {
        for (text, expected) in [
            ("03:00", "03-29 01:00:00"),
            ("3:05:30", "03-29 01:05:30"),
            ("3 AM", "03-29 01:00:00"),
            ("11:15pm", "03-28 21:15:00"),
            ("yesterday 01:30", "03-28 00:30:00"),
            ("noon yesterday", "03-28 10:00:00"),
            ("yesterday at 3pm", "03-28 13:00:00"),
            ("today", "03-28 22:00:00"),
            ("Friday 18:00", "03-26 17:00:00"),
            ("mon 10:00", "03-22 09:00:00"),
            ("Mar 5, 14:00", "03-05 13:00:00"),
            ("2027-03-01", "02-28 23:00:00"),
            ("2027-03-01 3:00", "03-01 02:00:00"),
            ("2027-03-01T03:00:07", "03-01 02:00:07"),
            ("2027-03-01T03:00:00-05:00", "03-01 08:00:00"),
            ("03:00 UTC", "03-29 03:00:00"),
            ("2027-03-01 03:00:07 CET", "03-01 02:00:07"),
            ("2027-03-01 03:00 +0300", "03-01 00:00:00"),
            ("Mon 2027-03-01 03:00:07 UTC", "03-01 03:00:07"),
            ("Mon Mar  1 03:00:07 CET 2027", "03-01 02:00:07"),
            ("last friday 18:00", "03-26 17:00:00"),
            ("2h ago", "03-29 05:30:00"),
            ("90 minutes ago", "03-29 06:00:00"),
            ("-1d", "03-28 07:30:00"),
            ("now", "03-29 07:30:00"),
            ("@1806000000", "03-25 18:40:00"),
            ("1806000000.5", "03-25 18:40:00"),
        ] {
            let time = parse(text, &now()).map(|time| time.strftime("%m-%d %T").to_string());
            assert_eq!(time.as_deref(), Some(expected), "{text}");
        }
        for text in
            ["", "soon", "25:00", "0300", "3", "3/4", "03:00 PST", "feb 30", "@inf", "03:00 04:00"]
        {
            assert_eq!(parse(text, &now()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_time_of_day_is_within_the_last_day(hour in 0..24, minute in 0..60) {
            let time = parse(&format!("{hour}:{minute:02}"), &now()).unwrap();
            prop_assert!((0..=86_400).contains(&(now().timestamp().as_second() - time.as_second())));
        }

        #[test]
        fn no_text_is_a_time_without_a_digit_or_a_day(text in "[^0-9a-zA-Z]{0,20}") {
            prop_assert_eq!(parse(&text, &now()), None);
        }
    }
}
