//! The import rules of `docs/architecture.md`, checked on the source text.

use std::path::Path;

use crate::support::{files_below, in_repository};

/// Each module, and the others that it may import. `cli` may import anything.
const IMPORTS: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("config", &["model"]),
    ("collect", &["model", "config"]),
    ("diagnose", &["model"]),
    ("explain", &["model"]),
    ("render", &["model"]),
    ("enforce", &["model", "config", "collect", "diagnose"]),
    ("sample", &["model", "config", "collect", "diagnose"]),
    ("web", &["model", "config", "render"]),
];

/// Each crate that one module alone may use.
const OWNERS: &[(&str, &str)] = &[
    ("procfs", "collect"),
    ("nvml_wrapper", "collect"),
    ("nvml_wrapper_sys", "collect"),
    ("aya", "collect"),
    ("prometheus", "render"),
];

const PURE: &[&str] = &["model", "diagnose", "explain"];
const IMPURE_STD: &[&str] = &["env", "fs", "io", "net", "os", "process", "thread"];
const IMPURE_CRATES: &[&str] = &["libc", "nix", "rustix", "tokio", "tracing"];
const IMPURE_NAMES: &[&str] =
    &["Instant", "SystemTime", "Mutex", "RwLock", "Condvar", "mpsc", "println", "eprintln", "dbg"];

/// Reading these holds a lock that the workload needs.
const STALLING_FILES: &[&str] = &["smaps", "numa_maps", "pagetypeinfo"];

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The names that follow `root::`, in a path or a `{}` group.
fn named_under<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let name = |text: &'a str| text.trim_start().split(|c| !is_in_name(c)).next().unwrap();
    let (prefix, mut names) = (format!("{root}::"), Vec::new());
    for (at, _) in code.match_indices(&prefix) {
        let (before, rest) = (&code[..at], &code[at + prefix.len()..]);
        // Only the start of a path counts.
        if before.strip_suffix("::").unwrap_or(before).ends_with(is_in_name) {
            continue;
        }
        let Some(group) = rest.strip_prefix('{') else {
            names.push(name(rest));
            continue;
        };
        names.push(name(group));
        let mut depth = 0;
        for (at, character) in group.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => names.push(name(&group[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What `file`, a path from `src`, names that it must not.
fn breaches(file: &Path, text: &str) -> Vec<String> {
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = before_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let path = file.with_extension("");
    let parts: Vec<_> = path.iter().filter_map(|p| p.to_str()).filter(|p| *p != "mod").collect();
    let module = parts[0];
    let uses = |root: &str| !named_under(&code, root).is_empty();

    let mut found: Vec<&str> =
        STALLING_FILES.iter().copied().filter(|name| code.contains(name)).collect();
    found.extend(OWNERS.iter().filter(|row| row.1 != module && uses(row.0)).map(|row| row.0));
    if !["cli", "lib", "main"].contains(&module) {
        let Some((_, allowed)) = IMPORTS.iter().find(|(name, _)| *name == module) else {
            return vec![format!("{module}, a module with no row in IMPORTS")];
        };
        let climb = vec!["super"; parts.len()].join("::");
        let imported = [named_under(&code, "crate"), named_under(&code, &climb)].concat();
        found.extend(imported.iter().filter(|name| **name != module && !allowed.contains(name)));
    }
    if PURE.contains(&module) {
        found.extend(named_under(&code, "std").iter().filter(|name| IMPURE_STD.contains(name)));
        found.extend(IMPURE_CRATES.iter().filter(|name| uses(name)));
        found.extend(code.split(|c| !is_in_name(c)).filter(|name| IMPURE_NAMES.contains(name)));
    }
    found.into_iter().map(String::from).collect()
}

#[test]
fn every_module_keeps_to_its_imports() {
    let src = in_repository("src");
    let mut files = files_below(&src, "rs");
    files.retain(|file| !file.iter().any(|part| part == "tests" || part == "tests.rs"));
    assert!(files.iter().any(|file| file.starts_with("diagnose")));
    let mut found = Vec::new();
    for file in &files {
        let names = breaches(file, &std::fs::read_to_string(src.join(file)).unwrap());
        found.extend(names.iter().map(|name| format!("src/{} names {name}", file.display())));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_breach_is_caught_however_it_is_spelt() {
    for (file, text, expected) in [
        ("web/mod.rs", "use crate::enforce::apply;", "enforce"),
        ("web/mod.rs", "use crate::{model::{a, b}, collect::clock, render};", "collect"),
        ("web/mod.rs", "use super::enforce;", "enforce"),
        ("web/server.rs", "super::super::sample::lock(a)", "sample"),
        ("web/server.rs", "use super::App; use crate::render::json;", ""),
        ("model/gpu.rs", "crate::config::Config", "config"),
        ("sample/gpu.rs", "use nvml_wrapper::Nvml;", "nvml_wrapper"),
        ("cli/run.rs", "::prometheus::TextEncoder", "prometheus"),
        ("diagnose/a.rs", "use std::{fmt, fs::File};", "fs"),
        ("diagnose/a.rs", "let now = Instant::now();", "Instant"),
        ("explain/a.rs", "tracing::warn!()", "tracing"),
        ("collect/a.rs", "dir.join(\"smaps_rollup\")", "smaps"),
        ("util.rs", "", "util, a module with no row in IMPORTS"),
    ] {
        assert_eq!(breaches(Path::new(file), text).concat(), expected, "{file}: {text}");
    }
}
