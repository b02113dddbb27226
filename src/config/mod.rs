//! Typed, strict configuration, layered from files, variables and flags and validated once.

mod error;
mod group_pattern;
mod keys;
mod layers;
mod paths;
mod policy;
mod schema;
mod sources;

use std::path::Path;

pub use error::ConfigError;
pub use group_pattern::GroupPattern;
pub use keys::{KEYS, print};
pub use paths::Paths;
pub use schema::{Config, ListenAddress, LogFormat, LogLevel};
pub use sources::Flag;

use self::layers::Layer;
use self::sources::Assignment;

/// Layers the defaults, the files, the variables, then the flags. The last to set a key wins.
pub fn load(
    paths: Paths,
    explicit_file: Option<&Path>,
    variables: impl IntoIterator<Item = (String, String)>,
    flags: &[Flag<'_>],
) -> Result<Config, ConfigError> {
    let files = match explicit_file {
        Some(file) => vec![file.to_owned()],
        None => sources::default_files(&paths.rootfs.join("etc/steadyd"))?,
    };
    let mut layers = vec![Layer(sources::defaults())];
    for file in &files {
        layers.push(Layer(sources::from_file(file)?));
    }
    layers.push(Layer(sources::from_variables(variables)));
    layers.push(Layer(flags.iter().map(sources::from_flag).collect()));
    let written = || layers.iter().flat_map(|layer| &layer.0);

    // Merging would hide a mistake that a later layer overrides.
    apply(&mut Config::default(), written())?;

    let mut config = Config { paths, files, ..Config::default() };
    apply(&mut config, &layers::merge(&layers)?)?;
    // Even an empty `[policy]` chooses one.
    config.policy.chosen = written().any(|set| set.key.split('.').next() == Some("policy"));
    // Judged at the end, since a later layer may ignore what an earlier one named.
    if let Some(pair) = policy::clash(&config.policy) {
        let last =
            written().rfind(|set| pair.iter().any(|name| set.key == format!("policy.{name}")));
        let [first, second] = pair;
        return Err(ConfigError::new(
            last.map_or("policy", |set| &set.origin),
            format!(
                "the policy names both {first} and {second}, but setting either zeroes the other; keep one"
            ),
        ));
    }
    Ok(config)
}

fn apply<'a>(
    config: &mut Config,
    assignments: impl IntoIterator<Item = &'a Assignment>,
) -> Result<(), ConfigError> {
    assignments.into_iter().try_for_each(|Assignment { key, value, origin }| {
        keys::apply(config, key, value).map_err(|problem| ConfigError::new(origin, problem))
    })
}

#[cfg(test)]
mod tests;
