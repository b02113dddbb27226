//! The phrases that start a memory error, and a search for all of them at once.
//!
//! Text is compared without its spaces, so a line may be wrapped anywhere, even inside a word.

/// A family of messages that are read and answered alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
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

const PHRASES: &[(&str, Form)] = &[
    ("CUDA out of memory", Form::Torch),
    (ROCM, Form::Torch),
    (REQUEST, Form::Torch),
    ("CUDA OutOfMemoryError", Form::Torch),
    ("Allocation on device", Form::TorchAsync),
    ("Out of memory error on GPU", Form::Paddle),
    ("CUDA error: out of memory", Form::Driver),
    ("HIP error: out of memory", Form::Driver),
    ("CUDA error(2), out of memory", Form::Driver),
    ("cuda runtime error (2) : out of memory", Form::Driver),
    ("Cuda failure 2 'out of memory'", Form::Driver),
    ("Cuda failure 'out of memory'", Form::Driver),
    ("[CUDA]: out of memory", Form::Driver),
    ("CUDA_ERROR_OUT_OF_MEMORY", Form::Driver),
    ("CUBLAS_STATUS_ALLOC_FAILED", Form::Driver),
    ("CUDNN_STATUS_ALLOC_FAILED", Form::Driver),
    ("DefaultCPUAllocator: can't allocate memory", Form::HostAllocation),
    ("DefaultCPUAllocator: not enough memory", Form::HostAllocation),
    ("MemoryError: Unable to allocate", Form::HostAllocation),
    ("[Errno 12] Cannot allocate memory", Form::HostAllocation),
    ("killed by signal: Killed", Form::WorkerKilled),
    ("of memory: Killed process", Form::OomKill),
    ("oom-kill event", Form::OomKill),
    ("oom_kill event", Form::OomKill),
    ("OOMKilled", Form::OomKill),
    ("failed (exitcode: -9)", Form::Killed),
    ("terminated with signal SIGKILL", Form::Killed),
    ("killed by signal: Bus error", Form::SharedMemory),
    ("Unexpected bus error encountered in worker", Form::SharedMemory),
    ("Unexpected BUS error encountered in DataLoader worker", Form::SharedMemory),
    ("unable to write to file </torch_", Form::SharedMemory),
    ("unable to allocate shared memory", Form::SharedMemory),
    ("Error while creating shared memory segment", Form::SharedMemory),
];

/// No phrase is longer.
pub const LONGEST: usize = 64;

#[derive(Clone, Copy)]
pub struct Hit {
    pub start: usize,
    pub end: usize,
    pub phrase: &'static str,
    pub form: Form,
}

pub struct Markers {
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

impl Default for Markers {
    fn default() -> Self {
        let squeezed: Vec<_> = PHRASES.iter().map(|(phrase, _)| squeeze(phrase)).collect();
        let mut candidates = vec![0; 1 << HASH_BITS];
        for (index, phrase) in squeezed.iter().enumerate() {
            candidates[hash(phrase.as_bytes())] |= 1 << index;
        }
        Self { squeezed, candidates }
    }
}

impl Markers {
    /// The phrases in `text` that end after its first `seen` bytes, in order.
    pub fn find(&self, text: &[u8], seen: usize) -> Vec<Hit> {
        let mut hits = Vec::new();
        for (start, window) in text.windows(4).enumerate() {
            let mut candidates = self.candidates[hash(window)];
            while candidates != 0 {
                let index = candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                let squeezed = self.squeezed[index].as_bytes();
                let end = start + squeezed.len();
                if end > seen && text[start..].starts_with(squeezed) {
                    let (phrase, form) = PHRASES[index];
                    hits.push(Hit { start, end, phrase, form });
                }
            }
        }
        hits
    }
}

impl Hit {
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
        let markers = Markers::default();
        for (phrase, _) in PHRASES {
            let hits = markers.find(squeeze(phrase).as_bytes(), 0);
            assert_eq!(hits.iter().map(|hit| hit.phrase).collect::<Vec<_>>(), [*phrase]);
            assert!(phrase.len() <= LONGEST, "{phrase}");
        }
    }
}
