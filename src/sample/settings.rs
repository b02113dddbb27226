//! The thread that reads the settings and the state directory. inotify misses changes to both.

use std::sync::Arc;

use super::{Shared, park_until};
use crate::collect::settings::{self, Watch};
use crate::collect::{clock, node, owners, state};
use crate::config::Paths;
use crate::model::reading::Reading;
use crate::model::setting::Settings;
use crate::model::snapshot::NodeFacts;
use crate::model::state::Maintenance;
use crate::model::time::Monotonic;

pub const PERIOD_SECONDS: f64 = 5.0;
/// New CPUs, page sizes and owners are looked for when a setting changes, and this often besides.
const SEARCH_SECONDS: f64 = 60.0;

pub fn run(shared: &Shared) {
    let paths = &shared.config.paths;
    let (boot_id, node) = (node::boot_id(paths), node::read_node(paths));
    let (mut latest, mut watch) = (Arc::new(Settings::default()), Watch::default());
    let (mut settings_due, mut search_due) = (Monotonic::LONG_AGO, Monotonic::LONG_AGO);
    loop {
        let now = clock::monotonic();
        if now >= settings_due {
            settings_due = shared.next_tick(PERIOD_SECONDS);
            if now >= search_due || watch.sees_a_change() {
                let observed = settings::observe(paths);
                if observed != latest.observed || now >= search_due {
                    search_due = now + SEARCH_SECONDS;
                    watch = Watch::new(paths, &observed);
                    latest = Arc::new(Settings { observed, claims: owners::claims(paths) });
                }
            }
            let node = NodeFacts { uptime: node::uptime(paths), ..node.clone() };
            shared.settings.put((node, Arc::clone(&latest)));
        }
        let maintenance = maintenance(paths, &boot_id);
        let unused = maintenance.as_ref().is_ok_and(|found| *found == Maintenance::default());
        shared.maintenance.put(maintenance);
        park_until(shared.next_tick(if unused { PERIOD_SECONDS } else { 1.0 }));
    }
}

fn maintenance(paths: &Paths, boot_id: &str) -> Reading<Maintenance> {
    let orders = state::orders(paths)?;
    Ok(Maintenance {
        held_until: orders.held_until(clock::now().wall),
        paused: orders.is_paused(boot_id),
        enforcer: state::status(paths, boot_id)?,
    })
}
