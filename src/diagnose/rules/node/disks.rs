//! The local disks that workloads write to.

use crate::model::finding::Severity::Warning;
use crate::model::finding::{Finding, Kind};
use crate::model::process::Disk;
use crate::model::snapshot::Snapshot;
use crate::model::text::bytes;
use crate::model::workload::Workload;

/// A disk is nearly full under both: a twentieth of a large array is room for many checkpoints.
const LEAST_SHARE: f64 = 0.05;
const LEAST_BYTES: u64 = 100 << 30;
const LEAST_INODES: u64 = 100;

pub fn find(snapshot: &Snapshot, out: &mut Vec<Finding>) {
    for workload in snapshot.live_workloads() {
        out.extend(workload.profile.facts.disks.iter().filter_map(|disk| judge(workload, disk)));
    }
}

fn judge(workload: &Workload, disk: &Disk) -> Option<Finding> {
    let Disk { mount, size, available, .. } = disk;
    let finding = |kind, state| {
        let summary = format!("{mount}, which {} writes to, is {state}", workload.title());
        Finding::new(kind, Warning, workload, summary)
    };
    if disk.is_read_only {
        let finding = finding(Kind::DiskReadOnly, "read-only")
            .evidence("The job has a file open for writing there, and its writes now fail.");
        return Some(
            finding.fix("Look for the disk's errors in sudo dmesg, and repair its file system."),
        );
    }
    let evidence = match disk.free_inodes {
        Some(free) if free < LEAST_INODES => format!("It has room for {free} more files."),
        _ if (*available as f64) < *size as f64 * LEAST_SHARE && *available < LEAST_BYTES => {
            format!("{} of {} is left.", bytes(*available as f64), bytes(*size as f64))
        }
        _ => return None,
    };
    let finding = finding(Kind::DiskFull, "nearly full").evidence(evidence);
    Some(finding.fix("Delete old checkpoints, caches and logs there, before the next save fails."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{verdicts, workload};

    #[test]
    fn a_disk_is_full_only_when_little_is_left_by_every_measure() {
        for (case, size, available, free_inodes, is_read_only, expected) in [
            ("half full", 1000, 500, Some(9000), false, ""),
            ("nearly full", 1000, 9, Some(9000), false, "warning disk_full"),
            ("a terabyte of thirty", 30_000, 1000, None, false, ""),
            ("a small disk with room", 20, 10, None, false, ""),
            ("no inodes", 1000, 500, Some(0), false, "warning disk_full"),
            ("remounted", 1000, 500, None, true, "warning disk_read_only"),
        ] {
            let (size, available) = (size << 30, available << 30);
            let disk =
                Disk { mount: "/scratch".into(), size, available, free_inodes, is_read_only };
            assert_eq!(verdicts(judge(&workload("7", &[1]), &disk).as_slice()), expected, "{case}");
        }
    }
}
