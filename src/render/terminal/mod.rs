//! Text for a terminal. A report leads with the answer.

pub mod check;
pub mod compare;
pub mod explain;
pub mod fleet;
mod run;
pub mod runs;
pub mod usage;
pub mod why;

use anstyle::{AnsiColor, Style as Ink};
use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

use crate::model::finding::{Finding, Severity};
use crate::model::text::clean_to;

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub width: usize,
}

const PLAIN: Ink = Ink::new();
const BOLD: Ink = Ink::new().bold();
const DIM: Ink = Ink::new().dimmed();
const RED: Ink = AnsiColor::Red.on_default();
const YELLOW: Ink = AnsiColor::Yellow.on_default();
const GREEN: Ink = AnsiColor::Green.on_default();
const CYAN: Ink = AnsiColor::Cyan.on_default();

/// Text under construction. All that goes in is cleaned, since some comes from another process.
pub struct Page {
    style: Style,
    pub text: String,
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    fn put(&mut self, ink: Ink, text: &str) -> &mut Self {
        let ink = if self.style.colour { ink } else { PLAIN };
        self.text.push_str(&format!("{ink}{}{ink:#}", clean_to(text, 2000)));
        self
    }

    fn end_line(&mut self) -> &mut Self {
        self.text.push('\n');
        self
    }

    fn line(&mut self, ink: Ink, text: &str) -> &mut Self {
        self.put(ink, text).end_line()
    }

    fn paragraph(&mut self, indent: usize, ink: Ink, text: &str) {
        // Only at spaces, so that a path or a flag stays whole.
        let options = Options::new(self.style.width.saturating_sub(indent))
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false)
            .wrap_algorithm(WrapAlgorithm::FirstFit);
        for line in textwrap::wrap(&clean_to(text, usize::MAX), options) {
            self.put(PLAIN, &" ".repeat(indent)).line(ink, &line);
        }
    }

    /// Each column is as wide as its widest cell.
    fn table(&mut self, rows: &[(Ink, Vec<String>)]) {
        let width = |cell: &String| display_width(&clean_to(cell, 2000));
        let columns = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
        let widest = |at| rows.iter().filter_map(|row| row.1.get(at)).map(width).max().unwrap_or(0);
        let widths = Vec::from_iter((0..columns).map(widest));
        for (ink, cells) in rows {
            let pad = |(cell, widest): (&String, &usize)| {
                format!("{cell}{}", " ".repeat(widest - width(cell) + 2))
            };
            self.line(*ink, String::from_iter(cells.iter().zip(&widths).map(pad)).trim_end());
        }
    }

    /// Steps are never wrapped, so that a command can be copied.
    fn steps(&mut self, indent: usize, fix: &str) {
        for step in fix.lines() {
            self.put(PLAIN, &" ".repeat(indent)).put(GREEN, "> ").line(PLAIN, step);
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let colour = match finding.severity {
            Severity::Critical => RED.bold(),
            Severity::Warning => YELLOW.bold(),
            Severity::Info => CYAN.bold(),
        };
        self.end_line()
            .put(colour, &format!("{:<10}", finding.severity))
            .put(BOLD, &finding.summary);
        self.line(DIM, &format!("  [{}]", finding.id)).paragraph(10, PLAIN, &finding.evidence);
        self.steps(10, &finding.fix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paragraph_fills_its_width_and_breaks_only_at_spaces() {
        for (case, text, expected) in [
            ("an exact fit", "abcd efgh… i", "  abcd efgh…\n  i\n"),
            ("a flag", "use --no-huge x", "  use\n  --no-huge\n  x\n"),
            ("a long path", "in /sys/kernel/mm", "  in\n  /sys/kernel/mm\n"),
            ("wide characters", "训练任务 训练", "  训练任务\n  训练\n"),
            ("a newline from outside", "a\nb", "  a\u{fffd}b\n"),
        ] {
            let mut page = Page::new(Style { colour: false, width: 12 });
            page.paragraph(2, BOLD, text);
            assert_eq!(page.text, expected, "{case}");
        }
    }
}
