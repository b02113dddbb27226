//! The memory pool's findings, each beside its nearest healthy case. The GPU has 80 GiB.

use crate::simulator::golden::Golden;
use std::collections::BTreeMap;

use steadyd::model::training::Pool;

use crate::simulator::job::{At, Job, assert_rows, noise};
use crate::simulator::node::GIB;

type Row = (&'static str, fn(At, &mut Pool), &'static str);

fn with_pool(edit: fn(At, &mut Pool)) -> Job {
    Job::default().saying(move |at, message| edit(at, &mut message.devices[0]))
}

#[track_caller]
fn check(rows: &[Row]) {
    assert_rows(
        rows.iter()
            .map(|(case, edit, expected)| (*case, with_pool(*edit).run(240).verdicts(), *expected)),
    );
}

fn fragmented(at: At, pool: &mut Pool) {
    (pool.inactive_split_bytes, pool.retries) = (Some(9 * GIB), Some(at.second / 60));
}

#[test]
fn split_blocks_matter_only_when_allocations_fail() {
    let _golden = Golden::start();
    check(&[
        ("a full pool", |_, _| (), ""),
        ("split blocks that cost nothing", |_, pool| pool.inactive_split_bytes = Some(9 * GIB), ""),
        ("split blocks and retries", fragmented, "warning pool_fragmented"),
        (
            "a quarter of a full pool is split",
            |_, pool| pool.inactive_split_bytes = Some(20 * GIB),
            "info pool_fragmented",
        ),
        (
            "as much, with room to grow",
            |_, pool| {
                (pool.inactive_split_bytes, pool.reserved_bytes) = (Some(20 * GIB), Some(65 * GIB))
            },
            "",
        ),
    ]);
}

#[test]
fn fragmentation_advice_fits_the_version() {
    let _golden = Golden::start();
    for (version, advised, not_advised) in [
        ("2.6.0+cu124", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "max_split_size_mb"),
        ("2.0.1", "max_split_size_mb", "expandable_segments"),
    ] {
        let job = Job::default().saying(move |at, message| {
            message.version = Some(version.into());
            fragmented(at, &mut message.devices[0]);
        });
        let fix = &job.run(90).findings["pool_fragmented"].fix;
        assert!(fix.contains(advised) && !fix.contains(not_advised), "{version}: {fix}");
    }
}

#[test]
fn retries_count_after_the_warm_up() {
    let _golden = Golden::start();
    check(&[
        (
            "twice a minute",
            |at, pool| pool.retries = Some(at.second / 30),
            "warning allocator_retries",
        ),
        ("once", |at, pool| pool.retries = Some((at.second > 100).into()), ""),
        ("while kernels are tuned", |at, pool| pool.retries = Some(at.steps.min(8)), ""),
    ]);
}

#[test]
fn headroom_is_judged_by_live_tensors() {
    let _golden = Golden::start();
    check(&[
        ("97% is live", |_, pool| pool.allocated_bytes = Some(78 * GIB), "warning low_headroom"),
        ("90% is live", |_, pool| pool.allocated_bytes = Some(72 * GIB), ""),
        (
            "one long batch between two samples",
            |at, pool| {
                pool.peak_allocated_bytes = Some(if at.second > 100 { 78 } else { 70 } * GIB)
            },
            "warning low_headroom",
        ),
        (
            "the peak of a batch-size search",
            |_, pool| pool.peak_allocated_bytes = Some(79 * GIB),
            "",
        ),
    ]);
    let limited =
        Job::default().saying(|_, message| message.allocator.memory_fraction = Some(0.51));
    assert_eq!(limited.run(30).verdicts(), "warning low_headroom");
}

#[test]
fn a_leak_is_told_from_the_swing_within_a_step() {
    let _golden = Golden::start();
    fn hold(pool: &mut Pool, floor: u64, swing: f64) {
        pool.allocated_bytes = Some(floor + (swing * 30.0 * GIB as f64) as u64);
        pool.peak_allocated_bytes = Some(floor + 30 * GIB);
    }
    check(&[
        (
            "16 MiB kept from every step",
            |at, pool| hold(pool, 10 * GIB + (at.steps << 24), noise(at.second)),
            "warning memory_growth",
        ),
        (
            "the same, under the peak of a batch-size search",
            |at, pool| {
                pool.allocated_bytes = Some(10 * GIB + (at.steps << 24));
                pool.reserved_bytes = Some(12 * GIB + (at.steps << 24));
            },
            "warning memory_growth",
        ),
        ("samples anywhere in the step", |at, pool| hold(pool, 10 * GIB, noise(at.second)), ""),
        (
            "samples that drift through the step",
            |at, pool| hold(pool, 10 * GIB, (at.second % 120) as f64 / 120.0),
            "",
        ),
        ("growth in the first steps", |at, pool| hold(pool, at.steps.min(10) * 3 * GIB, 0.0), ""),
        ("one jump", |at, pool| hold(pool, if at.second > 100 { 30 } else { 10 } * GIB, 0.0), ""),
        (
            "a cache that fills",
            |at, pool| pool.reserved_bytes = Some(45 * GIB + (at.steps << 25)),
            "",
        ),
    ]);
}

#[test]
fn empty_cache_is_a_finding_only_on_every_step() {
    let _golden = Golden::start();
    check(&[
        ("every step", |at, pool| pool.frees = Some(at.steps * 12), "warning empty_cache"),
        ("every epoch", |at, pool| pool.frees = Some(at.steps / 100 * 900), ""),
        (
            "frees that retries force",
            |at, pool| (pool.frees, pool.retries) = (Some(at.steps * 12), Some(at.steps)),
            "warning allocator_retries",
        ),
    ]);
}

#[test]
fn an_oom_is_survived_only_by_a_process_that_goes_on() {
    let _golden = Golden::start();
    let searching = with_pool(|_, pool| (pool.ooms, pool.retries) = (Some(3), Some(3)));
    assert_eq!(searching.run(60).verdicts(), "info oom_survived");

    let mut dying =
        with_pool(|at, pool| pool.ooms = Some((at.second >= 20).into())).stepping(|_, number| {
            crate::simulator::trainer::step(if number < 78 { 0.25 } else { 1e6 })
        });
    dying.is_alive = |at| at.second < 24;
    let outcome = dying.run(40);
    assert_eq!(outcome.verdicts(), "");
    outcome
        .metrics()
        .expect(&[("allocator_ooms_total gpu=0", Some(1.0)), ("allocator_allocated_bytes", None)]);
}

#[test]
fn settings_are_judged_with_and_without_a_reporter() {
    let _golden = Golden::start();
    const CONF: &str = "PYTORCH_CUDA_ALLOC_CONF";
    let rows = [
        ("torch", "2.6.0", CONF, "expandable_segments:True", None),
        ("torch", "2.6.0", CONF, "expandable_segments:true", Some("expandable_segments")),
        ("torch", "2.0.1", CONF, "expandable_segments:True", Some("expandable_segments")),
        ("torch", "2.6.0", CONF, "backend:cudaMallocAsync", None),
        (
            "torch",
            "2.6.0",
            CONF,
            "backend:cudaMallocAsync,max_split_size_mb:64",
            Some("max_split_size_mb"),
        ),
        (
            "torch",
            "2.9.0",
            "PYTORCH_ALLOC_CONF",
            "expandable_segments:True",
            Some("PYTORCH_ALLOC_CONF"),
        ),
        ("torch", "2.10.0", "PYTORCH_ALLOC_CONF", "expandable_segments:True", None),
        ("paddle", "3.3.1", "FLAGS_allocator_strategy", "auto_growth", None),
        ("paddle", "3.3.1", "FLAGS_allocator_strategy", "fixed", Some("FLAGS_allocator_strategy")),
        ("paddle", "3.3.1", "FLAGS_eager_deletion_threshold", "0", Some("ignores")),
    ];
    for (framework, version, name, value, named) in rows {
        let said = [framework, version].map(|text| Some(text.to_owned()));
        let environment = Some(BTreeMap::from([(name.into(), value.into())]));
        let mut outside = Job { is_heard: |_| false, ..Job::default() };
        let details = &mut outside.profile.facts.details;
        [details.framework, details.framework_version] = said.clone();
        details.environment = environment.clone();
        let inside = Job { ranks: 2, ..Job::default() }.saying(move |at, message| {
            [message.framework, message.version] = said.clone();
            message.allocator.environment = environment.clone().filter(|_| at.rank == 1);
        });
        for job in [outside, inside] {
            match (job.run(2).findings.get("allocator_setting"), named) {
                (Some(found), Some(named)) => assert!(found.evidence.contains(named), "{found:?}"),
                (None, None) => {}
                (found, _) => panic!("{name}={value} on {version}: {found:?}"),
            }
        }
    }
}

#[test]
fn what_the_job_did_in_its_code_outranks_how_it_was_started() {
    let _golden = Golden::start();
    let conf =
        |value: &str| Some(BTreeMap::from([("PYTORCH_CUDA_ALLOC_CONF".into(), value.into())]));
    let mut unset = Job::default();
    let details = &mut unset.profile.facts.details;
    (details.framework, details.environment) = (Some("torch".into()), conf("nonsense:1"));
    assert_eq!(unset.run(2).verdicts(), "");

    for (fraction, expected) in [(None, "warning allocator_setting"), (Some(0.9), "")] {
        let job = Job::default().saying(move |_, message| {
            message.allocator.environment = conf("garbage_collection_threshold:0.8");
            message.allocator.memory_fraction = fraction;
        });
        assert_eq!(job.run(2).verdicts(), expected, "{fraction:?}");
    }
}
