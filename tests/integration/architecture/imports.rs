//! Which top-level module may import which.

use std::collections::BTreeSet;

use super::table::{IMPORTS, WIRING};
use super::tree::Tree;

fn breaches(rows: &[(&str, &[&str])], tree: &Tree) -> Vec<String> {
    let mut found = BTreeSet::new();
    for file in &tree.files {
        let Some(own) = file.module.first().filter(|own| !WIRING.contains(&own.as_str())) else {
            continue;
        };
        let Some((_, allowed)) = rows.iter().find(|(name, _)| name == own) else {
            found.insert(format!("{own} has no row in IMPORTS"));
            continue;
        };
        for other in tree.own_paths(file).iter().filter_map(|path| path.first()) {
            if other != own && !allowed.contains(&other.as_str()) {
                found.insert(format!("{} imports {other}", file.name));
            }
        }
    }
    found.into_iter().collect()
}

#[test]
fn every_module_keeps_to_its_imports() {
    let found = breaches(IMPORTS, &Tree::of_the_crate());
    assert!(found.is_empty(), "in src/:\n{}", found.join("\n"));
}

#[test]
fn a_forbidden_import_is_caught_however_it_is_spelt_and_its_twin_is_not() {
    let with = |file, text| breaches(&[("web", &["model"])], &Tree::new(&[(file, text)]));
    for (file, guilty, innocent) in [
        ("web/mod.rs", "use crate::cli::a;", "use crate::model::cli;"),
        ("web/mod.rs", "use crate::{model::{a, b}, cli::c};", "use crate::{model::{cli}};"),
        ("web/mod.rs", "use super::cli;", "use self::cli;"),
        ("web/a.rs", "m!(super::super::cli::f());", "m!(super::cli::f());"),
        ("web/a.rs", "use crate::cli;", "#[cfg(test)] use crate::cli;"),
    ] {
        assert_eq!(with(file, guilty), [format!("{file} imports cli")], "{guilty}");
        assert_eq!(with(file, innocent), [""; 0], "{innocent}");
    }
    assert_eq!(with("util.rs", ""), ["util has no row in IMPORTS"]);
    assert_eq!(with("cli/a.rs", "use crate::web::A;"), [""; 0]);
}
