//! GET requests with a bounded reply. It follows no redirect and uses no proxy, so a password goes
//! only where it was meant to.

use std::error::Error;
use std::path::Path;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, Request, StatusCode, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;

use super::access::Access;
use crate::model::text::{bytes, clean_to};

/// A node with 8 ranks sends about a tenth of a mebibyte.
pub const NODE_REPLY_LIMIT: usize = 4 << 20;
/// Once it is parsed, an empty object can take hundreds of times its two bytes.
const NODE_OBJECT_LIMIT: usize = 20_000;

/// The network, or a stand-in for it.
pub trait Get: Clone + Send + Sync + 'static {
    /// The error says what went wrong, without the address.
    fn get(&self, url: &str, limit: usize) -> impl Future<Output = Result<Reply, String>> + Send;
}

#[derive(Clone)]
pub struct Http {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    authorization: Option<HeaderValue>,
    needs_tls: bool,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Http {
    /// `file` is in the format of Prometheus's `http_config`.
    pub fn new(file: Option<&Path>, may_use_tls: bool) -> Result<Self, String> {
        let Access { tls, needs_tls, server_name, authorization } =
            Access::load(file, may_use_tls)?;
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let client = Client::builder(TokioExecutor::new()).build(builder.enable_http1().build());
        Ok(Self { client, authorization, needs_tls })
    }
}

impl Get for Http {
    async fn get(&self, url: &str, limit: usize) -> Result<Reply, String> {
        let url = match url.strip_prefix("http://") {
            Some(rest) if self.needs_tls => format!("https://{rest}"),
            _ => url.into(),
        };
        let mut request = Request::get(url);
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let request = request.body(Body::empty()).map_err(|error| root_cause(&error))?;
        let (head, body) =
            self.client.request(request).await.map_err(|it| root_cause(&it))?.into_parts();
        let body = axum::body::to_bytes(Body::new(body), limit).await.map_err(|error| {
            format!(
                "its reply was cut short, or is over {}: {}",
                bytes(limit as f64),
                root_cause(&error)
            )
        })?;
        Ok(Reply { status: head.status, body })
    }
}

impl Reply {
    pub fn parse_from_node<T: DeserializeOwned>(&self) -> Result<T, String> {
        if memchr::memchr_iter(b'{', &self.body).count() > NODE_OBJECT_LIMIT {
            return Err(format!("its reply has over {NODE_OBJECT_LIMIT} objects"));
        }
        self.parse("a steadyd")
    }

    /// `sender` is what the other end should be.
    pub fn parse<T: DeserializeOwned>(&self, sender: &str) -> Result<T, String> {
        if self.status == StatusCode::UNAUTHORIZED {
            return Err("it wants a password, or another one".into());
        }
        if !self.status.is_success() {
            let start = String::from_utf8_lossy(&self.body[..self.body.len().min(1024)]);
            return Err(format!("{}: {}", self.status, clean_to(start.trim(), 200)));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            format!("its reply is not that of {sender}: {}", clean_to(&error.to_string(), 120))
        })
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |it| (*it).source()).last().unwrap_or(error);
    match root.to_string() {
        words if words.contains("InvalidContentType") => "it does not speak TLS".into(),
        words => clean_to(&words, 200),
    }
}
