//! JSON as facts: `.gpus[].index integer`, `.gpus[].up boolean or null`, `.sources[].state = ok`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pins::Facts;

/// The ends of the paths whose values come from a fixed list.
const ENUMERATED: &[&str] = &[
    ".kind",
    ".outcome",
    ".profile",
    ".severity",
    ".source",
    ".state",
    ".verdict",
    "findings[].id",
    "settings[].name",
    "sources[].name",
];

fn walk<'a>(path: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|it| walk(format!("{path}[]"), it, found)),
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| walk(format!("{path}.{key}"), it, found))
        }
        _ => {}
    }
    found.push((path, value));
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// What holds for all of `documents`. A field that is never null gives both forms of its fact.
pub fn shape(documents: &[Value]) -> Facts {
    let (mut found, mut facts) = (Vec::new(), Facts::new());
    documents.iter().for_each(|document| walk(String::new(), document, &mut found));
    let mut types = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, value) in found.iter().filter(|(path, _)| !path.is_empty()) {
        types.entry(path).or_default().insert(type_of(value));
        if let Some(word) = value.as_str()
            && ENUMERATED.iter().any(|end| path.ends_with(end))
        {
            facts.insert(format!("{path} = {word}"));
        }
    }
    for (path, mut types) in types {
        let was_null = types.remove("null");
        let types = Vec::from_iter(types).join(" or ");
        facts.insert(format!("{path} {types} or null"));
        facts.extend((!was_null).then(|| format!("{path} {types}")));
    }
    facts
}

#[test]
fn a_fact_survives_an_addition_but_no_removal_or_change_of_type() {
    for (case, items, never_null, maybe_null) in [
        ("the same", json!([{"b": 1}]), true, true),
        ("a new field", json!([{"b": 1, "c": 2}]), true, true),
        ("sometimes null", json!([{"b": 1}, {"b": null}]), false, true),
        ("always null", json!([{"b": null}]), false, false),
        ("renamed", json!([{"c": 1}]), false, false),
        ("a float", json!([{"b": 1.0}]), false, false),
        ("sometimes text", json!([{"b": 1}, {"b": "1"}]), false, false),
        ("no longer a list", json!({"b": 1}), false, false),
    ] {
        let facts = shape(&[json!({"a": items})]);
        assert_eq!(facts.contains(".a[].b integer"), never_null, "{case}");
        assert_eq!(facts.contains(".a[].b integer or null"), maybe_null, "{case}");
    }
}
