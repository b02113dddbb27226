//! Finds the nodes of a run, by asking Prometheus which of its targets had it.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::Uri;
use serde::Deserialize;

use super::hosts::Host;
use super::http::Get;
use crate::model::failure::Failure;
use crate::model::fleet::MOST_NODES;
use crate::model::question::Question;
use crate::model::text::{clean, count, duration, list};

const REPLY_LIMIT: usize = 64 << 20;
/// A run that has ended is looked for this far back.
const ENDED_SECONDS: f64 = 7.0 * 86_400.0;
/// Longer than any usual time between scrapes.
const LEAST_SECONDS: f64 = 300.0;
const MOST_LISTED: usize = 8;

/// Its address, with no slash at the end.
#[derive(Clone, Debug)]
pub struct Prometheus(String);

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

#[derive(Deserialize)]
struct Vector {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    job: String,
    instance: String,
    namespace: String,
    group: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Targets {
    active_targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    labels: Labels,
    scrape_url: String,
}

pub struct Located {
    /// What the daemons know it by.
    pub run: String,
    /// Each is named by its `instance` label.
    pub hosts: Vec<Host>,
}

impl Prometheus {
    pub fn new(url: &str) -> Result<Self, &'static str> {
        if url.contains('@') {
            return Err(
                "a password does not belong in an address; put it in --prometheus.config.file",
            );
        }
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let is_usable =
            |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
        match url.parse().is_ok_and(is_usable) && !url.contains('#') {
            true => Ok(Self(url.trim_end_matches('/').into())),
            false => Err("give its address, such as http://prometheus:9090"),
        }
    }

    pub fn address(&self) -> &str {
        &self.0
    }

    pub async fn locate(&self, http: &impl Get, question: &Question) -> Result<Located, Failure> {
        let name = question.workload.as_deref();

        let long_ago = name.map(|_| ENDED_SECONDS.max(question.since));
        let mut found = Vec::new();
        // The whole window, since a node that went down in it may be why the run is hung.
        for seconds in [question.since].into_iter().chain(long_ago) {
            if found.is_empty() {
                found = self.query(http, &query(name, seconds), question).await?;
            }
        }
        let mut runs = BTreeMap::<String, BTreeSet<(String, String)>>::new();
        for Labels { job, instance, namespace, group } in found {
            let run = if namespace.is_empty() { group } else { format!("{namespace}/{group}") };
            runs.entry(run).or_default().insert((job, instance));
        }
        let (run, targets) = only_run(runs, question)?;
        if targets.len() > MOST_NODES {
            return Err(Failure::new(format!(
                "{} is on more than the limit of {MOST_NODES} nodes",
                clean(&run)
            )));
        }
        let mut hosts = self.hosts(http, targets).await?;
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Located { run, hosts })
    }

    async fn query(
        &self,
        http: &impl Get,
        query: &str,
        question: &Question,
    ) -> Result<Vec<Labels>, Failure> {
        let time = question.until.map(|until| ("time", until.0.to_string()));
        let pairs = Vec::from_iter([("query", query.to_owned())].into_iter().chain(time));
        let vector: Vector =
            self.get(http, &format!("query?{}", serde_urlencoded::to_string(pairs)?)).await?;
        Ok(vector.result.into_iter().map(|series| series.metric).collect())
    }

    /// An `instance` is often relabelled to a name that leads nowhere, so the scraped address counts.
    async fn hosts(
        &self,
        http: &impl Get,
        wanted: BTreeSet<(String, String)>,
    ) -> Result<Vec<Host>, Failure> {
        // A store that does no scraping, such as Mimir, has no targets.
        let targets = self.get::<Targets>(http, "targets?state=active").await;
        let scraped = targets.into_iter().flat_map(|it| it.active_targets).filter_map(|target| {
            let url: Uri = target.scrape_url.parse().ok()?;
            let address = format!("{}://{}", url.scheme_str()?, url.authority()?);
            Some(((target.labels.job, target.labels.instance), address))
        });
        let addresses = BTreeMap::from_iter(scraped);
        let host = |key: &(String, String)| {
            let host = Host::new(addresses.get(key).unwrap_or(&key.1));
            host.map(|host| (host.url.clone(), Host { name: clean(&key.1), ..host }))
        };
        let hosts = wanted.iter().map(host).collect::<Result<BTreeMap<_, _>, _>>();
        Ok(hosts
            .map_err(|why| {
                Failure::new(format!("Prometheus names a node that cannot be asked: {why}"))
            })?
            .into_values()
            .collect())
    }

    async fn get<T: serde::de::DeserializeOwned>(
        &self,
        http: &impl Get,
        route: &str,
    ) -> Result<T, Failure> {
        let reply = http.get(&format!("{}/api/v1/{route}", self.0), REPLY_LIMIT).await;
        let envelope = reply.and_then(|reply| reply.parse::<Envelope<T>>("Prometheus"));
        Ok(envelope
            .map_err(|why| Failure::new(format!("cannot ask Prometheus at {}: {why}", self.0)))?
            .data)
    }
}

/// Every target of the runs that have a workload of that name.
fn query(name: Option<&str>, seconds: f64) -> String {
    let seconds = seconds.max(LEAST_SECONDS);
    let series = |matchers: String| {
        format!("last_over_time(steadyd_workload_info{{{matchers}}}[{seconds:.0}s])")
    };
    // A string of JSON is one of PromQL too.
    let equals = |label: &str, value: &str| format!("{label}={}", serde_json::Value::from(value));
    let all = series(String::new());
    let Some(name) = name else {
        return format!("group by (job, instance, namespace, group) ({all})");
    };
    let own = ["workload", "group", "array_id", "pod"].map(|label| equals(label, name));
    let in_namespace = name.split_once('/').into_iter().flat_map(|(namespace, name)| {
        ["group", "pod"]
            .map(|label| format!("{},{}", equals("namespace", namespace), equals(label, name)))
    });
    let named = Vec::from_iter(own.into_iter().chain(in_namespace).map(series)).join(" or ");
    format!(
        "group by (job, instance, namespace, group) ({all} and on (namespace, group) ({named}))"
    )
}

fn only_run<T>(
    runs: BTreeMap<String, BTreeSet<T>>,
    question: &Question,
) -> Result<(String, BTreeSet<T>), Failure> {
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|(_, targets)| std::cmp::Reverse(targets.len()));
    let spanning = runs.iter().filter(|(_, targets)| targets.len() > 1).count();
    if runs.len() == 1 || (spanning == 1 && question.workload.is_none()) {
        return Ok(runs.swap_remove(0));
    }
    let each = runs
        .iter()
        .take(MOST_LISTED)
        .map(|(run, it)| format!("{} ({})", clean(run), count(it.len(), "node")));
    Err(match (&question.workload, runs.len()) {
        (Some(name), 0) => Failure::new(format!(
            "Prometheus has seen no workload {} in the {} up to that time",
            clean(name),
            duration(ENDED_SECONDS.max(question.since))
        )),
        (None, 0) => Failure::new("Prometheus has no steadyd_workload_info in that window")
            .help("check that it scrapes steadyd"),
        (_, many) => Failure::new(format!(
            "{many} runs fit, among them {}",
            list(&Vec::from_iter(each), "and")
        ))
        .help("give one of them to --workload"),
    })
}
