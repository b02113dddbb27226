//! The TLS settings of the web config, as rustls takes them.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;

use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, version};

use super::file::{ClientAuth, Tls, TlsVersion};
use crate::api::credentials::{certificates, private_key, provider};

fn required<'a>(pem: Option<&'a String>, name: &str) -> Result<&'a str, String> {
    pem.map(String::as_str).ok_or_else(|| format!("tls_server_config needs {name}_file"))
}

pub fn acceptor(tls: &Tls) -> Result<TlsAcceptor, String> {
    let chain = certificates(required(tls.cert.as_ref(), "cert")?, "cert")?;
    let key = private_key(required(tls.key.as_ref(), "key")?)?;
    let allowed =
        tls.min_version.unwrap_or(TlsVersion::Tls12)..=tls.max_version.unwrap_or(TlsVersion::Tls13);
    let versions = [(TlsVersion::Tls12, &version::TLS12), (TlsVersion::Tls13, &version::TLS13)];
    let versions: Vec<_> = versions
        .into_iter()
        .filter(|(name, _)| allowed.contains(name))
        .map(|(_, version)| version)
        .collect();
    let provider = provider();
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)
        .map_err(|_| "min_version is above max_version")?;

    let verifier = match tls.client_auth_type {
        ClientAuth::None if tls.client_ca.is_some() => {
            return Err(
                "client_ca_file does nothing without client_auth_type: RequireAndVerifyClientCert"
                    .into(),
            );
        }
        ClientAuth::None => WebPkiClientVerifier::no_client_auth(),
        wanted => {
            let mut roots = RootCertStore::empty();
            for authority in
                certificates(required(tls.client_ca.as_ref(), "client_ca")?, "client_ca")?
            {
                roots.add(authority).map_err(|error| format!("client_ca_file: {error}"))?;
            }
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            let verifier = if wanted == ClientAuth::IfGiven {
                verifier.allow_unauthenticated()
            } else {
                verifier
            };
            verifier.build().map_err(|error| format!("client_ca_file: {error}"))?
        }
    };
    let mut config = (builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
        .map_err(|error| format!("cert_file and key_file cannot be used together: {error}"))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
