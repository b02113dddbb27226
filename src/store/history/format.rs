//! How a row's contents are encoded: records as JSON, and figures in postcard with a checksum.

use std::borrow::Cow;

use postcard::{from_bytes, to_stdvec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::figures::{Figure, Sheet, Tally};
use crate::model::lines::Line;
use crate::model::place::Place;
use crate::model::profile::Activity;
use crate::model::stored::Selection;

/// More than any sum of seconds. A record with a larger figure is damaged.
const LARGEST: f64 = 1e20;
/// A smaller one is read as 0, since dividing by it could overflow.
const SMALLEST: f64 = 1e-20;

/// `None` for one that is damaged.
pub fn figure(stored: f64) -> Option<f64> {
    (stored.abs() < LARGEST).then_some(if stored.abs() < SMALLEST { 0.0 } else { stored })
}

/// Fields that are `null` are left out, which halves an incident.
pub fn json(record: &impl Serialize) -> String {
    fn prune(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(prune);
        }
    }
    let mut value = serde_json::to_value(record).unwrap_or_default();
    prune(&mut value);
    value.to_string()
}

/// `None` for a damaged record.
pub fn parse<T: DeserializeOwned>(record: &str) -> Option<T> {
    fn check(value: &mut Value) -> Option<()> {
        match value {
            Value::Number(number) if number.is_f64() => *value = figure(number.as_f64()?)?.into(),
            Value::Array(items) => items.iter_mut().try_for_each(check)?,
            Value::Object(fields) => fields.values_mut().try_for_each(check)?,
            _ => {}
        }
        Some(())
    }
    let mut text = Cow::Borrowed(record);
    // Checking takes longer than parsing, and few records need it.
    if may_hold_an_extreme(record) {
        let mut value = serde_json::from_str(record).ok()?;
        check(&mut value)?;
        text = value.to_string().into();
    }
    serde_json::from_slice(text.as_bytes()).ok()
}

/// A figure outside `SMALLEST..LARGEST` is written with an exponent, or with 20 digits in a row.
fn may_hold_an_extreme(record: &str) -> bool {
    let mut digits = 0;
    record.bytes().any(|byte| {
        let is_exponent = digits > 0 && byte.eq_ignore_ascii_case(&b'e');
        digits = if byte.is_ascii_digit() { digits + 1 } else { 0 };
        is_exponent || digits >= 20
    })
}

/// Postcard has no field names, so nothing in these three may change without a new version.
#[derive(Serialize, Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    workloads: Vec<&'a str>,
    sheets: Vec<RowSheet<'a>>,
}

#[derive(Serialize, Deserialize)]
struct RowSheet<'a> {
    /// Seconds after the row's `first`.
    end: f32,
    seconds: f32,
    unwatched: f32,
    #[serde(borrow)]
    tallies: Vec<RowTally<'a>>,
}

#[derive(Serialize, Deserialize)]
struct RowTally<'a> {
    /// Its place in the row's list. `None` for the node.
    workload: Option<u32>,
    pid: u32,
    amounts: Vec<(u8, Figure, f32)>,
    #[serde(borrow)]
    lines: Vec<(&'a str, Option<Place>, f32)>,
}

fn row_tally<'a>(workload: Option<u32>, pid: u32, tally: &Tally) -> RowTally<'a> {
    let name = |line: &Line| Activity::all_named().find(|(it, _)| *it == line.activity);
    let lines = tally.lines.each.iter().map(|(line, seconds)| {
        (name(line).map_or("", |(_, name)| name), line.place.clone(), *seconds as f32)
    });
    let amounts = tally.amounts.iter().map(|(gpu, figure, amount)| (*gpu, *figure, *amount as f32));
    RowTally { workload, pid, amounts: amounts.collect(), lines: lines.collect() }
}

/// Each sheet comes with its end, in seconds after the row's `first`.
pub fn encode<'a>(sheets: impl Iterator<Item = (f64, &'a Sheet)>) -> Vec<u8> {
    let mut row = Row { workloads: Vec::new(), sheets: Vec::new() };
    for (end, sheet) in sheets {
        let mut tallies = vec![row_tally(None, 0, &sheet.node)];
        for (id, ranks) in &sheet.workloads {
            let known = row.workloads.iter().position(|known| *known == &**id);
            let at = known.unwrap_or(row.workloads.len()) as u32;
            row.workloads.extend(known.is_none().then_some(&**id));
            tallies.extend(ranks.0.iter().map(|(pid, tally)| row_tally(Some(at), *pid, tally)));
        }
        let [end, seconds, unwatched] = [end, sheet.seconds, sheet.unwatched].map(|it| it as f32);
        row.sheets.push(RowSheet { end, seconds, unwatched, tallies });
    }
    // Plain data into a vector cannot fail.
    let mut bytes = to_stdvec(&row).unwrap_or_default();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// `None` for a damaged row. SQLite has no checksums of its own.
pub fn decode(bytes: &[u8], only: &Selection) -> Option<Vec<(f64, Sheet)>> {
    let (bytes, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(bytes).to_le_bytes() == *checksum).then_some(())?;
    let row: Row<'_> = from_bytes(bytes).ok()?;
    let figure = |amount: f32| figure(amount.into());
    let sheet = |stored: RowSheet<'_>| {
        let (seconds, unwatched) = (figure(stored.seconds)?, figure(stored.unwatched)?);
        let mut sheet = Sheet { seconds, unwatched, ..Sheet::default() };
        for RowTally { workload, pid, amounts, lines } in stored.tallies {
            let id = match workload {
                Some(at) => Some(*row.workloads.get(at as usize)?),
                None => None,
            };
            if !only.has(id, pid) {
                continue;
            }
            let tally = match id {
                Some(id) => sheet.workloads.entry(id.into()).or_default().of(pid),
                None => &mut sheet.node,
            };
            let amounts = amounts.into_iter().map(|it| Some((it.0, it.1, figure(it.2)?)));
            tally.amounts = amounts.collect::<Option<_>>()?;
            for (name, place, seconds) in lines {
                let known = Activity::all_named().find(|(_, known)| *known == name);
                let activity = known.map_or(Activity::Other, |(activity, _)| activity);
                tally.lines.add(&Line { activity, place }, figure(seconds)?);
            }
        }
        Some((figure(stored.end)?, sheet))
    };
    row.sheets.into_iter().map(sheet).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sheets() -> impl Strategy<Value = Vec<(f64, Sheet)>> {
        let amount = (0..8_u8, 0..320_u16, 0..4000_u16);
        let tally = ("[a-c训]{0,2}", 0..3_u32, prop::collection::vec(amount, 0..6), 0..90_u32);
        let sheet = (0..60_u8, prop::collection::vec(tally, 0..5)).prop_map(|(end, tallies)| {
            let mut sheet = Sheet { seconds: 1.0, unwatched: 0.25, ..Sheet::default() };
            for (id, pid, amounts, line) in tallies {
                let tally = sheet.workloads.entry(id.into()).or_default().of(pid);
                for (gpu, code, eighths) in amounts {
                    let figure = Figure::try_from(code).unwrap_or(Figure::Busy);
                    tally.add((gpu, figure, f64::from(eighths) / 8.0));
                }
                let place = Some(Place::new("draw", "train.py", line));
                let activity = [Activity::HostCode, Activity::StartUp][line as usize % 2];
                tally.lines.add(&Line { activity, place }, 0.5);
            }
            (f64::from(end), sheet)
        });
        prop::collection::vec(sheet, 0..4)
    }

    fn encoded(sheets: &[(f64, Sheet)]) -> Vec<u8> {
        encode(sheets.iter().map(|(end, sheet)| (*end, sheet)))
    }

    #[test]
    fn a_record_has_no_figure_that_could_become_infinite() {
        let read = parse::<std::collections::BTreeMap<u32, (u64, f64)>>;
        for (case, figure, expected) in [
            ("an ordinary one", "-0.25", Some(-0.25)),
            ("too large", "-1e308", None),
            ("too large, with no exponent", "100000000000000000000000", None),
            ("too small to divide by", "1e-320", Some(0.0)),
            ("too small, with no exponent", "0.000000000000000000000001", Some(0.0)),
        ] {
            for count in [1, u64::MAX] {
                let record = read(&format!(r#"{{"7":[{count},{figure}]}}"#));
                assert_eq!(record.map(|it| it[&7]), expected.map(|it| (count, it)), "{case}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn figures_come_back_as_they_went_in(sheets in sheets()) {
            prop_assert_eq!(decode(&encoded(&sheets), &Selection::default()), Some(sheets));
        }

        #[test]
        fn a_changed_or_cut_row_is_refused(sheets in sheets(), at: prop::sample::Index, flip in 1..=255_u8) {
            let mut bytes = encoded(&sheets);
            let at = at.index(bytes.len());
            prop_assert_eq!(decode(&bytes[..at], &Selection::default()), None);
            bytes[at] ^= flip;
            prop_assert_eq!(decode(&bytes, &Selection::default()), None);
        }
    }
}
