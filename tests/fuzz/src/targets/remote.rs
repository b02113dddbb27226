//! `steadyd why --nodes` and `--prometheus`, on a network that only gives prepared replies.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::{StatusCode, Uri};
use serde_json::Value;
use steadyd::api::remote::prometheus::Prometheus;
use steadyd::api::remote::{self, Get, Reply, hosts::Host};
use steadyd::diagnose::fleet;
use steadyd::model::fleet::MOST_NODES;
use steadyd::model::question::Question;
use steadyd::model::time::Wall;
use steadyd::render::{json, terminal};
use tokio::runtime::{Builder, Runtime};

use crate::edits::{self, Originals};
use crate::{check, replies};

const NOW: Wall = Wall(1.7e9);

pub static FLEETS: LazyLock<Originals> = LazyLock::new(|| Originals::new(replies::fleets()));

/// Without I/O, so it cannot open a socket.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// Bodies, by the host and the last word of the path.
#[derive(Clone)]
struct Prepared(Arc<BTreeMap<String, Vec<u8>>>);

impl Get for Prepared {
    async fn get(&self, url: &str, _: usize) -> Result<Reply, String> {
        let url: Uri = url.parse().unwrap();
        let route = url.path().rsplit('/').next().unwrap();
        Ok(match self.0.get(&format!("{} {route}", url.host().unwrap())) {
            Some(body) if body.starts_with(b"!") => {
                Reply { status: StatusCode::BAD_GATEWAY, body: body.clone().into() }
            }
            Some(body) => Reply { status: StatusCode::OK, body: body.clone().into() },
            None => Reply { status: StatusCode::NOT_FOUND, body: "Not found.".into() },
        })
    }
}

pub fn nodes(input: &[u8]) {
    let (mut bodies, mut hosts) = (BTreeMap::new(), Vec::new());
    for (at, line) in FLEETS.edit(input).lines().enumerate() {
        let routes: BTreeMap<String, Value> = serde_json::from_str(line).unwrap_or_default();
        bodies.extend(
            routes.iter().map(|(route, body)| (format!("n{at} {route}"), body.to_string().into())),
        );
        hosts.push(Host::new(&format!("n{at}")).unwrap());
    }
    let (network, question) =
        (Prepared(bodies.into()), Question { since: 900.0, ..Question::default() });
    let asked = remote::nodes::ask(&network, &hosts, &question, NOW, Duration::from_secs(60));
    let mut heard = RUNTIME.block_on(asked);
    assert!(heard.iter().all(|it| it.reply.is_ok()) || !edits::is_sound(input), "{heard:?}");
    // So that an input always gives the same answer.
    heard.iter_mut().for_each(|it| it.lead = 0.0);

    let earlier = Question { since: 20.0, until: Some(NOW - 5.0), ..Question::default() };
    for question in [question, earlier] {
        let why = fleet::answer(&heard, &question, NOW);
        check::page(&terminal::fleet::answer(&why, check::PLAIN));
        check::json(&json::fleet(&why));
    }
}

fn check_hosts(hosts: &[Host]) {
    assert!(hosts.len() <= MOST_NODES);
    for host in hosts {
        check::line(&host.name);
        let url: Uri = host.url.parse().unwrap();
        assert!(url.port().is_some() && url.path() == "/" && !host.url.contains('@'), "{host:?}");
    }
}

/// The reply to the query, the list of targets, and the workload that is asked about, if any.
pub fn prometheus(input: &[u8]) {
    let mut lines = input.split(|byte| *byte == b'\n').map(Vec::from);
    let bodies =
        BTreeMap::from_iter(["p query", "p targets"].map(String::from).into_iter().zip(&mut lines));
    let workload =
        lines.next().map(|name| String::from_utf8_lossy(&name[..name.len().min(300)]).into());
    let question = Question { since: 900.0, workload, ..Question::default() };
    let (server, network) = (Prometheus::new("p").unwrap(), Prepared(bodies.into()));
    match RUNTIME.block_on(server.locate(&network, &question)) {
        Ok(located) => check_hosts(&located.hosts),
        Err(failure) => check::line(&failure.message),
    }
}

/// What `--nodes` and `--prometheus` are given.
pub fn hosts(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match remote::hosts::parse(&text) {
        Ok(hosts) => check_hosts(&hosts),
        Err(error) => check::line(&error),
    }
    if let Ok(server) = Prometheus::new(&text) {
        assert!(!server.address().contains(['@', '?', '#']));
    }
}
