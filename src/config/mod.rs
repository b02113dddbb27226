//! Typed, strict configuration, layered from files, variables and flags and validated once.

mod group_pattern;
mod keys;
mod layers;
mod paths;
mod policy;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use group_pattern::GroupPattern;
pub use keys::{KEYS, print};
pub use paths::Paths;

use crate::model::finding::Kind;
use crate::model::named_enum;
use crate::model::policy::Policy;
use crate::model::snapshot::Limits;

named_enum! {
    LogLevel { Error = "error", Warn = "warn", Info = "info", Debug = "debug", }
}

named_enum! {
    LogFormat { Text = "text", Json = "json", }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub paths: Paths,
    /// The files that were read, in order.
    pub files: Vec<PathBuf>,
    pub listen_address: ListenAddress,
    /// Empty for none.
    pub web_config_file: String,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub interval: Duration,
    pub probe_interval: Duration,
    pub spike_threshold: Duration,
    pub gpu_enabled: bool,
    pub gpu_max_processes: usize,
    pub nvml_library: String,
    pub muted: Vec<Kind>,
    pub policy: Policy,
    pub ebpf: bool,
    pub cgroups: Vec<String>,
    pub group_pattern: GroupPattern,
    pub limits: Limits,
}

impl Config {
    pub fn web_config(&self) -> Option<&Path> {
        Some(Path::new(&self.web_config_file)).filter(|_| !self.web_config_file.is_empty())
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            paths: Paths::default(),
            files: Vec::new(),
            listen_address: ListenAddress::One(([127, 0, 0, 1], 19841).into()),
            web_config_file: String::new(),
            log_level: LogLevel::Info,
            log_format: LogFormat::Text,
            interval: Duration::from_secs(1),
            probe_interval: Duration::from_millis(125),
            spike_threshold: Duration::from_millis(20),
            gpu_enabled: true,
            gpu_max_processes: 8,
            nvml_library: "libnvidia-ml.so.1".into(),
            muted: Vec::new(),
            policy: Policy::default(),
            ebpf: true,
            cgroups: Vec::new(),
            group_pattern: GroupPattern::default(),
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListenAddress {
    AllInterfaces(u16),
    One(SocketAddr),
}

impl std::fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::AllInterfaces(port) => write!(f, ":{port}"),
            Self::One(address) => address.fmt(f),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    /// A file and line, a variable or a flag.
    origin: String,
    problem: String,
}

impl ConfigError {
    fn new(origin: impl ToString, problem: impl ToString) -> Self {
        Self { origin: origin.to_string(), problem: problem.to_string() }
    }
}

/// A flag that overrides a key: its name, the key, and the text given.
pub type Flag<'a> = (&'static str, &'static str, &'a str);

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
