//! What can be configured, and the defaults.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::group_pattern::GroupPattern;
use super::paths::Paths;
use crate::model::finding::Kind;
use crate::model::named_enum;
use crate::model::policy::Policy;
use crate::model::rules::Limits;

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
    pub shares_code_locations: bool,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub interval: Duration,
    pub probe_interval: Duration,
    pub spike_threshold: Duration,
    pub gpu_enabled: bool,
    pub gpu_max_processes: usize,
    pub expected_gpus: usize,
    pub ignored_ports: Vec<String>,
    pub nvml_library: String,
    pub muted: Vec<Kind>,
    pub policy: Policy,
    pub ebpf: bool,
    pub cgroups: Vec<String>,
    pub group_pattern: GroupPattern,
    pub limits: Limits,
    pub history: History,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct History {
    pub enabled: bool,
    /// In bytes.
    pub max_size: u64,
    pub max_age: Duration,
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
            shares_code_locations: false,
            log_level: LogLevel::Info,
            log_format: LogFormat::Text,
            interval: Duration::from_secs(1),
            probe_interval: Duration::from_millis(125),
            spike_threshold: Duration::from_millis(20),
            gpu_enabled: true,
            gpu_max_processes: 8,
            expected_gpus: 0,
            ignored_ports: Vec::new(),
            nvml_library: "libnvidia-ml.so.1".into(),
            muted: Vec::new(),
            policy: Policy::default(),
            ebpf: true,
            cgroups: Vec::new(),
            group_pattern: GroupPattern::default(),
            limits: Limits::default(),
            history: History {
                enabled: true,
                max_size: 256 << 20,
                max_age: Duration::from_secs(90 * 86_400),
            },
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
