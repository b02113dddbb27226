//! Asks many daemons at once for their parts in a run.

use std::time::Duration;

use axum::http::StatusCode;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, timeout_at};

use super::hosts::Host;
use super::http::{Get, NODE_REPLY_LIMIT, Reply};
use super::released;
use crate::api::routes::{self, Window};
use crate::model::fleet::Heard;
use crate::model::part::Parts;
use crate::model::question::Question;
use crate::model::time::Wall;

/// In the order of `hosts`. Those that have not answered in time are silent.
pub async fn ask(
    http: &impl Get,
    hosts: &[Host],
    question: &Question,
    now: Wall,
    patience: Duration,
) -> Vec<Heard> {
    let query = serde_urlencoded::to_string(Window::of_parts(question, now)).unwrap_or_default();
    let (mut asked, started) = (JoinSet::new(), Instant::now());
    let deadline = started + patience;
    for (at, host) in hosts.iter().enumerate() {
        let (http, url, query, question) =
            (http.clone(), host.url.clone(), query.clone(), question.clone());
        let silence = format!("no answer in {:.1} s", patience.as_secs_f64());
        asked.spawn(async move {
            let fetched = timeout_at(deadline, fetch(&http, &url, &query, &question)).await;
            let (fetched, came) = (fetched.unwrap_or_else(|_| Err(silence)), Instant::now());
            // On another thread, or parsing the first replies would make the last ones late.
            let parsed = spawn_blocking(|| fetched.and_then(parse)).await;
            (at, parsed.unwrap_or_else(|error| Err(error.to_string())), came)
        });
    }
    let mut replies = asked.join_all().await;
    replies.sort_by_key(|(at, ..)| *at);
    let answered = replies.iter().filter(|(_, reply, _)| reply.is_ok());
    // The usual time, so that one late node does not put all the others in the past.
    let mut times = Vec::from_iter(answered.map(|(.., time)| *time));
    times.sort();
    let usual = times.get(times.len() / 2).map_or(0.0, |time| (*time - started).as_secs_f64());
    let heard = |(at, reply, time): (usize, _, Instant)| Heard {
        node: hosts[at].name.clone(),
        reply,
        lead: usual - (time - started).as_secs_f64(),
    };
    replies.into_iter().map(heard).collect()
}

enum Fetched {
    Current(Reply),
    Released(Parts),
}

async fn fetch(
    http: &impl Get,
    url: &str,
    query: &str,
    question: &Question,
) -> Result<Fetched, String> {
    let reply = http.get(&format!("{url}{}?{query}", routes::PARTS), NODE_REPLY_LIMIT).await?;
    match reply.status {
        StatusCode::NOT_FOUND => released::parts(http, url, question).await.map(Fetched::Released),
        _ => Ok(Fetched::Current(reply)),
    }
}

fn parse(fetched: Fetched) -> Result<Parts, String> {
    let parts = match fetched {
        Fetched::Current(reply) => reply.parse_from_node()?,
        Fetched::Released(parts) => parts,
    };
    Some(parts).filter(Parts::is_plausible).ok_or_else(|| "its reply has impossible figures".into())
}
