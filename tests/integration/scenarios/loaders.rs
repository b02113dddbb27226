//! Loader wait as the cause `input`, and the reason that the advice gives.

use crate::simulator::golden::Golden;
use steadyd::model::cause::Cause;
use steadyd::model::process::WorkloadShm;
use steadyd::model::training::{Loader, Message};
use steadyd::model::workload::{LoaderCensus, WorkloadProfile};

use crate::simulator::job::{Job, assert_rows};
use crate::simulator::node::GIB;
use crate::simulator::trainer::{Step, step};

/// Two ranks on 16 CPUs, which wait for their loaders half of the time.
fn starved() -> Job {
    Job { ranks: 2, load: |_| (0.5, 400.0), ..Job::default() }
        .stepping(|_, _| Step { wait: 0.125, ..step(0.25) })
}

/// The advice, as a word for each of its steps.
fn reasons(job: &Job) -> String {
    let fix = job.run(20).findings.remove("input").unwrap().fix;
    let reason = |line: &str| {
        let mut words = line.split(' ').map(|word| word.trim_end_matches(['.', ',', ')']));
        let telling = [
            "num_workers=",
            "persistent_workers=",
            "non_blocking=",
            "cheaper",
            "--cpus",
            "/dev/shm",
            "hint",
            "storage",
        ];
        let found = words.find(|word| telling.iter().any(|start| word.starts_with(start)));
        found.unwrap_or(line).trim_end_matches(':').to_owned()
    };
    fix.lines().map(reason).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_advice_names_the_reason() {
    let _golden = Golden::start();
    type Row = (&'static str, fn(&mut Loader), fn(&mut WorkloadProfile), &'static str);
    const FULL: &str = "cheaper --cpus-per-task";
    fn shm(profile: &mut WorkloadProfile, size: u64) {
        profile.facts.shm = Some(WorkloadShm { size, used: None });
    }
    fn threads(profile: &mut WorkloadProfile, other_malloc: bool) {
        (profile.loader.most_threads, profile.facts.details.other_malloc) =
            (32, Some(other_malloc));
    }
    let rows: [Row; _] = [
        ("as many workers as fit", |_| (), |_| (), FULL),
        (
            "as many, but mostly asleep",
            |_| (),
            |job| job.loader.busy = Some(0.1),
            "cheaper --cpus-per-task storage",
        ),
        ("all asleep", |_| (), |job| job.loader.asleep = 14, "num_workers=14"),
        ("none", |loader| loader.workers = Some(0), |_| (), "num_workers=7"),
        ("too few", |loader| loader.workers = Some(2), |_| (), "num_workers=7 cheaper"),
        ("too many", |loader| loader.workers = Some(12), |_| (), "num_workers=7 --cpus-per-task"),
        (
            "too many for the quota",
            |_| (),
            |job| job.cpu_quota = Some(6.0),
            "num_workers=2 --cpus-per-task",
        ),
        (
            "one each is too many",
            |loader| loader.workers = Some(1),
            |job| job.cpu_quota = Some(1.0),
            FULL,
        ),
        ("the CPUs are not known", |_| (), |job| job.allowed_cpus = None, "num_workers=14 cheaper"),
        (
            "not pinned",
            |loader| loader.pin_memory = Some(false),
            |_| (),
            "cheaper --cpus-per-task non_blocking=True",
        ),
        (
            "restarted each epoch",
            |loader| (loader.worker_starts, loader.start_seconds) = (9, loader.wait_seconds / 2.0),
            |_| (),
            "persistent_workers=True cheaper --cpus-per-task",
        ),
        ("restarted at no cost", |loader| loader.worker_starts = 9, |_| (), FULL),
        (
            "kept by an overridden __iter__",
            |loader| loader.persistent_workers = Some(false),
            |_| (),
            FULL,
        ),
        (
            "prefetched batches crowd /dev/shm",
            |loader| loader.batch_bytes = Some(GIB / 16),
            |job| shm(job, 2 * GIB),
            "cheaper --cpus-per-task /dev/shm",
        ),
        ("they fit", |loader| loader.batch_bytes = Some(GIB / 16), |job| shm(job, 16 * GIB), FULL),
        (
            "many threads on glibc",
            |_| (),
            |job| threads(job, false),
            "cheaper --cpus-per-task hint",
        ),
        ("many threads on jemalloc", |_| (), |job| threads(job, true), FULL),
    ];
    assert_rows(rows.map(|(case, loader, profile, expected)| {
        let mut job = starved().saying(move |_, message| {
            message.loaders[0].workers = Some(7);
            loader(&mut message.loaders[0]);
        });
        job.profile.loader.busy = Some(0.95);
        profile(&mut job.profile);
        (case, reasons(&job), expected)
    }));
}

#[test]
fn advice_that_cannot_apply_is_not_given() {
    let _golden = Golden::start();
    type Row = (&'static str, fn(&mut Message));
    let rows: [Row; _] = [
        ("Paddle has no pin_memory", |message| {
            (message.framework, message.loaders[0].pin_memory) =
                (Some("paddle".into()), Some(false));
        }),
        ("with no GPU there is no copy", |message| {
            (message.devices, message.loaders[0].pin_memory) = (Vec::new(), Some(false));
        }),
        ("a validation loader sits idle", |message| {
            message.loaders.push(Loader {
                workers: Some(64),
                pin_memory: Some(false),
                ..Loader::default()
            });
        }),
    ];
    assert_rows(rows.map(|(case, edit)| {
        (case, reasons(&starved().saying(move |_, message| edit(message))), "num_workers=7 cheaper")
    }));
    let shrunk = Job { ranks: 4, is_alive: |at| at.rank < 2 || at.second < 5, ..starved() };
    assert_eq!(reasons(&shrunk), "num_workers=7 cheaper", "ranks that have ended have no workers");
}

#[test]
fn saturated_workers_show_with_no_reporter() {
    let _golden = Golden::start();
    let seen = |active, busy, restarts| {
        let mut job = Job { is_heard: |_| false, ..starved() };
        job.profile.loader = LoaderCensus {
            workers: 64,
            active,
            busy: Some(busy),
            most_threads: 1,
            restarts,
            ..LoaderCensus::default()
        };
        job
    };
    assert_eq!(seen(4, 0.4, 0).run(20).verdicts(), "", "the workers have time in hand");
    assert_rows([
        ("too few", reasons(&seen(4, 0.95, 0)), "num_workers=7 cheaper"),
        ("too many", reasons(&seen(32, 0.95, 0)), "num_workers=7 --cpus-per-task"),
        ("restarted", reasons(&seen(4, 0.95, 3)), "persistent_workers=True num_workers=7 cheaper"),
    ]);
}

#[test]
fn a_loader_is_blamed_only_for_time_that_was_lost() {
    let _golden = Golden::start();
    let waiting = |wait| move |_, _| Step { wait, ..step(0.25) };
    let on_cpu = || Job { has_gpus: false, ..Job::default() };
    let mut busy_workers = starved().stepping(waiting(0.0));
    busy_workers.profile.loader.busy = Some(1.0);
    let slow_start =
        |_, number| if number == 1 { Step { wait: 40.0, ..step(41.0) } } else { step(0.25) };
    let rows = [
        ("the GPUs idle while it waits", starved(), "warning input"),
        ("queued kernels keep them busy", Job { load: |_| (0.99, 650.0), ..starved() }, ""),
        ("busy workers, and no wait", busy_workers, ""),
        ("no GPU, and half of the time", on_cpu().stepping(waiting(0.125)), "warning input"),
        ("no GPU, and a tenth of the time", on_cpu().stepping(waiting(0.025)), ""),
        ("the wait for the first batch", on_cpu().stepping(slow_start), ""),
        (
            "prefetch hides the workers' stalls",
            Job { stall: |_| Some((Cause::DiskIo, 0.7)), ..on_cpu() },
            "",
        ),
    ];
    assert_rows(rows.map(|(case, job, expected)| {
        let outcome = job.run(60);
        assert_eq!(outcome.why.incidents.is_empty(), expected.is_empty(), "{case}");
        (case, outcome.verdicts(), expected)
    }));
}

#[test]
fn input_gets_the_seconds_that_were_reported_and_no_more() {
    let _golden = Golden::start();
    let bursts = |_, number: u64| match number % 20 {
        0 => Step { wait: 0.75, ..step(1.0) },
        _ => step(4.0 / 19.0),
    };
    for (case, job, reported) in [
        ("steady", starved(), 30.0),
        ("datagrams are lost", Job { is_heard: |at| at.second % 3 != 1, ..starved() }, 30.0),
        ("it falls silent", Job { is_heard: |at| at.second <= 20, ..starved() }, 10.0),
        ("bursts, sampled every 5 s", Job { interval: 5, ..starved().stepping(bursts) }, 9.0),
        ("bursts, sampled every 3 s", Job { interval: 3, ..starved().stepping(bursts) }, 9.0),
    ] {
        let booked = job.run(60).why.workloads[0].stalls[&Cause::Input];
        assert!((reported - 2.0..=reported + 0.01).contains(&booked), "{case}: {booked}");
    }
}
