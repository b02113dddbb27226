//! The node's memory, swap and `/dev/shm`.

use crate::advice::endings::at_limit;
use crate::advice::resources::{DOCKER_SHM_FIX, HOST_SHM_FIX, KUBERNETES_SHM_FIX};
use crate::advice::settings::ENFORCE;
use crate::model::finding::Severity::{Info, Warning};
use crate::model::finding::{Finding, Kind};
use crate::model::host::Shm;
use crate::model::snapshot::Snapshot;
use crate::model::subject::Subject;
use crate::model::text::{bytes, count, duration, percent};
use crate::model::trouble::{Detail, Limit, Trouble, TroubleRecord};

const GIBIBYTE: u64 = 1 << 30;

/// `swap_in_rate` is in bytes a second.
pub fn find(snapshot: &Snapshot, swap_in_rate: Option<f64>, out: &mut Vec<Finding>) {
    let memory = snapshot.tick.host.memory.clone().unwrap_or_default();
    if let Ok(Shm { size, used }) = snapshot.tick.host.shm {
        let (owner, fixes) = match snapshot.node.in_container {
            true => ("This container's", &[DOCKER_SHM_FIX, KUBERNETES_SHM_FIX][..]),
            false => ("The node's", &[HOST_SHM_FIX][..]),
        };
        out.extend(
            shm(Subject::Shm, owner, size, Some(used), memory.total)
                .map(|found| fixes.iter().fold(found, Finding::fix)),
        );
    }
    if let Some((available, total)) =
        memory.available.zip(memory.total).filter(|(a, t)| (*a as f64) < *t as f64 * 0.03)
    {
        let shared =
            memory.shared.map(|shared| format!(" Shared memory holds {}.", bytes(shared as f64)));
        out.push(
            Finding::new(Kind::MemoryLow, Warning, Subject::Node, "The node is nearly out of memory")
                .evidence(format!("{} of {} is available.{}", bytes(available as f64), bytes(total as f64), shared.unwrap_or_default()))
                .fix("Find the largest users: ps -eo rss,pid,user,comm --sort=-rss | head")
                .fix("Use fewer loader workers or a smaller prefetch_factor, and give each job a memory limit."),
        );
    }
    if let Some(rate) = swap_in_rate.filter(|rate| *rate > f64::from(1 << 20)) {
        out.push(
            Finding::new(
                Kind::Swapping,
                Info,
                Subject::Node,
                "The node is reading memory back from swap",
            )
            .evidence(format!(
                "{} a second, with {} of swap in use.",
                bytes(rate),
                bytes(memory.swap_used.unwrap_or(0) as f64)
            ))
            .fix("See whether it costs GPU time: steadyd why")
            .fix(format!("For the node: put swap = \"off\" in [policy], then {ENFORCE}")),
        );
    }
    out.extend(oom_kills(snapshot));
}

fn oom_kills(snapshot: &Snapshot) -> Option<Finding> {
    let counted = snapshot.tick.host.vmstat.as_ref().ok().and_then(|vmstat| vmstat.oom_kills);
    let logged = snapshot.troubles.latest(Trouble::OomKill);
    let kills = counted.max(logged.map(|record| record.count)).filter(|kills| *kills > 0)?;
    let total = format!("{} since boot.", count(kills as usize, "OOM kill"));
    let finding = Finding::new(
        Kind::OomKills,
        Info,
        Subject::Node,
        "Processes have been killed for lack of memory",
    );
    let Some(TroubleRecord { detail: Detail::Killed { name, pid, limit }, last, .. }) = logged
    else {
        return Some(
            finding
                .evidence(total)
                .fix("See which, and under what limit: sudo dmesg | grep -i 'killed process'"),
        );
    };
    let fix = match limit {
        Limit::Node => "Give each job a memory limit, and use fewer loader workers.",
        Limit::NumaNodes => "Bind it to more NUMA nodes, or to none.",
        Limit::Of(_) => "Raise that limit, or use fewer loader workers. The node did not run out.",
    };
    let cause = at_limit(limit);
    let age = duration((snapshot.at.monotonic - *last).max(0.0));
    Some(
        finding
            .evidence(format!(
                "{total} The last logged was {name} (pid {pid}), {age} ago, {cause}."
            ))
            .fix(fix),
    )
}

/// Judges one `/dev/shm`. The caller knows the fix.
pub fn shm(
    subject: Subject,
    owner: &str,
    size: u64,
    used: Option<u64>,
    memory: Option<u64>,
) -> Option<Finding> {
    const WHY: &str =
        "Loader workers pass every batch through it, and die of a bus error when it fills.";
    let share = used.unwrap_or(0) as f64 / size as f64;
    // A size of 0 means no limit.
    let (kind, summary) =
        if size > 0 && size < GIBIBYTE && memory.is_none_or(|total| size < total / 4) {
            (Kind::ShmSmall, format!("{owner} /dev/shm is only {}", bytes(size as f64)))
        } else if size > 0 && share >= 0.9 {
            (Kind::ShmFull, format!("{owner} /dev/shm is {} full", percent(share)))
        } else {
            return None;
        };
    let used = used.map_or("An unknown part".into(), |used| bytes(used as f64));
    Some(
        Finding::new(kind, Warning, subject, summary)
            .evidence(format!("{used} of {} is in use. {WHY}", bytes(size as f64))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::Memory;
    use crate::model::testing::{node_with, verdicts};

    #[test]
    fn a_healthy_node_is_silent() {
        const MIB: u64 = 1 << 20;
        for (case, total, available, shm_size, shm_used, swap_rate, expected) in [
            ("a full page cache, and cold pages in swap", 65_536, 60_000, 32_768, 9, 0.0, ""),
            ("Docker's default", 65_536, 60_000, 64, 0, 0.0, "warning shm_small"),
            ("half of a small machine", 600, 500, 300, 0, 0.0, ""),
            ("no limit on /dev/shm", 65_536, 60_000, 0, 0, 0.0, ""),
            ("a nearly full /dev/shm", 65_536, 30_000, 32_768, 31_000, 0.0, "warning shm_full"),
            (
                "out of memory and swapping",
                65_536,
                900,
                32_768,
                0,
                5e7,
                "warning memory_low, info swapping",
            ),
        ] {
            let mut snapshot = node_with(Vec::new());
            let host = &mut std::sync::Arc::make_mut(&mut snapshot.tick).host;
            host.shm = Ok(Shm { size: shm_size * MIB, used: shm_used * MIB });
            host.memory = Ok(Memory {
                total: Some(total * MIB),
                available: Some(available * MIB),
                free: Some(MIB),
                swap_used: Some(900 * MIB),
                ..Memory::default()
            });
            let mut findings = Vec::new();
            find(&snapshot, Some(swap_rate), &mut findings);
            assert_eq!(verdicts(&findings), expected, "{case}");
        }
    }
}
