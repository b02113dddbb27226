//! Inside a module that has an order, each part imports only those before it.

use std::collections::BTreeSet;

use super::table::ORDERS;
use super::tree::Tree;

fn breaches(module: &str, order: &[&str], tree: &Tree) -> Vec<String> {
    let place = |part: &String| order.iter().position(|listed| listed == part);
    let (mut found, mut absent) = (BTreeSet::new(), order.to_vec());
    for file in &tree.files {
        // The module's own file stands above all of its parts.
        let [top, part, ..] = &file.module[..] else { continue };
        if top != module {
            continue;
        }
        absent.retain(|listed| listed != part);
        let Some(own) = place(part) else {
            found.insert(format!("{module}/{part} has no place in ORDERS"));
            continue;
        };
        for path in tree.own_paths(file) {
            let is_below = path.get(1).and_then(place).is_some_and(|other| other <= own);
            if path.first() == Some(top) && !is_below {
                let name = path[..path.len().min(2)].join("::");
                found.insert(format!("{} imports {name}, which is not before it", file.name));
            }
        }
    }
    found.extend(absent.iter().map(|part| format!("{module}/{part} is in ORDERS, but absent")));
    found.into_iter().collect()
}

#[test]
fn each_folder_imports_only_those_before_it() {
    let tree = Tree::of_the_crate();
    let found =
        Vec::from_iter(ORDERS.iter().flat_map(|(module, order)| breaches(module, order, &tree)));
    assert!(found.is_empty(), "in src/:\n{}", found.join("\n"));
}

#[test]
fn only_an_import_of_an_earlier_part_keeps_the_order() {
    let with = |order: &[&str], text| {
        let files = [
            ("m/mod.rs", "mod a; mod b; mod c; pub use c::C;"),
            ("m/a.rs", ""),
            ("m/b/x.rs", text),
            ("m/c/mod.rs", "use super::{a::A, b::x::X};"),
        ];
        breaches("m", order, &Tree::new(&files)).concat()
    };
    for (case, text, expected) in [
        ("an earlier part", "use crate::m::a::A;", ""),
        ("its own part", "use super::y::Y;", ""),
        ("another module", "use crate::n::c::C;", ""),
        ("a later part", "use crate::m::c::C;", "m/b/x.rs imports m::c, which is not before it"),
        ("a re-export", "use super::super::C;", "m/b/x.rs imports m::C, which is not before it"),
    ] {
        assert_eq!(with(&["a", "b", "c"], text), expected, "{case}");
    }
    assert_eq!(with(&["a", "b"], ""), "m/c has no place in ORDERS");
    assert_eq!(with(&["a", "b", "c", "d"], ""), "m/d is in ORDERS, but absent");
}
