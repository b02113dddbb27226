//! Reads the hold and status files of the state directory.

use std::path::Path;

use serde::de::DeserializeOwned;

use super::file::read;
use super::{clock, node};
use crate::config::Paths;
use crate::model::reading::{Gap, Reading};
use crate::model::setting::Setting;
use crate::model::state::{
    EnforcerStatus, FORMAT_VERSION, HOLD_FILE, Orders, STATUS_FILE, Versioned,
};
use crate::model::text::clean_to;
use crate::model::time::{CLOCK_STEP_SECONDS, Wall};

/// `None` when the file does not exist.
fn load<T: DeserializeOwned>(path: &Path) -> Reading<Option<T>> {
    let text = match read(path) {
        Err(Gap::Unsupported(_)) => return Ok(None),
        text => text?,
    };
    let problem = match serde_json::from_str::<Versioned<T>>(&text) {
        Ok(file) if file.version == FORMAT_VERSION => return Ok(Some(file.content)),
        Ok(file) => {
            format!("has format version {}, and this release knows {FORMAT_VERSION}", file.version)
        }
        Err(error) => format!("is damaged: {}", clean_to(&error.to_string(), 200)),
    };
    Err(Gap::Failed(format!("{} {problem}", path.display())))
}

pub fn orders(paths: &Paths) -> Reading<Orders> {
    let mut orders: Orders = load(&paths.state_dir().join(HOLD_FILE))?.unwrap_or_default();
    if let Some((boot_id, uptime)) = &orders.hold_until_uptime
        && let Some(until) = &mut orders.hold_until
    {
        let by_uptime = clock::now().wall + (uptime - clock::uptime());
        if (by_uptime - *until).abs() > CLOCK_STEP_SECONDS && *boot_id == node::boot_id(paths) {
            *until = Wall(by_uptime.0.round());
        }
    }
    Ok(orders)
}

/// Counts carry over a reboot. What was contested or failing does not.
pub fn status(paths: &Paths, boot_id: &str) -> Reading<Option<EnforcerStatus>> {
    let mut status: Option<EnforcerStatus> = load(&paths.state_dir().join(STATUS_FILE))?;
    if let Some(status) = &mut status {
        let current = status.boot_id == boot_id;
        status.settings.retain(|name, _| Setting::named(name).is_some());
        for record in status.settings.values_mut() {
            record.contested &= current;
            record.error =
                record.error.as_ref().filter(|_| current).map(|error| clean_to(error, 600));
        }
    }
    Ok(status)
}
