//! Several ranks: which one the others wait for, and how their series are told apart.

use crate::simulator::golden::Golden;
use crate::simulator::job::{At, Job, assert_rows};
use crate::simulator::trainer::{Step, step};

#[test]
fn the_slow_rank_is_the_one_that_waits_for_its_loader() {
    let _golden = Golden::start();
    let waiting = |wait: fn(u32, u64) -> f64| {
        Job { ranks: 4, ..Job::default() }
            .stepping(move |rank, number| Step { wait: wait(rank, number), ..step(0.25) })
    };
    let rows = [
        (
            "one waits",
            waiting(|rank, _| if rank == 2 { 0.1 } else { 0.01 }),
            "The other ranks of Slurm job 7 wait for rank 2",
        ),
        ("all wait alike", waiting(|rank, _| 0.1 + 0.01 * f64::from(rank)), ""),
        ("one waits a little", waiting(|rank, _| if rank == 2 { 0.02 } else { 0.0 }), ""),
        (
            "one early hiccup",
            waiting(|rank, number| if (rank, number) == (2, 6) { 0.24 } else { 0.0 }),
            "",
        ),
        (
            "all but one spin",
            Job {
                load: |at| (1.0, if at.second > 30 && at.rank != 1 { 200.0 } else { 650.0 }),
                ..waiting(|_, _| 0.0)
            },
            "The other ranks of Slurm job 7 wait for the one on GPU 1",
        ),
    ];
    assert_rows(rows.map(|(case, job, expected)| {
        let found = job.run(70).findings.remove("slow_rank");
        (case, found.map(|finding| finding.summary).unwrap_or_default(), expected)
    }));
}

#[test]
fn ranks_have_distinct_series_whatever_they_claim() {
    let _golden = Golden::start();
    type Row = (&'static str, fn(At) -> Option<u32>, fn(At) -> bool, &'static str);
    let rows: [Row; _] = [
        ("their own", |at| Some(at.rank + 8), |_| true, "8 9 10"),
        ("none", |_| None, |_| true, "0 pid-101 pid-102"),
        ("the same", |_| Some(5), |_| true, "5 pid-101 pid-102"),
        ("their own, late", |at| (at.second > 3).then_some(2 - at.rank), |_| true, "2 1 0"),
        ("0, beside a helper with none", |at| at.rank.checked_sub(1), |_| true, "pid-100 0 1"),
        ("another each second", |at| Some(at.rank + at.second as u32), |_| true, "0 1 2"),
        ("that of one which has ended", |_| Some(0), |at| at.second / 4 == u64::from(at.rank), "0"),
    ];
    assert_rows(rows.map(|(case, claim, is_alive, expected)| {
        let job = Job { ranks: 3, is_alive, ..Job::default() };
        let metrics = job.saying(move |at, message| message.rank = claim(at)).run(10).metrics();
        let series = metrics.select("step_duration_seconds_count");
        let labels: Vec<_> = series.iter().filter_map(|series| series.label("rank")).collect();
        (case, labels.join(" "), expected)
    }));
}

#[test]
fn a_pool_with_no_uuid_keeps_its_gpu_after_the_process_ends() {
    let _golden = Golden::start();
    let job = Job { ranks: 2, is_alive: |at| at.second < 5, ..Job::default() }
        .saying(|_, message| (message.devices[0].uuid, message.devices[0].ooms) = (None, Some(1)));
    job.run(10).metrics().expect(&[("allocator_ooms_total rank=1 gpu=1 uuid=GPU-1", Some(1.0))]);
}

#[test]
fn an_ended_rank_loses_its_gauges_at_once_and_its_counters_after_a_minute() {
    let _golden = Golden::start();
    let job = Job { is_alive: |at| at.second < 5, ..Job::default() }
        .saying(|_, message| message.allocator.backend = Some("native".into()));
    for (seconds, gauges, counters) in [(4, 1, 1), (6, 0, 1), (70, 0, 0)] {
        let metrics = job.run(seconds).metrics();
        let counts = [
            "allocator_info",
            "allocator_reserved_bytes",
            "loader_workers",
            "allocator_ooms_total",
        ];
        assert_eq!(
            counts.map(|name| metrics.count(name)),
            [gauges, gauges, gauges, counters],
            "{seconds} s"
        );
    }
}
