//! TLS and authentication for the TCP port, from `--web.config.file`.

pub mod file;
pub mod passwords;
mod tls;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use tokio_rustls::TlsAcceptor;

use self::file::{ClientAuth, WebConfig};
use self::passwords::Passwords;
use crate::lock::lock;
use crate::model::text::{clean, list};

const RELOAD_EVERY: Duration = Duration::from_secs(2);
const HEADERS: [&str; 5] = [
    "Content-Security-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
];

#[derive(Default)]
pub struct AccessRules {
    source: WebConfig,
    pub tls: Option<TlsAcceptor>,
    passwords: Option<Arc<Passwords>>,
    pub headers: HeaderMap,
}

impl AccessRules {
    pub fn new(source: WebConfig) -> Result<Self, String> {
        let header = |(name, value): (&String, &String)| {
            let known = HeaderName::try_from(name)
                .ok()
                .filter(|_| HEADERS.iter().any(|known| known.eq_ignore_ascii_case(name)));
            let known = known.ok_or_else(|| {
                format!("unsupported header {}; use {}", clean(name), list(&HEADERS, "or"))
            })?;
            Ok((
                known,
                HeaderValue::try_from(value)
                    .map_err(|_| format!("the value of {name} cannot be a header"))?,
            ))
        };
        Ok(Self {
            tls: source.tls_server_config.as_ref().map(tls::acceptor).transpose()?,
            passwords: source
                .basic_auth_users
                .clone()
                .map(Passwords::new)
                .transpose()?
                .map(Arc::new),
            headers: source
                .http_server_config
                .headers
                .iter()
                .map(header)
                .collect::<Result<_, String>>()?,
            source,
        })
    }

    pub async fn admit(&self, peer: IpAddr, request: &HeaderMap) -> bool {
        match (&self.passwords, request.get(header::AUTHORIZATION)) {
            (None, _) => true,
            (Some(passwords), Some(given)) => passwords.admit(peer, given.as_bytes()).await,
            (Some(_), None) => false,
        }
    }

    /// A file that is half written is often valid, and says less. It must not open the port.
    fn succeeding(mut self, old: &Self) -> Result<Self, String> {
        let client_auth = |rules: &Self| {
            rules
                .source
                .tls_server_config
                .as_ref()
                .map_or(ClientAuth::None, |tls| tls.client_auth_type)
        };
        if self.tls.is_some() != old.tls.is_some() {
            return Err("turning TLS on or off needs a restart".into());
        }
        if client_auth(&self) < client_auth(old)
            || (self.passwords.is_none() && old.passwords.is_some())
        {
            return Err("turning authentication off needs a restart".into());
        }
        // A new certificate must not make every scraper wait for bcrypt again.
        if self
            .passwords
            .as_ref()
            .zip(old.passwords.as_ref())
            .is_some_and(|(new, old)| new.has_same_users(old))
        {
            self.passwords.clone_from(&old.passwords);
        }
        Ok(self)
    }
}

/// The rules in force. With no file, they let everyone in over plain HTTP.
#[derive(Default)]
pub struct Guard {
    path: Option<PathBuf>,
    rules: Mutex<Arc<AccessRules>>,
    trusts_everyone: bool,
}

impl Guard {
    pub fn load(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else { return Ok(Self::default()) };
        let rules = file::load(path)
            .and_then(AccessRules::new)
            .map_err(|problem| format!("web config {}: {problem}", path.display()))?;
        Ok(Self { path: Some(path.into()), rules: Mutex::new(Arc::new(rules)), ..Self::default() })
    }

    pub fn trusting_everyone(self, trusts_everyone: bool) -> Self {
        Self { trusts_everyone, ..self }
    }

    /// Whether a caller that `rules` have admitted may see places in jobs' code.
    pub fn trusts(&self, rules: &AccessRules, peer: IpAddr, has_certificate: bool) -> bool {
        self.trusts_everyone
            || peer.to_canonical().is_loopback()
            || has_certificate
            || rules.passwords.is_some()
    }

    pub fn rules(&self) -> Arc<AccessRules> {
        Arc::clone(&lock(&self.rules))
    }

    /// Follows the file and its certificates for ever. Returns at once if there is no file.
    pub fn follow(&self) {
        let Some(path) = &self.path else { return };
        let mut complaint = None;
        loop {
            std::thread::sleep(RELOAD_EVERY);
            let problem = self.reload(path).err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != complaint) {
                tracing::error!("the old web config stays: {}: {problem}", path.display());
            }
            complaint = problem;
        }
    }

    fn reload(&self, path: &Path) -> Result<(), String> {
        let (old, source) = (self.rules(), file::load(path)?);
        if source != old.source {
            *lock(&self.rules) = Arc::new(AccessRules::new(source)?.succeeding(&old)?);
            tracing::info!("reloaded the web config");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rules(yaml: &str) -> Result<AccessRules, String> {
        file::parse(yaml).and_then(AccessRules::new)
    }

    fn with_user() -> String {
        let hash = bcrypt::hash_with_salt("open:sesame", 4, [7; 16]).unwrap();
        format!("basic_auth_users:\r\n  ops: {hash}\r\n")
    }

    #[test]
    fn a_bad_file_is_refused_by_name_and_quotes_no_secret() {
        for (yaml, expected) in [
            ("tls_server_config:", "needs cert_file"),
            ("tls_server_config: {cipher_suites: []}", "unsupported key `cipher_suites`"),
            ("tls_server_config: {min_version: TLS10}", "unsupported value `TLS10`"),
            (
                "tls_server_config: {client_auth_type: RequireAnyClientCert}",
                "unsupported value `RequireAnyClientCert`",
            ),
            ("tls_server_config: {cert: rubbish}", "no whole PEM certificate"),
            ("tls_server: {}", "unsupported key `tls_server`"),
            ("basic_auth_users:", "names no user"),
            ("basic_auth_users: hunter2", "expected a map"),
            ("basic_auth_users: {ops: hunter2}", "the password of ops must be a bcrypt hash"),
            ("http_server_config: {headers: {Server: x}}", "unsupported header Server"),
        ] {
            let problem = rules(yaml).err().unwrap();
            assert!(
                problem.contains(expected) && !problem.contains("hunter2"),
                "{yaml}: {problem}"
            );
        }
    }

    #[test]
    fn a_file_loads_as_people_save_it_or_names_its_encoding() {
        let load = |bytes: &[u8]| {
            let saved = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&saved, bytes).unwrap();
            file::load(saved.path())
        };
        let text = format!("\u{feff}# 設定\r\n{}", with_user());
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert!(load(bytes).unwrap().basic_auth_users.unwrap().contains_key("ops"));
        }
        assert!(load(b"# caf\xe9").err().unwrap().contains("is not UTF-8"));
    }

    #[test]
    fn only_the_right_user_with_the_right_password_gets_in() {
        let (rules, runtime) = (
            rules(&with_user()).unwrap(),
            tokio::runtime::Builder::new_current_thread().build().unwrap(),
        );
        let admitted = |credentials: &str| {
            let encoded =
                base64::Engine::encode(&base64::engine::general_purpose::STANDARD, credentials);
            let headers = HeaderMap::from_iter([(
                header::AUTHORIZATION,
                format!("basic {encoded}").try_into().unwrap(),
            )]);
            runtime.block_on(rules.admit([127, 0, 0, 1].into(), &headers))
        };
        let tries =
            ["ops:open:sesame", "ops:open:sesame", "ops:open", "eve:open:sesame", "ops", ""];
        assert_eq!(tries.map(admitted), [true, true, false, false, false, false]);
    }

    #[test]
    fn code_locations_go_only_to_local_or_authenticated_callers() {
        let (open, guarded) = (AccessRules::default(), rules(&with_user()).unwrap());
        for (case, everyone, rules, peer, has_certificate, expected) in [
            ("a stranger", false, &open, "10.0.0.2", false, false),
            ("loopback", false, &open, "127.0.0.1", false, true),
            (
                "loopback, on a socket for both families",
                false,
                &open,
                "::ffff:127.0.0.1",
                false,
                true,
            ),
            ("a stranger on that socket", false, &open, "::ffff:10.0.0.2", false, false),
            ("a password", false, &guarded, "10.0.0.2", false, true),
            ("a certificate", false, &open, "10.0.0.2", true, true),
            ("the key says so", true, &open, "10.0.0.2", false, true),
        ] {
            let guard = Guard::default().trusting_everyone(everyone);
            assert_eq!(
                guard.trusts(rules, peer.parse().unwrap(), has_certificate),
                expected,
                "{case}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn a_half_written_file_never_opens_the_port(cut in 0_usize..80) {
            let whole = with_user();
            let old = rules(&whole).unwrap();
            prop_assert!(rules(&whole[..cut]).and_then(|new| new.succeeding(&old)).is_err());
        }
    }
}
