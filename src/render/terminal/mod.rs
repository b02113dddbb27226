//! Text for a terminal. A report leads with the answer.

pub mod check;
pub mod explain;
pub mod why;

use crate::model::finding::{Finding, Severity};
use crate::model::text::clean_to;

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub width: usize,
}

const BOLD: &str = "1";
const DIM: &str = "2";
const GREEN: &str = "32";

/// Text under construction. All that goes in is cleaned, since some comes from another process.
pub struct Page {
    style: Style,
    pub text: String,
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    fn put(&mut self, code: &str, text: &str) -> &mut Self {
        let text = clean_to(text, 2000);
        if self.style.colour && !code.is_empty() {
            self.text.push_str(&format!("\x1b[{code}m{text}\x1b[0m"));
        } else {
            self.text.push_str(&text);
        }
        self
    }

    fn end_line(&mut self) -> &mut Self {
        self.text.push('\n');
        self
    }

    fn line(&mut self, code: &str, text: &str) -> &mut Self {
        self.put(code, text).end_line()
    }

    fn paragraph(&mut self, indent: usize, code: &str, text: &str) {
        let mut line = String::new();
        for word in text.split(' ') {
            if !line.is_empty()
                && indent + line.chars().count() + word.chars().count() >= self.style.width
            {
                self.put("", &" ".repeat(indent)).line(code, &std::mem::take(&mut line));
            }
            line.extend([if line.is_empty() { "" } else { " " }, word]);
        }
        self.put("", &" ".repeat(indent)).line(code, &line);
    }

    /// Steps are never wrapped, so that a command can be copied.
    fn steps(&mut self, indent: usize, fix: &str) {
        for step in fix.lines() {
            self.put("", &" ".repeat(indent)).put(GREEN, "> ").line("", step);
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let colour = match finding.severity {
            Severity::Critical => "1;31",
            Severity::Warning => "1;33",
            Severity::Info => "1;36",
        };
        self.end_line()
            .put(colour, &format!("{:<10}", finding.severity))
            .put(BOLD, &finding.summary);
        self.line(DIM, &format!("  [{}]", finding.id)).paragraph(10, "", &finding.evidence);
        self.steps(10, &finding.fix);
    }
}
