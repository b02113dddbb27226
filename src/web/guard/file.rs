//! The web config file, in the format of Prometheus's exporter toolkit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::api::credentials::{parse_yaml, present, read};

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    #[serde(deserialize_with = "present")]
    pub tls_server_config: Option<Tls>,
    pub http_server_config: Http,
    #[serde(deserialize_with = "present")]
    pub basic_auth_users: Option<BTreeMap<String, String>>,
}

/// After `load`, each PEM is inline, whether it was given so or as a file.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    pub cert: Option<String>,
    cert_file: Option<PathBuf>,
    pub key: Option<String>,
    key_file: Option<PathBuf>,
    pub client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    pub client_auth_type: ClientAuth,
    pub min_version: Option<TlsVersion>,
    pub max_version: Option<TlsVersion>,
}

/// In order of strictness. The toolkit's two other choices accept a certificate unverified.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Deserialize)]
pub enum ClientAuth {
    #[default]
    #[serde(rename = "NoClientCert")]
    None,
    #[serde(rename = "VerifyClientCertIfGiven")]
    IfGiven,
    #[serde(rename = "RequireAndVerifyClientCert")]
    Required,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// Either value is accepted: only HTTP/1.1 is offered, and every client falls back to it.
    http2: bool,
    pub headers: BTreeMap<String, String>,
}

pub fn load(path: &Path) -> Result<WebConfig, String> {
    let mut config = parse(&read(path)?)?;
    let Some(tls) = &mut config.tls_server_config else { return Ok(config) };
    for (name, inline, file) in [
        ("cert", &mut tls.cert, &tls.cert_file),
        ("key", &mut tls.key, &tls.key_file),
        ("client_ca", &mut tls.client_ca, &tls.client_ca_file),
    ] {
        match file {
            Some(_) if inline.is_some() => {
                return Err(format!("give either {name} or {name}_file, not both"));
            }
            Some(file) => *inline = Some(read(&path.with_file_name("").join(file))?),
            None => {}
        }
    }
    Ok(config)
}

pub fn parse(text: &str) -> Result<WebConfig, String> {
    parse_yaml(text)
}
