//! The `[policy]` table.

use std::fmt::Write;

use toml::Value;

use crate::model::policy::{Policy, Profile, Rule};
use crate::model::setting::{Domain, SETTINGS, Setting};
use crate::model::text::list;

const LIST_LIMIT: usize = 16;

pub fn names() -> impl Iterator<Item = String> {
    let settings = SETTINGS.iter().map(|setting| setting.name);
    std::iter::once("profile").chain(settings).map(|name| format!("policy.{name}"))
}

/// `None` when `name` is no key of the table. An error says what is allowed.
pub fn apply(policy: &mut Policy, name: &str, value: &Value) -> Option<Result<(), String>> {
    if name == "profile" {
        let profile = value.as_str().and_then(Profile::from_name);
        let allowed = "\"steady\", \"strict\" or \"none\"";
        return Some(profile.map(|profile| policy.profile = profile).ok_or_else(|| allowed.into()));
    }
    let setting = Setting::named(name)?;
    let rule =
        if value.as_str() == Some("ignore") { Some(None) } else { rule(setting, value).map(Some) };
    Some(
        rule.map(|rule| drop(policy.overrides.insert(setting.name.into(), rule)))
            .ok_or_else(|| allowed(setting)),
    )
}

fn rule(setting: &Setting, value: &Value) -> Option<Rule> {
    let number = |value: &Value| {
        let Domain::Number(min, max) = setting.domain else { return None };
        u64::try_from(value.as_integer()?).ok().filter(|number| (min..=max).contains(number))
    };
    let one = |value: &Value| match setting.domain {
        Domain::Words(words) => {
            value.as_str().filter(|word| words.contains(word)).map(str::to_owned)
        }
        Domain::Number(..) => number(value).map(|number| number.to_string()),
    };
    match value {
        Value::Array(values) if (1..=LIST_LIMIT).contains(&values.len()) => {
            values.iter().map(one).collect::<Option<_>>().map(Rule::OneOf)
        }
        Value::Table(bounds) => {
            let (mut min, mut max) = (None, None);
            for (name, bound) in bounds {
                match name.as_str() {
                    "min" => min = Some(number(bound)?),
                    "max" => max = Some(number(bound)?),
                    _ => return None,
                }
            }
            let ordered = min.unwrap_or(0) <= max.unwrap_or(u64::MAX);
            (ordered && !bounds.is_empty()).then_some(Rule::Range { min, max })
        }
        single => one(single).map(|value| Rule::OneOf(vec![value])),
    }
}

fn allowed(setting: &Setting) -> String {
    match setting.domain {
        Domain::Words(words) => {
            let quoted: Vec<_> = words.iter().map(|word| format!("\"{word}\"")).collect();
            format!("{}, a list of them, or \"ignore\"", list(&quoted, "or"))
        }
        Domain::Number(min, max) => format!(
            "a whole number from {min} to {max}, a list of them, {{ min = N, max = N }} with either or both, or \"ignore\""
        ),
    }
}

/// Two settings that the policy names and that could never both hold.
pub fn clash(policy: &Policy) -> Option<[&'static str; 2]> {
    let ruled = |setting: &&Setting| policy.rule(setting).is_some();
    let with_partner = |first: &Setting| Some([first.name, first.partner().filter(ruled)?.name]);
    SETTINGS.iter().filter(ruled).find_map(with_partner)
}

pub fn print(policy: &Policy) -> String {
    // A real table would choose the policy when this text is loaded.
    let mark = if policy.chosen { "" } else { "# " };
    let mut out =
        if policy.chosen { "\n" } else { "\n# No policy is chosen, so this one is only advice.\n" }
            .to_owned();
    let _ = writeln!(out, "{mark}[policy]\n{mark}profile = \"{}\"", policy.profile);
    for setting in SETTINGS {
        let typed =
            |text: &String| text.parse().map_or_else(|_| text.as_str().into(), Value::Integer);
        let value = match policy.rule(setting) {
            Some(Rule::OneOf(values)) if values.len() == 1 => typed(&values[0]),
            Some(Rule::OneOf(values)) => Value::Array(values.iter().map(typed).collect()),
            Some(Rule::Range { min, max }) => {
                let bounds = [("min", min), ("max", max)].into_iter();
                Value::Table(
                    bounds
                        .filter_map(|(name, n)| Some((name.into(), (n? as i64).into())))
                        .collect(),
                )
            }
            None if policy.overrides.contains_key(setting.name) => "ignore".into(),
            None => continue,
        };
        // What the profile implies is shown but not set, so that a saved copy can change profile.
        let _ = match policy.overrides.contains_key(setting.name) {
            true => writeln!(out, "{} = {value}", setting.name),
            false => writeln!(out, "# {} = {value}", setting.name),
        };
    }
    out
}
