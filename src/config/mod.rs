//! Typed, strict configuration, layered from files, variables and flags and validated once.

mod error;
mod group_pattern;
mod keys;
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

/// Applies the files, then the variables, then the flags. The last to set a key wins.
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
    let mut items = Vec::new();
    for file in &files {
        items.extend(sources::from_file(file)?);
    }
    items.extend(sources::from_variables(variables));
    items.extend(flags.iter().map(sources::from_flag));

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
