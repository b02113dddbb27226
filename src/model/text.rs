//! Text from outside made safe to show, and figures made easy to read.

/// The most characters kept of a name or label value.
pub const LABEL_LIMIT: usize = 128;

fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces whatever could steer a terminal or reorder a line, and cuts the text to `limit`.
pub fn clean_to(text: &str, limit: usize) -> String {
    let mut chars = text.chars().map(|c| if steers(c) { '\u{fffd}' } else { c });
    let mut cleaned: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        cleaned.pop();
        cleaned.push('…');
    }
    cleaned
}

pub fn clean(text: &str) -> String {
    clean_to(text, LABEL_LIMIT)
}

/// The same for text of several lines, none of which is cut.
pub fn clean_lines(text: &str) -> String {
    text.replace(|c| c != '\n' && steers(c), "\u{fffd}")
}

/// Leaves out the middle, since long names mostly differ at their ends.
pub fn shorten(text: &str, most: usize) -> String {
    let chars = Vec::from_iter(text.chars());
    if chars.len() <= most {
        return text.into();
    }
    let (start, end) = (&chars[..(most - 1) / 2], &chars[chars.len() - most / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}

pub fn three_digits(figure: f64) -> String {
    let decimals = if figure > 0.0 { (2.0 - figure.log10().floor()).clamp(0.0, 4.0) } else { 0.0 };
    format!("{figure:.*}", decimals as usize)
}

pub fn step_time(seconds: f64) -> String {
    match seconds < 1.0 {
        true => format!("{} ms", three_digits(seconds * 1e3)),
        false => format!("{} s", three_digits(seconds)),
    }
}

pub fn bytes(count: f64) -> String {
    debug_assert!(count.is_finite(), "{count} bytes");
    let (mut value, mut unit) = (count, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB"] {
        if value >= 1024.0 {
            (value, unit) = (value / 1024.0, larger);
        }
    }
    let decimals = usize::from(value < 100.0 && (value * 10.0).round() % 10.0 != 0.0);
    format!("{value:.decimals$} {unit}")
}

pub fn duration(seconds: f64) -> String {
    debug_assert!(seconds.is_finite(), "{seconds} seconds");
    match seconds {
        s if s < 0.9995 => format!("{:.0} ms", s * 1e3),
        s if s < 9.95 => format!("{s:.1} s"),
        s if s < 120.0 => format!("{s:.0} s"),
        s if s < 7200.0 => format!("{:.0} min", s / 60.0),
        s if s < 172_800.0 => format!("{:.1} h", s / 3600.0),
        s => format!("{:.1} days", s / 86_400.0),
    }
}

pub fn percent(ratio: f64) -> String {
    debug_assert!(ratio.is_finite(), "a share of {ratio}");
    format!("{:.0}%", ratio * 100.0)
}

/// "1 GPU", "8 GPUs".
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// "a", "a or b", "a, b or c".
pub fn list<S: AsRef<str>>(items: &[S], conjunction: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => items.concat(),
    }
}

/// "a and b", or beyond `most`, "a, b and 7 more".
pub fn list_some<S: AsRef<str>>(items: impl IntoIterator<Item = S>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut named = Vec::from_iter(items.by_ref().take(most).map(|it| it.as_ref().to_owned()));
    let more = items.count();
    named.extend((more > 0).then(|| format!("{more} more")));
    list(&named, "and")
}

/// "GPU 0", "GPUs 0 and 1".
pub fn name_gpus(indices: impl Iterator<Item = u32>) -> String {
    let indices: Vec<_> = indices.map(|index| index.to_string()).collect();
    format!("GPU{} {}", if indices.len() == 1 { "" } else { "s" }, list(&indices, "and"))
}

/// The first letter made a capital, unless the text starts with a name such as `train.service`.
pub fn sentence(text: &str) -> String {
    let is_name = text.split(' ').next().is_some_and(|word| word.contains('.'));
    let mut chars = text.chars();
    chars
        .next()
        .filter(|_| !is_name)
        .map_or(text.into(), |first| first.to_uppercase().chain(chars).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_steer_a_terminal() {
        assert_eq!(clean("a\x1b[2J\n\u{202e}b"), "a�[2J��b");
        assert_eq!(clean("训练 <b>"), "训练 <b>");
        assert_eq!(clean_to("abcdef", 4), "abc…");
        assert_eq!(clean_to("abcd", 4), "abcd");
    }

    #[test]
    fn figures_read_naturally() {
        assert_eq!(bytes(64.0 * 1024.0 * 1024.0), "64 MiB");
        assert_eq!(bytes(1536.0), "1.5 KiB");
        assert_eq!(duration(0.38), "380 ms");
        assert_eq!(duration(900.0), "15 min");
        assert_eq!(count(2, "process"), "2 processes");
        assert_eq!(list(&["a", "b", "c"], "or"), "a, b or c");
    }
}
