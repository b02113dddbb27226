//! What launchers and log collectors put before a line, which tells whose line it is.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The most prefixes on one line, and the longest one.
const MOST: usize = 8;
const LONGEST: usize = 96;

#[derive(Clone, Copy, Default)]
pub struct LineOrigin {
    /// The same for every line of one writer.
    pub writer: Option<u64>,
    pub rank: Option<u32>,
}

enum Prefix {
    Rank(u32),
    /// A host, a container or a process.
    Name,
    /// A time or a border.
    Decoration,
}

/// Whose line this is, and what it says.
pub fn split(line: &str) -> (LineOrigin, &str) {
    let (mut origin, mut rest) = (LineOrigin::default(), line);
    for _ in 0..MOST {
        let Some((prefix, length)) = first(&rest[..rest.len().min(LONGEST)]) else { break };
        if !matches!(prefix, Prefix::Decoration) {
            let mut hasher = DefaultHasher::new();
            (origin.writer, &rest[..length]).hash(&mut hasher);
            origin.writer = Some(hasher.finish());
        }
        // The innermost is the global rank: `[default0]:[rank8]:`.
        if let Prefix::Rank(rank) = prefix {
            origin.rank = Some(rank);
        }
        rest = rest[length..].trim_start_matches([':', ' ']);
    }
    (origin, without_margin(rest))
}

fn first(text: &str) -> Option<(Prefix, usize)> {
    if let Some(inner) = text.strip_prefix('[') {
        let (inside, after) = inner.split_once(']')?;
        let stream = ["<stdout>", "<stderr>"].iter().find(|name| after.starts_with(**name));
        let length = inside.len() + 2 + stream.map_or(0, |name| name.len());
        let rank = match stream {
            // mpirun --tag-output: `[1,3]<stderr>:`.
            Some(_) => inside.rsplit(',').next(),
            None => ["rank", "Rank", "RANK", "default"].iter().find_map(|w| inside.strip_prefix(w)),
        };
        let prefix = match rank.and_then(|rank| rank.trim_matches([' ', ':']).parse().ok()) {
            Some(rank) => Prefix::Rank(rank),
            None if inside.starts_with("pod/") => Prefix::Name,
            None if is_time(inside) => Prefix::Decoration,
            None => return None,
        };
        return Some((prefix, length));
    }
    if text.starts_with('(') {
        // Ray and vLLM: `(Worker pid=123)`.
        let (inside, _) = text.split_once(')')?;
        return inside.contains("pid=").then_some((Prefix::Name, inside.len() + 1));
    }
    let (word, after) = text.split_once(' ').unwrap_or((text, ""));
    if is_time(word) || matches!(word, "|" | ">") {
        return Some((Prefix::Decoration, word.len()));
    }
    let is_name = |name: &str| {
        name.bytes().any(|byte| byte.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    match word.strip_suffix(':') {
        // srun --label gives the task's number, and pdsh the host's name.
        Some(name) if is_name(name) && !name.ends_with("Error") => {
            Some((name.parse().map_or(Prefix::Name, Prefix::Rank), word.len()))
        }
        // Docker Compose: `trainer-1  | `.
        None if after.trim_start().starts_with('|') && is_name(word) => {
            Some((Prefix::Name, word.len()))
        }
        _ => None,
    }
}

fn is_time(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"-/:.,+TZ ".contains(&byte))
        && text.bytes().filter(|byte| b"-/:".contains(byte)).count() >= 2
}

/// Rich's log handler ends the first line of a wrapped message with `train.py:42`.
fn without_margin(text: &str) -> &str {
    let is_place =
        |word: &str| word.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(".py:");
    let text = text.trim_end_matches([' ', '|']);
    text.rsplit_once(' ').filter(|(_, word)| is_place(word)).map_or(text, |(before, _)| before)
}
