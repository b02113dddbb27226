//! `steadyd why --nodes` and `--prometheus`: asks a run's nodes, and compares them.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::{Instant, timeout_at};

use super::args::{FleetArgs, WhyArgs};
use super::output::{Outcome, file_name, print, style};
use crate::api::remote::prometheus::{Located, Prometheus};
use crate::api::remote::{Http, hosts, nodes};
use crate::collect::clock;
use crate::diagnose::fleet;
use crate::model::failure::Failure;
use crate::model::fleet::Heard;
use crate::model::question::Question;
use crate::model::text::list_some;
use crate::render::{json, terminal};

/// With the comparing, a silent node holds the answer up for under 5 s.
const NODE_PATIENCE: Duration = Duration::from_millis(4200);
const PROMETHEUS_PATIENCE: Duration = Duration::from_secs(20);

pub fn run(args: &WhyArgs) -> Outcome {
    let mut question = args.question()?;
    // Each node takes a descriptor, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let heard = runtime.block_on(ask(&args.fleet, &mut question));
    // A name server that does not answer must not keep the command from ending.
    runtime.shutdown_background();
    let heard = heard?;
    let why = fleet::answer(&heard, &question, clock::now().wall);
    if args.json {
        print(&format!("{:#}\n", json::fleet(&why)))?;
    } else if !why.nodes.is_empty() {
        print(&terminal::fleet::answer(&why, style()))?;
    }
    if why.nodes.is_empty() { Err(none_answered(&heard)) } else { Ok(ExitCode::SUCCESS) }
}

async fn ask(args: &FleetArgs, question: &mut Question) -> Result<Vec<Heard>, Failure> {
    let hosts = match &args.prometheus {
        Some(url) => {
            let Located { run, hosts } =
                locate(url, args.prometheus_config.as_deref(), question).await?;
            question.workload = Some(run);
            hosts
        }
        None => hosts::parse(args.nodes.as_deref().unwrap_or_default())
            .map_err(|why| Failure::new(format!("--nodes: {why}")))?,
    };
    let may_use_tls = hosts.iter().any(|host| host.url.starts_with("https:"));
    let http = client(args.http_config.as_deref(), may_use_tls)?;
    Ok(nodes::ask(&http, &hosts, question, clock::now().wall, NODE_PATIENCE).await)
}

async fn locate(url: &str, config: Option<&Path>, question: &Question) -> Result<Located, Failure> {
    let prometheus =
        Prometheus::new(url).map_err(|why| Failure::new(format!("--prometheus: {why}")))?;
    let (address, deadline) = (prometheus.address(), Instant::now() + PROMETHEUS_PATIENCE);
    let http = client(config, address.starts_with("https:"))?;
    let late = |_| Failure::new(format!("Prometheus at {address} gave no answer in 20 s"));
    timeout_at(deadline, prometheus.locate(&http, question)).await.map_err(late)?
}

fn client(config: Option<&Path>, may_use_tls: bool) -> Result<Http, Failure> {
    let file = config.map(file_name).unwrap_or_default();
    Http::new(config, may_use_tls).map_err(|why| Failure::new(format!("{file}: {why}")))
}

fn none_answered(heard: &[Heard]) -> Failure {
    let each =
        heard.iter().filter_map(|it| Some(format!("{} ({})", it.node, it.reply.as_ref().err()?)));

    Failure::new(format!("no node answered: {}", list_some(each, 3))).help(
        "steadyd listens only on loopback unless it has --web.listen-address :19841; for TLS or a password, give --http.config.file",
    )
}
