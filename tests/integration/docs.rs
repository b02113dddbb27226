//! The tables and examples in the docs, and the dashboards' colours, are those of the code.

use steadyd::config::{Config, KEYS};
use steadyd::explain::table::{Row, rows};
use steadyd::model::explanation::FailureKind;
use steadyd::model::finding::Kind;
use steadyd::model::policy::Profile;
use steadyd::model::setting::{Domain, SETTINGS, Setting};
use steadyd::render::catalogue::{CATALOGUE, Section};

use crate::support::docs::{assert_file, assert_generated, table};
use crate::support::in_repository;
use steadyd::model::cause::{BUSY_COLOUR, Cause};

fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

#[test]
fn the_metrics_page_lists_the_catalogue() {
    let section = |section: &Section| {
        let rows = section.metrics.iter().map(|metric| {
            let (heading, labels) = (&metric.heading, metric.labels.iter().map(code));
            let labels = labels.collect::<Vec<_>>().join(", ");
            [code(&heading.name), heading.kind().into(), labels, heading.help.into()]
        });
        format!("## {}\n\n{}\n", section.title, table(["Name", "Type", "Labels", "Meaning"], rows))
    };
    let sections: String = CATALOGUE.iter().map(section).collect();
    assert_generated("docs/metrics.md", "metrics", &sections);
}

#[test]
fn the_configuration_page_lists_every_key() {
    let defaults = Config::default();
    let rows = KEYS.iter().map(|key| {
        [code(key.name), code((key.get)(&defaults)), key.allowed.into(), key.meaning.into()]
    });
    let keys = table(["Key", "Default", "Allowed", "Meaning"], rows);
    assert_generated("docs/configuration.md", "keys", &keys);
}

#[test]
fn the_findings_page_lists_every_kind() {
    let rows = Kind::all().map(|kind| {
        let (severity, when) = kind.description();
        [format!("`{kind}`"), severity.into(), when.into()]
    });
    assert_generated(
        "docs/findings.md",
        "findings",
        &table(["Id", "Severity", "Raised when"], rows),
    );
}

#[test]
fn the_examples_of_explain_are_what_it_prints() {
    for (name, shown) in [("hang.log", "hang.log"), ("torchrun.log", "train.log")] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_steadyd"));
        let output =
            command.arg("explain").arg(in_repository("tests/fixtures/logs").join(name)).output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        let example = format!("```text\n$ steadyd explain {shown}\n{printed}```");
        assert_generated("docs/explain.md", name, &example);
    }
}

#[test]
fn the_readme_quotes_the_start_of_what_why_prints() {
    let recording = "tests/fixtures/recordings/simulated-slow-mount.rec";
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_steadyd"));
    let output = command.args(["why", "--from"]).arg(in_repository(recording)).env_clear().output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    // The headline, the bars and "Fix first".
    let start = Vec::from_iter(printed.split("\n\n").take(3)).join("\n\n");
    let example = format!("```text\n$ steadyd why --from {recording}\n{start}\n```");
    assert_generated("README.md", "answer", &example);
}

#[test]
fn the_failures_page_lists_every_row() {
    let entry = |row: &Row| {
        let whose = row.kind.map(|_| format!(" Owner: `{}`.", row.owner)).unwrap_or_default();
        let fix = row.fix.replace("{node}", "the node").replace("{time}", "TIME");
        let next = String::from_iter(fix.lines().map(|step| format!("> {step}\n\n")));
        let patterns = match row.patterns {
            [] => "It is found by the daemon's own patterns for the kernel's log.".into(),
            patterns => format!("```text\n{}\n```", patterns.join("\n")),
        };
        format!(
            "### `{}`\n\n**{}.** {}{whose}\n\n{next}{patterns}\n\n",
            row.id, row.summary, row.meaning
        )
    };
    let section = |kind: Option<FailureKind>| {
        let title = kind.map_or("Notes".into(), |kind| format!("Kind `{kind}`"));
        format!(
            "## {title}\n\n{}",
            String::from_iter(rows().filter(|row| row.kind == kind).map(entry))
        )
    };
    let kinds = FailureKind::ALL.iter().copied().map(Some).chain([None]);
    assert_generated("docs/failures.md", "failures", &String::from_iter(kinds.map(section)));
}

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

#[test]
fn the_dashboards_have_the_colours_of_the_causes() {
    let causes = Cause::all().map(|cause| (cause.name(), cause.row().colour));
    let rows: Vec<_> = (causes.chain([("busy", BUSY_COLOUR)]))
        .map(|(name, colour)| format!("  \"{name}\": \"{colour}\""))
        .collect();
    assert_file("dashboards/boards/colours.json", &format!("{{\n{}\n}}\n", rows.join(",\n")));
}
