//! The stores in `tests/fixtures/history/`: each must open whole for good, and keep its answers.

use std::fmt::Write;
use std::fs;

use steadyd::model::cause::Cause;
use steadyd::model::profile::Activity::HostCode;
use steadyd::model::question::Question;
use steadyd::model::runs::RunList;
use steadyd::model::trouble::Limit;
use steadyd::render::terminal::{self, Style};
use steadyd::store::history::{FILE, VERSION};

use super::endings::{kill, xid};
use super::rig::{DAY, Rig, empty_node, launch, text};
use crate::simulator::sampled::{SampledJob, gloo, idle, work};
use crate::support::{files_below, in_repository};

const STYLE: Style = Style { colour: false, width: 1000 };

/// Three boots, with something in every table and of every kind of figure.
fn live_through_a_day(rig: &mut Rig) {
    let plan = |rank, _| {
        let own = idle(HostCode, if rank == 1 { 0.3 } else { 0.0 });
        vec![
            work(0.2),
            own.at("augment", 7),
            gloo("all_reduce", if rank == 1 { 0.01 } else { 0.31 }),
        ]
    };
    rig.watch(&mut SampledJob::new(2, plan).run(80).node).stop().boot_after(60.0);

    let mut node = empty_node(2);
    launch(&mut node, ("7", "train.py"), 100, 0..2).run(20).busy(0.4).stall(Cause::DiskIo, 0.6, 40);
    kill(&mut node, 100, &Limit::Of("Slurm job 7".into())).end_jobs().run(10);
    launch(&mut node, ("8", "train.py"), 200, 0..2).run(30);
    rig.watch(xid(&mut node, 0, 79).run(2)).vanish().boot_after(600.0);
    rig.watch(launch(&mut empty_node(2), ("9", "eval.py"), 300, 0..1).run(20)).stop();
}

/// As seen from a later boot, a day after the first began.
fn all_that_it_says(rig: &mut Rig) -> String {
    rig.clock.at.wall = Rig::default().booted;
    rig.boot_after(DAY).clock.boot_id = "a later one".into();
    let runs = rig.runs();
    let list =
        RunList { time: rig.booted, total: runs.len(), runs: runs.iter().rev().cloned().collect() };
    let mut said = terminal::runs::list(&list, DAY, STYLE) + &text(&rig.why(2.0 * DAY));
    runs.iter().for_each(|run| _ = write!(said, "\n{}", text(&rig.run(&run.id).unwrap())));
    said + &terminal::compare::comparison(&rig.compare("r2", "r3"), STYLE)
}

#[test]
fn each_opens_whole_and_gives_its_golden_answers() {
    let dir = in_repository("tests/fixtures/history");
    let mut fresh = Rig::default();
    live_through_a_day(&mut fresh);
    let current = dir.join(format!("version-{}.db", VERSION));
    if !current.exists() && std::env::var_os("STEADYD_UPDATE").is_some() {
        fs::copy(fresh.dir.path().join(FILE), &current).unwrap();
    }
    assert!(current.exists(), "keep a store of this version: STEADYD_UPDATE=1 cargo test kept::");

    for name in files_below(&dir, "db") {
        let mut rig = Rig::default();
        fs::copy(dir.join(&name), rig.dir.path().join(FILE)).unwrap();
        let said = all_that_it_says(&mut rig);
        assert!(!said.contains("could not be read"), "{said}");
        insta::with_settings!({
            snapshot_path => &dir,
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(name.file_stem().unwrap().to_str().unwrap(), said) });

        // A daemon takes it over, and loses nothing of it.
        let before = rig.runs().len();
        rig.watch(launch(&mut empty_node(1), ("10", "next.py"), 400, 0..1).run(20));
        assert_eq!((rig.runs().len(), rig.why(2.0 * DAY).look_back.endings.len()), (before + 1, 3));
    }
}

#[test]
fn no_damaged_byte_of_a_store_makes_a_reader_panic() {
    use proptest::prelude::*;
    let whole = fs::read(in_repository("tests/fixtures/history/version-1.db")).unwrap();
    let seeded = ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(19841),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(seeded, |(changes in prop::collection::vec((0..whole.len(), any::<u8>()), 1..20))| {
        let (mut rig, mut bytes) = (Rig::default(), whole.clone());
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        fs::write(rig.dir.path().join(FILE), bytes).unwrap();
        rig.clock.at.wall = rig.booted;
        rig.boot_after(DAY);
        let window = Question { since: 2.0 * DAY, ..Default::default() };
        for why in [rig.ask(&window), rig.run("r1"), rig.run("r2"), rig.run("r3")].into_iter().flatten() {
            prop_assert!(!text(&why).contains("NaN"));
        }
    });
}
