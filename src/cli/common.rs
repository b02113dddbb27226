//! The flags that override the configuration, and the loading of it.

use std::path::PathBuf;

use clap::Args;

use crate::config::{self, Config, Paths};
use crate::model::failure::Failure;

#[derive(Args, Clone)]
pub struct RunArgs {
    /// Address to serve on; ":PORT" is all interfaces [default: 127.0.0.1:19841]
    #[arg(long = "web.listen-address", value_name = "ADDRESS")]
    listen_address: Option<String>,
    /// TLS and basic authentication, in the exporter toolkit's YAML format
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config_file: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Read this file in place of /etc/steadyd/steadyd.toml and conf.d
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where procfs is mounted
    #[arg(long = "path.procfs", value_name = "DIR", default_value = "/proc")]
    procfs: PathBuf,
    /// Where sysfs is mounted
    #[arg(long = "path.sysfs", value_name = "DIR", default_value = "/sys")]
    sysfs: PathBuf,
    /// Where /etc, /dev and /var are found
    #[arg(long = "path.rootfs", value_name = "DIR", default_value = "/")]
    rootfs: PathBuf,
    /// The enforcer's journal and status [default: /var/lib/steadyd]
    #[arg(long = "path.state", value_name = "DIR")]
    state: Option<PathBuf>,
    /// The daemon's sockets [default: /run/steadyd, or steadyd in $XDG_RUNTIME_DIR]
    #[arg(long = "path.runtime", value_name = "DIR")]
    runtime: Option<PathBuf>,
    /// The daemon's history [default: /var/lib/steadyd-history, or steadyd-history in $XDG_STATE_HOME]
    #[arg(long = "path.history", value_name = "DIR")]
    history: Option<PathBuf>,
    /// The NVML library [default: libnvidia-ml.so.1]
    #[arg(long = "nvml.library", value_name = "FILE")]
    nvml_library: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long = "log.level", value_name = "LEVEL")]
    log_level: Option<String>,
    /// text or json [default: text]
    #[arg(long = "log.format", value_name = "FORMAT")]
    log_format: Option<String>,
}

impl RunArgs {
    pub fn load(&self) -> Result<Config, Failure> {
        self.common.load_with(&[
            ("--web.listen-address", "web.listen_address", self.listen_address.as_deref()),
            ("--web.config.file", "web.config_file", self.web_config_file.as_deref()),
        ])
    }
}

impl Common {
    pub fn load(&self) -> Result<Config, Failure> {
        self.load_with(&[])
    }

    pub fn paths(&self) -> Result<Paths, Failure> {
        let trees = [("procfs", &self.procfs), ("sysfs", &self.sysfs), ("rootfs", &self.rootfs)];
        for (flag, dir) in trees {
            if let Err(error) = std::fs::metadata(dir.join(".")) {
                return Err(Failure::new(format!(
                    "--path.{flag}: cannot use {}: {error}",
                    dir.display()
                )));
            }
        }
        Ok(Paths {
            procfs: self.procfs.clone(),
            sysfs: self.sysfs.clone(),
            rootfs: self.rootfs.clone(),
            state: self.state.clone(),
            runtime: self.runtime.clone(),
            history: self.history.clone(),
        })
    }

    fn load_with(
        &self,
        more: &[(&'static str, &'static str, Option<&str>)],
    ) -> Result<Config, Failure> {
        let flags = [
            ("--nvml.library", "nvml.library", self.nvml_library.as_deref()),
            ("--log.level", "log.level", self.log_level.as_deref()),
            ("--log.format", "log.format", self.log_format.as_deref()),
        ];
        let given: Vec<_> = flags
            .into_iter()
            .chain(more.iter().copied())
            .filter_map(|(flag, key, text)| Some((flag, key, text?)))
            .collect();
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Ok(config::load(self.paths()?, self.config.as_deref(), variables, &given)?)
    }
}
