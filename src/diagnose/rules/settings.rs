//! Drifted settings, who probably owns them, and what the enforcer made of them.

use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::setting::{Home, Observed, Owner, SettingStatus, THP_DEFRAG, THP_ENABLED};
use crate::model::snapshot::Snapshot;
use crate::model::subject::Subject;
use crate::model::text::duration;
use crate::policy::drift::{self, Correction};

pub const ENFORCE: &str = "sudo systemctl enable --now steadyd-enforce";
pub const NUMPY_FIX: &str = "For one job: start it with NUMPY_MADVISE_HUGEPAGE=0.";

/// Whether only regions that ask for huge pages, as NumPy's do, can stop to compact.
pub fn only_madvised_regions_stall(snapshot: &Snapshot) -> bool {
    snapshot.tick.host.thp.as_ref().is_ok_and(|thp| {
        matches!(
            (thp.enabled.as_str(), thp.defrag.as_deref()),
            ("always" | "madvise", Some("madvise" | "defer+madvise")) | ("madvise", Some("always"))
        )
    })
}

pub fn find(
    snapshot: &Snapshot,
    observed: &Observed,
    status: &SettingStatus,
    out: &mut Vec<Finding>,
) {
    let steps = drift::steps(observed, &snapshot.policy);
    let (Some(step), Ok(value), Some(wanted)) = (steps.first(), &status.value, &status.wanted)
    else {
        return;
    };
    let (setting, policy) = (status.setting, &snapshot.policy);
    let name = setting.name;
    let owner = drift::likely_owner(&snapshot.settings.claims, step);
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
        THP_DEFRAG if only_madvised_regions_stall(snapshot) => finding.fix(NUMPY_FIX),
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
            .fix(format!("Now: {}", command(step, &steps)))
            .fix(format!("To last: {}", lasting(step, owner))),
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
                format!("Settle it with its owner: {}", lasting(step, owner))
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

/// One command for all of `steps`, which write the same value as `step`.
fn command(step: &Correction, steps: &[Correction]) -> String {
    let (name, to) = (step.setting.name, &step.to);
    match step.setting.home {
        Home::Thp(file) => {
            let path = |Correction { knob, .. }: &Correction| {
                let slash = if knob.part.is_empty() { "" } else { "/" };
                format!(" /sys/kernel/mm/transparent_hugepage/{}{slash}{file}", knob.part)
            };
            format!("echo {to} | sudo tee{}", steps.iter().map(path).collect::<String>())
        }
        Home::Sysctl => format!("sudo sysctl {name}={to}"),
        Home::Governor => {
            format!("echo {to} | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor")
        }
        Home::Swap => "sudo swapoff -a, if what is swapped fits in memory".into(),
        Home::Gpu => format!("sudo nvidia-smi -pm {}", u8::from(to == "on")),
    }
}

fn lasting(step: &Correction, owner: Option<&Owner>) -> String {
    let (name, to) = (step.setting.name, &step.to);
    match owner {
        Some(Owner::SysctlFile(file)) if file.starts_with("/etc/") => {
            format!("change the line in {file} to {name} = {to}")
        }
        Some(Owner::SysctlFile(_)) => {
            format!("echo '{name} = {to}' | sudo tee -a /etc/sysctl.d/zz-local.conf")
        }
        Some(Owner::Tuned(profile)) => {
            let line = match name {
                THP_ENABLED => format!("transparent_hugepages={to} under [vm]"),
                THP_DEFRAG => format!("transparent_hugepage.defrag={to} under [vm]"),
                "cpu.governor" => format!("governor={to} under [cpu]"),
                _ => match step.setting.home {
                    Home::Thp(file) => {
                        format!("/sys/kernel/mm/transparent_hugepage/{file}={to} under [sysfs]")
                    }
                    _ => format!("{name}={to} under [sysctl]"),
                },
            };
            format!(
                "make a tuned profile with include={} under [main] and {line}, then select it with tuned-adm profile",
                profile.replace(' ', ",")
            )
        }
        Some(Owner::CommandLine(option)) if option == "numa_balancing" => {
            format!(
                "boot with numa_balancing={} on the kernel command line",
                if to == "0" { "disable" } else { "enable" }
            )
        }
        Some(Owner::CommandLine(option)) => {
            format!("boot with {option}={to} on the kernel command line")
        }
        Some(Owner::Fstab) => "remove the swap line from /etc/fstab".into(),
        None if step.setting.home == Home::Gpu && to == "on" => {
            "sudo systemctl enable --now nvidia-persistenced".into()
        }
        None if step.setting.home == Home::Gpu => {
            "sudo systemctl disable --now nvidia-persistenced".into()
        }
        None => ENFORCE.into(),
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
