//! The reference tables in `docs/` are those of the code.

use steadyd::config::{Config, KEYS};
use steadyd::render::catalogue::{CATALOGUE, Section};

use crate::support::docs::{assert_generated, table};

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
