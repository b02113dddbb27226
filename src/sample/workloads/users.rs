//! Names users that no local file has, through NSS. A directory service can hang for minutes, so
//! that is done on a thread that nothing waits for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::collect::clock;
use crate::collect::workload::local_account;
use crate::model::process::Details;
use crate::model::text::clean;
use crate::model::time::Monotonic;

const RETRY_SECONDS: f64 = 300.0;
const MOST_USERS: usize = 4096;

type Named = (u32, Option<String>);

#[derive(Default)]
pub struct Users {
    /// Each with when it was last asked for.
    known: BTreeMap<u32, (Option<String>, Monotonic)>,
    /// It exists only while there is something to look up.
    resolver: Option<(Sender<u32>, Receiver<Named>)>,
    unanswered: usize,
}

impl Users {
    /// Replaces a uid by its name, once that is known.
    pub fn name(&mut self, details: &mut Details) {
        let mut name = |user: &Option<String>| self.look_up(user.as_ref()?.parse().ok()?);
        details.user = name(&details.user).or(details.user.take());
        if let Some(launch) = &mut details.launch
            && let Some(user) = name(&launch.user)
        {
            Arc::make_mut(launch).user = Some(user);
        }
    }

    fn look_up(&mut self, uid: u32) -> Option<String> {
        let now = clock::monotonic();
        let is_due = |(name, asked): &(Option<String>, Monotonic)| {
            name.is_none() && now - *asked >= RETRY_SECONDS
        };
        if self.known.get(&uid).is_none_or(is_due) {
            self.ask(uid, now);
        }
        while let Some((_, answers)) = &self.resolver
            && let Ok((uid, name)) = answers.try_recv()
        {
            self.known.insert(uid, (name, now));
            self.unanswered -= 1;
            self.resolver.take_if(|_| self.unanswered == 0);
        }
        self.known.get(&uid)?.0.clone()
    }

    fn ask(&mut self, uid: u32, now: Monotonic) -> Option<()> {
        if self.known.len() >= MOST_USERS {
            self.known.clear();
        }
        self.known.insert(uid, (None, now));
        self.resolver = self.resolver.take().or_else(start);
        self.resolver.as_ref().filter(|_| self.unanswered < MOST_USERS)?.0.send(uid).ok()?;
        self.unanswered += 1;
        Some(())
    }
}

fn start() -> Option<(Sender<u32>, Receiver<Named>)> {
    let ((questions, asked), (answer, answers)) = (channel(), channel());
    // It is woken for each name, so that a user is seldom shown by number first.
    let asker = std::thread::current();
    let body = move || {
        for uid in asked {
            let _ = answer.send((uid, resolve(uid)));
            asker.unpark();
        }
    };
    std::thread::Builder::new().name("users".into()).spawn(body).ok()?;
    Some((questions, answers))
}

fn resolve(uid: u32) -> Option<String> {
    // The node's own file lacked it, so this is a container's account, and no user of the node.
    if local_account(Path::new("/"), uid).is_some() {
        return None;
    }
    Some(clean(&nix::unistd::User::from_uid(uid.into()).ok()??.name))
}
