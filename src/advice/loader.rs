//! Why a data loader is the bottleneck. Worker counts are per rank, so all ranks are compared with the CPUs.

use super::resources::{more_cpus, more_shm};
use super::words::Advice;
use crate::model::circumstances::{LoaderFacts, WorkloadFacts};
use crate::model::text::{bytes, count, duration};

/// Workers that may use fewer CPUs than their ranks, and fewer than they could keep busy.
pub fn pinned(workload: &WorkloadFacts) -> Option<Advice> {
    let census = &workload.loaders.census;
    let (own, all) = (census.cpus.as_ref()?.count(), workload.allowed_cpus?);
    let workers = if census.active > 0 { census.active } else { census.workers };
    (own < all.min(workers)).then(|| {
        let evidence = format!("{workers} loader workers are pinned to {own} of the job's {all} CPUs");
        Advice::new(
            &evidence,
            format!("The loader workers' CPU affinity is too narrow: {evidence}."),
            &[
                "Widen it in the DataLoader's worker_init_fn: os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))",
                "An OpenMP library may have narrowed it: try unsetting OMP_PROC_BIND, GOMP_CPU_AFFINITY and KMP_AFFINITY.",
            ],
        )
    })
}

const CHEAPER: &str =
    "Make each sample cheaper: decode and resize ahead of time, or move augmentation to the GPU.";

/// For a loader that delivers nothing at all.
pub fn stopped_fix(pid: u32) -> String {
    format!(
        "See where it is, with any workers: py-spy dump --subprocesses --pid {pid}\n\
         If it has workers: one that was forked while a thread held a lock never gets it. To rule that out, try num_workers=0."
    )
}

/// The settings of a DataLoader mean nothing to another library.
fn other_library(library: &str) -> Advice {
    let more = match library {
        "torchdata" => {
            "Raise num_workers on its ParallelMapper, and end the pipeline with a Prefetcher."
        }
        "webdataset" => {
            "Read it through webdataset.WebLoader or a DataLoader, with num_workers above 0."
        }
        "datasets" => "Read it through a DataLoader, with num_workers above 0.",
        "nvidia" => "Raise the DALI pipeline's num_threads and prefetch_queue_depth.",
        _ => "Give it more workers, and let it prefetch more batches.",
    };
    Advice::new(
        format!("the trainer waits for batches from {library}"),
        format!("The data loader, from {library}, cannot keep up."),
        &[more, CHEAPER],
    )
}

pub fn advise(workload: Option<&WorkloadFacts>) -> Advice {
    let Some(workload) = workload else { return in_general() };
    if let Some((pid, seconds)) = workload.loaders.silent_for {
        return Advice::new(
            format!("no batch has come for {}", duration(seconds)),
            "The data loader has stopped delivering.",
            &[&stopped_fix(pid)],
        );
    }
    if let Some(special) =
        workload.loaders.library.as_deref().map(other_library).or_else(|| pinned(workload))
    {
        return special;
    }
    let LoaderFacts { ref census, trainers, workers, .. } = workload.loaders;
    let advice = match workers {
        Some(workers @ 1..) if census.active == 0 && census.asleep > 0 => {
            return asleep(workers, trainers);
        }
        Some(workers) => by_worker_count(workload, workers),
        None => in_general(),
    };
    let first = (workload.loaders.restarts_workers)
        .then(|| "The workers are restarted each epoch: set persistent_workers=True.".into());
    let steps = first.into_iter().chain([advice.fix]).chain(further_steps(workload));
    Advice { fix: Vec::from_iter(steps).join("\n"), ..advice }
}

fn in_general() -> Advice {
    Advice::new("the loader is the bottleneck", "The data loader cannot keep up.", &[CHEAPER])
}

fn asleep(workers: u32, trainers: u32) -> Advice {
    let more = (workers / trainers).max(2) * 2;
    Advice::new(
        format!("{}, using next to no CPU", count(workers as usize, "loader worker")),
        "The loader cannot keep up, and its workers mostly sleep, so more of them need no more CPUs.",
        &[&format!("Set num_workers={more} on each rank's DataLoader.")],
    )
}

/// How many workers each rank has CPUs for, after one for its trainer.
fn room(workload: &WorkloadFacts) -> Option<u32> {
    let trainers = workload.loaders.trainers;
    workload.cpus.map(|cpus| (cpus as u32).saturating_sub(trainers) / trainers)
}

/// `workers` are those of all ranks.
fn by_worker_count(workload: &WorkloadFacts, workers: u32) -> Advice {
    let (room, each) = (room(workload), workers / workload.loaders.trainers);
    let better = room.unwrap_or((each * 2).max(4)).clamp(1, (each * 2).max(8));
    let suggestion = match better == each {
        true => CHEAPER.into(),
        false => format!("Set num_workers={better} on each rank's DataLoader."),
    };
    if workers == 0 {
        return Advice::new(
            "the loader has no workers",
            "The loader has no workers, so the trainer prepares each batch itself.",
            &[&suggestion],
        );
    }
    let all = count(workers as usize, "loader worker");
    let cpus = workload.cpus.map_or("its CPUs".into(), |cpus| {
        if cpus < 1.0 { format!("{cpus:.1} CPUs") } else { count(cpus as usize, "CPU") }
    });
    let more_cpus = more_cpus(Some(workload.kind));
    let (summary, steps) = if workload.cpus.is_some_and(|most| f64::from(workers) > most) {
        (
            format!("The loader cannot keep up: {all} on {cpus} get in each other's way."),
            [suggestion.as_str(), more_cpus],
        )
    } else if room.is_none_or(|room| room > each) {
        (
            format!(
                "The loader cannot keep up with only {all}, and there is room for more on {cpus}."
            ),
            [suggestion.as_str(), CHEAPER],
        )
    } else {
        (
            format!("The loader cannot keep up, and there is no room for more workers on {cpus}."),
            [CHEAPER, more_cpus],
        )
    };
    Advice::new(format!("{all} on {cpus}"), summary, &steps)
}

fn further_steps(workload: &WorkloadFacts) -> Vec<String> {
    let LoaderFacts { ref census, trainers, workers, prefetched_bytes, .. } = workload.loaders;
    let mut steps = Vec::new();
    // Workers that sleep use no CPU, and the census cannot tell them from ones that it has not seen.
    let is_at_cap =
        workers.zip(room(workload)).is_some_and(|(all, room)| all > 0 && all / trainers >= room);
    if is_at_cap && census.busy.is_none_or(|busy| busy < 0.5) {
        steps.push(
            "If the workers mostly wait for storage or the network, more of them help even so."
                .into(),
        );
    }
    if workload.loaders.has_unpinned_batches {
        steps.push("Batches are not pinned: set pin_memory=True, and copy them with .to(device, non_blocking=True).".into());
    }
    if let Some(shm) =
        workload.shm_size.filter(|size| *size > 0 && (*size as f64) < prefetched_bytes * 2.0)
    {
        steps.push(format!(
            "Prefetched batches take {} of a /dev/shm of {}, so enlarge it first. {}",
            bytes(prefetched_bytes),
            bytes(shm as f64),
            more_shm(workload.kind)
        ));
    }
    if census.most_threads >= 8 && workload.uses_glibc_malloc {
        steps.push("A hint only: the workers run many threads on glibc's malloc, so preloading jemalloc or tcmalloc may help.".into());
    }
    steps
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::testing::{rank, workload};
    use crate::model::training::{Loader, Message};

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
            let fix = advise(Some(&WorkloadFacts::of(&job, &ranks))).fix;
            assert!(fix.starts_with(first_step) && !fix.contains("pin_memory"), "{case}: {fix}");
        }
    }
}
