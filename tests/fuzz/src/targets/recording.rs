//! The file that `steadyd why --from` reads.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use steadyd::collect::nfs::NfsStats;
use steadyd::collect::sockets::SocketTraffic;
use steadyd::collect::workload::WorkloadReader;
use steadyd::diagnose::Diagnoser;
use steadyd::model::answer::{Answer, INCIDENT_SECONDS};
use steadyd::model::cause::Cause;
use steadyd::model::tick::{Trace, TracedStall};
use steadyd::store::recording;

use super::files::{read_allocations, read_devices, read_network};
use crate::check;
use crate::daemon::{CONFIG, Daemon};
use crate::edits::{self, Originals};
use crate::tree::PATHS;

/// The header, the findings, the rules, and the frame that has what later ones do not repeat.
const FIRST_LINES: usize = 4;
const LAST_LINES: usize = 14;

pub static RECORDINGS: LazyLock<Originals> = LazyLock::new(|| {
    let shortened = |file: Vec<u8>| {
        let mut text = String::new();
        MultiGzDecoder::new(&*file).read_to_string(&mut text).unwrap();
        let mut lines = Vec::from_iter(text.lines());
        lines.drain(FIRST_LINES..lines.len() - LAST_LINES);
        lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    Originals::new(fixtures().into_iter().map(shortened).chain([of_the_tree()]))
});

pub fn fixtures() -> Vec<Vec<u8>> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/recordings");
    let mut paths = Vec::from_iter(dir.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "rec"));
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
}

/// With what no fixture has: ports, switches, allocations, troubles, NFS and timed stalls.
fn of_the_tree() -> Vec<Value> {
    let (mut daemon, mut reader) = (Daemon::new(), WorkloadReader::new(&CONFIG));
    let mut traffic = SocketTraffic::new(&PATHS.procfs);
    for _ in 0..5 {
        daemon.sample(|frame, tick| {
            read_devices(frame);
            read_network(frame, &mut traffic);
            read_allocations(frame, tick, &mut reader);
            frame.nfs = NfsStats::open(&PATHS).read().unwrap().into();
            let stall = TracedStall {
                cause: Cause::Compaction,
                start: tick.at.monotonic - 3.0,
                seconds: 2.0,
                pid: 7,
                thread: 7,
                process: "python".into(),
                cgroup_id: 1,
                workloads: vec![tick.workloads[0].id.clone()],
            };
            (tick.trace, tick.pauses) = (Some(Trace { stalls: vec![stall], lost: 0 }), vec![0.5]);
        });
    }
    let start = [json!({ "steadyd_recording": 1 }), json!({ "rules": daemon.rules })];
    start.into_iter().chain(daemon.frames.iter().map(|it| json!({ "frame": it }))).collect()
}

fn packed(text: &str, level: Compression) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), level);
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

/// Short ones. A file that ends early has no checksum, and one that is not compressed can be mutated.
pub fn files() -> Vec<Vec<u8>> {
    let lines = of_the_tree();
    let text = |count| String::from_iter(lines.iter().take(count).map(|line| format!("{line}\n")));
    let mut plain = packed(&text(3), Compression::none());
    plain.truncate(plain.len() - 8);
    let twice = [
        packed(&text(3), Compression::best()),
        packed(&format!("{}\n", lines[3]), Compression::fast()),
    ];
    vec![plain, twice.concat(), packed(&text(usize::MAX), Compression::default())]
}

/// As `steadyd why --from` does. False if it is refused.
fn answer_from(input: &[u8]) -> bool {
    let mut diagnoser = Diagnoser::remembering(INCIDENT_SECONDS);
    match recording::replay(input, |frame, rules| drop(diagnoser.step(frame, rules))) {
        Ok(recording) => {
            let why = diagnoser.why(INCIDENT_SECONDS, None).unwrap();
            let one = why.workloads.first().map(|it| diagnoser.why(10.0, Some(&it.workload)));
            one.into_iter().flatten().for_each(|why| check::answer(&why));
            check::answer(&Answer { recording: Some(recording), ..why });
            true
        }
        Err(error) => {
            check::line(&error.to_string());
            false
        }
    }
}

pub fn file(input: &[u8]) {
    answer_from(input);
}

pub fn frames(input: &[u8]) {
    let is_accepted = answer_from(&packed(&RECORDINGS.edit(input), Compression::none()));
    assert!(is_accepted || !edits::is_sound(input));
}
