//! The commands, and the flags that the help of each one lists.

use std::process::Command;

use super::pins::{Facts, assert_kept};

fn output(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_steadyd"));
    let output = command.args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Adds a command, its flags and the commands below it. `VALUE` marks a flag that takes one.
fn describe(command: &[&str], facts: &mut Facts) {
    let help = output(&[command, &["-h"]].concat());
    let name = [&["steadyd"], command].concat().join(" ");
    for line in help.lines().map(str::trim).filter(|line| line.starts_with('-')) {
        let usage = line.split("  ").next().unwrap();
        let (flags, value) = usage.split_once(" <").map_or((usage, ""), |(it, _)| (it, " VALUE"));
        facts.extend(flags.split(", ").map(|flag| format!("{name} {flag}{value}")));
    }
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        // A line that is indented further goes on with a description.
        let below = line.strip_prefix("  ").unwrap().split(' ').next().unwrap();
        if !["", "help"].contains(&below) {
            describe(&[command, &[below]].concat(), facts);
        }
    }
    facts.insert(name);
}

#[test]
fn every_command_keeps_its_flags() {
    let mut facts = Facts::new();
    describe(&[], &mut facts);
    assert_kept("commands.txt", &facts);
}

#[test]
fn every_shell_keeps_its_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(output(&["completions", shell]).contains("rollback"), "{shell}");
    }
}
