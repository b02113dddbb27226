//! `steadyd explain`, from outside.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/logs/torchrun.log");
const LOG: &[u8] = include_bytes!("../fixtures/logs/torchrun.log");

#[derive(Debug, PartialEq)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn start(args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_steadyd"));
    command.arg("explain").args(args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(mut child: Child, input: &[u8]) -> Run {
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

fn explain(args: &[&str], input: &[u8]) -> Run {
    finish(start(args), input)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_example_in_the_docs_is_what_it_prints() {
    let run = explain(&[PATH], b"");
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    let example = format!("$ steadyd explain train.log\n{}```", run.stdout);
    assert!(include_str!("../../docs/explain.md").contains(&example), "{}", run.stdout);
}

#[test]
fn json_has_the_fatal_error_first() {
    let report: Value = serde_json::from_str(&explain(&["--json", PATH], b"").stdout).unwrap();
    let errors = report["errors"].as_array().unwrap();
    let brief =
        errors.iter().map(|e| json!([e["verdict"], e["outcome"], e["ranks"], e["first_line"]]));
    assert_eq!(
        brief.collect::<Value>(),
        json!([["fragmentation", "fatal", [0, 1, 3], 16], ["full", "caught", [], 2]])
    );
    assert!(errors.iter().all(|error| error["evidence"].is_string() && error["fix"].is_string()));
    assert_eq!(errors[0]["figures"]["requested_bytes"], 6_u64 << 30);
}

#[test]
fn standard_input_gzip_and_shared_flags_give_the_same_answer() {
    let expected = explain(&[PATH], b"");
    assert_eq!(explain(&[], LOG), expected);
    assert_eq!(explain(&["-"], LOG), expected);
    assert_eq!(explain(&[], &[gzip(&LOG[..900]), gzip(&LOG[900..])].concat()), expected);
    assert_eq!(
        explain(&[PATH, "--config", "/no/such.toml", "--path.procfs", "/none"], b""),
        expected
    );
}

#[test]
fn utf16_with_a_byte_order_mark_gives_the_same_answer() {
    let expected = explain(&["--json", PATH], b"");
    let text = format!("\u{feff}上{}", str::from_utf8(LOG).unwrap());
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let log: Vec<u8> = text.encode_utf16().flat_map(order).collect();
        assert_eq!(explain(&["--json"], &log), expected);
        assert_eq!(explain(&["--json"], &gzip(&log)), expected);
    }
}

#[test]
fn a_log_with_no_error_exits_1() {
    let run = explain(&[], b"step 1\nstep 2");
    assert!(
        run.status == 1 && run.stdout.starts_with("No out-of-memory error found in 2 lines."),
        "{run:?}"
    );
    let run = explain(&["--json"], b"");
    assert_eq!(
        (run.status, &serde_json::from_str::<Value>(&run.stdout).unwrap()["errors"]),
        (1, &json!([]))
    );
}

#[test]
fn an_unfinished_gzip_file_is_explained_with_a_warning() {
    let packed = gzip(LOG);
    let run = explain(&[], &packed[..packed.len() - 12]);
    assert!(run.status == 0 && run.stdout.contains("[fragmentation]"), "{run:?}");
    assert!(run.stderr.starts_with("warning: cannot read standard input past line"), "{run:?}");
}

#[test]
fn what_cannot_be_read_exits_2_and_says_why() {
    for (file, input, expected) in [
        ("/no/such\x1b[2J.log", &b""[..], "cannot read /no/such\u{fffd}[2J.log: No such file"),
        (env!("CARGO_MANIFEST_DIR"), b"", "is a directory"),
        ("-", b"\x28\xb5\x2f\xfd\0\0", "zstd -dc FILE | steadyd explain"),
        ("-", b"\x1f\x8b and then not gzip", "cannot read standard input"),
    ] {
        let run = explain(&[file], input);
        assert!(
            run.status == 2 && run.stdout.is_empty() && run.stderr.contains(expected),
            "{run:?}"
        );
    }
}

#[test]
fn memory_does_not_grow_with_a_line() {
    let mut child = start(&[]);
    let status = format!("/proc/{}/status", child.id());
    let mut peak_kib_after = |mebibytes: usize| -> u64 {
        child.stdin.as_mut().unwrap().write_all(&vec![b'x'; mebibytes << 20]).unwrap();
        let status = std::fs::read_to_string(&status).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let (early, late) = (peak_kib_after(1), peak_kib_after(8));
    assert!(late < early + 2048, "{early} KiB, then {late} KiB");
    assert_eq!(finish(child, LOG), explain(&[PATH], b""));
}
