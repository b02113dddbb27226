//! Why a data loader is the bottleneck. Worker counts are per rank, so all ranks are compared with the CPUs.

use super::causes::{Advice, advice, more_cpus};
use crate::diagnose::rules::placement::shm_fix;
use crate::model::text::{bytes, count};
use crate::model::training::{Loader, RankReport};
use crate::model::workload::Workload;

/// The loader that each rank waits for longest.
fn main_loader(rank: &RankReport) -> Option<&Loader> {
    rank.message.loaders.iter().max_by(|a, b| a.wait_seconds.total_cmp(&b.wait_seconds))
}

pub fn advise(workload: Option<&Workload>, ranks: &[RankReport]) -> Advice {
    const CHEAPER: &str = "Make each sample cheaper: decode and resize ahead of time, or move augmentation to the GPU.";
    let Some(workload) = workload else {
        return advice(
            "the loader is the bottleneck",
            "The data loader cannot keep up.",
            &[CHEAPER],
        );
    };
    let (profile, census) = (&workload.profile, &workload.profile.loader);
    let own = || ranks.iter().filter(|rank| rank.workload == workload.id);
    // Ranks that have ended count only when all have: a restarted job does not have both sets.
    let any_fresh = own().any(|rank| rank.fresh);
    let own = || own().filter(|rank| rank.fresh || !any_fresh);
    let loaders: Vec<&Loader> = own().filter_map(main_loader).collect();
    let trainers = loaders.len().max(profile.members.len()).max(1) as u32;
    let reported = loaders.iter().filter_map(|loader| loader.workers).reduce(|a, b| a + b);
    let workers = reported.or((census.active > 0).then_some(census.active));
    // Each trainer needs a CPU of its own.
    let room = profile.cpus().map(|cpus| (cpus as u32).saturating_sub(trainers) / trainers);
    let cpus = profile.cpus().map_or("its CPUs".into(), |cpus| {
        if cpus < 1.0 { format!("{cpus:.1} CPUs") } else { count(cpus as usize, "CPU") }
    });
    let suggest = |each: u32| {
        let better = room.unwrap_or((each * 2).max(4)).clamp(1, (each * 2).max(8));
        match better == each {
            true => CHEAPER.into(),
            false => format!("Set num_workers={better} on each rank's DataLoader."),
        }
    };

    let (evidence, summary, mut steps) = match workers {
        Some(0) => (
            "the loader has no workers".into(),
            "The loader has no workers, so the trainer prepares each batch itself.".into(),
            vec![suggest(0)],
        ),
        Some(workers) => {
            let all = count(workers as usize, "loader worker");
            let evidence = format!("{all} on {cpus}");
            match profile.cpus() {
                Some(most) if f64::from(workers) > most => (
                    evidence,
                    format!("The loader cannot keep up: {all} on {cpus} get in each other's way."),
                    vec![suggest(workers / trainers), more_cpus(Some(workload)).into()],
                ),
                _ if room.is_none_or(|room| room > workers / trainers) => (
                    evidence,
                    format!(
                        "The loader cannot keep up with only {all}, and there is room for more on {cpus}."
                    ),
                    vec![suggest(workers / trainers), CHEAPER.into()],
                ),
                _ => (
                    evidence,
                    format!(
                        "The loader cannot keep up, and there is no room for more workers on {cpus}."
                    ),
                    vec![CHEAPER.into(), more_cpus(Some(workload)).into()],
                ),
            }
        }
        None => (
            "the loader is the bottleneck".into(),
            String::from("The data loader cannot keep up."),
            vec![CHEAPER.into()],
        ),
    };

    // Workers that sleep use no CPU, and the census cannot tell them from ones that it has not seen.
    let is_at_cap = workers.zip(room).is_some_and(|(all, room)| all > 0 && all / trainers >= room);
    if is_at_cap && census.busy.is_none_or(|busy| busy < 0.5) {
        steps.push(
            "If the workers mostly wait for storage or the network, more of them help even so."
                .into(),
        );
    }
    let restarts = |loader: &&Loader| {
        loader.worker_starts >= 3 && loader.start_seconds > loader.wait_seconds / 4.0
    };
    if loaders.iter().any(restarts) || (loaders.is_empty() && census.restarts >= 2) {
        steps
            .insert(0, "The workers are restarted each epoch: set persistent_workers=True.".into());
    }
    // Paddle's DataLoader has no such argument.
    let is_unpinned = |rank: &RankReport| {
        rank.message.framework.as_deref() == Some("torch")
            && !rank.gpus.is_empty()
            && main_loader(rank).is_some_and(|loader| loader.pin_memory == Some(false))
    };
    if own().any(is_unpinned) {
        steps.push("Batches are not pinned: set pin_memory=True, and copy them with .to(device, non_blocking=True).".into());
    }
    let in_flight = |loader: &&Loader| {
        Some(
            loader.batch_bytes? as f64
                * f64::from(loader.workers?)
                * f64::from(loader.prefetch_factor?),
        )
    };
    let needed: f64 = loaders.iter().filter_map(in_flight).sum();
    if let Some(shm) =
        profile.facts.shm.filter(|shm| shm.size > 0 && (shm.size as f64) < needed * 2.0)
    {
        steps.push(format!(
            "Prefetched batches take {} of a /dev/shm of {}, so enlarge it first. {}",
            bytes(needed),
            bytes(shm.size as f64),
            shm_fix(workload)
        ));
    }
    if census.most_threads >= 8 && profile.facts.details.other_malloc == Some(false) {
        steps.push("A hint only: the workers run many threads on glibc's malloc, so preloading jemalloc or tcmalloc may help.".into());
    }
    Advice { evidence, summary, fix: steps.join("\n") }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnose::testing::{rank, workload};
    use crate::model::training::Message;

    #[test]
    fn the_advice_fits_the_reason() {
        let loader = |workers| Loader {
            workers: Some(workers),
            pin_memory: Some(true),
            wait_seconds: 10.0,
            ..Loader::default()
        };
        for (case, loader, first_step) in [
            ("no workers", loader(0), "Set num_workers=7"),
            ("too few", loader(2), "Set num_workers=7"),
            ("32 workers on 16 CPUs", loader(16), "Set num_workers=7"),
            ("as many as fit", loader(7), "Make each sample cheaper"),
            (
                "restarted each epoch",
                Loader { worker_starts: 9, start_seconds: 8.0, ..loader(7) },
                "The workers are restarted",
            ),
            (
                "kept by an overridden __iter__",
                Loader { worker_starts: 1, persistent_workers: Some(false), ..loader(7) },
                "Make each",
            ),
        ] {
            let mut job = workload("7", &[1, 2]);
            Arc::make_mut(&mut job.profile).allowed_cpus = Some(16);
            let ranks = [1, 2].map(|pid| {
                rank("7", pid, Message { loaders: vec![loader.clone()], ..Message::default() })
            });
            let fix = advise(Some(&job), &ranks).fix;
            assert!(fix.starts_with(first_step) && !fix.contains("pin_memory"), "{case}: {fix}");
        }
    }
}
