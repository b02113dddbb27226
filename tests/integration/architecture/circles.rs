//! No files import each other in a circle, so each can be understood from those below it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::tree::{File, Tree};

/// Each file, and the others that it imports.
type Imports<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn imported_by<'a>(tree: &'a Tree, file: &File) -> BTreeSet<&'a str> {
    let files = tree.own_paths(file).into_iter().filter_map(|path| tree.file_of(&path));
    files.map(|other| other.name.as_str()).filter(|name| *name != file.name).collect()
}

fn shortest_chain<'a>(imports: &Imports<'a>, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let (mut chains, mut seen) = (VecDeque::from([vec![from]]), BTreeSet::from([from]));
    while let Some(chain) = chains.pop_front() {
        let last = *chain.last().unwrap();
        if last == to {
            return Some(chain);
        }
        let unseen = imports[last].iter().filter(|next| seen.insert(next));
        chains.extend(unseen.map(|next| [&chain[..], &[*next]].concat()));
    }
    None
}

/// The shortest circle through each import that is part of any.
fn circles(tree: &Tree) -> Vec<String> {
    let imports: Imports =
        tree.files.iter().map(|file| (file.name.as_str(), imported_by(tree, file))).collect();
    let mut found = BTreeSet::new();
    for (file, imported) in &imports {
        for mut chain in imported.iter().filter_map(|next| shortest_chain(&imports, next, file)) {
            // One circle is found from each of its files, and must read the same each time.
            let first = (0..chain.len()).min_by_key(|at| chain[*at]).unwrap();
            chain.rotate_left(first);
            found.insert(format!("{} -> {}", chain.join(" -> "), chain[0]));
        }
    }
    found.into_iter().collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let found = circles(&Tree::of_the_crate());
    assert!(found.is_empty(), "these files in src/ import in a circle:\n{}", found.join("\n"));
}

#[test]
fn an_import_closes_a_circle_however_it_is_spelt_and_its_twin_does_not() {
    // `m/b.rs` imports `m/a.rs`, whose text is given.
    for (case, guilty, innocent) in [
        ("from the root", "use crate::m::b::B;", "use crate::m::c::B;"),
        ("from the parent", "use super::b::B;", "use super::c::B;"),
        ("up and down", "use super::super::m::b::B;", "use super::super::b::B;"),
        ("a group", "use crate::m::{c::C, b::{B, D}};", "use crate::m::{c::{b, C}};"),
        ("a module", "use super::b::{self};", "use super::c::{self as b};"),
        ("a glob", "use super::b::*;", "use super::c::*;"),
        ("a re-export", "pub use super::b::B;", "pub use super::c::B;"),
        ("a call", "fn f() { super::b::f() }", "fn f() { \"super::b::f()\"; }"),
        ("a type", "struct A(Vec<super::b::B>);", "/// [`super::b::B`]\nstruct A;"),
        ("a macro's name", "super::b::m!();", "b::m!();"),
        ("a macro's input", "m!(x, [super::b::B]);", "m!(x, [super, b::B]);"),
        ("a macro's body", "macro_rules! m { () => { $crate::m::b::B } }", "macro_rules! b {}"),
        ("an alias", "use crate::m as x; type A = x::b::B;", "use y as x; type A = x::b::B;"),
        ("after a glob", "use super::*; type A = b::B;", "use super::*; type A = ::b::B;"),
        ("an inline module", "mod x { use super::super::b::B; }", "mod x { use super::b::B; }"),
        ("a test's use", "#[cfg(not(test))] use super::b::B;", "#[cfg(test)] use super::b::B;"),
        (
            "a test's method",
            "impl A { fn f(_: super::b::B) {} }",
            "impl A { #[cfg(test)] fn f(_: super::b::B) {} }",
        ),
        (
            "code after the tests",
            "#[cfg(test)] mod tests {} use super::b::B;",
            "#[cfg(test)] mod tests { use crate::m::b::B; }",
        ),
    ] {
        let with = |text| {
            circles(&Tree::new(&[
                ("m/mod.rs", "mod a; mod b; mod c;"),
                ("m/a.rs", text),
                ("m/b.rs", "use super::a::A;"),
                ("m/c.rs", ""),
            ]))
        };
        assert_eq!(with(guilty), ["m/a.rs -> m/b.rs -> m/a.rs"], "{case}");
        assert_eq!(with(innocent), [""; 0], "{case}");
    }
}

#[test]
fn a_parent_may_declare_a_child_that_imports_it_but_not_use_it() {
    for (case, guilty, innocent) in [
        ("a use", "mod a; use a::A;", "mod a;"),
        ("from self", "mod a; use self::a::A;", "mod a; use ::a::A;"),
        ("a re-export", "mod a; pub use a::A;", "pub mod a;"),
        ("a call", "mod a; fn f() { a::f() }", "mod a; fn f(a: A) { a.f() }"),
        ("a child for tests", "mod a; use a::A;", "#[cfg(test)] mod a; use a::A;"),
    ] {
        let with = |text| circles(&Tree::new(&[("m/mod.rs", text), ("m/a.rs", "use super::M;")]));
        assert_eq!(with(guilty), ["m/a.rs -> m/mod.rs -> m/a.rs"], "{case}");
        assert_eq!(with(innocent), [""; 0], "{case}");
    }
}

#[test]
fn a_long_circle_is_told_once_and_a_re_export_is_a_link_in_it() {
    let with = |text| {
        circles(&Tree::new(&[
            ("a.rs", "use crate::m::B;"),
            ("m/mod.rs", "mod b; pub use b::B;"),
            ("m/b.rs", text),
        ]))
    };
    assert_eq!(with("use crate::a::A;"), ["a.rs -> m/mod.rs -> m/b.rs -> a.rs"]);
    assert_eq!(with("pub(in crate::m) struct B(self::C);"), [""; 0]);
}
