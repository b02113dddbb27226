//! Files that hold keys and passwords, as the server and the client both read them.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::model::text::clean_to;

const SIZE_LIMIT: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<String, String> {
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

pub fn parse_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    serde_norway::from_str::<Option<T>>(text).map(Option::unwrap_or_default).map_err(|error| {
        // A value of the wrong type is quoted, and may be a key or a password.
        let message = error.to_string();
        let quoted = message.find('"').zip(message.rfind('"')).filter(|(first, last)| first < last);
        let message = quoted.map_or(message.clone(), |(first, last)| {
            format!("{}\"…{}", &message[..first], &message[last..])
        });
        clean_to(
            &message
                .replace("unknown field", "unsupported key")
                .replace("unknown variant", "unsupported value"),
            400,
        )
    })
}

/// `name` is the key that named the file, without its `_file`.
pub fn certificates(pem: &str, name: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| format!("{name}_file holds no whole PEM certificate"))
}

pub fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>, &'static str> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| "key_file holds no unencrypted PEM private key")
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the other provider is a large C library"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

/// A key with nothing under it is no wish for plain HTTP.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(input)?.unwrap_or_default()))
}
