//! GPUs that are unfit for work, or on the way there.

use crate::model::finding::Severity::{Critical, Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::gpu::{Gpu, Presence};
use crate::model::measure::Measure;
use crate::model::reading::Problem;
use crate::model::snapshot::Snapshot;
use crate::model::source::SourceId;
use crate::model::subject::Subject;
use crate::model::text::{count, duration, list};
use crate::model::xid::{XidClass, XidCount};

const REBOOT: &str = "Drain the node and reboot it. If the fault returns, run nvidia-bug-report.sh and call the vendor.";

fn reset(target: impl std::fmt::Display) -> String {
    format!(
        "Drain the node, then: sudo steadyd hold 10m && sudo nvidia-smi --gpu-reset -i {target} && sudo steadyd resume"
    )
}

pub fn find(snapshot: &Snapshot, out: &mut Vec<Finding>) {
    out.extend(driver(snapshot));
    out.extend(missing(snapshot));
    for gpu in &snapshot.gpus.devices {
        out.extend([lost(gpu), recovery(gpu), memory_errors(gpu)].into_iter().flatten());
    }
    out.extend(snapshot.xids.iter().filter_map(|count| xid(snapshot, count)));
}

/// The reason NVML cannot start, when it is one that stops jobs too.
pub fn broken_driver(snapshot: &Snapshot) -> Option<Problem> {
    let problem = snapshot.source(SourceId::Gpu)?.problem;
    problem.filter(|problem| matches!(problem, Problem::DriverNotLoaded | Problem::VersionMismatch))
}

fn driver(snapshot: &Snapshot) -> Option<Finding> {
    let problem = broken_driver(snapshot)?;
    let fix = match problem {
        _ if snapshot.node.in_container => {
            "The driver belongs to the host. Check nvidia-smi there, and start the container with --gpus."
        }
        Problem::VersionMismatch => {
            "The driver was upgraded under a running kernel module. Drain the node and reboot it."
        }
        _ => {
            "Run sudo modprobe nvidia. If that fails, build the driver for this kernel (see dkms status)."
        }
    };
    let finding = Finding::new(Kind::GpuDriver, Critical, Subject::Driver, "No job can use a GPU");
    Some(finding.evidence(format!("NVML cannot start: {}.", problem.reason())).fix(fix))
}

fn missing(snapshot: &Snapshot) -> Option<Finding> {
    let gpus = &snapshot.gpus;
    let bus =
        gpus.bus.as_ref().filter(|_| gpus.driver.is_some() && snapshot.node.sees_every_gpu)?;
    let ours: Vec<_> = bus
        .iter()
        .filter(|device| device.driver.as_deref().is_none_or(|name| name == "nvidia"))
        .collect();
    let absent = ours.len().checked_sub(gpus.devices.len()).filter(|absent| *absent > 0)?;
    let unlisted: Vec<_> =
        ours.iter().filter(|d| gpus.at(d.pci).is_none()).map(|d| d.pci.to_string()).collect();
    let summary = format!("The driver does not list {} that the PCI bus has", count(absent, "GPU"));
    Some(
        Finding::new(Kind::GpuMissing, Critical, Subject::Node, summary)
            .evidence(format!(
                "The bus has {} and NVML lists {}. Not listed: {}.",
                ours.len(),
                gpus.devices.len(),
                list(&unlisted, "and")
            ))
            .fix("See why it did not start: sudo dmesg | grep NVRM")
            .fix(REBOOT),
    )
}

fn lost(gpu: &Gpu) -> Option<Finding> {
    let Presence::Down(reason) = &gpu.presence else { return None };
    let finding = Finding::new(Kind::GpuLost, Critical, gpu, format!("GPU {} is lost", gpu.index));
    Some(finding.evidence(format!("UUID {}: {reason}.", gpu.identity.uuid)).fix(REBOOT))
}

fn recovery(gpu: &Gpu) -> Option<Finding> {
    let action = gpu.get(Measure::RecoveryAction).filter(|action| *action > 0.0)?;
    let (need, fix) =
        if action == 2.0 { ("a reboot", REBOOT.into()) } else { ("a reset", reset(gpu.index)) };
    let finding =
        Finding::new(Kind::GpuRecovery, Critical, gpu, format!("GPU {} needs {need}", gpu.index));
    Some(finding.evidence(format!("The driver's recovery action for it is {action}.")).fix(fix))
}

fn memory_errors(gpu: &Gpu) -> Option<Finding> {
    let positive = |measure| gpu.get(measure).filter(|value| *value > 0.0);
    let (severity, evidence, fix) = if positive(Measure::RemapFailed).is_some() {
        (
            Critical,
            "A faulty row could not be remapped.".into(),
            "Drain the node and have the GPU replaced.".into(),
        )
    } else if positive(Measure::RemapPending).is_some() {
        (Warning, "A faulty row will be remapped at the next reset.".into(), reset(gpu.index))
    } else {
        let errors = count(positive(Measure::EccUncorrected)? as usize, "uncorrected ECC error");
        (Warning, format!("{errors} since the driver was loaded."), reset(gpu.index))
    };
    let summary = format!("GPU {} has faulty memory", gpu.index);
    Some(Finding::new(Kind::GpuMemoryErrors, severity, gpu, summary).evidence(evidence).fix(fix))
}

fn xid(snapshot: &Snapshot, xid: &XidCount) -> Option<Finding> {
    let (class, age) = (XidClass::of(xid.xid), (snapshot.at.wall - xid.last_seen).max(0.0));
    let (severity, meaning, fix) = match class {
        XidClass::Reboot if xid.unrepaired => (Critical, "fell off the bus", REBOOT.into()),
        XidClass::Reset if xid.unrepaired => {
            // The driver logs nothing at a reset, so a later `check` would still find the Xid.
            let tell = format!(
                "After the reset, tell steadyd: echo 'steadyd: reset {}' | sudo tee /dev/kmsg",
                xid.pci
            );
            (Critical, "needs a reset", format!("{}\n{tell}", reset(xid.pci)))
        }
        XidClass::Contained if age < 86_400.0 => (
            Warning,
            "had a contained memory error",
            format!("Restart the job that failed.\n{}", reset(xid.pci)),
        ),
        XidClass::Application if age < 3600.0 => (
            Info,
            "reported a fault in a job",
            "Restart the job. If it recurs, run it under compute-sanitizer.".into(),
        ),
        XidClass::Notice | XidClass::Unclassified if age < 3600.0 => {
            (Info, "logged an Xid", "Read the driver's own words: sudo dmesg | grep Xid".into())
        }
        _ => return None,
    };
    let gpu = snapshot.gpus.at(xid.pci).map_or(Subject::GpuAt(xid.pci), Subject::from);
    let times = count(xid.count as usize, "time");
    Some(
        Finding::new(
            Kind::GpuXid,
            severity,
            gpu.clone(),
            format!("{gpu} {meaning} (Xid {})", xid.xid),
        )
        .evidence(format!("Xid {} at {}, {times}, last {} ago.", xid.xid, xid.pci, duration(age)))
        .fix(fix),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu::BusDevice;
    use crate::model::testing::{gpu, node_with, pci, verdicts};
    use crate::model::time::Wall;

    fn judged(snapshot: &Snapshot) -> String {
        let mut findings = Vec::new();
        find(snapshot, &mut findings);
        verdicts(&findings)
    }

    #[test]
    fn only_a_gpu_unfit_for_work_is_critical() {
        for (measure, value, expected) in [
            (Measure::EccCorrected, 900.0, ""),
            (Measure::RemappedCorrectable, 3.0, ""),
            (Measure::EccUncorrected, 1.0, "warning gpu_memory_errors"),
            (Measure::RemapPending, 1.0, "warning gpu_memory_errors"),
            (Measure::RemapFailed, 1.0, "critical gpu_memory_errors"),
            (Measure::RecoveryAction, 0.0, ""),
            (Measure::RecoveryAction, 1.0, "critical gpu_recovery"),
        ] {
            assert_eq!(
                judged(&node_with(vec![gpu(0, &[(measure, value)])])),
                expected,
                "{measure}"
            );
        }
    }

    #[test]
    fn an_xid_is_judged_by_its_class_and_age() {
        for (case, xid, age, unrepaired, expected) in [
            ("a week-old fault that was never reset", 48, 604_800.0, true, "critical gpu_xid"),
            ("the same after a reset", 48, 60.0, false, ""),
            ("a job's own fault", 31, 60.0, false, "info gpu_xid"),
            ("yesterday's job", 31, 86_400.0, false, ""),
            ("an unknown code is not hardware", 999, 60.0, false, "info gpu_xid"),
            ("a contained error", 94, 60.0, false, "warning gpu_xid"),
        ] {
            let mut snapshot = node_with(vec![gpu(0, &[])]);
            snapshot.xids =
                vec![XidCount { pci: pci(0), xid, count: 1, last_seen: Wall(-age), unrepaired }];
            assert_eq!(judged(&snapshot), expected, "{case}");
        }
    }

    #[test]
    fn a_gpu_hidden_from_a_container_is_not_missing() {
        let mut snapshot = node_with(vec![gpu(0, &[])]);
        let device =
            |index| BusDevice { pci: pci(index), driver: None, numa_node: None, local_cpus: None };
        snapshot.gpus.bus = Some(vec![device(0), device(1)]);
        assert_eq!(judged(&snapshot), "critical gpu_missing");
        snapshot.node.sees_every_gpu = false;
        assert_eq!(judged(&snapshot), "");
    }
}
