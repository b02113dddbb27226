//! What to do about a wait for storage, by who waits and for what kind.

use super::words::{Advice, who};
use crate::model::circumstances::Waiter;
use crate::model::look::Role;

const SAVING: &str = "If it is saving checkpoints: save less often, or in the background.";

fn steps_for(waiter: Option<&Waiter>, copy: &str) -> Vec<String> {
    match waiter.map(|waiter| waiter.role) {
        Some(Role::Loader) => vec![format!(
            "For the loader: {copy}, pack small files into shards, or raise num_workers."
        )],
        _ => vec![
            format!(
                "If it is reading: {copy}, pack small files into shards, or raise num_workers."
            ),
            SAVING.into(),
        ],
    }
}

pub fn disk(waiter: Option<&Waiter>) -> Advice {
    let mut steps = steps_for(waiter, "keep the dataset on a faster disk");
    steps.push("See which disk, and who else uses it: iostat -x 1".into());
    Advice {
        evidence: format!("{} for disk reads or writes", who(waiter, "wait")),
        summary: "The job waits for storage.".into(),
        fix: steps.join("\n"),
    }
}

pub fn network(waiter: Option<&Waiter>) -> Advice {
    let mount = waiter.and_then(|waiter| waiter.mount.as_ref());
    let place = mount
        .map_or("a remote mount that could not be told from the others".into(), |mount| {
            format!("{} ({})", mount.path, mount.filesystem)
        });
    let family = mount.and_then(|mount| mount.filesystem.split('.').next());
    let own: &[&str] = match family {
        Some("nfs" | "nfs4") => &[
            "See the server's round-trip time, and whether it answers at all: nfsiostat 1",
            "For the node: if the link has room, mount with nconnect=8 to use more connections.",
        ],
        Some("fuse") => &[
            "Every request goes through the mount's own process: turn on its local cache, and see in its log whether it still answers.",
        ],
        Some("lustre") => &[
            "Stripe large files over more targets with lfs setstripe, and avoid listing or opening many small ones.",
            "See whether its servers answer: lfs check servers",
        ],
        Some("gpfs") => &["See what its client waits for: sudo mmdiag --waiters"],
        Some("ceph") => &["See whether its metadata servers or disks are slow: ceph health detail"],
        Some(_) => &["Check that mount's server, and the network to it."],
        None => &["See the job's remote mounts: findmnt -N PID"],
    };
    let mut steps = steps_for(waiter, "copy the dataset to a local disk");
    steps.extend(own.iter().map(ToString::to_string));
    Advice {
        evidence: format!("{} for {place}", who(waiter, "wait")),
        summary: format!("The job waits for network storage: {place}."),
        fix: steps.join("\n"),
    }
}
