//! The names, types and labels of the metrics, and the label values that come from a fixed list.

use super::busy::Busy;
use super::pins::{Facts, assert_kept};
use crate::support::{Metrics, in_repository};

const ENUMERATED: &[&str] = &[
    "call",
    "cause",
    "class",
    "clock",
    "direction",
    "kind",
    "mode",
    "profile",
    "resource",
    "result",
    "scanner",
    "scope",
    "severity",
    "source",
    "state",
    "unit",
];

#[test]
fn a_scrape_keeps_each_metrics_type_labels_and_words() {
    let scrape = Busy::start().daemon.get("/metrics");
    let types = scrape.text().lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let mut facts = Facts::from_iter(types.map(String::from));
    for series in Metrics::parse(scrape.text()).0 {
        let name = &series.name;
        for (label, value) in &series.labels {
            facts.insert(format!("{name} label {label}"));
            // Any other reason is a sentence.
            let is_throttle = label == "reason" && name == "steadyd_gpu_throttle_seconds_total";
            if is_throttle || ENUMERATED.contains(&label.as_str()) {
                facts.insert(format!("{name} label {label} = {value}"));
            }
        }
    }
    assert_kept("metrics.txt", &facts);
}

/// These need eBPF, or a minute of steps. Another test holds the page to the code.
#[test]
fn the_metrics_that_no_quick_scrape_shows_stay_in_the_reference() {
    let page = std::fs::read_to_string(in_repository("docs/metrics.md")).unwrap().replace('`', "");
    let mut facts = Facts::new();
    for row in page.lines() {
        if let ["", name, kind, labels, ..] = Vec::from_iter(row.split('|').map(str::trim))[..] {
            facts.insert(format!("{name} {kind}"));
            facts
                .extend(labels.split_terminator(", ").map(|label| format!("{name} label {label}")));
        }
    }
    assert_kept("metrics-unscraped.txt", &facts);
}
