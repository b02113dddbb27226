//! `steadyd why --watch`: the answer, again every second, until Ctrl-C.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::args::WhyArgs;
use super::output::{Outcome, style};
use super::signals::flag_for;
use super::why::Glance;
use crate::api::client;
use crate::model::answer::Answer;
use crate::model::failure::Failure;
use crate::model::stored::Extent;
use crate::model::text::clean_to;
use crate::render::{json, terminal};

const EVERY: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(50);

pub fn run(args: &WhyArgs) -> Outcome {
    let (paths, stop) = (args.common.paths()?, flag_for(&[SIGINT, SIGTERM, SIGHUP])?);
    let ask_daemon = || client::why(&paths, &args.question()?);
    let glance = match ask_daemon()? {
        Some(_) => None,
        None if args.run.is_some() => {
            return Err(Failure::new("only a running daemon can watch a run"));
        }
        None => Some(Glance::start(args.common.load()?)?),
    };
    let screen = Screen::open(!args.json && std::io::stdout().is_terminal());
    while !stop.load(Ordering::Relaxed) {
        let due = Instant::now() + EVERY;
        // A daemon that restarts is waited for.
        let answer = match &glance {
            Some(glance) => {
                args.question().and_then(|question| glance.why(&question, Extent::default()))
            }
            None => ask_daemon().and_then(|why| why.ok_or(Failure::new("the daemon has stopped"))),
        };
        if let Err(error) = screen.show(&text(answer, args.json)) {
            let has_gone = error.kind() == std::io::ErrorKind::BrokenPipe;
            return if has_gone { Ok(ExitCode::SUCCESS) } else { Err(error.into()) };
        }
        while Instant::now() < due && !stop.load(Ordering::Relaxed) {
            glance.as_ref().map_or_else(|| std::thread::sleep(NAP), Glance::advance);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn text(answer: Result<Answer, Failure>, as_json: bool) -> String {
    match (answer, as_json) {
        (Ok(why), true) => json::cleaned(&json::answer(&why)).to_string(),
        (Ok(why), false) => terminal::why::answer(&why, style()),
        (Err(failure), true) => serde_json::json!({ "error": failure.message }).to_string(),
        (Err(failure), false) => {
            format!("No answer for now: {}.\n", clean_to(&failure.message, 500))
        }
    }
}

/// The terminal's second screen, which is given back on the way out. Or else a pipe.
struct Screen {
    is_terminal: bool,
}

impl Screen {
    fn open(is_terminal: bool) -> Self {
        if is_terminal {
            let _ = write!(std::io::stdout(), "\x1b[?1049h\x1b[?25l");
        }
        Self { is_terminal }
    }

    fn show(&self, text: &str) -> std::io::Result<()> {
        let mut out = std::io::stdout().lock();
        if !self.is_terminal {
            return writeln!(out, "{text}").and_then(|()| out.flush());
        }
        let size = rustix::termios::tcgetwinsize(&out)
            .ok()
            .filter(|size| size.ws_row > 2 && size.ws_col > 0);
        let (rows, columns) =
            size.map_or((24, 80), |size| (usize::from(size.ws_row), usize::from(size.ws_col)));
        // The answer leads with what matters, so its end is what a small window loses.
        let mut used = 0;
        let fits = |line: &&str| {
            used += textwrap::core::display_width(line).div_ceil(columns).max(1);
            used < rows
        };
        let shown: String =
            text.lines().take_while(fits).flat_map(|line| [line, "\x1b[K\n"]).collect();
        let cut = if used < rows { "" } else { "There is more below. " };
        write!(out, "\x1b[H{shown}\x1b[J{cut}Ctrl-C ends this.").and_then(|()| out.flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if self.is_terminal {
            let mut out = std::io::stdout();
            let _ = write!(out, "\x1b[?25h\x1b[?1049l").and_then(|()| out.flush());
        }
    }
}
