//! The table of config keys: one row reads, checks, prints and documents a key.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Duration;

use toml::Value;

use super::group_pattern::GroupPattern;
use super::policy;
use super::schema::{Config, ListenAddress, LogFormat, LogLevel};
use crate::model::finding::Kind;
use crate::model::gpu::MAX_GPUS;
use crate::model::stored::LONGEST_SECONDS;
use crate::model::text::{clean, list};

pub struct Key {
    pub name: &'static str,
    pub allowed: &'static str,
    pub meaning: &'static str,
    /// `None` when the value is not one of those allowed.
    set: fn(&mut Config, &Value) -> Option<()>,
    pub get: fn(&Config) -> Value,
}

macro_rules! key {
    ($name:literal, $($field:ident).+, $parse:expr, $show:expr, $allowed:literal, $meaning:literal) => {
        Key {
            name: $name,
            allowed: $allowed,
            meaning: $meaning,
            set: |config, value| {
                let parse: fn(&Value) -> Option<_> = $parse;
                parse(value).map(|parsed| config.$($field).+ = parsed)
            },
            get: |config| $show(&config.$($field).+),
        }
    };
}

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key!("web.listen_address", listen_address, address, shown,
        "\"IP:PORT\", or \":PORT\" for all interfaces",
        "Where to serve. Port 0 picks a free port, which is logged."),
    key!("web.config_file", web_config_file, |v| text(v, 0..=4096), shown,
        "a path", "TLS and passwords, as security.md describes."),
    key!("web.share_code_locations", shares_code_locations, Value::as_bool, copied,
        "true or false", "Whether to show jobs' functions and lines to any caller, and not only to local or authenticated ones."),
    key!("log.level", log_level, |v| LogLevel::from_name(v.as_str()?), shown,
        "\"error\", \"warn\", \"info\" or \"debug\"", "The least severe lines logged."),
    key!("log.format", log_format, |v| LogFormat::from_name(v.as_str()?), shown,
        "\"text\" or \"json\"", "The format of the log, which goes to standard error."),
    key!("sampling.interval", interval, |v| duration(v, 10..=60_000), shown_duration,
        "a duration from \"10ms\" to \"60s\"",
        "Time between samples. GPUs are polled at least every 5 s."),
    key!("latency.probe_interval", probe_interval, |v| duration(v, 1..=1000), shown_duration,
        "a duration from \"1ms\" to \"1s\"",
        "How often the wake-up probe wakes. It can miss a pause shorter than this."),
    key!("latency.spike_threshold", spike_threshold, |v| duration(v, 1..=10_000), shown_duration,
        "a duration from \"1ms\" to \"10s\"", "A wake-up this late counts as a spike."),
    key!("gpu.enabled", gpu_enabled, Value::as_bool, copied,
        "true or false", "Whether to load NVML and read Xids."),
    key!("gpu.expected", expected_gpus, |v| number(v, 0..=MAX_GPUS as usize), shown_number,
        "a whole number from 0 to 128", "How many GPUs the node should have. With fewer it is unfit. 0 asks for none."),
    key!("gpu.max_processes", gpu_max_processes, |v| number(v, 0..=128), shown_number,
        "a whole number from 0 to 128",
        "How many of each GPU's processes get a memory series, largest first."),
    key!("nvml.library", nvml_library, |v| text(v, 1..=4096), shown,
        "a file name or path", "The NVML library to load."),
    key!("rdma.ignore", ignored_ports, |v| each(v, |name| text(name, 1..=128)), shown_each,
        "a list of up to 256 adapters or ports, such as \"mlx5_2\" or \"mlx5_2/1\"", "RDMA ports never to read or judge."),
    key!("stalls.ebpf", ebpf, Value::as_bool, copied,
        "true or false", "Whether to time each compaction and reclaim stall with eBPF, given the capabilities."),
    key!("workloads.cgroups", cgroups, |v| each(v, cgroup_pattern), shown_each,
        "a list of up to 256 cgroup paths that start with /, in which * matches within a name",
        "Cgroups to watch though they use no GPU."),
    key!("workloads.group_pattern", group_pattern, |v| GroupPattern::new(&text(v, 1..=512)?), shown,
        "a regular expression with one capture group",
        "Finds a run's name in a pod's name. A pod that does not match is its own group."),
    key!("workloads.max", limits.max_workloads, |v| number(v, 1..=1024), shown_number,
        "a whole number from 1 to 1024", "How many workloads get series of their own."),
    key!("history.enabled", history.enabled, Value::as_bool, copied,
        "true or false", "Whether to keep history on disk, as history.md describes."),
    key!("history.max_size", history.max_size, size, shown_size,
        "a size from \"1MiB\" to \"64GiB\"", "The most that it takes on disk. The oldest goes first."),
    key!("history.max_age", history.max_age, |v| duration(v, 60_000..=u128::from(LONGEST_SECONDS) * 1000), shown_days,
        "a duration from \"1m\" to \"3650d\"",
        "How long runs, incidents and events are kept. Minutes are kept for 30 days of it, or for a third if that is more."),
    key!("findings.hang_after", limits.hang_after, |v| duration(v, 1000..=86_400_000), shown_duration,
        "a duration from \"1s\" to \"24h\"", "How long a GPU may spin at low power before it is a probable hang."),
    key!("findings.idle_after", limits.idle_after, |v| duration(v, 1000..=86_400_000), shown_duration,
        "a duration from \"1s\" to \"24h\"", "How long a workload may hold an idle GPU before that is a finding."),
    key!("findings.mute", muted, |v| each(v, |id| Kind::from_name(id.as_str()?)), shown_each,
        "a list of finding ids, which findings.md lists", "Findings never to report."),
];

fn address(value: &Value) -> Option<ListenAddress> {
    let text = value.as_str()?;
    match text.strip_prefix(':') {
        Some(port) => port.parse().ok().map(ListenAddress::AllInterfaces),
        None => text.replacen("localhost:", "127.0.0.1:", 1).parse().ok().map(ListenAddress::One),
    }
}

fn duration(value: &Value, milliseconds: RangeInclusive<u128>) -> Option<Duration> {
    let duration = humantime::parse_duration(value.as_str()?).ok()?;
    milliseconds.contains(&duration.as_millis()).then_some(duration)
}

const UNITS: [(&str, u64); 7] = [
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1000),
    ("B", 1),
];

fn size(value: &Value) -> Option<u64> {
    let in_unit = |text: &str, (unit, factor): (&str, u64)| {
        Some((text.strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * factor as f64) as u64)
    };
    let bytes = match value {
        Value::String(text) => UNITS.into_iter().find_map(|unit| in_unit(text, unit))?,
        other => other.as_integer()?.try_into().ok()?,
    };
    (1_000_000..=64 << 30).contains(&bytes).then_some(bytes)
}

fn number(value: &Value, range: RangeInclusive<usize>) -> Option<usize> {
    usize::try_from(value.as_integer()?).ok().filter(|number| range.contains(number))
}

fn text(value: &Value, length: RangeInclusive<usize>) -> Option<String> {
    let text = value.as_str()?;
    (length.contains(&text.len()) && !text.contains(char::is_control)).then(|| text.to_owned())
}

fn cgroup_pattern(value: &Value) -> Option<String> {
    text(value, 1..=512).filter(|path| {
        path.starts_with('/') && path.split('/').all(|part| !matches!(part, "." | ".."))
    })
}

fn each<T>(value: &Value, item: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array().filter(|items| items.len() <= 256)?.iter().map(item).collect()
}

fn shown_each(items: &[impl ToString]) -> Value {
    Value::Array(items.iter().map(shown).collect())
}

fn shown(value: &impl ToString) -> Value {
    value.to_string().into()
}

fn shown_duration(duration: &Duration) -> Value {
    shown(&humantime::format_duration(*duration))
}

/// Whole days stay days, and are not cut into months of 30.44.
fn shown_days(duration: &Duration) -> Value {
    match duration.as_millis() % 86_400_000 {
        0 => format!("{}d", duration.as_secs() / 86_400).into(),
        _ => shown_duration(duration),
    }
}

fn shown_size(bytes: &u64) -> Value {
    let whole = UNITS.into_iter().find(|(_, factor)| bytes.is_multiple_of(*factor));
    whole.map(|(unit, factor)| format!("{}{unit}", bytes / factor)).unwrap_or_default().into()
}

fn shown_number(number: &usize) -> Value {
    Value::Integer(*number as i64)
}

fn copied<T: Clone + Into<Value>>(value: &T) -> Value {
    value.clone().into()
}

pub fn names() -> impl Iterator<Item = String> {
    KEYS.iter().map(|key| key.name.to_owned()).chain(policy::names()).chain(["version".to_owned()])
}

pub fn takes_a_value(key: &str) -> bool {
    names().any(|name| name == key)
}

fn is_section(key: &str) -> bool {
    names().any(|name| name.strip_prefix(key).is_some_and(|rest| rest.starts_with('.')))
}

pub fn is_known(key: &str) -> bool {
    takes_a_value(key) || is_section(key)
}

pub fn apply(config: &mut Config, name: &str, value: &Value) -> Result<(), String> {
    let refuse =
        |allowed: &str| format!("{name} must be {allowed}, not {}", clean(&value.to_string()));
    let in_policy = name.strip_prefix("policy.");
    if let Some(applied) = in_policy.and_then(|key| policy::apply(&mut config.policy, key, value)) {
        applied.map_err(|allowed| refuse(&allowed))
    } else if let Some(key) = KEYS.iter().find(|key| key.name == name) {
        (key.set)(config, value).ok_or_else(|| refuse(key.allowed))
    } else if name == "version" {
        (value.as_integer() == Some(1)).then_some(()).ok_or_else(|| refuse("1 for this release"))
    } else if is_section(name) {
        let empty = value.as_table().is_some_and(toml::Table::is_empty);
        empty.then_some(()).ok_or_else(|| refuse("a table of keys"))
    } else {
        Err(unknown(name))
    }
}

fn unknown(key: &str) -> String {
    let key = clean(key);
    let section = key.split('.').next().unwrap_or_default();
    let within = format!("{section}.");
    let siblings: Vec<String> =
        names().filter_map(|name| name.strip_prefix(&within).map(str::to_owned)).collect();
    let allowed = if siblings.is_empty() {
        let mut sections: Vec<String> =
            names().filter_map(|name| Some(format!("[{}]", name.split_once('.')?.0))).collect();
        sections.dedup();
        format!("the sections are {}", list(&sections, "and"))
    } else {
        format!("[{section}] takes {}", list(&siblings, "and"))
    };
    let distance = |name: &String| strsim::damerau_levenshtein(name, &key);
    match names().min_by_key(distance).filter(|name| distance(name) <= 3) {
        Some(nearest) => format!("unknown key {key} (did you mean {nearest}?); {allowed}"),
        None => format!("unknown key {key}; {allowed}"),
    }
}

/// The effective config, as a file that loads to the same config.
pub fn print(config: &Config) -> String {
    let mut out = String::from("version = 1\n");
    let mut current = "";
    for key in KEYS {
        let (section, name) = key.name.split_once('.').unwrap_or_default();
        if std::mem::replace(&mut current, section) != section {
            let _ = writeln!(out, "\n[{section}]");
        }
        let _ = writeln!(out, "{name} = {}", (key.get)(config));
    }
    out + &policy::print(&config.policy)
}
