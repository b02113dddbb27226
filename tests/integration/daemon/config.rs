//! `config check`, `config print`, and what `run` does with a bad config.

use crate::support::{Node, Output};

const MAIN: &str = "etc/steadyd/steadyd.toml";

#[track_caller]
fn assert_refused(output: &Output, parts: &[&str]) {
    assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{output:?}");
    assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
    for part in parts {
        assert!(output.stderr.contains(part), "{part} is not in {}", output.stderr);
    }
}

fn printed(node: &Node, flags: &[&str]) -> toml::Table {
    let output = node.run(&[&["config", "print"], flags].concat());
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout.parse().unwrap()
}

#[test]
fn each_layer_overrides_those_before_it() {
    let library = |node: &Node, flags: &[&str]| printed(node, flags)["nvml"]["library"].clone();
    let node = Node::new("6.12-idle");
    assert_eq!(library(&node, &[]), "libnvidia-ml.so.1".into());
    for file in [MAIN, "etc/steadyd/conf.d/10-a.toml", "etc/steadyd/conf.d/20-b.toml"] {
        node.write(file, format!("[nvml]\nlibrary = \"{file}\"\n"));
        assert_eq!(library(&node, &[]), file.into());
    }
    // Kubernetes sets STEADYD_PORT beside a Service of that name.
    let node = node.env("STEADYD_NVML__LIBRARY", "variable").env("STEADYD_PORT", "tcp://x");
    assert_eq!(library(&node, &[]), "variable".into());
    assert_eq!(library(&node, &["--nvml.library=flag"]), "flag".into());
}

#[test]
fn the_printed_config_loads_alone_to_the_same_config() {
    let node = Node::new("6.12-idle");
    node.write(MAIN, "gpu.max_processes = 3\n");
    let first = printed(&node, &["--log.level=debug"]);
    node.write("printed.toml", node.run(&["config", "print", "--log.level=debug"]).stdout);
    node.write(MAIN, "not TOML");
    node.write("etc/steadyd/conf.d/10-a.toml", "not TOML");
    assert_eq!(printed(&node, &["--config", node.path("printed.toml").to_str().unwrap()]), first);
}

#[test]
fn check_names_the_files_that_it_read() {
    let node = Node::new("6.12-idle");
    node.write(MAIN, "version = 1\n");
    let output = node.run(&["config", "check"]);
    assert_eq!(output.code, Some(0));
    assert!(output.stdout.contains("ROOT/etc/steadyd/steadyd.toml and ROOT/etc/steadyd/conf.d/"));
}

#[test]
fn a_mistake_is_refused_with_its_file_line_key_and_what_is_allowed() {
    let node = Node::new("6.12-idle");
    for (line, key, allowed) in [
        ("enabeld = true", "gpu.enabeld", "did you mean gpu.enabled?"),
        ("enabled = 1", "gpu.enabled", "true or false"),
        ("max_processes = 0.4", "gpu.max_processes", "from 0 to 128"),
        ("max_processes = 129", "gpu.max_processes", "from 0 to 128"),
        ("enabled = ", "enabled", "expected"),
    ] {
        node.write(MAIN, format!("# Ours.\n[gpu]\n{line}\n"));
        for command in [["config", "check"], ["run", "--web.listen-address=127.0.0.1:0"]] {
            assert_refused(&node.run(&command), &["etc/steadyd/steadyd.toml:3: ", key, allowed]);
        }
    }
}

#[test]
fn a_bad_variable_flag_or_file_is_named() {
    let node = Node::new("6.12-idle");
    let check = |node: &Node, flags: &[&str]| node.run(&[&["config", "check"], flags].concat());
    assert_refused(&check(&node, &["--log.level=loud"]), &["--log.level", "\"debug\""]);
    for unreadable in ["absent.toml", "proc"] {
        let output = check(&node, &["--config", node.path(unreadable).to_str().unwrap()]);
        assert_refused(&output, &[&format!("ROOT/{unreadable}: cannot read")]);
    }
    let node = node.env("STEADYD_SAMPLING__INTERVAL", "1ms");
    assert_refused(&check(&node, &[]), &["STEADYD_SAMPLING__INTERVAL", "\"10ms\""]);
}
