//! The web config file, in the format of Prometheus's exporter toolkit.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

use crate::model::text::clean_to;

const SIZE_LIMIT: u64 = 1 << 20;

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

/// A key with nothing under it is a mistake to refuse, not a wish for plain HTTP.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(input)?.unwrap_or_default()))
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    file.and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(format!("{} is larger than the limit of 1 MiB", path.display()));
    }
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        return Err(format!(
            "{} is not {}; save the file as UTF-8",
            path.display(),
            encoding.name()
        ));
    }
    Ok(text.into_owned())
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
    serde_norway::from_str::<Option<WebConfig>>(text).map(Option::unwrap_or_default).map_err(
        |error| {
            // A value of the wrong type is quoted, and may be a key or a password.
            let message = error.to_string();
            let quoted =
                message.find('"').zip(message.rfind('"')).filter(|(first, last)| first < last);
            let message = quoted.map_or(message.clone(), |(first, last)| {
                format!("{}\"…{}", &message[..first], &message[last..])
            });
            clean_to(
                &message
                    .replace("unknown field", "unsupported key")
                    .replace("unknown variant", "unsupported value"),
                400,
            )
        },
    )
}
