//! The thread that reads the settings and the state directory. inotify misses changes to both.

use std::sync::Arc;

use super::{Shared, sleep_until};
use crate::collect::{clock, node, owners, settings, state};
use crate::config::Paths;
use crate::model::reading::Reading;
use crate::model::setting::{Home, Observed, SETTINGS, Settings};
use crate::model::state::Maintenance;

pub const PERIOD_SECONDS: f64 = 5.0;
/// Owners are looked for when a setting changes, and this often besides.
const OWNER_SECONDS: f64 = 60.0;

pub fn run(shared: &Shared) {
    let paths = &shared.config.paths;
    let boot_id = node::boot_id(paths);
    let mut latest = Arc::new(Settings::default());
    let (mut settings_due, mut owners_due) = (0.0, 0.0);
    loop {
        let now = clock::monotonic();
        if now >= settings_due {
            settings_due = shared.next_tick(PERIOD_SECONDS);
            let in_kernel = SETTINGS.iter().filter(|setting| setting.home != Home::Gpu);
            let observed: Vec<_> = in_kernel
                .map(|setting| Observed { setting, knobs: settings::knobs(paths, setting) })
                .collect();
            if observed != latest.observed || now >= owners_due {
                owners_due = now + OWNER_SECONDS;
                latest = Arc::new(Settings { observed, claims: owners::claims(paths) });
            }
            shared.settings.put((node::read_node(paths), Arc::clone(&latest)));
        }
        shared.maintenance.put(maintenance(paths, &boot_id));
        sleep_until(shared.next_tick(1.0));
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
