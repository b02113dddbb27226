//! Lines that show what became of a job after an error.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeCue {
    /// Weak, since a bar is drawn once more as a process dies.
    Bar,
    /// A step was logged, or the job said that it carries on.
    Progress,
    /// Another exception, or a cancellation, which could account for a later exit.
    OtherTrouble,
    /// A launcher or shell reports that the process failed.
    Exit,
}

const CANCELLED: &[&str] = &["cancelled at", "keyboardinterrupt", "received signal"];
const EXITS: &[&str] = &[
    "failed (exitcode",
    "childfailederror",
    "processraisedexception",
    "srun: error:",
    "pod failed",
    "core dumped",
    "terminate called",
    "non-zero exit",
];
const EXIT_CODES: &[&str] = &["exit code", "exited with code", "exits with return code"];
const CARRIES_ON: &[&str] = &[
    "retrying",
    "recovered",
    "falling back",
    "skipping batch",
    "skipping step",
    "skipping this",
    "trying batch size",
    "using batch",
    "using cpu",
    "training complete",
    "training finished",
];
const COUNTERS: &[&str] = &["step", "epoch", "iter", "iteration", "loss"];

pub fn of(line: &str) -> Option<OutcomeCue> {
    let line = line.to_ascii_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    let has_number = |words: &[&str], least: u8| {
        let mut rests = (words.iter().filter(|word| line.contains(**word)))
            .flat_map(|word| line.split(*word).skip(1));
        rests.any(|rest| {
            let rest = rest.trim_start_matches([' ', ':', '=', '[', '(', '\'', '"', '-']);
            rest.bytes().next().is_some_and(|digit| (least..=b'9').contains(&digit))
        })
    };
    match () {
        // Its summary of the run is printed after a crash too.
        () if line.starts_with("wandb:") => None,
        () if has(CANCELLED) => Some(OutcomeCue::OtherTrouble),
        () if has(EXITS) || has_number(EXIT_CODES, b'1') => Some(OutcomeCue::Exit),
        () if has(CARRIES_ON) => Some(OutcomeCue::Progress),
        () if has(&["%|", "it/s", "s/it"]) => Some(OutcomeCue::Bar),
        () if has_number(COUNTERS, b'0') => Some(OutcomeCue::Progress),
        () => None,
    }
}

/// For a line that holds an error, where a step number or "exit code" may be the error's own.
pub fn carries_on(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    CARRIES_ON.iter().any(|phrase| line.contains(phrase))
}

/// Whether the line starts as Python prints an exception: `torch.OutOfMemoryError: `.
pub fn is_exception(line: &str) -> bool {
    let length =
        line.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"._".contains(b)).count();
    let (name, rest) = line.split_at(length);
    let is_class = |ending: &str| name.len() > ending.len() && name.ends_with(ending);
    rest.starts_with(':') && (is_class("Error") || is_class("Exception"))
}

/// A shell's report of SIGKILL: `Killed`, or `run.sh: line 3: 4242 Killed python train.py`.
pub fn is_kill(line: &str) -> bool {
    let follows_pid = |(before, _): (&str, &str)| {
        before.contains(": line ") && before.ends_with(|c: char| c.is_ascii_digit())
    };
    line == "Killed"
        || (line.contains(" Killed") && line.split_once(" Killed").is_some_and(follows_pid))
}
