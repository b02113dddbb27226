//! Typed, strict configuration, layered from files, variables and flags and validated once.

mod error;
mod group_pattern;
mod keys;
mod layers;
mod paths;
mod policy;
mod schema;

use std::path::Path;

pub use error::ConfigError;
pub use group_pattern::GroupPattern;
pub use keys::{KEYS, print};
pub use layers::Flag;
pub use paths::Paths;
pub use schema::{Config, ListenAddress, LogFormat, LogLevel};

/// Applies the files, then the variables, then the flags. The last to set a key wins.
pub fn load(
    paths: Paths,
    explicit_file: Option<&Path>,
    variables: impl IntoIterator<Item = (String, String)>,
    flags: &[Flag<'_>],
) -> Result<Config, ConfigError> {
    let files = match explicit_file {
        Some(file) => vec![file.to_owned()],
        None => layers::default_files(&paths.rootfs.join("etc/steadyd"))?,
    };
    let mut items = Vec::new();
    for file in &files {
        items.extend(layers::from_file(file)?);
    }
    items.extend(layers::from_variables(variables));
    items.extend(flags.iter().map(layers::from_flag));

    let mut config = Config { paths, files, ..Config::default() };
    for item in &items {
        keys::apply(&mut config, &item.key, &item.value)
            .map_err(|problem| ConfigError::new(&item.origin, problem))?;
    }
    // Judged at the end, since a later layer may ignore what an earlier one named.
    let last = items.iter().rfind(|item| item.key.starts_with("policy.vm."));
    policy::check(&config.policy)
        .map_err(|problem| ConfigError::new(last.map_or("policy", |item| &item.origin), problem))?;
    Ok(config)
}

#[cfg(test)]
mod tests;
