//! Merges layers of assignments with the `config` crate.
//!
//! A value passes through it as TOML text. As a value of the crate's own it would be coerced when
//! read, and a range such as `{ max = 5 }` would be mixed with the one that it should replace.

use config::{Map, Source, Value, ValueKind};

use super::error::ConfigError;
use super::keys;
use super::sources::Assignment;

/// The defaults, one file, the variables or the flags.
#[derive(Clone, Debug)]
pub struct Layer(pub Vec<Assignment>);

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, config::ConfigError> {
        let entry = |Assignment { key, value, origin }: &Assignment| {
            (key.clone(), Value::new(Some(origin), value.to_string()))
        };
        // A section with nothing in it would replace what lower layers put there.
        let with_values = self.0.iter().filter(|assignment| keys::takes_a_value(&assignment.key));
        Ok(with_values.map(entry).collect())
    }
}

/// For each key, the assignment of the last layer that has one.
pub fn merge(layers: &[Layer]) -> Result<Vec<Assignment>, ConfigError> {
    let merged = config::Config::builder().add_source(layers.to_vec()).build();
    let merged = merged.map_err(|error| ConfigError::new("the configuration", error))?;
    keys::names().filter_map(|key| winner(&merged.cache, key)).collect()
}

/// `Config::get` would lose the origin.
fn winner(merged: &Value, key: String) -> Option<Result<Assignment, ConfigError>> {
    let found = key.split('.').try_fold(merged, |parent, name| match &parent.kind {
        ValueKind::Table(children) => children.get(name),
        _ => None,
    })?;
    let origin = found.origin()?.to_owned();
    Some(match found.to_string().parse() {
        Ok(value) => Ok(Assignment { key, value, origin }),
        Err(error) => Err(ConfigError::new(origin, error)),
    })
}
