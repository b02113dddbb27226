//! Drifted settings, who probably owns them, and what the enforcer made of them.

use super::view::View;
use crate::advice::settings::{NUMPY_FIX, command, lasting};
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::host::Thp;
use crate::model::setting::{SettingStatus, THP_DEFRAG};
use crate::model::snapshot::Snapshot;
use crate::model::subject::Subject;
use crate::model::text::duration;
use crate::policy::drift;

pub fn find(view: &View<'_>, out: &mut Vec<Finding>) {
    for status in view.settings {
        drifted(view, status, out);
    }
}

fn drifted(view: &View<'_>, status: &SettingStatus, out: &mut Vec<Finding>) {
    let SettingStatus { setting, value: Ok(value), wanted: Some(wanted), corrections } = status
    else {
        return;
    };
    let Some(correction) = corrections.first() else { return };
    let (snapshot, policy, setting) = (view.snapshot, &view.rules.policy, *setting);
    let numpy_matters = snapshot.tick.host.thp.as_ref().is_ok_and(Thp::only_advised_regions_stall);
    let name = setting.name;
    let owner = drift::likely_owner(&snapshot.settings.claims, correction);
    let set_by = owner.map(|owner| format!(" Probably set by {owner}.")).unwrap_or_default();
    let (severity, summary) = match policy.chosen {
        true => (Warning, format!("{name} is {value}; the policy wants {wanted}")),
        false => {
            (Info, format!("{name} is {value}; the {} profile advises {wanted}", policy.profile))
        }
    };
    let mut finding = Finding::new(Kind::SettingDrift, severity, setting, summary)
        .evidence(format!("{}{set_by}", setting.why));
    finding = match name {
        THP_DEFRAG if numpy_matters => finding.fix(NUMPY_FIX),
        "kernel.numa_balancing" => {
            finding.fix("For one job: bind its memory, as in numactl --cpunodebind=N --membind=N.")
        }
        _ => finding,
    };
    if snapshot.node.in_container {
        finding = finding
            .fix("This setting belongs to the host: change it there, not in this container.");
    }
    out.push(
        finding
            .fix(format!("Now: {}", command(correction, corrections)))
            .fix(format!("To last: {}", lasting(correction, owner))),
    );

    let Some(record) =
        snapshot.maintenance.enforcer.as_ref().and_then(|status| status.settings.get(name))
    else {
        return;
    };
    if record.contested {
        let find_it =
            "Look for a cron job, a job prolog or a configuration manager that writes it.";
        out.push(
            Finding::new(
                Kind::SettingContested,
                Warning,
                setting,
                format!(
                    "Something keeps changing {name}, so the enforcer has stopped reverting it"
                ),
            )
            .evidence(format!(
                "It is {value} again, after {} reverts in all.{set_by}",
                record.reverts
            ))
            .fix(owner.map_or(find_it.into(), |_| {
                format!("Settle it with its owner: {}", lasting(correction, owner))
            }))
            .fix(format!(
                "Or give way, with {name} = \"ignore\" in [policy]. Then: sudo steadyd resume"
            )),
        );
    }
    if let Some(error) = &record.error {
        out.push(
            Finding::new(Kind::RevertFailed, Warning, setting, format!("The enforcer could not revert {name}"))
                .evidence(error)
                .fix("Remove the cause; the enforcer tries again by itself. Its log: journalctl -u steadyd-enforce"),
        );
    }
}

pub fn maintenance(snapshot: &Snapshot) -> Option<Finding> {
    let (summary, evidence) = match snapshot.maintenance.held_until {
        Some(until) => (
            "The node is held for maintenance",
            format!(
                "For another {}, the GPUs are not watched and no setting is reverted.",
                duration(until - snapshot.at.wall)
            ),
        ),
        None if snapshot.maintenance.paused => {
            ("Reverting is paused", "A rollback paused it until the next boot.".into())
        }
        None => return None,
    };
    Some(
        Finding::new(Kind::Held, Info, Subject::Node, summary)
            .evidence(evidence)
            .fix("When the work is done: sudo steadyd resume"),
    )
}
