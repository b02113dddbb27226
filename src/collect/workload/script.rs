//! The name of what a process runs. Nothing else of its command line leaves this file.

use std::io::Read;
use std::path::Path;

use super::process;
use crate::collect::file::open;
use crate::model::text::clean;

/// An interpreter's own options and the script's path come first, and are far shorter.
const READ_BYTES: u64 = 8192;

#[derive(Debug, PartialEq)]
enum Program {
    Script(String),
    /// `multiprocessing` started it, to run a function of its parent's.
    Spawned,
    /// Not Python, or Python with no script.
    Other,
}

pub fn name(procfs: &Path, pid: u32) -> Option<String> {
    let stat = process::stat(procfs, pid)?;
    let program = match program_of(procfs, pid) {
        // A fork server stands between the two.
        Program::Spawned => {
            let above = |pid: &u32| Some(process::stat(procfs, *pid)?.parent);
            let ancestors = std::iter::successors(Some(stat.parent), above).take(3);
            ancestors.map(|pid| program_of(procfs, pid)).find(|it| *it != Program::Spawned)
        }
        program => Some(program),
    };
    match program {
        Some(Program::Script(name)) => Some(name),
        // A process may have put anything in its title, and its name is the start of that.
        _ => stat.name.split_whitespace().next().map(clean),
    }
}

fn program_of(procfs: &Path, pid: u32) -> Program {
    let mut bytes = Vec::new();
    let file = open(&process::path(procfs, pid, "cmdline"));
    let _ = file.map(|file| file.take(READ_BYTES).read_to_end(&mut bytes));
    parse(&String::from_utf8_lossy(&bytes))
}

fn parse(command_line: &str) -> Program {
    // The last word may have been cut, and then has no NUL after it.
    let mut words = command_line.split_inclusive('\0').filter_map(|word| word.strip_suffix('\0'));
    let version = words.next().and_then(|program| base_name(program).strip_prefix("python"));
    if !version.is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || ".t".contains(c))) {
        return Program::Other;
    }
    let script = |word: Option<&str>| match word.map(base_name) {
        None | Some("" | "-") => Program::Other,
        Some(name) => Program::Script(clean(name)),
    };
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-').filter(|it| !it.is_empty()) else {
            return script(Some(word));
        };
        match letters {
            "-" => break,
            "-check-hash-based-pycs" => _ = words.next(),
            _ => {}
        }
        let with_value = letters.find(['c', 'm', 'W', 'X']).filter(|_| !letters.starts_with('-'));
        let Some(at) = with_value else { continue };
        let value = Some(&letters[at + 1..]).filter(|it| !it.is_empty()).or_else(|| words.next());
        let is_spawned = value.is_some_and(|code| code.starts_with("from multiprocessing"));
        match &letters[at..=at] {
            "m" => return script(value),
            "c" if is_spawned => return Program::Spawned,
            "c" => return Program::Other,
            _ => {}
        }
    }
    script(words.next())
}

fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_script_is_found_behind_any_options() {
        let script = |name: &str| Program::Script(name.into());
        for (command, expected) in [
            ("/opt/env/bin/python3.11|-u|/home/ann/train.py|--token|secret", script("train.py")),
            ("python|-X|faulthandler|-Wignore|训练.py", script("训练.py")),
            ("python|-um|llm.pretrain|secret", script("llm.pretrain")),
            ("python|-mllm|secret", script("llm")),
            ("python|--check-hash-based-pycs|never|--|-odd.py", script("-odd.py")),
            ("python|app/", script("app")),
            ("python|-s|-c|from multiprocessing.spawn import spawn_main|--x", Program::Spawned),
            ("python|-c|login('secret')|secret", Program::Other),
            ("python|-|secret", Program::Other),
            ("python", Program::Other),
            ("python-wrapper|secret", Program::Other),
            ("./server|secret", Program::Other),
        ] {
            assert_eq!(parse(&format!("{command}|").replace('|', "\0")), expected, "{command}");
        }
        assert_eq!(parse("python\0/home/secret"), Program::Other, "a path that was cut");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_argument_is_ever_the_name(options in "(-[uOBsE]{1,3}\0){0,3}", arguments in "(\\PC|\0|-[cm]){0,40}") {
            let found = parse(&format!("python\0{options}dir/train.py\0{arguments}"));
            prop_assert_eq!(found, Program::Script("train.py".into()));
        }
    }
}
