//! The table in `docs/findings.md` is that of the code.

use steadyd::model::finding::Kind;

use crate::support::docs::{assert_generated, table};

#[test]
fn the_findings_page_lists_every_kind() {
    let rows = Kind::ALL.iter().map(|kind| {
        let (severity, when) = kind.description();
        [format!("`{kind}`"), severity.into(), when.into()]
    });
    assert_generated(
        "docs/findings.md",
        "findings",
        &table(["Id", "Severity", "Raised when"], rows),
    );
}
