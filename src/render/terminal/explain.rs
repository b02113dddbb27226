//! What `steadyd explain` prints.

use std::collections::BTreeSet;

use super::{BOLD, CYAN, DIM, PLAIN, Page, RED, Style, YELLOW};
use crate::model::oom::{JobOutcome, LogAnalysis, MemoryError};
use crate::model::text::count;

/// The most runs of ranks or GPUs that are spelt out.
const RUNS: usize = 8;

pub fn errors(analysis: &LogAnalysis, style: Style) -> String {
    let mut page = Page::new(style);
    page.paragraph(0, BOLD, &answer(analysis));
    for error in &analysis.errors {
        let colour = match error.outcome {
            JobOutcome::Fatal => RED.bold(),
            JobOutcome::Unknown => YELLOW.bold(),
            JobOutcome::Caught => CYAN.bold(),
        };
        page.end_line().put(colour, &format!("{:<10}", error.outcome)).put(BOLD, &error.summary);
        page.line(DIM, &format!("  [{}]", error.verdict));
        page.paragraph(10, DIM, &format!("{}. {}", place(error), error.outcome_evidence));
        page.paragraph(10, PLAIN, &error.evidence);
        page.steps(10, &error.fix);
    }
    page.text
}

fn answer(analysis: &LogAnalysis) -> String {
    let Some(first) = analysis.errors.first() else {
        let lines = count(analysis.lines as usize, "line");
        return format!(
            "No out-of-memory error found in {lines}. Python writes its errors to standard error: \
             check that the log includes it (2>&1)."
        );
    };
    let total: u64 = analysis.errors.iter().map(|error| error.count).sum();
    let errors = count(total as usize, "memory error");
    match first.outcome {
        JobOutcome::Fatal => format!("{}, and the job failed.", first.summary),
        JobOutcome::Unknown => {
            format!("Found {errors}; the log does not show whether the job survived.")
        }
        JobOutcome::Caught => format!("Found {errors}, which the job survived."),
    }
}

fn place(error: &MemoryError) -> String {
    let mut text = match (error.count, error.first_line, error.last_line) {
        (1, line, _) => format!("Line {line}"),
        (times, first, last) if first == last => format!("{times} times in line {first}"),
        (times, first, last) => format!("{times} times in lines {first} to {last}"),
    };
    for (noun, numbers) in [("rank", &error.ranks), ("GPU", &error.gpus)] {
        if !numbers.is_empty() {
            let ending = if numbers.len() == 1 { "" } else { "s" };
            text += &format!("; {noun}{ending} {}", runs(numbers));
        }
    }
    text
}

/// "0-3, 6".
fn runs(numbers: &BTreeSet<u32>) -> String {
    let numbers: Vec<u32> = numbers.iter().copied().collect();
    let mut runs: Vec<String> = (numbers.chunk_by(|a, b| b - a == 1))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    if runs.len() > RUNS {
        runs.truncate(RUNS);
        runs.push(format!("… ({} in all)", numbers.len()));
    }
    runs.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_take_little_room() {
        assert_eq!(runs(&[0, 1, 2, 3, 6, u32::MAX].into()), "0-3, 6, 4294967295");
        let every_eighth = (0..512).step_by(8).collect();
        assert_eq!(runs(&every_eighth), "0, 8, 16, 24, 32, 40, 48, 56, … (64 in all)");
    }
}
