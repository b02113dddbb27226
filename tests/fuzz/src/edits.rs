//! For JSON that is too long to mutate as text: the input is a list of edits to a sound original.
//!
//! Its first byte chooses the original. Each edit then chooses a field, such as `.frame.at.wall`,
//! a run of the places that have it, and a value of the same type, so that most results still parse.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::{Value, json};

const EDIT_BYTES: usize = 6;
const MOST_EDITS: usize = 6;
const MOST_EXAMPLES: usize = 24;
const MOST_ADDED_BYTES: usize = 1 << 20;

#[rustfmt::skip]
const INTEGERS: &[&str] = &[
    "0", "1", "2", "63", "255", "256", "65535", "2147483647", "4294967295", "9223372036854775807",
    "18446744073709551615", "-1", "-9223372036854775808",
];
#[rustfmt::skip]
const FRACTIONS: &[&str] = &[
    "0", "1e-320", "1e-44", "1e-9", "0.003", "0.5", "1", "-0.5", "77", "9e8", "9e9", "9e11", "1.8e19",
    "-1.8e19", "3e38", "1e308", "-1e308",
];

/// Every other turn, all the edits are drawn afresh. libFuzzer would change about one of them, and
/// an execution is too slow for that.
pub fn draw(data: &mut [u8], _: usize, seed: u32) -> Option<usize> {
    let size = 1 + EDIT_BYTES * (1 + seed as usize / 2 % MOST_EDITS);
    let mut hasher = DefaultHasher::new();
    for byte in data.get_mut(..size).filter(|_| seed.is_multiple_of(2))? {
        seed.hash(&mut hasher);
        *byte = hasher.finish() as u8;
    }
    Some(size)
}

#[derive(Default)]
struct Original {
    /// One document a line.
    text: String,
    places: BTreeMap<String, Vec<Range<usize>>>,
}

impl Original {
    fn write(&mut self, field: &str, value: &Value) {
        let start = self.text.len();
        match value {
            Value::Array(items) => {
                self.text.push('[');
                for (at, item) in items.iter().enumerate() {
                    self.text.extend((at > 0).then_some(','));
                    // The items of a tuple differ in type.
                    let is_tuple = items.len() <= 16
                        && !items.iter().all(|it| it.is_array() || it.is_object());
                    self.write(&format!("{field}[{}]", if is_tuple { at } else { 0 }), item);
                }
                self.text.push(']');
            }
            Value::Object(fields) => {
                self.text.push('{');
                for (at, (name, item)) in fields.iter().enumerate() {
                    self.text.extend((at > 0).then_some(','));
                    self.text += &format!("{}:", json!(name));
                    self.write(&format!("{field}.{name}"), item);
                }
                self.text.push('}');
            }
            _ => self.text += &value.to_string(),
        }
        self.places.entry(field.into()).or_default().push(start..self.text.len());
    }
}

pub struct Originals {
    all: Vec<Original>,
    /// By field: values that it has in any of them.
    examples: BTreeMap<String, Vec<String>>,
}

impl Originals {
    pub fn new(all: impl IntoIterator<Item = Vec<Value>>) -> Self {
        let mut originals = Self { all: Vec::new(), examples: BTreeMap::new() };
        for lines in all {
            let mut original = Original::default();
            for line in &lines {
                original.write("", line);
                original.text.push('\n');
            }
            for (field, places) in &original.places {
                let known = originals.examples.entry(field.clone()).or_default();
                // A few from each, so that the first original does not take all the room.
                for place in places.iter().rev().step_by(places.len().div_ceil(4)) {
                    let value = original.text[place.clone()].to_owned();
                    if known.len() < MOST_EXAMPLES && !known.contains(&value) {
                        known.push(value);
                    }
                }
            }
            originals.all.push(original);
        }
        originals
    }

    /// Each original as it is, and with a few edits.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let edited = |at: u8| (0..3 * EDIT_BYTES as u8).map(move |it| it.wrapping_mul(89) ^ at);
        let both = |at: u8| [vec![at], [at].into_iter().chain(edited(at)).collect()];
        (0..self.all.len() as u8).flat_map(both).collect()
    }

    pub fn edit(&self, input: &[u8]) -> String {
        let (which, edits) = input.split_first().unwrap_or((&0, &[]));
        let Original { text, places } = &self.all[usize::from(*which) % self.all.len()];
        let (mut changes, mut added) = (Vec::new(), 0);
        for edit in edits.as_chunks::<EDIT_BYTES>().0.iter().take(MOST_EDITS) {
            let [high, low, first, count, kind, choice] = edit.map(usize::from);
            let (field, places) = places.iter().nth((high << 8 | low) % places.len()).unwrap();
            let (first, count, step) = match count % 4 {
                0 => (0, usize::MAX, 1),
                1 => (first % places.len(), usize::MAX, 1),
                2 => (first % places.len(), 1, 1),
                _ => (first % places.len(), usize::MAX, 2),
            };
            for place in places[first..].iter().step_by(step).take(count) {
                let value = self.value(field, &text[place.clone()], kind, choice);
                added += value.len();
                if added > MOST_ADDED_BYTES {
                    break;
                }
                if *place == places[first] && crate::is_replay() {
                    eprintln!("{field} from place {first} of {}: {value:.200}", places.len());
                }
                changes.push((place, value));
            }
        }
        changes.sort_by_key(|(place, _)| place.start);
        let (mut edited, mut done) = (String::new(), 0);
        for (place, value) in changes {
            if let Some(between) = text.get(done..place.start) {
                edited.extend([between, &value]);
                done = place.end;
            }
        }
        edited + &text[done..]
    }

    fn value(&self, field: &str, old: &str, kind: usize, choice: usize) -> String {
        let among = |all: &[&str]| all[choice % all.len()].to_owned();
        let inside = old.get(1..old.len() - 1).unwrap_or_default();
        match (old.as_bytes()[0], kind % 8) {
            (b'{' | b'[', 4..) => {
                let mut value = serde_json::from_str(old).unwrap();
                // An integer that is large already has a type that is wide enough.
                let least = [1, 1 << 16, 1 << 32].get(kind / 8 % 6).copied();
                let new = among(if least.is_some() { INTEGERS } else { FRACTIONS });
                set_numbers(&mut value, least, &serde_json::from_str(&new).unwrap());
                value.to_string()
            }
            (b'{', _) | (_, 0) => self.examples[field][choice % self.examples[field].len()].clone(),
            (b'n', _) => among(if kind < 128 { INTEGERS } else { FRACTIONS }),
            (_, 1) if choice < 64 => "null".into(),
            (b't' | b'f', _) => (old == "false").to_string(),
            (b'[', _) => format!("[{}]", vec![inside; [0, 0, 2, 3, 40][choice % 5]].join(",")),
            (b'"', _) => {
                let long = "训 ".repeat(400);
                let texts =
                    ["", " ", "\x1b[2J\u{9b}\u{202e}", "a\nb", "/", "é", "99999999999", &long];
                json!(among(&texts)).to_string()
            }
            _ if old.contains(['.', 'e']) => among(FRACTIONS),
            _ => among(INTEGERS),
        }
    }
}

/// Changes all the integers from `least` up, or with none, all the fractions.
fn set_numbers(value: &mut Value, least: Option<u64>, new: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| set_numbers(it, least, new)),
        Value::Object(fields) => fields.values_mut().for_each(|it| set_numbers(it, least, new)),
        _ if least.map_or(value.is_f64(), |least| value.as_u64() >= Some(least)) => {
            *value = new.clone()
        }
        _ => {}
    }
}

/// Whether it only chooses an original, which must then be accepted.
pub fn is_sound(input: &[u8]) -> bool {
    input.len() <= EDIT_BYTES
}
