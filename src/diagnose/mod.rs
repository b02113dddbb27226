//! Conclusions from readings. Nothing here does I/O, reads a clock, takes a lock or logs.

pub mod drift;
mod findings;
pub mod gpu_ledger;
mod persistence;
pub mod quarantine;
pub mod recent;
mod roster;
mod stalls;
#[cfg(test)]
mod testing;
pub mod xid_ledger;

use self::persistence::Persistence;
use self::recent::RecentRate;
use crate::model::finding::{self, Finding};
use crate::model::report::Report;
use crate::model::setting::{PERSISTENCE, Setting, Standing};
use crate::model::snapshot::Snapshot;

/// Turns each snapshot into a report, remembering what the rules need of earlier ones.
#[derive(Default)]
pub struct Diagnoser {
    persistence: Persistence,
    swap_in: RecentRate,
    stalls: stalls::StallLedger,
    roster: roster::Roster,
}

impl Diagnoser {
    pub fn report(&mut self, mut snapshot: Snapshot, ready: bool) -> Report {
        for tick in std::mem::take(&mut snapshot.new_ticks) {
            self.roster.enrol(&tick.workloads, snapshot.limits.max_workloads);
            if let Some(losses) = self.stalls.absorb(&tick) {
                self.roster.add_stalls(
                    losses.workloads.iter().map(|(id, loss)| (id, loss.seconds)),
                    losses.window,
                );
            }
        }
        let (workloads, overflow) = self.roster.reports(&snapshot);
        let mut found = Vec::new();
        findings::gpu_health::find(&snapshot, &mut found);
        let swapped_in =
            snapshot.tick.host.vmstat.as_ref().ok().and_then(|vmstat| vmstat.swap_in_bytes);
        let swap_in_rate =
            self.swap_in.update(snapshot.at.monotonic, swapped_in.map(|bytes| bytes as f64));
        findings::memory::find(&snapshot, swap_in_rate, &mut found);
        let settings = self.settings(&snapshot, &mut found);
        findings::sources::find(&snapshot, ready, &mut found);
        found.extend(findings::settings::maintenance(&snapshot));
        finding::arrange(&mut found, &snapshot.muted);
        Report {
            snapshot,
            ready,
            settings,
            findings: found,
            workloads,
            overflow,
            stalls: self.stalls.totals.clone(),
            gpu_time: Default::default(),
        }
    }

    fn settings(&mut self, snapshot: &Snapshot, found: &mut Vec<Finding>) -> Vec<Standing> {
        let persistence =
            Setting::named(PERSISTENCE).map(|setting| self.persistence.observe(setting, snapshot));
        let kernel = snapshot.settings.observed.iter().map(|observed| (observed, true));
        let judge = |(observed, counts)| {
            let mut standing = drift::standing(observed, &snapshot.policy);
            standing.drifted &= counts;
            if standing.drifted {
                findings::settings::find(snapshot, observed, &standing, found);
            }
            standing
        };
        kernel
            .chain(persistence.iter().map(|(observed, counts)| (observed, *counts)))
            .map(judge)
            .collect()
    }
}
