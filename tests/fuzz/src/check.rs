//! What must hold of anything that steadyd shows, whatever it has read.

use std::collections::HashSet;

use serde_json::Value;
use steadyd::model::answer::Answer;
use steadyd::model::text::LABEL_LIMIT;
use steadyd::render;
use steadyd::render::terminal::{self, Style};

pub const PLAIN: Style = Style { colour: false, width: 80 };

/// Nothing in it can steer a terminal, or start or reorder a line.
#[track_caller]
pub fn line(text: &str) {
    let steers = |c: char| c.is_control() || matches!(c as u32, 0x2028..=0x202e | 0x2066..=0x2069);
    assert!(!text.contains(steers), "unclean text: {text:?}");
}

#[track_caller]
pub fn lines(text: &str) {
    text.split('\n').for_each(line);
}

#[track_caller]
pub fn label(text: &str) {
    line(text);
    assert!(text.chars().count() <= LABEL_LIMIT, "too long for a label: {text:?}");
}

pub fn json(value: &Value) {
    match value {
        Value::String(text) => lines(text),
        Value::Array(items) => items.iter().for_each(json),
        Value::Object(fields) => fields.values().for_each(json),
        _ => {}
    }
}

/// For text that is made of no input that could hold these words.
#[track_caller]
pub fn page(text: &str) {
    if crate::is_replay() {
        eprintln!("{text}");
    }
    lines(text);
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
    assert!(!words.any(|word| word == "NaN" || word == "inf"), "no number: {text}");
}

/// In both of the forms that `steadyd why` prints.
pub fn answer(why: &Answer) {
    page(&terminal::why::answer(why, PLAIN));
    json(&render::json::cleaned(&render::json::answer(why)));
    // JSON has no NaN or infinity, so one would fail here.
    serde_json::from_value::<Answer>(serde_json::json!(why)).unwrap();
}

/// Prometheus refuses a series that comes twice.
pub fn exposition(text: &str) {
    let mut seen = HashSet::new();
    for sample in text.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = sample.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        line(labels);
        assert!(seen.insert(series), "twice: {series}");
        let allowed = match name {
            "steadyd_step_slowdown_ratio" => 0.0..=f64::MAX,
            _ if name.ends_with("_ratio") => 0.0..=1.0,
            _ if name.ends_with("_timestamp_seconds") => f64::MIN..=f64::MAX,
            _ => 0.0..=f64::MAX,
        };
        assert!(allowed.contains(&value.parse().unwrap()), "out of range: {sample}");
    }
}
