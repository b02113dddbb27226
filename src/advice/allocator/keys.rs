//! The keys of torch's allocator configuration: since when each exists, and what it takes.

use std::str::FromStr;

use super::complaint::Version;

/// The last release whose parser these tables follow.
pub const NEWEST: Version = (2, 16);
pub const EXPANDABLE_SINCE: Version = (2, 1);
/// The release that rewrote the parser.
pub const UNIFIED_SINCE: Version = (2, 10);
/// The least that `max_split_size_mb` and its like may be, unless `large_segment_size_mb` moves it.
pub const LARGE_SEGMENT_MB: i64 = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Boolean,
    Backend,
    /// Megabytes, no fewer than a large segment.
    BlockSize,
    AtLeast(i64),
    Threshold,
    Fraction,
    Divisions,
    Threads,
    /// torch only warns of a bad value.
    Anything,
}

pub struct Key {
    pub name: &'static str,
    pub since: Version,
    pub takes: Takes,
}

const fn key(name: &'static str, since: Version, takes: Takes) -> Key {
    Key { name, since, takes }
}

/// The first three are older than 1.13, the first release that was checked.
pub const KEYS: &[Key] = &[
    key("max_split_size_mb", (0, 0), Takes::BlockSize),
    key("garbage_collection_threshold", (0, 0), Takes::Threshold),
    key("roundup_power2_divisions", (0, 0), Takes::Divisions),
    key("backend", (2, 0), Takes::Backend),
    key("expandable_segments", EXPANDABLE_SINCE, Takes::Boolean),
    key("release_lock_on_cudamalloc", (2, 2), Takes::Boolean),
    key("release_lock_on_hipmalloc", (2, 2), Takes::Boolean),
    key("pinned_use_cuda_host_register", (2, 2), Takes::Boolean),
    key("pinned_use_hip_host_register", (2, 2), Takes::Boolean),
    key("pinned_num_register_threads", (2, 2), Takes::Threads),
    key("max_non_split_rounding_mb", (2, 6), Takes::BlockSize),
    key("pinned_use_background_threads", (2, 6), Takes::Boolean),
    key("graph_capture_record_stream_reuse", (2, 9), Takes::Boolean),
    key("per_process_memory_fraction", (2, 10), Takes::Fraction),
    key("pinned_reserve_segment_size_mb", (2, 10), Takes::AtLeast(1)),
    key("large_segment_size_mb", (2, 11), Takes::AtLeast(11)),
    key("throw_on_cudamalloc_oom", (2, 12), Takes::Boolean),
    key("pinned_free_catch_all", (2, 12), Takes::Boolean),
    key("pinned_max_round_threshold_mb", (2, 13), Takes::AtLeast(0)),
    key("pinned_max_cached_size_mb", (2, 13), Takes::AtLeast(0)),
    key("expandable_segments_reserve", (2, 15), Takes::Anything),
    key("expandable_segments_reserve_by_class", (2, 15), Takes::Anything),
];

pub fn named(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name)
}

/// The key that `name` is a slip for.
pub fn resembling(name: &str) -> Option<&'static Key> {
    let name = name.chars().take(64).collect::<String>().to_ascii_lowercase();
    let distances = KEYS.iter().map(|key| (strsim::levenshtein(&name, key.name), key));
    distances.min_by_key(|(distance, _)| *distance).filter(|(d, _)| *d <= 3).map(|(_, key)| key)
}

/// As C++'s `stoi` and `stod` read it: the longest start that is a number, so `128MB` is 128.
pub fn leading<T: FromStr>(text: &str) -> Option<T> {
    (1..=text.len().min(32)).rev().find_map(|length| text.get(..length)?.parse().ok())
}

fn is_power_of_two(text: &str) -> bool {
    leading(text).is_some_and(u64::is_power_of_two)
}

impl Takes {
    /// What the value should have been, if torch refuses it.
    pub fn refuses(self, value: &str, version: Version, large_segment_mb: i64) -> Option<String> {
        // Sizes are unsigned in torch, so a negative one wraps round to a huge one.
        let at_least = |least: i64| {
            let fits = leading::<i64>(value).is_some_and(|number| number < 0 || number >= least);
            (fits, format!("a whole number of at least {least}"))
        };
        let number = leading::<f64>(value);
        let (fits, wanted) = match self {
            Self::Boolean => (matches!(value, "True" | "False"), "exactly True or False".into()),
            Self::Backend => (
                matches!(value, "native" | "cudaMallocAsync" | "hipMallocAsync"),
                "exactly native or cudaMallocAsync".into(),
            ),
            Self::BlockSize => {
                at_least(large_segment_mb.saturating_add((version < UNIFIED_SINCE).into()))
            }
            Self::AtLeast(least) => at_least(least),
            Self::Threshold => {
                (number.is_some_and(|n| n > 0.0 && n < 1.0), "a number above 0 and below 1".into())
            }
            Self::Fraction => {
                (number.is_some_and(|n| (0.0..=1.0).contains(&n)), "a number from 0 to 1".into())
            }
            Self::Divisions => {
                (are_divisions(value), "a power of two, or a list such as [256:1,512:2,>:8]".into())
            }
            Self::Threads => (
                is_power_of_two(value) && leading::<u64>(value) <= Some(128),
                "a power of two, at most 128".into(),
            ),
            Self::Anything => (!value.is_empty(), "a value".into()),
        };
        (!fits).then_some(wanted)
    }
}

fn are_divisions(value: &str) -> bool {
    let Some(list) = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return is_power_of_two(value);
    };
    list.split_terminator(',').all(|entry| {
        entry.split_once(':').is_some_and(|(size, divisions)| {
            (size == ">" || is_power_of_two(size))
                && (divisions == "0" || is_power_of_two(divisions))
        })
    })
}
