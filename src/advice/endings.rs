//! How a run ended, and what to do about it.

use super::resources::more_memory;
use crate::model::kept::{End, GpuFault, RunHead, Victim};
use crate::model::runs::Ending;
use crate::model::text::{bytes, duration};
use crate::model::time::{Moment, Wall};
use crate::model::trouble::Limit;
use crate::model::xid::XidClass;

/// A fault this long before a run was last seen is worth naming.
const RELATED_SECONDS: f64 = 600.0;

/// What `why --run` takes for the run that a rank was in at some time.
pub fn selector(pid: u32, time: Wall) -> String {
    format!("{pid}@{:.0}", time.0)
}

/// `None` while it runs.
pub fn describe(run: &RunHead, now: Moment) -> Option<Ending> {
    let end = run.end.as_ref()?;
    let (what, fix) = match end {
        End::Exit => ("exited, with a status that steadyd cannot see".into(), String::new()),
        End::OomKill { victim, limit } => oom_kill(run, victim, limit.as_ref()),
        End::GpuFault => gpu_fault(run),
        End::NodeDown { was_shut_down } => node_down(run, *was_shut_down),
        End::Unseen => {
            (format!("was last seen{}; steadyd then stopped watching", lately(run)), String::new())
        }
    };
    let name = run.name.clone().unwrap_or_else(|| format!("the run of pid {}", run.pid));
    Some(Ending {
        run: selector(run.pid, now.wall_at(run.start)),
        name: run.name.clone(),
        workload: run.workload.to_string(),
        pid: run.pid,
        time: now.wall_at(run.last),
        ended_by: end.by(),
        summary: format!("{name} in {} {what}", run.title),
        fix,
    })
}

/// Ends "was killed for lack of memory".
pub fn at_limit(limit: &Limit) -> String {
    match limit {
        Limit::Node => "when the whole node ran out".into(),
        Limit::NumaNodes => "when the NUMA nodes that it was bound to ran out".into(),
        Limit::Of(owner) => format!("at the memory limit of {owner}"),
    }
}

fn oom_kill(run: &RunHead, victim: &Victim, limit: Option<&Limit>) -> (String, String) {
    let what = match victim {
        Victim::Rank(pid) if *pid == run.pid => "was killed".into(),
        Victim::Rank(pid) => format!("ended after its rank with pid {pid} was killed"),
        Victim::LoaderWorker(pid) => format!("ended after its loader worker {pid} was killed"),
        Victim::Neighbour => "ended just as a process there was killed".into(),
    };
    let is_own = limit == Some(&Limit::Of(run.title.to_string()));
    let size = run.memory_limit.filter(|_| is_own).map(|it| format!(" ({})", bytes(it as f64)));
    let place = limit.map(|limit| format!(", {}{}", at_limit(limit), size.unwrap_or_default()));
    let fewer = "Or use less: each loader worker holds its own batches.";
    let fix = match limit {
        Some(Limit::Of(owner)) if !is_own && !owner.starts_with("its ") => {
            format!("Raise the memory limit of {owner}.\n{fewer}")
        }
        Some(Limit::Of(_)) => format!("{}\n{fewer}", more_memory(Some(run.title.kind))),
        Some(Limit::Node) => format!("Run fewer jobs at once, each with a memory limit.\n{fewer}"),
        Some(Limit::NumaNodes) => format!("Bind it to more NUMA nodes, or to none.\n{fewer}"),
        None => "The kernel log says whose memory ran out: sudo dmesg | grep oom-kill".into(),
    };
    (format!("{what} for lack of memory{}", place.unwrap_or_default()), fix)
}

fn after(run: &RunHead, fault: &GpuFault) -> String {
    let what = match fault.xid {
        Some((xid, _)) => format!("Xid {xid} on GPU {}", fault.gpu),
        None => format!("the loss of GPU {}", fault.gpu),
    };
    match run.last - fault.at {
        seconds if seconds >= 1.0 => format!("{} after {what}", duration(seconds)),
        _ => format!("right after {what}"),
    }
}

fn gpu_fault(run: &RunHead) -> (String, String) {
    let fix = match run.fault.and_then(|fault| fault.xid) {
        Some((_, XidClass::Application)) => {
            "This Xid mostly comes from the job's own GPU code. Run it again with CUDA_LAUNCH_BLOCKING=1 to find the kernel."
        }
        _ => "See whether the node is fit before you run it again: steadyd check",
    };
    let when = run.fault.map_or("after a GPU fault".into(), |fault| after(run, &fault));
    (format!("ended {when}"), fix.into())
}

fn lately(run: &RunHead) -> String {
    let fault = run.fault.filter(|fault| run.last - fault.at <= RELATED_SECONDS);
    fault.map(|fault| format!(", {}", after(run, &fault))).unwrap_or_default()
}

fn node_down(run: &RunHead, was_shut_down: bool) -> (String, String) {
    let fault = lately(run);
    match was_shut_down {
        true => (format!("was running when steadyd was stopped{fault}, and the node soon rebooted"), String::new()),
        false => (
            format!("was running when the node went down without a shutdown{fault}"),
            "Look for the reason at the end of that boot's kernel log, and in the BMC's: sudo journalctl -k -b -1 -e; sudo ipmitool sel list".into(),
        ),
    }
}
