//! A place in a job's code.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

const NAME_LIMIT: usize = 64;

/// Matches each place in a text. A name has no space and no bracket, so none can slip through.
pub const PATTERN: &str = r"[^ \n()]+ \([^ \n()]+:\d+\)";

type Parts = (Arc<str>, Arc<str>, u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Parts", into = "Parts")]
pub struct Place {
    function: Arc<str>,
    /// Its base name.
    file: Arc<str>,
    line: u32,
}

impl Place {
    pub fn new(function: &str, file: &str, line: u32) -> Self {
        Self::from((function.into(), file.into(), line))
    }

    pub fn is_in_function_of(&self, other: &Self) -> bool {
        (&self.function, &self.file) == (&other.function, &other.file)
    }
}

fn name(text: Arc<str>) -> Arc<str> {
    let is_plain = |c: char| c.is_alphanumeric() || "_.-+<>".contains(c);
    if (1..=NAME_LIMIT).contains(&text.len()) && text.chars().all(is_plain) {
        return text;
    }
    let base = text.rsplit('/').next().filter(|base| !base.is_empty()).unwrap_or("_");
    let chars = base.chars().take(NAME_LIMIT).map(|c| if is_plain(c) { c } else { '_' });
    String::from_iter(chars).into()
}

impl From<Parts> for Place {
    fn from((function, file, line): Parts) -> Self {
        Self { function: name(function), file: name(file), line }
    }
}

impl From<Place> for Parts {
    fn from(place: Place) -> Self {
        (place.function, place.file, place.line)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}:{})", self.function, self.file, self.line)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_place_keeps_other_scripts_and_loses_its_folders() {
        let place = Place::new("绘图", "/home/ann/secret project/my train.py", 88);
        assert_eq!(place.to_string(), "绘图 (my_train.py:88)");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_pattern_finds_the_whole_of_any_place(function in "(\\PC|[ ()\n/:]){0,80}", file in "(\\PC|[ ()\n/:]){0,80}", line: u32) {
            let place = Place::new(&function, &file, line);
            let text = format!("It is in {place}, twice: {place}.");
            let hidden = regex_lite::Regex::new(PATTERN).unwrap().replace_all(&text, "X");
            prop_assert_eq!(hidden, "It is in X, twice: X.");
            let stored = serde_json::to_string(&place).unwrap();
            prop_assert_eq!(serde_json::from_str::<Place>(&stored).unwrap(), place);
        }
    }
}
