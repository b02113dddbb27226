//! What `steadyd compare` prints.

use super::{BOLD, DIM, PLAIN, Page, Style};
use crate::model::runs::{Comparison, RunRow};
use crate::model::text::{bytes, duration, percent, step_time};
use crate::render::{times, verdict};

pub fn comparison(comparison: &Comparison, style: Style) -> String {
    let (mut page, Comparison { a, b, .. }) = (Page::new(style), comparison);
    page.paragraph(0, BOLD, &verdict::headline(comparison));
    let row = |name: &str, first: String, second: String, remark: &str| {
        vec![format!("  {name}"), first, second, remark.to_owned()]
    };
    let title = |text: &str| (BOLD, vec![text.to_owned(), a.id.clone(), b.id.clone()]);
    let fact = |name, of: fn(&RunRow) -> Option<String>| {
        let [first, second] = [a, b].map(|run| of(run).unwrap_or("-".into()));
        of(a).or(of(b)).map(|_| (PLAIN, row(name, first, second, "")))
    };
    let facts = [
        fact("started", |run| Some(times::minute(run.start))),
        fact("length", |run| Some(duration(run.seconds))),
        fact("usual step", |run| run.step_seconds.map(step_time)),
        fact("workload's peak memory", |run| run.peak_memory_bytes.map(|it| bytes(it as f64))),
        fact("peak on a GPU", |run| run.peak_gpu_memory_bytes.map(|it| bytes(it as f64))),
    ];
    let mut rows = vec![(PLAIN, Vec::new()), title("The runs")];
    rows.extend(facts.into_iter().flatten());

    if !comparison.causes.is_empty() {
        let whose = if comparison.of_gpu_time { "GPU time lost to" } else { "Time spent on" };
        rows.extend([(PLAIN, Vec::new()), title(whose)]);
    }
    for each in &comparison.causes {
        let (first, second) = (each.change.a, each.change.b);
        let (ink, remark) = match (each.change.within_noise, each.per_step) {
            _ if comparison.is_too_short => (DIM, "too few samples to tell".into()),
            (true, None) => (DIM, "within noise".into()),
            (true, Some(_)) => (DIM, "within noise, by its time in a step".into()),
            (false, None) => (PLAIN, format!("{:+.0} points", (second - first) * 100.0)),
            (false, Some([before, after])) => {
                let way = if after < before { "less" } else { "more" };
                (PLAIN, format!("{} {way} a step", step_time((after - before).abs())))
            }
        };
        rows.push((ink, row(each.cause.name(), percent(first), percent(second), &remark)));
    }
    if !comparison.differences.is_empty() {
        rows.extend([(PLAIN, Vec::new()), title("What differed")]);
    }
    for each in &comparison.differences {
        let [first, second] = [&each.a, &each.b].map(|it| it.clone().unwrap_or("not set".into()));
        rows.push((PLAIN, row(&each.name, first, second, "")));
    }
    page.table(&rows);
    page.end_line();
    if comparison.differences.is_empty() {
        page.paragraph(0, PLAIN, "No setting or version that steadyd saw differed between them.");
    }
    verdict::notes(comparison).iter().for_each(|note| page.paragraph(0, DIM, note));
    page.text
}
