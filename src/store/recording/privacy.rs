//! Takes out of a frame what no route would ever show, and so what no answer depends on.

use std::sync::Arc;

use crate::advice::allocator::{Environment, complaints, fragmentation_fix};
use crate::model::frame::Frame;
use crate::model::process::{Details, Launch};
use crate::model::profile::Activity;
use crate::model::setting::Home;
use crate::model::training::{Message, release};

pub fn redact(mut frame: Frame) -> Frame {
    for tick in frame.ticks.iter_mut().map(Arc::make_mut) {
        for stall in tick.trace.iter_mut().flat_map(|trace| &mut trace.stalls) {
            (stall.pid, stall.cgroup_id) = (0, 0);
            stall.thread = if stall.workloads.is_empty() { 0 } else { stall.thread };
        }
        for workload in &mut tick.workloads {
            let profile = Arc::make_mut(&mut workload.profile);
            redact_details(&mut profile.facts.details);
            for launch in profile.members.iter_mut().flat_map(|member| &mut member.launch) {
                *launch = Arc::new(Launch { script: launch.script.clone(), ..Launch::default() });
            }
        }
    }
    for received in &mut frame.messages {
        redact_message(Arc::make_mut(&mut received.message));
    }
    for settings in frame.settings.iter_mut().map(Arc::make_mut) {
        let swap = settings.observed.iter_mut().filter(|each| each.setting.home == Home::Swap);
        for area in swap.flat_map(|swap| swap.knobs.iter_mut().flatten()) {
            area.part.clear();
        }
    }
    if let Some(enforcer) = &mut frame.maintenance.enforcer {
        enforcer.boot_id.clear();
    }
    frame
}

fn redact_details(details: &mut Details) {
    (details.launch, details.slurm) = (None, None);
    let framework = details.framework.as_deref().unwrap_or_default();
    let version = details.framework_version.as_deref().and_then(release);
    keep_what_shows(&mut details.environment, |all| complaints(framework, version, all, None));
}

fn redact_message(message: &mut Message) {
    // Only the metrics show these totals. An answer asks only whether the job has compiled.
    if let Some(profile) = &mut message.profile {
        profile.seconds.retain(|activity, _| *activity == Activity::Compile);
    }
    let framework = message.framework.as_deref().unwrap_or_default();
    let version = message.version.as_deref().and_then(release);
    let has_fraction = Some(message.allocator.memory_fraction.is_some());
    keep_what_shows(&mut message.allocator.environment, |all| {
        (complaints(framework, version, all, has_fraction), fragmentation_fix(version, all))
    });
}

/// Drops each variable without which the findings would have the same `words`.
fn keep_what_shows<W: PartialEq>(
    environment: &mut Option<Environment>,
    words: impl Fn(&Environment) -> W,
) {
    let Some(kept) = environment else { return };
    let shown = words(kept);
    for (name, value) in kept.clone() {
        kept.remove(&name);
        if words(kept) != shown {
            kept.insert(name, value);
        }
    }
}
