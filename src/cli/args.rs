//! Commands and flags. Flags follow Prometheus exporters, and go after the command.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};

use super::common::{Common, RunArgs};
use super::when::{self, Since};
use crate::model::answer::INCIDENT_SECONDS;
use crate::model::failure::Failure;
use crate::model::finding::Severity;
use crate::model::question::Question;
use crate::model::time::Wall;
use crate::model::usage::By;
use crate::{daemon, sample};

/// Tells you why your GPUs are waiting, and keeps the node's settings where you put them.
#[derive(Parser)]
#[command(name = "steadyd", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Sample the node and serve metrics (the default)
    Run(RunArgs),
    /// Audit this node; exit 1 if there is a finding at --fail-on or worse
    Check(CheckArgs),
    /// Say where GPU time went, and what to change
    Why(WhyArgs),
    /// List past and present runs, or sum them by owner
    Runs(RunsArgs),
    /// Say how much faster or slower one run was than another, and what differed
    Compare(CompareArgs),
    /// Save what the node is doing, for `why --from` on any machine
    Record(RecordArgs),
    /// Say why a run died, from its logs; exit 1 if it was not a memory error, unless --any
    Explain(ExplainArgs),
    /// Revert settings that differ from the policy, as root
    Enforce(EnforceArgs),
    /// Restore what `enforce` changed, and pause it until `resume` or a reboot
    Rollback(Common),
    /// Stop reverting and release the GPUs for maintenance, as root
    Hold {
        /// How long, such as 30m or 2h; at most 7d
        #[arg(value_parser = |text: &str| duration(text, 7 * 86_400))]
        duration: Duration,
        #[command(flatten)]
        common: Common,
    },
    /// End a hold, or the pause after a rollback
    Resume(Common),
    /// Validate or show the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Manual { dir: PathBuf },
    #[command(name = sample::gpu::process::SUBCOMMAND, hide = true)]
    GpuWorker { library: String },
    #[command(name = sample::workloads::processes::WORKER_SUBCOMMAND, hide = true)]
    WorkloadWorker { procfs: PathBuf, sysfs: PathBuf, rootfs: PathBuf },
    #[command(name = daemon::history::worker::SUBCOMMAND, hide = true)]
    HistoryWorker { dir: PathBuf },
    #[command(name = sample::rdma::process::SUBCOMMAND, hide = true)]
    RdmaWorker,
    #[command(name = sample::workloads::processes::KEEPER_SUBCOMMAND, hide = true)]
    Keeper { procfs: PathBuf, sysfs: PathBuf, rootfs: PathBuf },
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Check every layer; exit 2 at the first mistake
    Check(RunArgs),
    /// Print the effective configuration as TOML
    Print(RunArgs),
}

#[derive(Args)]
pub struct CheckArgs {
    /// The least severity that makes the exit status 1: info, warning or critical
    #[arg(long, value_name = "LEVEL", default_value = "warning", value_parser = severity)]
    pub fail_on: Severity,
    /// Say only whether the node can train, in one line; exit 0 fit, 1 unfit, 2 unknown
    #[arg(long, conflicts_with = "fail_on")]
    pub fitness: bool,
    /// With --fitness, give the daemon's verdict and read nothing of the node
    #[arg(long, requires = "fitness")]
    pub daemon_only: bool,
    /// How long to wait for the NVIDIA driver when no daemon runs; 45s by default with --fitness
    #[arg(long, value_name = "DURATION", default_value = "5s", default_value_if("fitness", "true", "45s"), value_parser = |text: &str| duration(text, 3600))]
    pub timeout: Duration,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct WhyArgs {
    /// How far back to look, as a duration or a time [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = when::since, allow_hyphen_values = true)]
    pub since: Option<Since>,
    /// End the window at this time in the local zone, such as 03:00, "yesterday 23:30" or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = when::time, allow_hyphen_values = true, conflicts_with = "watch")]
    pub until: Option<Wall>,
    /// Explain one run, by its id, script, pid or job, or "last"
    #[arg(long, value_name = "RUN", conflicts_with_all = ["since", "until", "workload", "from"])]
    pub run: Option<String>,
    /// Only this job number, pod, container, unit or cgroup, even if it has ended
    #[arg(long, value_name = "ID")]
    pub workload: Option<String>,
    /// Answer from a recording, and by default from all of it
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Keep the answer live until Ctrl-C, by default about the last minute
    #[arg(long, conflicts_with = "from")]
    pub watch: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub fleet: FleetArgs,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "A run on several nodes")]
#[command(group = ArgGroup::new("remote").conflicts_with_all(["run", "from", "watch"]))]
pub struct FleetArgs {
    /// Compare these nodes: a Slurm host list such as 'gpu[01-16]', or HOST[:PORT] joined by commas
    #[arg(long, value_name = "LIST", group = "remote")]
    pub nodes: Option<String>,
    /// Find the nodes of --workload through this Prometheus, and compare them
    #[arg(long, value_name = "URL", group = "remote")]
    pub prometheus: Option<String>,
    /// TLS and a password for the nodes, in the YAML format of Prometheus's http_config
    #[arg(long = "http.config.file", value_name = "FILE", requires = "remote")]
    pub http_config: Option<PathBuf>,
    /// The same for Prometheus
    #[arg(long = "prometheus.config.file", value_name = "FILE", requires = "prometheus")]
    pub prometheus_config: Option<PathBuf>,
}

impl FleetArgs {
    pub fn is_asked(&self) -> bool {
        self.nodes.is_some() || self.prometheus.is_some()
    }
}

impl WhyArgs {
    pub fn question(&self) -> Result<Question, Failure> {
        if self.from.is_some() && self.until.is_none() && matches!(self.since, Some(Since::Time(_)))
        {
            return Err(Failure::new("with --from, a time in --since needs --until too"));
        }
        let default = match (&self.from, self.watch) {
            (Some(_), _) => INCIDENT_SECONDS,
            (_, true) => 60.0,
            _ => 900.0,
        };
        let since =
            self.since.map_or(Ok(default), |it| it.seconds(self.until)).map_err(Failure::new)?;
        Ok(Question {
            since,
            until: self.until,
            workload: self.workload.clone(),
            run: self.run.clone(),
        })
    }
}

#[derive(Args)]
pub struct RunsArgs {
    /// How far back to look, as a duration or a time
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = when::since, allow_hyphen_values = true)]
    pub since: Since,
    /// End the window at this time in the local zone
    #[arg(long, value_name = "TIME", value_parser = when::time, allow_hyphen_values = true)]
    pub until: Option<Wall>,
    /// Only those of this job number, pod, container, unit or cgroup
    #[arg(long, value_name = "ID")]
    pub workload: Option<String>,
    /// Sum the GPU time that was held and wasted, by user, account or namespace
    #[arg(long, value_name = "OWNER", value_parser = owner, conflicts_with = "limit")]
    pub by: Option<By>,
    /// List only this many, the latest [default: 40, and all with --json]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The run to measure against, by its id, script, pid or job; "last~1" is the one before the last
    #[arg(value_name = "RUN")]
    pub first: String,
    /// The run to judge
    #[arg(value_name = "RUN")]
    pub second: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct RecordArgs {
    /// Where to save it; the file must not exist yet
    pub file: PathBuf,
    /// How long to record, up to 24h; Ctrl-C ends it early
    #[arg(long = "for", value_name = "DURATION", default_value = "5m", value_parser = |text: &str| duration(text, 86_400))]
    pub duration: Duration,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The logs of one run, plain or gzipped, or directories of them; standard input if left out or "-"
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Exit 0 for any known failure, not only for a memory error
    #[arg(long)]
    pub any: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct EnforceArgs {
    /// Make one pass; exit 1 if drift remains
    #[arg(long)]
    pub once: bool,
    /// Print the plan of one pass and change nothing; with --once, exit 1 if there is drift
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub common: Common,
}

fn owner(text: &str) -> Result<By, &'static str> {
    By::from_name(text).ok_or("use user, account or namespace")
}

fn severity(text: &str) -> Result<Severity, &'static str> {
    Severity::from_name(text).ok_or("use info, warning or critical")
}

fn duration(text: &str, most_seconds: u64) -> Result<Duration, String> {
    let most = Duration::from_secs(most_seconds);
    let fits = |duration: &Duration| (Duration::from_secs(1)..=most).contains(duration);
    (humantime::parse_duration(text).ok().filter(fits)).ok_or_else(|| {
        format!("use a duration from 1s to {}, such as 30m", humantime::format_duration(most))
    })
}
