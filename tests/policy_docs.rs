//! The table of settings in `docs/policy.md` is that of the code.

#![allow(clippy::unwrap_used)]

#[path = "daemon/support/docs.rs"]
mod generated;

fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

// `cargo test docs::` finds every generated page by this name.
mod docs {
    use steadyd::model::policy::Profile;
    use steadyd::model::setting::{Domain, SETTINGS, Setting};

    use super::generated::{assert_generated, table};

    #[test]
    fn the_policy_page_lists_every_setting() {
        let name = |setting: &Setting| format!("`{}`", setting.name);
        let profiles = SETTINGS.iter().filter_map(|setting| {
            let rules = [Profile::Steady, Profile::Strict].map(|profile| profile.rule(setting));
            let [steady, strict] = rules.map(|rule| rule.map_or(String::new(), |r| r.to_string()));
            (!steady.is_empty() || !strict.is_empty()).then(|| [name(setting), steady, strict])
        });
        let profiles = table(["Setting", "`steady`", "`strict`"], profiles);
        assert_generated("docs/policy.md", "profiles", &profiles);

        let settings = SETTINGS.iter().map(|setting| {
            let values = match setting.domain {
                Domain::Words(words) => words.join(", "),
                Domain::Number(min, max) if max >= i32::MAX as u64 => format!("{min} or more"),
                Domain::Number(min, max) => format!("{min} to {max}"),
            };
            [name(setting), values, setting.why.into(), setting.cost.into()]
        });
        let settings = table(["Setting", "Values", "Why it matters", "What it costs"], settings);
        assert_generated("docs/policy.md", "settings", &settings);
    }
}
