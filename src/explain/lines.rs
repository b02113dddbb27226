//! Cuts bytes into lines of printable ASCII, without terminal escapes.
//!
//! Every message we look for is ASCII. So the rest, be it a box border, a byte-order mark or not
//! text at all, becomes a space. `anstream` cannot strip the escapes: after a title that never ends,
//! it drops the rest of the log.

/// A longer line is handed on in pieces.
const PIECE: usize = 8192;
/// An escape that runs on for longer was none.
const LONGEST_ESCAPE: usize = 256;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a str,
    /// As `grep -n` counts: a carriage return starts a new `Line` with the same number.
    pub number: u64,
    /// A later piece of a long line.
    pub continued: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Escape {
    #[default]
    None,
    Started,
    /// `ESC [`: colour and cursor movement.
    Control,
    /// `ESC ]`: titles and links.
    Command,
}

#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    newlines: u64,
    unterminated: bool,
    continued: bool,
    escape: Escape,
    escape_length: usize,
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~')
}

impl Lines {
    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Line)) {
        if let Some(&last) = bytes.last() {
            self.unterminated = last != b'\n';
        }
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.escape == Escape::None && is_printable(byte) {
                let room = &bytes[..bytes.len().min(PIECE - self.text.len())];
                let run = room.iter().position(|&byte| !is_printable(byte)).unwrap_or(room.len());
                self.text.extend_from_slice(&bytes[..run]);
                bytes = &bytes[run..];
            } else {
                self.take_special(byte, emit);
                bytes = rest;
            }
            if self.text.len() == PIECE {
                self.flush(emit);
                self.continued = true;
            }
        }
    }

    /// Returns how many lines there were.
    pub fn finish(mut self, emit: &mut impl FnMut(Line)) -> u64 {
        self.flush(emit);
        self.newlines + u64::from(self.unterminated)
    }

    fn take_special(&mut self, byte: u8, emit: &mut impl FnMut(Line)) {
        self.escape_length += 1;
        self.escape = match (self.escape, byte) {
            (_, b'\n' | b'\r') => {
                self.flush(emit);
                self.newlines += u64::from(byte == b'\n');
                self.continued = false;
                Escape::None
            }
            (_, 0x1b) => {
                self.escape_length = 0;
                Escape::Started
            }
            (Escape::None, _) => {
                if self.text.last().is_some_and(|&last| last != b' ') && byte != 0 {
                    self.text.push(b' ');
                }
                Escape::None
            }
            _ if self.escape_length > LONGEST_ESCAPE => Escape::None,
            (Escape::Started, b'[') => Escape::Control,
            (Escape::Started, b']') => Escape::Command,
            (Escape::Started, b' '..=b'/') | (Escape::Control, b' '..=b'?') => self.escape,
            (Escape::Command, _) if byte != 0x07 => Escape::Command,
            _ => Escape::None,
        };
    }

    fn flush(&mut self, emit: &mut impl FnMut(Line)) {
        let text = std::str::from_utf8(self.text.trim_ascii()).unwrap_or_default();
        if !text.is_empty() {
            emit(Line { text, number: self.newlines + 1, continued: self.continued });
        }
        self.text.clear();
    }
}
