//! What a target starts from: inputs from the fixtures, and words from its parsers' source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;
use steadyd::config::{self, Config};

use crate::SCRATCH;
use crate::targets::{Target, history, recording, remote};
use steadyd::explain::table::{Row, rows};

use crate::tree::{self, sections};

const INPUTS: &str = include_str!("../seeds/inputs.txt");
const TORCHRUN: &str = include_str!("../../fixtures/logs/torchrun.log");
const HANG: &str = include_str!("../../fixtures/logs/hang.log");
const ALLOCATOR_CASES: &str = include_str!("../../fixtures/cases/allocator-conf.tsv");

pub fn inputs(target: &str) -> Vec<Vec<u8>> {
    let own = sections(INPUTS.as_bytes()).into_iter().filter(|(name, _)| *name == target);
    let mut inputs: Vec<Vec<u8>> = own.map(|(_, text)| text.trim_ascii().into()).collect();
    match target {
        "explain" => {
            let patterns = |row: &Row| row.patterns.join("\n").replace('…', " ").into();
            inputs.extend([TORCHRUN.into(), HANG.into()].into_iter().chain(rows().map(patterns)));
        }
        "config" => inputs.push(config::print(&Config::default()).into()),
        "counters" => inputs.push([&inputs[0][..], b"\n\0", &inputs[0]].concat()),
        "reporter" => inputs.push((1..=16).flat_map(slowing_run).collect()),
        "ebpf" => inputs.push([[0; 32].as_slice(), b"pt_data_worker\0\0", &[7; 8]].concat()),
        "allocator" => inputs.extend(ALLOCATOR_CASES.lines().filter_map(|row| {
            let (value, _) = row.strip_prefix('<')?.split_once(">\t")?;
            Some(format!("2.16\nPYTORCH_CUDA_ALLOC_CONF={value}").into())
        })),
        "recording" => inputs.extend(recording::files()),
        "frames" => inputs.extend(recording::RECORDINGS.seeds()),
        "nodes" => inputs.extend(remote::FLEETS.seeds()),
        "rows" => inputs.extend(history::ROWS.seeds()),
        "figures" => inputs.extend(history::blobs()),
        _ => {}
    }
    inputs
}

/// One message from each of two ranks. The rules about trends need a minute or two of them.
fn slowing_run(turn: u64) -> Vec<u8> {
    let (count, step) = (turn * 20, if turn < 8 { 0.3 } else { 0.9 });
    let recent = Vec::from_iter((0..4).rev().map(|ago| [step, f64::from(ago)]));
    let (waited, allocated) = (turn * 4, turn * 400_000_000);
    let message = |rank: u64| {
        json!({
            "v": 1, "framework": "torch", "rank": rank, "loader_wait_seconds": waited * rank,
            "steps": { "count": count, "seconds": turn * 8, "recent": recent,
                       "buckets": [0, 0, 0, 0, 0, count, 0, 0, 0, 0, 0, 0] },
            "loaders": [{ "workers": 2, "batches": count, "wait_seconds": waited * rank }],
            "devices": [{ "allocated_bytes": allocated, "reserved_bytes": allocated,
                          "peak_allocated_bytes": allocated, "retries": turn, "frees": count }],
        })
    };
    format!("{}\n {}\n", message(0), message(1)).into()
}

/// The short string literals below `path`. Without a sanitizer, libFuzzer cannot see the strings
/// that a parser compares its input with.
fn literals(path: &Path, found: &mut BTreeSet<String>) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| literals(&entry.unwrap().path(), found));
    }
    let code = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let quoted = code.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
    let fits = |word: &&str| (2..60).contains(&word.len()) && !word.contains(['\\', '{']);
    found.extend(quoted.filter(fits).filter(|word| word.is_ascii()).map(String::from));
}

pub fn write(target: &Target) {
    let dir = SCRATCH.join("seeds");
    fs::create_dir_all(&dir).unwrap();
    let inputs = [inputs(target.name), tree::seeds(target.files)].concat();
    assert!(!inputs.is_empty(), "{} has no seed", target.name);
    for (number, input) in inputs.iter().enumerate() {
        fs::write(dir.join(number.to_string()), input).unwrap();
    }

    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../src");
    // An escape, a right-to-left override and a line separator, which no label may keep.
    let mut words = BTreeSet::from(
        [r"\x1b[2J", r"\xe2\x80\xae", r"\xe2\x80\xa8", r"\\u001b"].map(String::from),
    );
    target.sources.iter().for_each(|path| literals(&src.join(path), &mut words));
    let lines: String = words.iter().map(|word| format!("\"{word}\"\n")).collect();
    fs::write(SCRATCH.join("words"), lines).unwrap();
}
