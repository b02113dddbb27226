//! Basic authentication. bcrypt is slow on purpose, so guesses must not get in a scrape's way:
//! a password that has been right is remembered, and addresses take turns at the rest.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use base64::Engine;
use ring::digest::{SHA256, digest};

use crate::lock::lock;
use crate::model::text::clean;

/// Each step doubles the time of a check, which is seconds by then.
const HIGHEST_COST: u32 = 16;
const REMEMBERED: usize = 256;

type Turn = Arc<tokio::sync::Mutex<()>>;

pub struct Passwords {
    hashes: BTreeMap<String, String>,
    /// Digests of the credentials that were right.
    known: Mutex<HashSet<Vec<u8>>>,
    turns: Mutex<HashMap<IpAddr, Weak<tokio::sync::Mutex<()>>>>,
    checker: Turn,
}

impl Passwords {
    pub fn new(hashes: BTreeMap<String, String>) -> Result<Self, String> {
        if hashes.is_empty() {
            return Err("basic_auth_users names no user".into());
        }
        let is_usable = |hash: &str| {
            hash.parse::<bcrypt::HashParts>()
                .is_ok_and(|parts| (4..=HIGHEST_COST).contains(&parts.get_cost()))
        };
        if let Some((user, _)) = hashes.iter().find(|(_, hash)| !is_usable(hash)) {
            return Err(format!(
                "basic_auth_users: the password of {} must be a bcrypt hash of cost 4 to {HIGHEST_COST}; make one with htpasswd -nBC 10 ''",
                clean(user)
            ));
        }
        Ok(Self {
            hashes,
            known: Mutex::default(),
            turns: Mutex::default(),
            checker: Turn::default(),
        })
    }

    pub fn has_same_users(&self, other: &Self) -> bool {
        self.hashes == other.hashes
    }

    /// `header` is the value of `Authorization`.
    pub async fn admit(self: &Arc<Self>, peer: IpAddr, header: &[u8]) -> bool {
        let Some(credentials) = decode(header) else { return false };
        let fingerprint = digest(&SHA256, &credentials).as_ref().to_vec();
        let is_known = || lock(&self.known).contains(&fingerprint);
        if is_known() {
            return true;
        }
        let own_turn = self.turn_of(peer).lock_owned().await;
        if is_known() {
            return true;
        }
        // The turns move to the thread, so that a client cannot start more checks by hanging up.
        let (turns, passwords) =
            ((own_turn, Arc::clone(&self.checker).lock_owned().await), Arc::clone(self));
        let check = move || {
            let (_turns, started) = (turns, Instant::now());
            let right = passwords.verify(&credentials);
            if right {
                let mut known = lock(&passwords.known);
                if known.len() >= REMEMBERED {
                    known.clear();
                }
                known.insert(fingerprint);
            } else {
                // Guessing gets half a core at most: the jobs need the CPUs.
                std::thread::sleep(started.elapsed());
            }
            right
        };
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }

    fn turn_of(&self, peer: IpAddr) -> Turn {
        let mut turns = lock(&self.turns);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&peer).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(peer, Arc::downgrade(&turn));
        turn
    }

    fn verify(&self, credentials: &[u8]) -> bool {
        let mut parts = credentials.splitn(2, |byte| *byte == b':');
        let (user, password) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let own = std::str::from_utf8(user).ok().and_then(|user| self.hashes.get(user));
        // An unknown user is checked against someone's hash too, so that timing does not tell.
        let matches = own
            .or(self.hashes.values().next())
            .is_some_and(|hash| bcrypt::verify(password, hash).unwrap_or(false));
        matches && own.is_some()
    }
}

pub fn decode(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = header.split_at_checked("Basic ".len())?;
    let decoded = base64::engine::general_purpose::STANDARD.decode(encoded.trim_ascii()).ok()?;
    (scheme.eq_ignore_ascii_case(b"Basic ") && decoded.contains(&b':')).then_some(decoded)
}
