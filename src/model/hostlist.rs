//! Slurm's way to write many names at once, as in `gpu[01-16,20]` and `/dev/nvidia[0-7]`.

use super::fleet::MOST_NODES;
use super::text::clean;

const LONGEST_ITEM: usize = 16_384;
pub const LONGEST_NAME: usize = 300;

/// Commas, spaces and line ends part the items. An IPv6 address keeps its brackets.
pub fn names(list: &str) -> Result<Vec<String>, String> {
    let mut is_inside = false;
    let parts = |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    let mut names = Vec::new();
    for item in list.split(parts).filter(|item| !item.is_empty()) {
        names.extend(expand(item)?);
        check_count(names.len())?;
    }
    Ok(names)
}

fn check_count(count: usize) -> Result<(), String> {
    if count > MOST_NODES {
        Err(format!("it names more than the limit of {MOST_NODES} nodes"))
    } else {
        Ok(())
    }
}

fn expand(item: &str) -> Result<Vec<String>, String> {
    if item.len() > LONGEST_ITEM {
        return Err(format!("an item is longer than the limit of {LONGEST_ITEM} bytes"));
    }
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((before, opened)) = rest.split_once('[') {
        let (inside, after) = opened.split_once(']').ok_or("a [ is never closed")?;
        let choices =
            if inside.contains(':') { vec![format!("[{inside}]")] } else { numbers(inside)? };
        check_count(names.len() * choices.len())?;
        if names[0].len() + before.len() > LONGEST_NAME {
            return Err(format!("a name is longer than the limit of {LONGEST_NAME} bytes"));
        }
        let longer =
            |name: &String| Vec::from_iter(choices.iter().map(|it| format!("{name}{before}{it}")));
        (names, rest) = (names.iter().flat_map(longer).collect(), after);
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// Each is as wide as the first of its range, as in Slurm.
fn numbers(ranges: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| {
            text.parse::<u32>().ok().filter(|_| !text.starts_with('+') && text.len() <= 10)
        };
        let bounds = number(first).zip(number(last)).filter(|(low, high)| low <= high);
        let (low, high) =
            bounds.ok_or_else(|| format!("{:?} is no range such as 01-16", clean(range)))?;
        check_count(all.len() + (high - low) as usize + 1)?;
        all.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(all)
}
