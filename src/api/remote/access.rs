//! The file that says how to be let in, in the format of Prometheus's `http_config`.

use std::path::{Path, PathBuf};

use axum::http::HeaderValue;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::api::credentials::{certificates, parse_yaml, present, private_key, provider, read};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(deserialize_with = "present")]
    tls_config: Option<Tls>,
    basic_auth: Option<BasicAuth>,
    authorization: Option<Authorization>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BasicAuth {
    username: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Authorization {
    #[serde(rename = "type")]
    scheme: Option<String>,
    credentials: Option<String>,
    credentials_file: Option<PathBuf>,
}

pub struct Access {
    pub tls: ClientConfig,
    /// The file has a `tls_config`, so nothing goes out in the clear.
    pub needs_tls: bool,
    pub server_name: Option<ServerName<'static>>,
    pub authorization: Option<HeaderValue>,
}

impl Access {
    /// `may_use_tls` spares plain HTTP the reading of the system's authorities.
    pub fn load(path: Option<&Path>, may_use_tls: bool) -> Result<Self, String> {
        let file: File = path.map_or(Ok(File::default()), |path| parse_yaml(&read(path)?))?;
        let beside = |name: &Path| read(&path.unwrap_or(name).with_file_name("").join(name));
        let secret = |key: &str, inline: Option<String>, file: Option<PathBuf>| match (inline, file)
        {
            (Some(text), None) => Ok(text),
            (None, Some(file)) => Ok(beside(&file)?.trim().to_owned()),
            _ => Err(format!("give either {key} or {key}_file")),
        };
        let header = match (file.basic_auth, file.authorization) {
            (Some(_), Some(_)) => {
                return Err("give either basic_auth or authorization, not both".into());
            }
            (Some(it), None) => {
                let pair = format!(
                    "{}:{}",
                    it.username,
                    secret("password", it.password, it.password_file)?
                );
                Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
            }
            (None, Some(it)) => {
                let credentials = secret("credentials", it.credentials, it.credentials_file)?;
                Some(format!("{} {credentials}", it.scheme.as_deref().unwrap_or("Bearer")))
            }
            (None, None) => None,
        };
        let authorization = header.map(HeaderValue::try_from).transpose();
        let (needs_tls, tls) = (file.tls_config.is_some(), file.tls_config.unwrap_or_default());
        let mut roots = RootCertStore::empty();
        let authorities = match &tls.ca_file {
            Some(file) => certificates(&beside(file)?, "ca")?,
            None if needs_tls || may_use_tls => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        };
        roots.add_parsable_certificates(authorities);
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.with_root_certificates(roots);
        let config = match (&tls.cert_file, &tls.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => builder
                .with_client_auth_cert(
                    certificates(&beside(chain)?, "cert")?,
                    private_key(&beside(key)?)?,
                )
                .map_err(|error| {
                    format!("cert_file and key_file cannot be used together: {error}")
                })?,
            _ => return Err("give both cert_file and key_file, or neither".into()),
        };
        let server_name = tls.server_name.map(ServerName::try_from).transpose();
        Ok(Self {
            tls: config,
            needs_tls,
            server_name: server_name.map_err(|_| "server_name is no host name")?,
            authorization: authorization.map_err(|_| "the credentials must be one line")?,
        })
    }
}
