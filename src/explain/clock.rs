//! The time on a line, in the ways that launchers, loggers and the kernel print it.

use jiff::civil::DateTime;

use super::digits::leading_digits;

/// For a line that gives none. It is a leap year, so that every day exists.
const NO_YEAR: i16 = 2000;
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogTime {
    civil: DateTime,
    /// Minutes east of UTC, where the line says.
    offset: Option<i16>,
}

impl LogTime {
    /// The first date and time of day in the text.
    pub fn find(text: &str) -> Option<Self> {
        let mut colons = memchr::memchr_iter(b':', text.as_bytes());
        colons.find_map(|colon| Self::around(text, colon.checked_sub(2)?))
    }

    fn around(text: &str, start: usize) -> Option<Self> {
        let (time, after) = text[start..].split_at_checked(8)?;
        let [hour, minute, second] = numbers(time, ':')?.map(|number| number as i8);
        let fraction = after.strip_prefix(['.', ',']).map_or("", leading_digits);
        let nanosecond = fraction
            .bytes()
            .chain([b'0'; 9])
            .take(9)
            .fold(0, |sum, digit| 10 * sum + i32::from(digit - b'0'));
        let after = &after[fraction.len() + usize::from(!fraction.is_empty())..];
        let (year, month, day) = date(text[..start].strip_suffix([' ', 'T', '_'])?, after)?;
        let civil = DateTime::new(year, month as i8, day as i8, hour, minute, second, nanosecond);
        Some(Self { civil: civil.ok()?, offset: offset(after) })
    }

    /// `None` if only one of them names its zone.
    pub fn seconds_after(self, earlier: Self) -> Option<f64> {
        let zones = match (self.offset, earlier.offset) {
            (Some(mine), Some(theirs)) => f64::from(mine - theirs) * 60.0,
            (None, None) => 0.0,
            _ => return None,
        };
        Some(self.on_the_face_after(earlier)? - zones)
    }

    /// As if both were in one zone.
    pub fn on_the_face_after(self, earlier: Self) -> Option<f64> {
        let year = self.civil.year().max(earlier.civil.year());
        let dated = |time: Self| match time.civil.year() {
            NO_YEAR => time.civil.with().year(year).build().ok(),
            _ => Some(time.civil),
        };
        Some(dated(self)?.duration_since(dated(earlier)?).as_secs_f64())
    }
}

/// As `--until` takes it.
impl std::fmt::Display for LogTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let format = if self.civil.year() == NO_YEAR { "%b %-d %T" } else { "%F %T" };
        write!(f, "{}", self.civil.strftime(format))?;
        self.offset.map_or(Ok(()), |minutes| {
            let sign = if minutes < 0 { '-' } else { '+' };
            write!(f, " {sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
        })
    }
}

/// The date that `before` ends in. Only `dmesg -T` puts the year `after` the time.
fn date(before: &str, after: &str) -> Option<(i16, i16, i16)> {
    let (rest, word) =
        before.rsplit_once([' ', '[', ']', '(', '"', '=', '|']).unwrap_or(("", before));
    if let Some([year, month, day]) = numbers(word, '-').or_else(|| numbers(word, '/')) {
        // Hugging Face's scripts print 01/31/2027.
        return Some(if day > 1000 { (day, year, month) } else { (year, month, day) })
            .filter(|(year, ..)| *year > 1000);
    }
    if let Some([month, day]) = numbers(word, '-') {
        return Some((NO_YEAR, month, day));
    }
    if let Some(glog) = word.strip_prefix(['I', 'W', 'E', 'F']) {
        let [date] = numbers(glog, ' ')?;
        return Some((NO_YEAR, date / 100, date % 100));
    }
    let month = (1..).zip(MONTHS).find(|(_, name)| rest.trim_end().ends_with(name))?.0;
    let year = after.strip_prefix(' ').and_then(|it| it.get(..5)?.strip_suffix(']')?.parse().ok());
    Some((year.unwrap_or(NO_YEAR), month, numbers::<1>(word, ' ')?[0]))
}

fn offset(text: &str) -> Option<i16> {
    let sign = match text.bytes().next()? {
        b'Z' => return Some(0),
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let digits = text[1..].get(..5).unwrap_or(&text[1..]).replace(':', "");
    let [both] = numbers(leading_digits(&digits).get(..4)?, ' ')?;
    Some(sign * (both / 100 * 60 + both % 100))
}

fn numbers<const COUNT: usize>(text: &str, separator: char) -> Option<[i16; COUNT]> {
    let (mut parts, mut numbers) = (text.split(separator), [0; COUNT]);
    for number in &mut numbers {
        *number = parts.next().filter(|part| leading_digits(part) == *part)?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_programs_time_is_read() {
        for (line, expected) in [
            ("CANCELLED AT 2026-04-20T09:09:37 DUE TO", "2026-04-20 09:09:37"),
            ("[2026-04-14 13:11:27,879] [INFO]", "2026-04-14 13:11:27"),
            ("time      : 2027-01-02_05:47:25", "2027-01-02 05:47:25"),
            ("2026-11-14T08:52:38.3746210Z FAILED", "2026-11-14 08:52:38 +00:00"),
            ("2026-11-14T08:52:38-0330 node7 kernel:", "2026-11-14 08:52:38 -03:30"),
            ("01/31/2027 08:52:38 - INFO", "2027-01-31 08:52:38"),
            ("E0102 05:47:25.228000 11059 api.py:1002]", "Jan 2 05:47:25"),
            ("[rank3]:[E1122 05:47:25.228000123 ProcessGroupNCCL.cpp:1]", "Nov 22 05:47:25"),
            ("ERROR 03-16 06:12:38 [core.py:712]", "Mar 16 06:12:38"),
            ("Feb 29 05:47:01 node7 kernel:", "Feb 29 05:47:01"),
            ("[Sat Jan  2 05:47:01 2027] NVRM", "2027-01-02 05:47:01"),
            (" 9%| 28/296 [10:29:55<14:48:08, 1.5it/s]", ""),
            ("2026-13-40 05:47:01", ""),
        ] {
            assert_eq!(LogTime::find(line).map_or(String::new(), |it| it.to_string()), expected);
        }
    }

    #[test]
    fn times_compare_across_formats_and_zones_but_not_with_an_unknown_zone() {
        let after = |later, earlier| LogTime::find(later)?.seconds_after(LogTime::find(earlier)?);
        assert_eq!(after("E0102 05:47:25.5", "2027-01-02 05:47:20"), Some(5.5));
        assert_eq!(after("2027-01-02T07:00:00+02:00", "2027-01-02T04:59:00Z"), Some(60.0));
        assert_eq!(after("2027-01-02T07:00:00Z", "2027-01-02 04:59:00"), None);
    }
}
