//! What `steadyd runs --by` prints.

use super::{BOLD, DIM, PLAIN, Page, Style};
use crate::model::text::{duration, percent, shorten, three_digits};
use crate::model::usage::{Sum, Sums};

const MOST_CAUSES: usize = 3;
/// A cause with less of the wasted time than this is not named.
const NOTABLE: f64 = 0.03;

pub fn sums(all: &Sums, style: Style) -> String {
    let (mut page, watched) = (Page::new(style), duration(all.window_seconds));
    if all.sums.is_empty() {
        page.paragraph(0, PLAIN, &format!("No job held a GPU in the {watched} that were watched."));
        return page.text;
    }
    let name = all.by.name().to_uppercase();
    let titles = [&name, "JOBS", "GPU TIME", "WASTED", "SHARE", "WASTED ON", "MOST BY"];
    let mut rows = vec![(BOLD, titles.map(str::to_owned).into())];
    rows.extend(all.sums.iter().map(|sum| (PLAIN, cells(sum))));
    page.table(&rows);
    if all.unlisted > 0 {
        page.line(DIM, &format!("and {} more, which wasted less", all.unlisted));
    }
    if all.sums.iter().all(|sum| sum.name.is_none()) {
        let hint = "Only Slurm's jobs have an account, and only pods a namespace.";
        page.paragraph(0, PLAIN, &format!("No job here has a known {}. {hint}", all.by));
    }
    let legend = "Wasted is idle, or spinning for peers, while held.";
    page.paragraph(0, DIM, &format!("{legend} There are figures for {watched} of the window."));
    page.text
}

fn cells(sum: &Sum) -> Vec<String> {
    // People count GPU time in hours, however many.
    let hours = |seconds: f64| match seconds < 3600.0 {
        true => duration(seconds),
        false => format!("{} h", three_digits(seconds / 3600.0)),
    };
    let idle = sum.idle.iter().map(|(cause, seconds)| (cause.name(), *seconds));
    let mut causes = Vec::from_iter(idle.chain([("spinning", sum.waiting_seconds)]));
    causes.retain(|(_, seconds)| *seconds > sum.wasted_seconds * NOTABLE);
    causes.sort_by(|a, b| b.1.total_cmp(&a.1));
    let causes = causes.iter().take(MOST_CAUSES).map(|(name, it)| format!("{name} {}", hours(*it)));
    vec![
        shorten(sum.name.as_deref().unwrap_or("(none)"), 32),
        sum.workloads.to_string(),
        hours(sum.held_seconds),
        hours(sum.wasted_seconds),
        percent(sum.wasted_seconds / sum.held_seconds.max(1e-3)),
        Vec::from_iter(causes).join(", "),
        shorten(sum.worst.as_deref().unwrap_or("-"), 40),
    ]
}
