//! Narrows UTF-16, which PowerShell's `>` writes, to bytes. Anything else passes through.

/// Enough to tell the encoding.
const HEAD: usize = 4;

#[derive(Clone, Copy)]
enum Encoding {
    Bytes,
    Utf16 { big_endian: bool },
}

#[derive(Default)]
pub struct Decoder {
    encoding: Option<Encoding>,
    head: Vec<u8>,
    half_unit: Option<u8>,
}

impl Decoder {
    pub fn feed(&mut self, mut chunk: &[u8], emit: &mut impl FnMut(&[u8])) {
        if self.encoding.is_none() {
            let (head, rest) = chunk.split_at(chunk.len().min(HEAD - self.head.len()));
            self.head.extend_from_slice(head);
            if self.head.len() < HEAD {
                return;
            }
            let head = std::mem::take(&mut self.head);
            self.encoding = Some(match head[..] {
                [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0] => {
                    Encoding::Utf16 { big_endian: false }
                }
                [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80] => Encoding::Utf16 { big_endian: true },
                _ => Encoding::Bytes,
            });
            self.feed(&head, emit);
            chunk = rest;
        }
        match self.encoding {
            Some(Encoding::Utf16 { big_endian }) => {
                chunk.chunks(8192).for_each(|part| emit(&self.narrow(part, big_endian)));
            }
            _ => emit(chunk),
        }
    }

    /// A log too short to have an encoding.
    pub fn undecided(&self) -> &[u8] {
        &self.head
    }

    fn narrow(&mut self, bytes: &[u8], big_endian: bool) -> Vec<u8> {
        let mut narrowed = Vec::with_capacity(bytes.len());
        for &second in bytes {
            let Some(first) = self.half_unit.take() else {
                self.half_unit = Some(second);
                continue;
            };
            let (high, low) = if big_endian { (first, second) } else { (second, first) };
            narrowed.push(if high == 0 { low } else { b' ' });
        }
        narrowed
    }
}
