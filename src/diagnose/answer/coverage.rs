//! What an answer could not look at, and how to let it.

use crate::diagnose::history::seconds::Summary;
use crate::model::answer::WorkloadTime;
use crate::model::cause::Cause;
use crate::model::reading::State;
use crate::model::report::{Report, WorkloadReport};
use crate::model::source::SourceId;
use crate::model::text::list;
use crate::model::workload::WorkloadKind;

/// The stall causes that are timed for every workload of the summary, and the rest.
pub fn timed(report: &Report, summary: &Summary) -> (Vec<Cause>, Vec<Cause>) {
    let is_timed = |each: &WorkloadReport, cause: &Cause| {
        let workload = &each.workload;
        let unreadable =
            workload.has_pressure && workload.usage.pressure.is_none() && !workload.ended;
        !summary.workloads.contains_key(&workload.id)
            || (each.causes.contains(cause) && !unreadable)
    };
    Cause::stalls().partition(|cause| {
        report.stalls.causes.contains(cause)
            && report.workloads.iter().all(|each| is_timed(each, cause))
    })
}

pub fn gpus_unseen(report: &Report) -> Option<String> {
    report.snapshot.source(SourceId::Gpu).filter(|source| source.state != State::Ok)?.reason.clone()
}

pub fn not_examined(report: &Report, untimed: &[Cause], untraced: bool) -> Vec<String> {
    let mut blind = vec![
        "the network, and the run's other nodes".to_owned(),
        "network file systems, whose waits the kernel does not always count".into(),
        "the job's own code between kernels: start-up, compilation, evaluation, logging".into(),
    ];
    if !untimed.is_empty() {
        let names: Vec<_> = untimed.iter().map(|cause| cause.name()).collect();
        let container = match report.snapshot.node.in_container {
            true => "; give this container the host's cgroups with --cgroupns=host",
            false => "",
        };
        blind.push(format!("{}: timing these needs readable cgroup v2 pressure files (boot with psi=1 systemd.unified_cgroup_hierarchy=1{container})", list(&names, "and")));
    }
    if untraced {
        blind.push("the stalls of GPU processes that steadyd cannot see; in a container, give it the host's PIDs (--pid=host)".into());
    }
    blind.extend(gpus_unseen(report).map(|reason| format!("the GPUs: {reason}")));
    blind
}

pub fn reporter_hint(report: &Report, workloads: &[WorkloadTime]) -> Option<String> {
    let silent = workloads.iter().find(|each| !each.reporting && !each.ended);
    if silent.is_none() && !workloads.is_empty() {
        return None;
    }
    let dir = &report.rules.runtime_dir;
    let socket = if dir == "/run/steadyd" {
        String::new()
    } else {
        format!(" STEADYD_SOCKET={dir}/reporter.sock")
    };
    let mount = match silent
        .and_then(|each| report.snapshot.workload(&each.workload))
        .map(|workload| workload.kind)
    {
        Some(WorkloadKind::Kubernetes) => {
            format!("Mount the hostPath {dir} into the pod at the same path.")
        }
        _ => format!("In a container, add -v {dir}:{dir}."),
    };
    Some(format!(
        "Install the steadyd Python package, and start the job with STEADYD_WATCH=1{socket}\n{mount}"
    ))
}
