//! `hold` and `resume`: orders left in the state directory for the daemon and the enforcer.

use super::error::EnforceError;
use super::store::Store;
use crate::collect::{clock, node, state};
use crate::config::Paths;
use crate::model::state::{HOLD_FILE, Orders};

/// Gives the orders as they were. Once this returns, no pass is still acting on those.
fn change(paths: &Paths, edit: impl FnOnce(&mut Orders)) -> Result<Orders, EnforceError> {
    let store = Store::open(paths)?;
    let _pass = store.lock_pass()?;
    change_locked(paths, &store, edit)
}

pub(super) fn change_locked(
    paths: &Paths,
    store: &Store,
    edit: impl FnOnce(&mut Orders),
) -> Result<Orders, EnforceError> {
    // A damaged file stops the enforcer, and giving new orders is the way to mend it.
    let before = state::orders(paths).unwrap_or_default();
    let mut after = before.clone();
    edit(&mut after);
    store.publish(HOLD_FILE, after, true).map(|()| before)
}

pub fn hold(paths: &Paths, seconds: f64) -> Result<Orders, EnforceError> {
    change(paths, |orders| {
        orders.hold_until = Some(clock::now().wall + seconds);
        orders.hold_until_uptime = Some((node::boot_id(paths), clock::uptime() + seconds));
    })
}

pub fn resume(paths: &Paths) -> Result<Orders, EnforceError> {
    change(paths, |orders| {
        *orders = Orders { resumes: orders.resumes.wrapping_add(1), ..Orders::default() }
    })
}
