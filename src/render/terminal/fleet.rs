//! What `steadyd why --nodes` prints.

use std::collections::BTreeMap;

use super::{BOLD, DIM, PLAIN, Page, Style, YELLOW};
use crate::model::finding::Finding;
use crate::model::fleet::{FleetAnswer, NodeFinding, NodeRow};
use crate::model::text::{clean_to, duration, percent, shorten};

const MOST_ROWS: usize = 16;
const MOST_LISTED: usize = 8;
/// A node's words can be of any length.
const LONGEST: usize = 2000;

pub fn answer(why: &FleetAnswer, style: Style) -> String {
    let mut page = Page::new(style);
    page.paragraph(0, BOLD, &clean_to(&why.headline, LONGEST));
    if !why.evidence.is_empty() {
        page.paragraph(0, PLAIN, &clean_to(&why.evidence, LONGEST));
    }
    page.steps(2, &first_lines(&why.fix));
    nodes(&mut page, why);
    if !why.fabric.is_empty() {
        page.end_line().line(BOLD, "On the network");
    }
    for sign in why.fabric.iter().take(MOST_LISTED) {
        let port = sign.port.as_ref().map(|port| format!(", port {port}")).unwrap_or_default();
        page.line(PLAIN, &format!("  {}{port}: {}", sign.node, sign.evidence));
    }
    more(&mut page, why.fabric.len(), MOST_LISTED);
    for NodeFinding { node, finding } in why.findings.iter().take(MOST_LISTED) {
        page.finding(&Finding {
            summary: format!("{node}: {}", finding.summary),
            evidence: clean_to(&finding.evidence, LONGEST),
            fix: first_lines(&finding.fix),
            ..finding.clone()
        });
    }
    more(&mut page, why.findings.len(), MOST_LISTED);
    silent(&mut page, why);
    if !why.notes.is_empty() {
        page.end_line();
    }
    why.notes.iter().for_each(|note| page.paragraph(0, PLAIN, &clean_to(note, LONGEST)));
    page.text
}

fn first_lines(fix: &str) -> String {
    Vec::from_iter(fix.lines().take(MOST_LISTED)).join("\n")
}

fn more(page: &mut Page, all: usize, shown: usize) {
    if all > shown {
        page.line(DIM, &format!("  and {} more, which --json lists", all - shown));
    }
}

fn nodes(page: &mut Page, why: &FleetAnswer) {
    if why.parts.is_empty() {
        return;
    }
    let titles = ["NODE", "RANKS", "WAITS", "BUSY", "MOST LOST TO", "GPUS"];
    let culprit = why.culprit.as_ref().and_then(|it| it.node.as_ref());
    let row = |row: &NodeRow| {
        let cells = [
            Some(shorten(&row.node, 40)),
            (row.ranks > 0).then(|| row.ranks.to_string()),
            row.wait_ratio.map(percent),
            row.busy_ratio.map(percent),
            row.most_lost_to.map(|(cause, share)| format!("{cause} {}", percent(share))),
            Some(shorten(&row.hardware, 40)).filter(|text| !text.is_empty()),
        ];
        let ink = if Some(&row.node) == culprit { YELLOW } else { PLAIN };
        (ink, cells.map(|cell| cell.unwrap_or("-".into())).into())
    };
    let mut rows = vec![(BOLD, titles.map(str::to_owned).into())];
    rows.extend(why.parts.iter().take(MOST_ROWS).map(row));
    page.end_line().table(&rows);
    more(page, why.parts.len(), MOST_ROWS);
    let window = duration(why.window_seconds);
    page.paragraph(
        0,
        DIM,
        &format!(
            "WAITS is of each node's least-waiting rank. BUSY and MOST LOST TO cover {window}."
        ),
    );
}

fn silent(page: &mut Page, why: &FleetAnswer) {
    let mut by_reason = BTreeMap::<&String, Vec<&str>>::new();
    why.errors.iter().for_each(|(node, reason)| by_reason.entry(reason).or_default().push(node));
    if !by_reason.is_empty() {
        page.end_line().line(BOLD, "No answer");
    }
    for (reason, nodes) in &by_reason {
        page.paragraph(2, PLAIN, &format!("{}: {reason}", nodes.join(", ")));
    }
}
