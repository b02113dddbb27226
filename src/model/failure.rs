//! An error for a user.

use super::text::clean_lines;

/// Why a command could not run, and what to do about it.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub help: Option<String>,
}

impl Failure {
    /// The message is cleaned, since it may quote a store or a recording.
    pub fn new(message: impl ToString) -> Self {
        Self { message: clean_lines(&message.to_string()), help: None }
    }

    pub fn help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_its_lines_and_cannot_steer_a_terminal() {
        assert_eq!(Failure::new("2 runs:\n  r1 \x1b[2J").message, "2 runs:\n  r1 \u{fffd}[2J");
    }
}
