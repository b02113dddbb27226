//! The phrases that start a memory error, and a search for all of them at once.
//!
//! Text is compared without its spaces, so a line may be wrapped anywhere, even inside a word.

/// A family of messages that are read and answered alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Torch,
    TorchAsync,
    Paddle,
    /// From the driver or a library, with no figures.
    Driver,
    HostAllocation,
    WorkerKilled,
    /// The kernel or a scheduler names memory as its reason.
    OomKill,
    /// SIGKILL, with no reason given.
    Killed,
    SharedMemory,
}

/// Starts an error only where the words before it were cut off.
pub const REQUEST: &str = "Tried to allocate";
pub const ROCM: &str = "HIP out of memory";

const PHRASES: &[(&str, MessageKind)] = &[
    ("CUDA out of memory", MessageKind::Torch),
    (ROCM, MessageKind::Torch),
    (REQUEST, MessageKind::Torch),
    ("CUDA OutOfMemoryError", MessageKind::Torch),
    ("Allocation on device", MessageKind::TorchAsync),
    ("Out of memory error on GPU", MessageKind::Paddle),
    ("CUDA error: out of memory", MessageKind::Driver),
    ("HIP error: out of memory", MessageKind::Driver),
    ("CUDA error(2), out of memory", MessageKind::Driver),
    ("cuda runtime error (2) : out of memory", MessageKind::Driver),
    ("Cuda failure 2 'out of memory'", MessageKind::Driver),
    ("Cuda failure 'out of memory'", MessageKind::Driver),
    ("[CUDA]: out of memory", MessageKind::Driver),
    ("CUDA_ERROR_OUT_OF_MEMORY", MessageKind::Driver),
    ("CUBLAS_STATUS_ALLOC_FAILED", MessageKind::Driver),
    ("CUDNN_STATUS_ALLOC_FAILED", MessageKind::Driver),
    ("DefaultCPUAllocator: can't allocate memory", MessageKind::HostAllocation),
    ("DefaultCPUAllocator: not enough memory", MessageKind::HostAllocation),
    ("MemoryError: Unable to allocate", MessageKind::HostAllocation),
    ("[Errno 12] Cannot allocate memory", MessageKind::HostAllocation),
    ("killed by signal: Killed", MessageKind::WorkerKilled),
    ("of memory: Killed process", MessageKind::OomKill),
    ("oom-kill event", MessageKind::OomKill),
    ("oom_kill event", MessageKind::OomKill),
    ("OOMKilled", MessageKind::OomKill),
    ("failed (exitcode: -9)", MessageKind::Killed),
    ("terminated with signal SIGKILL", MessageKind::Killed),
    ("killed by signal: Bus error", MessageKind::SharedMemory),
    ("Unexpected bus error encountered in worker", MessageKind::SharedMemory),
    ("Unexpected BUS error encountered in DataLoader worker", MessageKind::SharedMemory),
    ("unable to write to file </torch_", MessageKind::SharedMemory),
    ("unable to allocate shared memory", MessageKind::SharedMemory),
    ("Error while creating shared memory segment", MessageKind::SharedMemory),
];

/// No phrase is longer.
pub const LONGEST: usize = 64;

#[derive(Clone, Copy)]
pub struct PhraseMatch {
    pub start: usize,
    pub end: usize,
    pub phrase: &'static str,
    pub kind: MessageKind,
}

pub struct PhraseFinder {
    squeezed: Vec<String>,
    /// By the hash of four bytes, a bit for each phrase that may start with them.
    candidates: Vec<u64>,
}

const HASH_BITS: u32 = 12;
const _: () = assert!(PHRASES.len() <= u64::BITS as usize);

fn hash(bytes: &[u8]) -> usize {
    let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - HASH_BITS)) as usize
}

pub fn squeeze(text: &str) -> String {
    text.replace(' ', "")
}

impl Default for PhraseFinder {
    fn default() -> Self {
        let squeezed: Vec<_> = PHRASES.iter().map(|(phrase, _)| squeeze(phrase)).collect();
        let mut candidates = vec![0; 1 << HASH_BITS];
        for (index, phrase) in squeezed.iter().enumerate() {
            candidates[hash(phrase.as_bytes())] |= 1 << index;
        }
        Self { squeezed, candidates }
    }
}

impl PhraseFinder {
    /// The phrases in `text` that end after its first `seen` bytes, in order.
    pub fn find(&self, text: &[u8], seen: usize) -> Vec<PhraseMatch> {
        let mut hits = Vec::new();
        for (start, window) in text.windows(4).enumerate() {
            let mut candidates = self.candidates[hash(window)];
            while candidates != 0 {
                let index = candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                let squeezed = self.squeezed[index].as_bytes();
                let end = start + squeezed.len();
                if end > seen && text[start..].starts_with(squeezed) {
                    let (phrase, kind) = PHRASES[index];
                    hits.push(PhraseMatch { start, end, phrase, kind });
                }
            }
        }
        hits
    }
}

impl PhraseMatch {
    /// Whether the phrase is only talked about, by source code, a status field or a tip.
    pub fn is_mention(&self, text: &[u8]) -> bool {
        const BEFORE: &[&str] = &[
            "avoid",
            "prevent",
            "ncaseof",
            "fyousee",
            "fyouget",
            "fyouhit",
            "fyouencounter",
            "maycause",
        ];
        const AFTER: &[&str] =
            &["\"in", "'in", "\"notin", "'notin", "\":false", "=false", ":false"];
        let before = &text[..self.start];
        let before = before.strip_suffix(b"a").unwrap_or(before);
        BEFORE.iter().any(|words| before.ends_with(words.as_bytes()))
            || AFTER.iter().any(|words| text[self.end..].starts_with(words.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phrase_is_found_once_and_fits_the_overlap_between_lines() {
        let phrases = PhraseFinder::default();
        for (phrase, _) in PHRASES {
            let hits = phrases.find(squeeze(phrase).as_bytes(), 0);
            assert_eq!(hits.iter().map(|hit| hit.phrase).collect::<Vec<_>>(), [*phrase]);
            assert!(phrase.len() <= LONGEST, "{phrase}");
        }
    }
}
