//! What a command prints, and how it ends.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use crate::model::failure::Failure;
use crate::model::text::clean_to;
use crate::render::terminal::Style;

/// Colour only on a terminal, and lines wrapped to its width.
pub fn style() -> Style {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok();
    let colour = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let width = size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns >= 40);
    Style { colour, width: width.unwrap_or(100).min(110) }
}

pub type Outcome = Result<ExitCode, Failure>;

/// Prints to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// A path as it is shown.
pub fn file_name(path: &Path) -> String {
    clean_to(&path.to_string_lossy(), 1024)
}

/// A line for whoever is waiting, apart from the output.
pub fn tell(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn complain(failure: &Failure) {
    let help = failure.help.as_ref().map(|help| format!("help: {help}\n")).unwrap_or_default();
    let _ = write!(std::io::stderr(), "error: {}\n{help}", failure.message);
}
