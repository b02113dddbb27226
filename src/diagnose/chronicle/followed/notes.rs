//! What each frame adds to a run's record: its name, GPUs, busy time, steps and setup.

use super::{Followed, Lead, MOST_RANKS};
use crate::diagnose::chronicle::setup;
use crate::diagnose::history::History;
use crate::diagnose::history::seconds::SecondLog;
use crate::diagnose::track::training::rank::{Rank, step_count};
use crate::diagnose::track::training::ranks::Ranks;
use crate::diagnose::track::training::steps::WARM_UP_STEPS;
use crate::model::figures::Figure;
use crate::model::measure::Measure;
use crate::model::report::Report;
use crate::model::run::Run;
use crate::model::time::Monotonic;

impl Followed {
    pub fn note(&mut self, run: &Run, report: &Report, ranks: &Ranks, history: &History) {
        let now = report.snapshot.at.monotonic;
        (self.changed, self.expected, self.is_inherited) = (now, now, false);
        self.shares_workload = run.shares_workload;
        self.note_head(run, now);
        self.note_gpus(report);
        self.note_busy_time(&history.seconds, report);
        let reporting = Vec::from_iter(self.kept.record.pids().filter_map(|pid| ranks.get(pid)));
        self.note_steps(&reporting);
        let imbalance = history.runs.of(run).and_then(|paced| paced.imbalance.as_ref());
        let record = &mut self.kept.record;
        record.imbalance = imbalance.cloned().or(record.imbalance.take());
        if now >= self.setup_due || setup::lacks_loader(&self.kept.setup, run, report) {
            setup::update(&mut self.kept.setup, run, report);
            self.setup_due = now + ((now - record.head.start) / 4.0).clamp(1.0, 30.0);
        }
    }

    fn note_head(&mut self, run: &Run, now: Monotonic) {
        let (record, profile) = (&mut self.kept.record, &run.workload.profile);
        let pid = record.pids().min().unwrap_or(0);
        let head = &mut record.head;
        (head.last, head.end, head.pid) = (now, None, pid);
        (head.workload, head.title) = (run.workload.id.clone(), run.workload.title());
        head.memory_limit = profile.memory_limit;
        head.labels = run.workload.labels();
        let own =
            profile.members.iter().filter(|it| record.ranks.iter().any(|key| key.0 == it.pid));
        if let Some(launch) = own.clone().find_map(|member| member.launch.as_ref()) {
            head.name = head.name.take().or_else(|| launch.script.clone());
            // A directory service may give the name late.
            head.user = launch.user.clone().or(head.user.take());
        }
        record.world_size =
            own.clone().find_map(|member| member.peering.world_size).or(record.world_size);
        record.peak_memory = record.peak_memory.max(run.workload.usage.unreclaimable());
        // A worker that was killed is gone from the list before its rank is.
        self.workers.extend(own.flat_map(|member| &member.workers));
        while self.workers.len() > MOST_RANKS * 2 {
            self.workers.pop_first();
        }
    }

    fn note_gpus(&mut self, report: &Report) {
        for gpu in &report.snapshot.gpus.devices {
            let own = || gpu.compute_processes().filter(|process| self.has_pid(process.pid));
            let count = own().count();
            if count == 0 {
                continue;
            }
            let memory = own().filter_map(|it| it.memory).reduce(u64::saturating_add);
            if gpu.get(Measure::Utilization).is_some_and(|share| share >= 0.5) {
                self.worked.insert(gpu.index, report.snapshot.at.monotonic);
            }
            let record = &mut self.kept.record;
            record.gpus.insert(gpu.index);
            record.peak_gpu_memory = record.peak_gpu_memory.max(memory);
            match gpu.compute_processes().count() == count {
                true => self.shared_gpus.remove(&gpu.index),
                false => self.shared_gpus.insert(gpu.index),
            };
        }
    }

    fn note_busy_time(&mut self, log: &SecondLog, report: &Report) {
        let is_own = |pid: u32| pid != 0 && self.has_pid(pid);
        // The latest second may still grow.
        let full = log.ending(self.counted, report.snapshot.at.monotonic - 1e-3);
        let Some(last) = full.clone().next_back() else { return };
        let own = log.owners_where(&self.head().workload, is_own);
        let entries = full.flat_map(|second| &second.entries).filter(|it| own.contains(&it.owner));
        let (mut busy, mut held) = (0.0, 0.0);
        for (_, figure, amount) in entries.map(|entry| entry.amount()) {
            busy += if figure == Figure::Busy { amount } else { 0.0 };
            held += if figure.is_gpu_time() { amount } else { 0.0 };
        }
        self.counted = last.end;
        if held > 0.0 {
            self.kept.record.busy.add(busy, held);
        }
    }

    fn note_steps(&mut self, reporting: &[&Rank]) {
        self.progressed = reporting.iter().map(|rank| rank.progressed).reduce(Monotonic::max);
        let record = &mut self.kept.record;
        let loaders = reporting.iter().filter_map(|rank| rank.main_data_loader());
        record.batch_bytes = record.batch_bytes.max(loaders.filter_map(|it| it.batch_bytes).max());
        let stepping = reporting.iter().filter(|rank| step_count(&rank.latest.message) > 0);
        let is_lead = |rank: &&&Rank| self.lead.is_some_and(|lead| lead.pid == rank.latest.pid);
        let Some(lead) = stepping.clone().find(is_lead).or(stepping.clone().next()) else { return };
        let Some(steps) = lead.latest.message.steps.as_ref() else { return };
        record.step_seconds = lead.steps.usual().or(record.step_seconds);
        let now = Lead { pid: lead.latest.pid, steps: steps.count, seconds: steps.seconds };
        if let Some(before) = self.lead.replace(now)
            && before.pid == now.pid
            && (WARM_UP_STEPS..now.steps).contains(&before.steps)
            && now.seconds > before.seconds
        {
            record.steps.add((now.steps - before.steps) as f64, now.seconds - before.seconds);
        }
    }
}
