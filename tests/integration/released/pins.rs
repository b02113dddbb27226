//! The released files, and the comparison with them. A pin is one fact on one line.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::{Node, in_repository};

pub type Facts = BTreeSet<String>;

pub fn released(name: &str) -> String {
    let text = fs::read_to_string(in_repository("tests/fixtures/released/12b507b").join(name));
    let text = text.unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(!text.trim().is_empty(), "{name} is empty");
    text
}

/// eBPF would trace the machine that runs the tests, whatever the fixture holds.
pub fn without_ebpf(node: Node) -> Node {
    node.env("STEADYD_STALLS__EBPF", "false")
}

pub fn idle_node() -> Node {
    without_ebpf(Node::new("6.12-idle"))
}

/// Fails unless each line of the released file `name` is among `facts`.
#[track_caller]
pub fn assert_kept(name: &str, facts: &Facts) {
    let seen = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released").join(name);
    fs::create_dir_all(seen.parent().unwrap()).unwrap();
    fs::write(&seen, String::from_iter(facts.iter().flat_map(|fact| [fact, "\n"]))).unwrap();

    let pins = released(name);
    let lost = Vec::from_iter(pins.lines().filter(|pin| !facts.contains(*pin)));
    assert!(
        lost.is_empty(),
        "released in {name}, and now removed or changed:\n{}\nWhat was found is in {}",
        lost.join("\n"),
        seen.display()
    );
}
