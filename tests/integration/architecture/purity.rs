//! What pure code must not name, which crates have one owner, and which files nobody reads.

use super::table::{IMPURE_CRATES, IMPURE_NAMES, IMPURE_STD, OWNERS, PURE, STALLING_FILES};
use super::tree::{File, Target, Tree};

/// Whether `path` starts with `prefix`, which is written as `std::fs`.
fn is_in(path: &[String], prefix: &str) -> bool {
    prefix.split("::").enumerate().all(|(at, name)| path.get(at).is_some_and(|own| own == name))
}

fn forbidden_names(tree: &Tree, file: &File) -> Vec<&'static str> {
    let (words, targets) = (&file.source.words, tree.targets(file));
    let uses = |prefix: &str| {
        targets.iter().any(|target| matches!(target, Target::Foreign(path) if is_in(path, prefix)))
    };
    let mut found = Vec::new();
    found.extend(STALLING_FILES.iter().filter(|name| words.iter().any(|w| w.contains(*name))));
    let owned_by_others = OWNERS.iter().filter(|(_, owner)| !is_in(&file.module, owner));
    found.extend(owned_by_others.map(|(name, _)| name).filter(|name| uses(name)));
    if PURE.iter().any(|module| is_in(&file.module, module)) {
        found.extend(IMPURE_STD.iter().filter(|name| uses(&format!("std::{name}"))));
        found.extend(IMPURE_CRATES.iter().filter(|name| uses(name)));
        found.extend(IMPURE_NAMES.iter().filter(|name| words.contains(**name)));
    }
    found
}

#[test]
fn no_file_names_what_its_module_must_not_use() {
    let (tree, mut found) = (Tree::of_the_crate(), Vec::new());
    for file in &tree.files {
        let names = forbidden_names(&tree, file);
        found.extend(names.iter().map(|name| format!("{} names {name}", file.name)));
    }
    assert!(found.is_empty(), "in src/:\n{}", found.join("\n"));
}

#[test]
fn a_forbidden_name_is_caught_however_it_is_spelt_and_its_twin_is_not() {
    let with = |file, text| {
        let tree = Tree::new(&[(file, text)]);
        forbidden_names(&tree, &tree.files[0])
    };
    for (file, guilty, expected, innocent) in [
        ("web/a.rs", "use nvml_wrapper::Nvml;", "nvml_wrapper", "use super::nvml_wrapper;"),
        ("cli/a.rs", "type A = ::prometheus::A;", "prometheus", "use crate::prometheus::A;"),
        ("diagnose/a.rs", "use std::{fmt, fs::File};", "fs", "use std::{fmt, mem};"),
        ("diagnose/a.rs", "m!(std::env::var(A));", "env", "#[cfg(test)] use std::env;"),
        ("diagnose/a/b.rs", "fn f() { Instant::now(); }", "Instant", "/// Instant\nfn f() {}"),
        ("explain/a.rs", "fn f() { tracing::warn!() }", "tracing", "fn f(tracing: bool) {}"),
        ("model/a.rs", "fn f() { println!() }", "println", "fn f() { writeln!(a) }"),
        ("collect/a.rs", "const A: &str = \"smaps_rollup\";", "smaps", "//! Never smaps."),
        ("collect/a.rs", "m!(\"{pid}/numa_maps\");", "numa_maps", "m!(\"{pid}/maps\");"),
    ] {
        assert_eq!(with(file, guilty), [expected], "{file}: {guilty}");
        assert_eq!(with(file, innocent), [""; 0], "{file}: {innocent}");
    }
    assert_eq!(with("collect/a.rs", "use {procfs::A, std::fs};"), [""; 0]);
}
