//! What `why` remembers beyond the books: ended workloads, and changes of settings.

use std::collections::{BTreeMap, VecDeque};

use super::seconds::Totals;
use crate::diagnose::median;
use crate::model::answer::Event;
use crate::model::report::Report;
use crate::model::text::{clean, count, duration, list};
use crate::model::time::Monotonic;
use crate::model::workload::WorkloadId;
use crate::model::xid::XidClass;

const MOST_REMEMBERED: usize = 4096;
const MOST_CHANGES: usize = 256;

#[derive(Default)]
pub struct Chronicle {
    pub started: Option<Monotonic>,
    /// Each workload's title, and when it was last seen running.
    pub titles: BTreeMap<WorkloadId, (String, Monotonic)>,
    values: BTreeMap<&'static str, String>,
    changes: VecDeque<(Monotonic, String)>,
}

impl Chronicle {
    pub fn note(&mut self, report: &Report) {
        let now = report.snapshot.at.monotonic;
        self.started.get_or_insert(now);
        self.titles.extend(
            report
                .workloads
                .iter()
                .filter(|each| !each.workload.ended)
                .map(|each| (each.workload.id.clone(), (each.workload.title(), now))),
        );
        if self.titles.len() > MOST_REMEMBERED {
            let middle =
                median(self.titles.values().map(|(_, seen)| seen.0)).map_or(now, Monotonic);
            self.titles.retain(|_, (_, seen)| *seen >= middle);
        }
        for status in &report.settings {
            let (name, Ok(value)) = (status.setting.name, &status.value) else { continue };
            if self.values.get(name) != Some(value) {
                let change = self
                    .values
                    .insert(name, value.clone())
                    .map(|before| (now, format!("{name} changed from {before} to {value}")));
                self.changes.extend(change);
                self.changes.drain(..self.changes.len().saturating_sub(MOST_CHANGES));
            }
        }
    }

    /// The workload that a user means: by its id, by its name, or by a container's full id.
    pub fn find(&self, name: &str) -> Result<&WorkloadId, String> {
        let by_name = |(id, (title, _)): &(&WorkloadId, &(String, Monotonic))| {
            title.rsplit(' ').next() == Some(name)
                || (name.len() == 64 && id.len() == 12 && name.starts_with(&***id))
        };
        let found = self
            .titles
            .get_key_value(name)
            .or_else(|| self.titles.iter().filter(by_name).max_by(|a, b| a.1.1.total_cmp(&b.1.1)));
        found.map(|(id, _)| id).ok_or_else(|| {
            let mut known: Vec<_> = self.titles.iter().collect();
            known.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
            let known: Vec<&str> = known.iter().take(5).map(|(id, _)| &***id).collect();
            let others = if known.is_empty() {
                "none has been seen".into()
            } else {
                format!("the latest are {}", list(&known, "and"))
            };
            format!("no workload {} is known; {others}", clean(name))
        })
    }
}

/// Throttling, Xids and changed settings after `from`.
pub fn events<'a>(
    chronicle: &Chronicle,
    report: &Report,
    from: Monotonic,
    totals: impl Iterator<Item = &'a Totals>,
) -> Vec<Event> {
    let snapshot = &report.snapshot;

    let mut throttled = BTreeMap::<u32, f64>::new();
    totals
        .flat_map(|totals| &totals.throttled)
        .for_each(|(gpu, seconds)| *throttled.entry(*gpu).or_default() += seconds);
    let event = |time, kind: &str, text| Event { time, kind: kind.into(), text };
    let throttling = throttled.iter().map(|(gpu, seconds)| {
        event(
            None,
            "throttling",
            format!(
                "GPU {gpu} was throttled by heat or the power brake for {}",
                duration(*seconds)
            ),
        )
    });
    let xids =
        snapshot.xids.iter().filter(|xid| xid.last_seen >= snapshot.at.wall_at(from)).map(|xid| {
            let gpu =
                snapshot.gpus.at(xid.pci).map_or(xid.pci.to_string(), |gpu| gpu.index.to_string());
            let text = format!(
                "Xid {} ({}) on GPU {gpu}, {} in all",
                xid.xid,
                XidClass::of(xid.xid),
                count(xid.count as usize, "time")
            );
            event(Some(xid.last_seen), "xid", text)
        });
    let changes = chronicle
        .changes
        .iter()
        .filter(|(at, _)| *at >= from)
        .map(|(at, text)| event(Some(snapshot.at.wall_at(*at)), "setting", text.clone()));
    let mut events: Vec<_> = throttling.chain(xids).chain(changes).collect();
    events.sort_by(|a, b| a.time.unwrap_or_default().total_cmp(&b.time.unwrap_or_default()));
    events
}
