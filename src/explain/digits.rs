//! The number that a text starts with.

pub fn leading_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

/// Only if `end` follows it.
pub fn leading_number(text: &str, end: &str) -> Option<u32> {
    let digits = leading_digits(text);
    digits.parse().ok().filter(|_| text[digits.len()..].starts_with(end))
}
