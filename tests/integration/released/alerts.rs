//! The names of the alerts and recording rules, which routes, silences and dashboards refer to.

use serde_json::Value;

use super::pins::{Facts, assert_kept};
use crate::support::{files_below, in_repository};

#[test]
fn every_alert_and_recording_rule_keeps_its_name() {
    let (dir, mut facts) = (in_repository("alerts"), Facts::new());
    // The folders below hold examples and tests, which are not installed as rules.
    for file in files_below(&dir, "yml").iter().filter(|file| file.iter().count() == 1) {
        let text = std::fs::read_to_string(dir.join(file)).unwrap();
        let rules: Value = serde_norway::from_str(&text).unwrap();
        let groups = rules["groups"].as_array().unwrap();
        for rule in groups.iter().flat_map(|group| group["rules"].as_array().unwrap()) {
            let named = |kind| Some(format!("{kind} {}", rule[kind].as_str()?));
            facts.extend(["alert", "record"].into_iter().filter_map(named));
        }
    }
    assert_kept("alerts.txt", &facts);
}
