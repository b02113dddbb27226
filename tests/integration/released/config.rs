//! The config keys, their values and their variables. `findings.mute` pins the ids of the findings.

use serde_json::Value;

use super::pins::{assert_kept, released};
use super::shape::shape;
use crate::support::Node;

const MAIN: &str = "etc/steadyd/steadyd.toml";

/// With no file and no variable, either of which would hide a key. No daemon runs here.
fn node() -> Node {
    let node = Node::new("6.12-idle");
    std::fs::remove_dir_all(node.path("etc/steadyd")).unwrap();
    node
}

fn parse(toml: &str) -> Value {
    toml::from_str(toml).unwrap()
}

#[track_caller]
fn printed(node: &Node, variables: &[(String, String)]) -> Value {
    let output = node.command(&["config", "print"]).envs(variables.to_vec()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    parse(std::str::from_utf8(&output.stdout).unwrap())
}

/// Each dotted key below `table`, with its value. A range such as `{ max = 5 }` is one value.
fn keys(table: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (name, value) in table.as_object().unwrap() {
        if value.as_object().is_some_and(|it| it.keys().any(|key| key != "min" && key != "max")) {
            found.extend(keys(value).into_iter().map(|(key, it)| (format!("{name}.{key}"), it)));
        } else {
            found.push((name.clone(), value));
        }
    }
    found
}

fn variable((key, value): &(String, &Value)) -> (String, String) {
    let text = match value {
        Value::String(bare) => bare.clone(),
        other => toml::Value::try_from(other).unwrap().to_string(),
    };
    (format!("STEADYD_{}", key.to_uppercase().replace('.', "__")), text)
}

#[track_caller]
fn assert_holds_the_released_config(config: &Value) {
    for (key, value) in keys(&parse(&released("config.toml"))) {
        assert_eq!(key.split('.').fold(config, |table, name| &table[name]), value, "{key}");
    }
}

#[test]
fn the_default_config_keeps_its_keys_and_their_types() {
    assert_kept("config-keys.txt", &shape(&[printed(&node(), &[])]));
}

#[test]
fn a_config_that_the_release_printed_is_read_whole() {
    for file in [MAIN, "etc/steadyd/conf.d/50-site.toml"] {
        let node = node();
        node.write(file, released("config.toml"));
        assert_holds_the_released_config(&printed(&node, &[]));
    }
}

#[test]
fn every_key_keeps_its_variable() {
    let config = parse(&released("config.toml"));
    let variables = Vec::from_iter(keys(&config).iter().map(variable));
    assert_holds_the_released_config(&printed(&node(), &variables));
}

#[test]
fn every_released_value_is_still_accepted() {
    let node = node();
    let check = |line: &str| {
        node.write(MAIN, line);
        node.run(&["config", "check"])
    };
    for line in released("config-values.txt").lines() {
        let output = check(line);
        assert_eq!(output.code, Some(0), "{line}: {}", output.stderr);
    }
    // Otherwise an id that was removed would pass above.
    assert_eq!(check("findings.mute = [\"no_such_finding\"]").code, Some(2));
}
