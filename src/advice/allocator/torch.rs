//! PyTorch's allocator variables: which one is read, and what becomes of each item in it.

use super::complaint::{Complaint, Environment, Flaw, Version};
use super::keys::{self, EXPANDABLE_SINCE, LARGE_SEGMENT_MB, NEWEST, UNIFIED_SINCE};
use crate::model::text::{clean, list};

pub const CUDA_CONF: &str = "PYTORCH_CUDA_ALLOC_CONF";
pub const HIP_CONF: &str = "PYTORCH_HIP_ALLOC_CONF";
pub const CONF: &str = "PYTORCH_ALLOC_CONF";
pub const NO_CACHING: &str = "PYTORCH_NO_CUDA_MEMORY_CACHING";

/// The first that is set wins, even if it is empty.
const PRECEDENCE: [&str; 3] = [CUDA_CONF, HIP_CONF, CONF];
const NATIVE_ONLY: &[&str] = &[
    "max_split_size_mb",
    "max_non_split_rounding_mb",
    "roundup_power2_divisions",
    "garbage_collection_threshold",
    "expandable_segments",
];
const LARGE_SEGMENT: &str = "large_segment_size_mb";
/// There are only some twenty keys.
const MOST_ITEMS: usize = 64;

/// The variable that torch reads.
struct Conf {
    variable: &'static str,
    /// Unless it is known, the newest, which accepts all that an older one does.
    version: Version,
    /// Each `key:value`, without its spaces.
    items: Vec<String>,
}

impl Conf {
    fn read(version: Option<Version>, environment: &Environment) -> Self {
        let version = version.unwrap_or(NEWEST);
        let mut read = PRECEDENCE.into_iter().take(if version < UNIFIED_SINCE { 1 } else { 3 });
        let variable = read.find(|name| environment.contains_key(*name)).unwrap_or(CUDA_CONF);
        Self {
            variable,
            version,
            items: environment.get(variable).map(|text| items(text)).unwrap_or_default(),
        }
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.items.iter().rev().find_map(|item| item.strip_prefix(key)?.strip_prefix(':'))
    }

    fn is_async(&self) -> bool {
        self.value("backend").is_some_and(|backend| backend.ends_with("MallocAsync"))
    }

    /// Why torch refuses the item, and what to do.
    fn refusal(&self, item: &str) -> Option<(String, String)> {
        const SYNTAX: &str =
            "Write key:value items joined by commas, with no quotes inside the value.";
        let is_flat = |text: &str| !text.contains([':', '[', ']']);
        let is_list = |text: &str| text.starts_with('[') && text.find(']') == Some(text.len() - 1);
        let pair = item.split_once(':').filter(|(name, value)| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && (is_flat(value) || is_list(value))
        });
        let Some((name, value)) = pair else {
            return Some(("which is not one key:value item".into(), SYNTAX.into()));
        };
        let Some(key) = keys::named(name) else {
            let fix = match keys::resembling(name).filter(|key| key.since <= self.version) {
                Some(key) => format!("Spell it {}.", key.name),
                // A release newer than our table may have keys that we do not know.
                None if self.version > NEWEST => return None,
                None => "Remove it.".into(),
            };
            return Some(("whose key torch does not know".into(), fix));
        };
        if key.since > self.version {
            let (major, minor) = key.since;
            return Some((
                format!("which needs torch {major}.{minor}"),
                "Remove it, or upgrade torch.".into(),
            ));
        }
        let large_segment = self.value(LARGE_SEGMENT).and_then(keys::leading);
        let wanted =
            key.takes.refuses(value, self.version, large_segment.unwrap_or(LARGE_SEGMENT_MB))?;
        Some(("whose value torch refuses".into(), format!("Give {name} {wanted}.")))
    }

    /// The items that torch takes together, and that are safe to paste in a shell.
    fn sound_items(&self) -> Vec<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_:.,-[]>".contains(c);
        let mut items = self.items.clone();
        items.retain(|item| item.len() <= 128 && item.chars().all(is_plain));
        // It moves the limit of other keys, so they are judged once it has stayed or gone.
        items.retain(|item| !item.starts_with(LARGE_SEGMENT) || self.refusal(item).is_none());
        let rest = Self { items, ..*self };
        rest.items.iter().filter(|item| rest.refusal(item).is_none()).cloned().collect()
    }

    fn invalid(&self) -> Vec<Complaint> {
        let complain =
            |item: &String| {
                let (reason, fix) = self.refusal(item)?;
                Some(Flaw::Invalid.complaint(
                    format!("{} has \"{}\", {reason}.", self.variable, clean(item)),
                    fix,
                ))
            };
        self.items.iter().filter_map(complain).collect()
    }

    fn overridden(&self) -> Vec<Complaint> {
        let complain = |item: &String| {
            let (key, value) = item.split_once(':')?;
            let last = self.value(key).filter(|last| *last != value)?;
            let what = format!(
                "{} sets {} again, so only {} counts.",
                self.variable,
                clean(key),
                clean(last)
            );
            Some(Flaw::Ignored.complaint(what, "Keep one of them."))
        };
        self.items.iter().filter_map(complain).collect()
    }

    fn without_effect(&self, has_memory_fraction: Option<bool>) -> Vec<Complaint> {
        let mut found = Vec::new();
        if self.is_async() {
            let is_set = |key: &&str| self.value(key).is_some_and(|value| value != "False");
            let unused: Vec<_> = NATIVE_ONLY.iter().copied().filter(is_set).collect();
            if !unused.is_empty() {
                let unused = list(&unused, "and");
                found.push(Flaw::Ignored.complaint(
                    format!(
                        "{} chooses the cudaMallocAsync backend, which ignores {unused}.",
                        self.variable
                    ),
                    format!("Remove either the backend or {unused}."),
                ));
            }
            return found;
        }
        let fraction = self.value("per_process_memory_fraction").and_then(keys::leading::<f64>);
        let uncapped = has_memory_fraction == Some(false) && fraction.is_none_or(|n| n >= 1.0);
        if uncapped && self.value("garbage_collection_threshold").is_some() {
            found.push(Flaw::Inert.complaint(
                format!("garbage_collection_threshold in {} does nothing without a memory fraction.", self.variable),
                "Remove it, or call torch.cuda.set_per_process_memory_fraction() with a value below 1.",
            ));
        }
        if self.value("max_split_size_mb").and_then(keys::leading::<i64>).is_some_and(|mb| mb < 0) {
            let what = format!(
                "A negative max_split_size_mb in {} means no limit, the default.",
                self.variable
            );
            found.push(Flaw::Inert.complaint(what, "Remove it."));
        }
        found
    }

    /// Variables that torch does not read, unless they only repeat the one that it does.
    fn unread(&self, environment: &Environment) -> Vec<Complaint> {
        let complain = |name: &str| {
            let theirs = items(environment.get(name)?);
            if theirs.iter().all(|item| self.items.contains(item)) {
                return None;
            }
            let what = match environment.contains_key(self.variable) {
                true => format!("{name} is ignored, because {} is set.", self.variable),
                false => format!("{name} is ignored: CUDA builds read it only from torch 2.10."),
            };
            Some(Flaw::Ignored.complaint(
                what,
                format!("Put its settings in {CUDA_CONF}, which every version reads."),
            ))
        };
        PRECEDENCE.into_iter().filter_map(complain).collect()
    }
}

/// Splits at the commas that are outside brackets. One may trail.
fn items(text: &str) -> Vec<String> {
    let text = text.replace(' ', "");
    let mut in_list = false;
    let separates = |c: char| {
        in_list = (in_list || c == '[') && c != ']';
        c == ',' && !in_list
    };
    text.split_terminator(separates).take(MOST_ITEMS).map(String::from).collect()
}

fn is_pool_off(environment: &Environment) -> bool {
    environment.get(NO_CACHING).is_some_and(|value| value == "1")
}

pub fn complaints(
    version: Option<Version>,
    environment: &Environment,
    has_memory_fraction: Option<bool>,
) -> Vec<Complaint> {
    let conf = Conf::read(version, environment);
    let mut found = conf.invalid();
    if found.is_empty() {
        found.extend(conf.overridden());
        found.extend(conf.without_effect(has_memory_fraction));
    }
    found.extend(conf.unread(environment));
    if is_pool_off(environment) {
        found.push(Flaw::Inert.complaint(
            format!("{NO_CACHING}=1 turns the pool off: no pool setting counts, and every tensor costs a cudaMalloc."),
            format!("Unset {NO_CACHING}, which is for debugging."),
        ));
    }
    found
}

/// What to do about a fragmented pool, given what is set already. One step a line.
pub fn fragmentation_fix(version: Option<Version>, environment: &Environment) -> String {
    const STEADY: &str = "Pad or bucket inputs to a few shapes, or lower the batch size.";
    let conf = Conf::read(version, environment);
    let sound = conf.sound_items();
    let export = |key: &str, value: &str| {
        let others = sound.iter().filter(|item| item.split(':').next() != Some(key));
        let kept: String = others.map(|item| format!("{item},")).collect();
        let quote = if kept.contains(['[', '>']) { "'" } else { "" };
        format!("export {CUDA_CONF}={quote}{kept}{key}:{value}{quote}")
    };
    let expand = export("expandable_segments", "True");
    if conf.is_async() {
        return format!("The cudaMallocAsync backend has no setting for this.\n{STEADY}");
    }
    if conf.version < EXPANDABLE_SINCE {
        let upgrade = "Upgrade to torch 2.1 or later, whose pool can be set to grow in place.";
        return match conf.value("max_split_size_mb") {
            Some(_) => format!("{upgrade}\n{STEADY}"),
            None => format!(
                "{upgrade}\nAs a last resort that can cost speed: {}",
                export("max_split_size_mb", "128")
            ),
        };
    }
    match (version, conf.value("expandable_segments") == Some("True")) {
        (None, true) if conf.variable != CUDA_CONF => {
            format!("Before 2.10 torch ignores {}: {expand}\n{STEADY}", conf.variable)
        }
        (_, true) => {
            format!("Expandable segments are on already, and no other setting will help.\n{STEADY}")
        }
        (None, false) => {
            format!("On torch 2.1 or later (older ones refuse it), start the job with: {expand}")
        }
        (Some(_), false) => format!("Start the job with: {expand}"),
    }
}
