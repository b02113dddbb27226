//! Parts of the docs that are generated from the code, between marker comments.

use std::sync::{Mutex, PoisonError};

use super::in_repository;

/// Fails unless `file` holds `content` between `<!-- begin NAME -->` and `<!-- end NAME -->`.
/// With `STEADYD_UPDATE=1` it writes it there instead.
#[track_caller]
pub fn assert_generated(file: &str, name: &str, content: &str) {
    // Two tests may update one file.
    static FILES: Mutex<()> = Mutex::new(());
    let _guard = FILES.lock().unwrap_or_else(PoisonError::into_inner);

    let page = std::fs::read_to_string(in_repository(file)).unwrap();
    let Some(fresh) = splice(&page, name, content) else {
        panic!("{file} needs the lines <!-- begin {name} --> and <!-- end {name} -->");
    };
    assert_file(file, &fresh);
}

/// Fails unless `file` is `fresh`. With `STEADYD_UPDATE=1` it writes it instead.
#[track_caller]
pub fn assert_file(file: &str, fresh: &str) {
    if std::env::var_os("STEADYD_UPDATE").is_some_and(|value| value == "1") {
        std::fs::write(in_repository(file), fresh).unwrap();
    } else {
        let stored = std::fs::read_to_string(in_repository(file)).unwrap();
        assert!(stored == fresh, "{file} is stale; run STEADYD_UPDATE=1 cargo test docs::");
    }
}

fn splice(page: &str, name: &str, content: &str) -> Option<String> {
    let (begin, end) = (format!("<!-- begin {name} -->"), format!("<!-- end {name} -->"));
    let (before, rest) = page.split_once(&begin)?;
    let (_, after) = rest.split_once(&end)?;
    Some(format!("{before}{begin}\n\n{}\n\n{end}{after}", content.trim()))
}

/// A Markdown table.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rows: String = rows.into_iter().map(line).collect();
    format!("{}{}|\n{rows}", line(heading.map(String::from)), "|---".repeat(N))
}

#[test]
fn only_the_text_between_the_markers_is_replaced() {
    let page = |part: &str| format!("a\n<!-- begin x -->\n\n{part}\n\n<!-- end x -->\nz\n");
    assert_eq!(splice(&page("old"), "x", "new\n"), Some(page("new")));
    assert_eq!(splice(&page("old"), "y", "new\n"), None);
}
