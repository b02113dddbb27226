//! One log line for each thing that differs between two reports.

use crate::model::answer::Incident;
use crate::model::finding::{Finding, Severity};
use crate::model::gpu::Presence;
use crate::model::reading::State;
use crate::model::report::Report;
use crate::model::runs::Ending;
use crate::model::setting::SettingChange;
use crate::model::source::SourceId;
use crate::model::xid::XidCount;

pub fn log(before: &Report, after: &Report) {
    let (old, new) = (&before.snapshot, &after.snapshot);
    for source in &new.sources {
        let was = old.source(source.id).map_or((State::Ok, None), |s| (s.state, s.reason.as_ref()));
        let (name, reason) = (source.id, source.reason.as_deref().unwrap_or_default());
        match source.state {
            state if (state, source.reason.as_ref()) == was => {}
            State::Ok => tracing::info!("source {name} is ok again"),
            // With no GPU there are no Xids to miss, and one line about GPUs is enough.
            State::Unsupported if name == SourceId::KernelLog && new.gpus.devices.is_empty() => {}
            // This one has been logged where it was found.
            State::Unsupported if name == SourceId::Reporter => {}
            State::Unsupported | State::Held => {
                tracing::info!("source {name} is {}: {reason}", source.state)
            }
            state => tracing::warn!("source {name} is {state}: {reason}"),
        }
    }
    for gpu in &new.gpus.devices {
        let was = old.gpus.devices.iter().find(|old| old.identity.uuid == gpu.identity.uuid);
        let (index, uuid) = (gpu.index, &gpu.identity.uuid);
        match &gpu.presence {
            presence if was.is_some_and(|was| was.presence == *presence) => {}
            Presence::Up => tracing::info!(uuid, name = gpu.identity.name, "GPU {index} is up"),
            Presence::Down(reason) => tracing::error!(uuid, "GPU {index} is down: {reason}"),
            Presence::Silent => {}
        }
    }
    log_xids(&old.xids, &new.xids);
    log_runs(after);
    log_critical_findings(before, after);
    for incident in &after.closed_incidents {
        let Incident {
            start,
            seconds,
            length_seconds,
            gpu_idle_seconds,
            workload,
            evidence,
            fix,
            ..
        } = incident;
        let cause = incident.cause.name();
        tracing::info!(
            start = start.0,
            seconds,
            length_seconds,
            gpu_idle_seconds,
            cause,
            workload,
            evidence,
            fix,
            "incident"
        );
    }
    log_settings(before, after);
}

fn log_runs(report: &Report) {
    report.oom_kills.iter().for_each(|sentence| tracing::warn!("{sentence}"));
    for run in &report.started_runs {
        let (name, user, workload, pid) = (&run.name, &run.user, &*run.workload, run.pid);
        let what = if run.was_running { "run found running" } else { "run started" };
        tracing::info!(name, user, workload, pid, "{what}");
    }
    for Ending { run, name, workload, pid, ended_by, summary, .. } in &report.ended_runs {
        let (has_died, ended_by) = (ended_by.is_death(), ended_by.name());
        match has_died {
            true => tracing::warn!(name, workload, pid, ended_by, run, "run ended: {summary}"),
            false => tracing::info!(name, workload, pid, ended_by, run, "run ended"),
        }
    }
}

fn log_critical_findings(before: &Report, after: &Report) {
    let is_critical = |finding: &&Finding| finding.severity == Severity::Critical;
    for Finding { id, subject, summary, evidence, .. } in after.findings.iter().filter(is_critical)
    {
        if !before
            .findings
            .iter()
            .filter(is_critical)
            .any(|it| (&it.id, &it.subject) == (id, subject))
        {
            tracing::error!(id, %subject, evidence, "critical finding: {summary}");
        }
    }
}

fn log_settings(before: &Report, after: &Report) {
    for status in after.settings.iter() {
        let Ok(value) = &status.value else { continue };
        let (setting, wanted) = (status.setting.name, status.wanted.as_deref().unwrap_or("any"));
        let is_against_policy = status.is_drifted() && after.rules.policy.chosen;
        let was_drifted =
            || before.settings.iter().any(|was| was.setting.name == setting && was.is_drifted());
        match after.setting_changes.iter().find(|change| change.setting.name == setting) {
            Some(SettingChange { from, .. }) if is_against_policy => {
                tracing::warn!(wanted, "{setting} drifted from {from} to {value}");
            }
            Some(SettingChange { from, .. }) => {
                tracing::info!(wanted, "{setting} changed from {from} to {value}")
            }
            None if is_against_policy && !was_drifted() => {
                tracing::warn!(wanted, "{setting} is {value}, against the policy")
            }
            None => {}
        }
    }
}

fn log_xids(old: &[XidCount], new: &[XidCount]) {
    for &XidCount { pci, xid, class, count, unrepaired, .. } in new {
        let was = old.iter().find(|was| (was.pci, was.xid) == (pci, xid));
        let class = class.name();
        // Each place has its own rate limit, so a storm cannot keep a new fault out of the log.
        if unrepaired && !was.is_some_and(|was| was.unrepaired) {
            tracing::error!(%pci, class, count, unrepaired, "Xid {xid}");
        } else if was.is_none_or(|was| (was.count, was.unrepaired) != (count, unrepaired)) {
            tracing::warn!(%pci, class, count, unrepaired, "Xid {xid}");
        }
    }
}
