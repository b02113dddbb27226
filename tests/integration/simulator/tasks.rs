//! What a simulated rank's tasks do in one second, as the workload worker would report it.

use steadyd::model::cause::Cause;
use steadyd::model::look::{MountLook, RankLook, RemoteMount, Role, Sleep, TaskLook, Throttling};

const SAMPLES: f64 = 30.0;

/// A task that runs, but for the shares of the second that it sleeps.
pub fn task(id: u32, role: Role, sleeps: &[(Sleep, f64)]) -> TaskLook {
    let asleep: f64 = sleeps.iter().map(|(_, share)| share).sum();
    let sampled = sleeps.iter().map(|(sleep, share)| (*sleep, (share * SAMPLES).round() as u32));
    TaskLook {
        id,
        role,
        seconds: 1.0,
        ran: (1.0 - asleep) as f32,
        samples: SAMPLES as u32,
        sleeps: sampled.filter(|(_, count)| *count > 0).collect(),
        ..TaskLook::default()
    }
}

/// A rank with no worker, no quota and no remote mount.
pub fn rank(pid: u32, sleeps: &[(Sleep, f64)]) -> RankLook {
    RankLook {
        pid,
        tasks: vec![task(pid, Role::Main, sleeps)],
        knows_children: true,
        throttling: Some(Throttling::default()),
        ..RankLook::default()
    }
}

pub fn mount(
    path: &str,
    filesystem: &str,
    samples: u32,
    request_seconds: Option<f64>,
) -> MountLook {
    let mount = RemoteMount { path: path.into(), filesystem: filesystem.into() };
    MountLook { mount, samples, request_seconds }
}

/// One of its tasks, which would have run, stalls for a share of the second.
pub fn stall(look: &mut RankLook, at: usize, cause: Cause, share: f64) {
    let task = &mut look.tasks[at];
    let sleep = match cause {
        Cause::Compaction | Cause::Reclaim => return task.in_kernel += share as f32,
        Cause::MemoryLimit => {
            look.hit_memory_limit = true;
            return task.in_kernel += share as f32;
        }
        Cause::DiskIo => Some(Sleep::Disk),
        Cause::NetworkStorage => Some(Sleep::Remote),
        Cause::Swap => Some(Sleep::Fault),
        _ => None,
    };
    task.ran = (task.ran - share as f32).max(0.0);
    sleep.into_iter().for_each(|sleep| task.count(sleep, (share * SAMPLES).ceil() as u32));
    match cause {
        Cause::CpuLimit | Cause::CpuContention => task.queued += share as f32,
        Cause::Swap => task.faults_with_swap += 100,
        _ => {}
    }
    match cause {
        Cause::CpuLimit => {
            let throttling =
                Throttling { quota: Some(0.5), periods: 10, throttled_periods: 10, seconds: share };
            look.throttling = Some(throttling);
        }
        Cause::NetworkStorage => look.mounts = vec![mount("/data", "nfs4", 9, Some(share))],
        _ => {}
    }
}
