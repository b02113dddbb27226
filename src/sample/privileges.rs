//! Gives up root and every capability. These calls act on one thread, so they come before any other.

use std::io;

use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

const NOBODY: u32 = 65534;

/// The account that a daemon started as root becomes. `None` for anyone else.
pub fn service_account() -> Option<(Uid, Gid)> {
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    let user =
        nix::unistd::User::from_name("steadyd").ok().flatten().filter(|user| !user.uid.is_root());
    let (uid, gid) = user.map_or((NOBODY, NOBODY), |user| (user.uid.as_raw(), user.gid.as_raw()));
    Some((Uid::from_raw(uid), Gid::from_raw(gid)))
}

/// Becomes `account`, if given, and keeps only those capabilities of `keep` that it already has.
pub fn drop_to(account: Option<(Uid, Gid)>, keep: CapabilitySet) -> io::Result<()> {
    let keep = keep & thread::capabilities(None)?.permitted;
    for bit in 0..64 {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if !keep.contains(capability) {
            // This needs CAP_SETPCAP. Without it, no-new-privs below makes the set moot.
            let _ = thread::remove_capability_from_bounding_set(capability);
        }
    }
    if let Some((uid, gid)) = account {
        thread::set_keep_capabilities(!keep.is_empty())?;
        // Some distributions give /dev/nvidia* to a group, which the account may have joined.
        thread::set_thread_groups(&groups_of(uid, gid))?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    thread::set_capabilities(
        None,
        CapabilitySets { effective: keep, permitted: keep, inheritable: keep },
    )?;
    for capability in keep.iter() {
        thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(thread::set_no_new_privs(true)?)
}

fn groups_of(uid: Uid, gid: Gid) -> Vec<Gid> {
    let user = nix::unistd::User::from_uid(uid.as_raw().into()).ok().flatten();
    let name = user.and_then(|user| std::ffi::CString::new(user.name).ok());
    let groups = name.and_then(|name| nix::unistd::getgrouplist(&name, gid.as_raw().into()).ok());
    groups.into_iter().flatten().map(|group| Gid::from_raw(group.as_raw())).collect()
}
