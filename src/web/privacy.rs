//! Keeps the places in a job's code from callers who may not see them.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::model::place::PATTERN;

const HIDDEN: &str = "[a hidden line]";

static PLACE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a valid pattern"));

/// On a request: its caller may see them.
#[derive(Clone, Copy)]
pub struct Trusted;

/// In every string, so that no new field can give one away.
pub fn hide_places(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(" (") => {
            *text = PLACE.replace_all(text, HIDDEN).into()
        }
        Value::Array(items) => items.iter_mut().for_each(hide_places),
        Value::Object(fields) => fields.values_mut().for_each(hide_places),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_places_are_hidden() {
        let said = |place: &str| json!({"fix": [format!("First.\nDo {place} less often")], "who": "rank 1 (pid 7, GPU 1) on /data (nfs4)"});
        let mut answer = said("draw (train.py:88)");
        hide_places(&mut answer);
        assert_eq!(answer, said(HIDDEN));
    }
}
