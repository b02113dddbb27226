//! `steadyd hold` and `steadyd resume`. They read no config, so that a broken one cannot block maintenance.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::common::Common;
use super::output::{Outcome, complain, print};
use crate::api::client;
use crate::collect::{clock, node};
use crate::config::Paths;
use crate::enforce::orders;
use crate::model::failure::Failure;
use crate::model::reading::{Problem, State};
use crate::model::source::SourceId;
use crate::model::text::{self, list};
use crate::model::time::Wall;
use crate::sample::gpu::process::WORKER_NAME;

const PATIENCE: Duration = Duration::from_secs(15);

pub fn hold(duration: Duration, common: &Common) -> Outcome {
    let paths = common.paths()?;
    orders::hold(&paths, duration.as_secs_f64())?;
    let ordered_at = clock::now().wall;
    print(&format!(
        "Held for {}, or until `steadyd resume`. No setting is reverted meanwhile.\n",
        text::duration(duration.as_secs_f64())
    ))?;
    let deadline = Instant::now() + PATIENCE;
    while !released(&paths, ordered_at) {
        if Instant::now() >= deadline {
            complain(&Failure::new("the daemon has not released the GPUs after 15 s; the hold stays on")
                .help("its worker may be stuck in the driver, or it may use another --path.state; see `steadyd check`"));
            return Ok(ExitCode::from(1));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    let holders: Vec<_> =
        node::gpu_holders(&paths).iter().map(|(pid, name)| format!("{name} (pid {pid})")).collect();
    print("steadyd does not hold the GPUs.\n")?;
    if !holders.is_empty() {
        print(&format!("Still holding them, which blocks a reset: {}.\n", list(&holders, "and")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn released(paths: &Paths, ordered_at: Wall) -> bool {
    match client::report(paths, Duration::from_secs(1)) {
        Ok(Some(daemon)) => daemon.sources.iter().any(|source| {
            // After an earlier hold, the source still reads held while a new worker starts NVML.
            let fresh = daemon.time - source.age_seconds >= ordered_at;
            source.id == SourceId::Gpu
                && ((source.state == State::Held && fresh)
                    || source.problem == Some(Problem::GpusTurnedOff))
        }),
        // A daemon may be running without its socket.
        Ok(None) => !node::gpu_holders(paths)
            .iter()
            .any(|(_, name)| name.as_bytes() == WORKER_NAME.to_bytes()),
        Err(_) => false,
    }
}

pub fn resume(common: &Common) -> Outcome {
    let paths = common.paths()?;
    let before = orders::resume(&paths)?;
    let stopped =
        before.held_until(clock::now().wall).is_some() || before.is_paused(&node::boot_id(&paths));
    print(if stopped {
        "Resumed: the daemon watches the GPUs again, and a running enforcer reverts drift again.\n"
    } else {
        "No hold or pause was on. A running enforcer tries contested settings again.\n"
    })?;
    Ok(ExitCode::SUCCESS)
}
