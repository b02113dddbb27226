//! Compares settings with the policy. `check`, the daemon and the enforcer all plan from here.

use crate::model::policy::{Policy, Rule};
use crate::model::setting::{
    Claim, Correction, Home, Knob, Observed, Owner, Setting, SettingStatus, THP_ENABLED,
};
use crate::model::text::clean;

/// The setting's name, with the part if there is one: "thp.enabled (hugepages-64kB)".
pub fn label(setting: &Setting, part: &str) -> String {
    if part.is_empty() {
        setting.name.into()
    } else {
        format!("{} ({})", setting.name, clean(part))
    }
}

/// What to write, or `None` when the knob complies.
fn target(setting: &Setting, rule: &Rule, knob: &Knob) -> Option<String> {
    // One form of a pair reads 0 while the other is in force, and that 0 limits nothing.
    let unset = knob.value == "0" && (knob.optional || setting.zero_means_unset());
    match rule {
        Rule::OneOf(allowed) if unset => allowed.first().cloned(),
        Rule::Range { min, max } if unset => max.or(*min).map(|bound| bound.to_string()),
        Rule::OneOf(allowed) => {
            let passive = knob.value == "inherit" || (knob.optional && knob.value == "never");
            allowed.first().filter(|_| !passive && !allowed.contains(&knob.value)).cloned()
        }
        Rule::Range { min, max } => {
            let value: u64 = knob.value.parse().ok()?;
            let wanted = value.max(min.unwrap_or(0)).min(max.unwrap_or(u64::MAX));
            (wanted != value).then(|| wanted.to_string())
        }
    }
}

/// The writes that bring one setting into line, and no others.
pub fn plan(setting: &'static Setting, rule: &Rule, knobs: &[Knob]) -> Vec<Correction> {
    let correction = |knob: &Knob| {
        Some(Correction { setting, to: target(setting, rule, knob)?, knob: knob.clone() })
    };
    knobs.iter().filter_map(correction).collect()
}

pub fn corrections(observed: &Observed, policy: &Policy) -> Vec<Correction> {
    let planned = policy.rule(observed.setting).zip(observed.knobs.as_ref().ok());
    planned.map(|(rule, knobs)| plan(observed.setting, &rule, knobs)).unwrap_or_default()
}

pub fn status_of(observed: &Observed, policy: &Policy) -> SettingStatus {
    let (setting, corrections) = (observed.setting, corrections(observed, policy));
    let describe = |knobs: &Vec<Knob>| match (&setting.home, knobs.first()) {
        (_, None) => "off".into(),
        (Home::Thp(_), Some(main)) => {
            let overriding = corrections.iter().find(|correction| {
                !correction.knob.part.is_empty() && correction.knob.value != main.value
            });
            overriding.map_or(main.value.clone(), |correction| {
                format!(
                    "{}, but {} for {}",
                    main.value, correction.knob.value, correction.knob.part
                )
            })
        }
        _ => {
            let values: std::collections::BTreeSet<_> =
                knobs.iter().map(|knob| knob.value.as_str()).collect();
            clean(&Vec::from_iter(values).join(" and "))
        }
    };
    SettingStatus {
        setting,
        value: observed.knobs.as_ref().map(describe).map_err(Clone::clone),
        wanted: policy.rule(setting).map(|rule| rule.to_string()),
        corrections,
    }
}

/// Whatever is configured to give the setting its present value. Failing that, a tuned profile
/// that could not be read.
pub fn likely_owner<'a>(claims: &'a [Claim], correction: &Correction) -> Option<&'a Owner> {
    // Claims are about the main file, and say nothing of one page size.
    if correction.setting.name == THP_ENABLED && !correction.knob.part.is_empty() {
        return None;
    }
    let gives_it = |claim: &&Claim| {
        claim.sets.as_ref().is_some_and(|(name, values)| {
            if correction.setting.partner().is_some_and(|partner| partner.name == name) {
                return correction.knob.value == "0";
            }
            // tuned writes fallbacks as `a|b`, and bounds as `>n` or `=>n`.
            name == correction.setting.name
                && values.split('|').any(|value| {
                    value.trim_start_matches(['<', '>', '=', ' ']) == correction.knob.value
                })
        })
    };
    let tunable = !matches!(correction.setting.home, Home::Swap | Home::Gpu);
    let unread = || claims.iter().find(|claim| claim.sets.is_none() && tunable);
    claims.iter().find(gives_it).or_else(unread).map(|claim| &claim.owner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_written() {
        let one_of = |values: &[&str]| Rule::OneOf(values.iter().map(|v| (*v).into()).collect());
        let (at_most, at_least) = (
            |n| Rule::Range { min: None, max: Some(n) },
            |n| Rule::Range { min: Some(n), max: None },
        );
        for (case, name, rule, value, optional, expected) in [
            (
                "any listed value complies",
                "thp.defrag",
                one_of(&["defer", "never"]),
                "never",
                false,
                None,
            ),
            (
                "the first is written",
                "thp.defrag",
                one_of(&["defer", "never"]),
                "madvise",
                false,
                Some("defer"),
            ),
            (
                "a size that inherits complies",
                "thp.enabled",
                one_of(&["never"]),
                "inherit",
                true,
                None,
            ),
            (
                "a size overrides never",
                "thp.enabled",
                one_of(&["never"]),
                "always",
                true,
                Some("never"),
            ),
            ("a small size may stay off", "thp.enabled", one_of(&["always"]), "never", true, None),
            (
                "the full size may not",
                "thp.enabled",
                one_of(&["always"]),
                "never",
                false,
                Some("always"),
            ),
            ("under a maximum", "vm.swappiness", at_most(10), "1", false, None),
            ("over a maximum", "vm.swappiness", at_most(10), "60", false, Some("10")),
            ("raised by khugepaged", "vm.min_free_kbytes", at_least(9), "90", false, None),
            ("zero bytes is no limit", "vm.dirty_bytes", at_most(9000), "0", false, Some("9000")),
            ("nor is a displaced ratio", "vm.dirty_ratio", at_most(10), "0", true, Some("10")),
            ("a ratio of zero is one", "vm.dirty_ratio", at_most(10), "0", false, None),
        ] {
            let knob = Knob { value: value.into(), optional, ..Knob::default() };
            let corrections = plan(Setting::named(name).unwrap(), &rule, &[knob]);
            assert_eq!(
                corrections.first().map(|correction| correction.to.as_str()),
                expected,
                "{case}"
            );
        }
    }
}
