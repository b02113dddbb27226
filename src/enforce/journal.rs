//! The journal: the original of everything that the enforcer has changed in this boot.
//!
//! Lines of JSON: a header, one line for each knob, and a closing line. One line a knob keeps it
//! bounded. The closing line carries nothing, so that tearing the end of the file loses nothing.

use serde::{Deserialize, Serialize};

use super::error::EnforceError;
use super::store::Store;
use crate::collect::file::read;
use crate::model::reading::Gap;
use crate::model::setting::Setting;

pub const FILE: &str = "journal.jsonl";
const VERSION: u32 = 1;
const CLOSING_LINE: &str = r#"{"end":"of the steadyd journal"}"#;
const MAX_ENTRIES: usize = 8192;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    boot_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub setting: String,
    pub part: String,
    pub original: String,
    /// The values that the enforcer may have left. Any other is someone else's.
    pub ours: Vec<String>,
    /// It was never written, only changed by the kernel when another setting was.
    #[serde(default)]
    pub side_effect: bool,
    /// A write is under way whose effect on it is not yet known.
    #[serde(default)]
    pub unsettled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swap_priority: Option<i32>,
}

pub struct Journal {
    boot_id: String,
    pub entries: Vec<Entry>,
    saved: Vec<Entry>,
    /// The file held changes of an earlier boot, which the reboot has undone.
    pub outdated: bool,
}

impl Journal {
    pub fn load(store: &Store, boot_id: &str) -> Result<Self, EnforceError> {
        let path = store.dir.join(FILE);
        let text = match read(&path) {
            Err(Gap::Unsupported(_)) => String::new(),
            text => text?,
        };
        let (stored_boot, mut entries) = parse(&text).map_err(|reason| {
            EnforceError::new(format!("{} {reason}", path.display()))
                .help("it holds the original values: read it, restore those you want by hand, and move it away")
        })?;
        let outdated = !entries.is_empty() && stored_boot != boot_id;
        if outdated {
            entries.clear();
        }
        Ok(Self { boot_id: boot_id.into(), saved: entries.clone(), entries, outdated })
    }

    /// The knob's entry. A new one takes `current` as the original.
    pub fn entry(&mut self, setting: &Setting, part: &str, current: &str) -> &mut Entry {
        let known = self
            .entries
            .iter()
            .position(|entry| entry.setting == setting.name && entry.part == part);
        let at = known.unwrap_or_else(|| {
            let (setting, part, original) = (setting.name.into(), part.into(), current.into());
            self.entries.push(Entry {
                setting,
                part,
                original,
                side_effect: true,
                ..Entry::default()
            });
            self.entries.len() - 1
        });
        &mut self.entries[at]
    }

    /// Makes the entries durable, if they have changed.
    pub fn save(&mut self, store: &Store) -> Result<(), EnforceError> {
        if self.entries == self.saved && !self.outdated {
            return Ok(());
        }
        if self.entries.len() > MAX_ENTRIES {
            return Err(EnforceError::new(format!(
                "the journal is full, at {MAX_ENTRIES} entries"
            )));
        }
        let header =
            serde_json::to_string(&Header { version: VERSION, boot_id: self.boot_id.clone() });
        let lines = std::iter::once(header).chain(self.entries.iter().map(serde_json::to_string));
        let text = lines.collect::<Result<Vec<_>, _>>().map_err(EnforceError::new)?.join("\n");
        store.replace(FILE, format!("{text}\n{CLOSING_LINE}\n").as_bytes(), 0o600, true)?;
        (self.saved, self.outdated) = (self.entries.clone(), false);
        Ok(())
    }
}

pub fn parse(text: &str) -> Result<(String, Vec<Entry>), String> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).peekable();
    let header = match lines.next().map(|(_, line)| serde_json::from_str::<Header>(line)) {
        Some(Ok(header)) if header.version == VERSION => header,
        Some(Ok(header)) => {
            return Err(format!(
                "has format version {}, and this release knows {VERSION}",
                header.version
            ));
        }
        Some(Err(_)) if lines.peek().is_some() => return Err("is damaged at line 1".into()),
        _ => return Ok(Default::default()),
    };
    let mut entries = Vec::new();
    while let Some((number, line)) = lines.next() {
        match serde_json::from_str::<Entry>(line) {
            Ok(entry) if Setting::named(&entry.setting).is_some() => entries.push(entry),
            Ok(_) => {
                return Err(format!(
                    "names a setting that this release does not know, at line {number}"
                ));
            }
            Err(_) if line == CLOSING_LINE || lines.peek().is_none() => {}
            Err(_) => return Err(format!("is damaged at line {number}")),
        }
    }
    Ok((header.boot_id, entries))
}
