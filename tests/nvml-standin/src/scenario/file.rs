//! Reading a scenario and the files it includes.

use std::fs;
use std::path::Path;

use super::line::{ANY, Line, Place};
use super::value::Value;

const MAX_DEPTH: usize = 16;

pub fn read(path: &Path, since: u64) -> Result<Vec<Line>, String> {
    let mut lines = Vec::new();
    append(path, since, 0, &mut lines)?;
    check_indices(&lines).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(lines)
}

fn append(path: &Path, since: u64, depth: usize, lines: &mut Vec<Line>) -> Result<(), String> {
    let name = path.display();
    if depth > MAX_DEPTH {
        return Err(format!("{name} includes itself"));
    }
    let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let text = String::from_utf8_lossy(&bytes);
    // A last line with no newline may be half written.
    let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    for (number, line) in (1..).zip(complete) {
        let line = line.split_once('#').map_or(line, |(line, _)| line).trim();
        match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("include", other)) => {
                append(&path.with_file_name(other), since, depth + 1, lines)
            }
            Some((key, value)) => Line::parse(key, value, since).map(|line| lines.push(line)),
            None if line.is_empty() => Ok(()),
            None => Err(format!("`{line}` is not `key = value`")),
        }
        .map_err(|error| format!("{name}:{number}: {error}"))?;
    }
    Ok(())
}

/// The largest count is the bound, so a test can include eight GPUs and then keep two.
fn check_indices(lines: &[Line]) -> Result<(), String> {
    let counts = lines.iter().filter_map(|line| match (line.place, &*line.key, &line.value) {
        (Place::System, "gpus", Ok(Value::Number(count))) => Some(*count),
        _ => None,
    });
    let most = counts.max().unwrap_or(0);
    let mut named = lines.iter().filter_map(|line| line.place.gpu());
    match named.find(|&gpu| gpu != ANY && u64::from(gpu) >= most) {
        Some(gpu) => Err(format!("gpu.{gpu} does not exist; `gpus` is at most {most}")),
        None => Ok(()),
    }
}
