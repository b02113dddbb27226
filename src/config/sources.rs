//! Turns files, variables and flags into dotted keys that remember where they came from.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::error::ConfigError;
use super::keys;
use super::schema::Config;
use crate::model::text::clean;

const FILE_LIMIT: u64 = 256 * 1024;
const DROP_IN_LIMIT: usize = 256;

/// A flag that overrides a key: its name, the key, and the text given.
pub type Flag<'a> = (&'static str, &'static str, &'a str);

#[derive(Clone, Debug)]
pub struct Assignment {
    pub key: String,
    pub value: Value,
    pub origin: String,
}

pub fn defaults() -> Vec<Assignment> {
    let config = Config::default();
    let default = |key: &keys::Key| Assignment {
        key: key.name.to_owned(),
        value: (key.get)(&config),
        origin: "the defaults".to_owned(),
    };
    keys::KEYS.iter().map(default).collect()
}

/// The main file, if there is one, then the drop-ins in name order.
pub fn default_files(dir: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let drop_ins = dir.join("conf.d");
    let unreadable = |error| ConfigError::new(drop_ins.display(), format!("cannot list: {error}"));
    let mut files = Vec::new();
    match std::fs::read_dir(&drop_ins) {
        Ok(entries) => {
            for entry in entries {
                let entry = entry.map_err(unreadable)?;
                let name = entry.file_name();
                // Editors leave hidden lock files that end in the same way.
                let name = name.as_encoded_bytes();
                if name.ends_with(b".toml") && !name.starts_with(b".") {
                    files.push(entry.path());
                }
                if files.len() > DROP_IN_LIMIT {
                    let problem = format!("holds more than {DROP_IN_LIMIT} config files");
                    return Err(ConfigError::new(drop_ins.display(), problem));
                }
            }
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(unreadable(error)),
    }
    files.sort();
    let main = dir.join("steadyd.toml");
    if !main.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        files.insert(0, main);
    }
    Ok(files)
}

pub fn from_file(path: &Path) -> Result<Vec<Assignment>, ConfigError> {
    let name = path.display().to_string();
    let bytes =
        read(path).map_err(|error| ConfigError::new(&name, format!("cannot read: {error}")))?;
    if bytes.len() as u64 > FILE_LIMIT {
        return Err(ConfigError::new(name, "is larger than the limit of 256 KiB"));
    }
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        let line = line_of(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        let problem = format!("is not {}; save the file as UTF-8", encoding.name());
        return Err(ConfigError::new(format!("{name}:{line}"), problem));
    }
    from_text(&name, &text)
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a FIFO that nobody writes to would block. Reading may: `--config <(...)` is a pipe.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::empty())?;
    let mut bytes = Vec::new();
    file.take(FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

pub fn from_text(name: &str, text: &str) -> Result<Vec<Assignment>, ConfigError> {
    let origin = |offset| format!("{name}:{}", line_of(text, offset));
    let syntax = |error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(line_of(text, offset) - 1).unwrap_or_default();
        ConfigError::new(origin(offset), format!("{} in `{}`", error.message(), clean(line.trim())))
    };
    let spans = DeTable::parse(text).map_err(syntax)?;
    let values: Table = text.parse().map_err(syntax)?;
    let mut found = Vec::new();
    flatten("", spans.get_ref(), &values, &mut found);
    found.sort_by_key(|(offset, ..)| *offset);
    // Counting lines is slow on a file of thousands of keys, and the first bad key ends the load.
    if let Some(bad) = found.iter().position(|(_, key, _)| !keys::is_known(key)) {
        found.truncate(bad + 1);
    }
    let item = |(offset, key, value)| Assignment { key, value, origin: origin(offset) };
    Ok(found.into_iter().map(item).collect())
}

fn flatten(
    prefix: &str,
    spans: &DeTable<'_>,
    values: &Table,
    out: &mut Vec<(usize, String, Value)>,
) {
    for (name, spanned) in spans {
        let Some(value) = values.get(name.get_ref().as_ref()) else { continue };
        let key = format!("{prefix}{}", name.get_ref());
        match (spanned.get_ref(), value) {
            (DeValue::Table(spans), Value::Table(values))
                if !values.is_empty() && !keys::takes_a_value(&key) =>
            {
                flatten(&format!("{key}."), spans, values, out);
            }
            _ => out.push((name.span().start, key, value.clone())),
        }
    }
}

/// Only names with `__` count: Kubernetes sets `STEADYD_PORT` beside a Service of that name.
pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Vec<Assignment> {
    let mut assignments: Vec<Assignment> = variables
        .into_iter()
        .filter_map(|(name, text)| {
            let key = name.strip_prefix("STEADYD_").filter(|rest| rest.contains("__"))?;
            Some(Assignment {
                key: key.to_lowercase().replace("__", "."),
                value: text.parse().unwrap_or(Value::String(text)),
                origin: format!("variable {}", clean(&name)),
            })
        })
        .collect();
    assignments.sort_by(|a, b| a.key.cmp(&b.key));
    assignments
}

pub fn from_flag((flag, key, text): &Flag<'_>) -> Assignment {
    Assignment { key: (*key).to_owned(), value: (*text).into(), origin: format!("flag {flag}") }
}
