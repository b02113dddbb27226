//! One `key = value` line: what it applies to and what it says.

use super::keys::{self, Key};
use super::value::{Kind, Value};
use crate::{status, symbols};

/// What a value belongs to. `*` in a scenario is `ANY`.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    System,
    Gpu(u32),
    Link(u32, u32),
    Slot(u32, u32),
}

pub const ANY: u32 = u32::MAX;

impl Place {
    pub fn covers(self, other: Self) -> bool {
        let fits = |pattern, index| pattern == ANY || pattern == index;
        match (self, other) {
            (Self::System, _) => true,
            (Self::Gpu(a), Self::Gpu(b)) => fits(a, b),
            (Self::Link(a, x), Self::Link(b, y)) | (Self::Slot(a, x), Self::Slot(b, y)) => {
                fits(a, b) && fits(x, y)
            }
            _ => false,
        }
    }

    pub fn gpu(self) -> Option<u32> {
        match self {
            Self::System => None,
            Self::Gpu(gpu) | Self::Link(gpu, _) | Self::Slot(gpu, _) => Some(gpu),
        }
    }
}

pub struct Line {
    pub place: Place,
    pub key: String,
    pub value: status::Result<Value>,
    /// When the line first appeared; a rate counts from here.
    pub since: u64,
}

impl Line {
    pub fn parse(path: &str, text: &str, since: u64) -> Result<Self, String> {
        let (place, key, kind) = resolve(path)
            .ok_or_else(|| format!("unknown key `{path}`; the stand-in's README lists the keys"))?;
        let value = kind.parse(text).ok_or_else(|| {
            let expected = kind.expected();
            format!("`{path}` cannot be `{text}`; it takes {expected}, unsupported or error:NAME")
        })?;
        Ok(Self { place, key: key.to_owned(), value, since })
    }

    pub fn defaults() -> impl Iterator<Item = Self> {
        let tables = [
            (Place::System, keys::SYSTEM),
            (Place::Gpu(ANY), keys::GPU),
            (Place::Link(ANY, ANY), keys::LINK),
            (Place::Slot(ANY, ANY), keys::SLOT),
        ];
        tables.into_iter().flat_map(|(place, table)| {
            table.iter().filter_map(move |&(key, kind, default)| {
                let value = kind.parse(default?).expect("a default suits its key");
                Some(Self { place, key: key.to_owned(), value, since: 0 })
            })
        })
    }

    pub fn says_the_same(&self, other: &Self) -> bool {
        self.place == other.place && self.value == other.value
    }
}

fn resolve(path: &str) -> Option<(Place, &str, Kind)> {
    let Some((gpu, key)) = indexed(path, "gpu.", ANY) else {
        return Some((Place::System, path, fault(path).or(listed(keys::SYSTEM, path))?));
    };
    if let Some((link, key)) = indexed(key, "nvlink.", keys::LINKS) {
        return Some((Place::Link(gpu, link), key, listed(keys::LINK, key)?));
    }
    if let Some((slot, key)) = indexed(key, "mig.", keys::SLOTS) {
        return Some((Place::Slot(gpu, slot), key, listed(keys::SLOT, key)?));
    }
    let kind = fault(key).or(field(key)).or(listed(keys::GPU, key))?;
    Some((Place::Gpu(gpu), key, kind))
}

fn indexed<'a>(path: &'a str, prefix: &str, limit: u32) -> Option<(u32, &'a str)> {
    match path.strip_prefix(prefix)?.split_once('.')? {
        ("*", rest) => Some((ANY, rest)),
        (index, rest) => Some((index.parse().ok().filter(|&index| index < limit)?, rest)),
    }
}

fn listed(table: &[Key], key: &str) -> Option<Kind> {
    table.iter().find(|row| row.0 == key).map(|row| row.1)
}

fn fault(key: &str) -> Option<Kind> {
    let symbol = key.strip_prefix("fault.")?;
    (symbol == "*" || symbols::exists(symbol)).then_some(Kind::Fault)
}

fn field(key: &str) -> Option<Kind> {
    let id = key.strip_prefix("field.")?;
    keys::FIELDS.iter().any(|known| known.to_string() == id).then_some(Kind::Counter)
}
