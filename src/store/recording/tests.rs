use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;

use super::format::LINE_LIMIT;
use super::{RecordingError, Writer, replay};
use crate::model::finding::Kind;
use crate::model::frame::Frame;
use crate::model::rules::Rules;
use crate::model::tick::Tick;
use crate::model::time::{Moment, Monotonic, Wall};

/// One for each step in time. The rules change halfway.
fn frames(steps: &[f64]) -> Vec<(Frame, Rules)> {
    let mut now = 0.0;
    let frame = |(number, step): (usize, &f64)| {
        now += step;
        let at = Moment { monotonic: Monotonic(now), wall: Wall(1.7e9 + now) };
        let muted = (number >= steps.len() / 2).then_some(Kind::GpuShared).into_iter().collect();
        (Frame { at, ..Frame::default() }, Rules { muted, ..Rules::default() })
    };
    steps.iter().enumerate().map(frame).collect()
}

fn written(frames: &[(Frame, Rules)], finished: bool) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    frames.iter().for_each(|(frame, rules)| writer.write(frame, rules).unwrap());
    if finished {
        writer.finish().unwrap();
    }
    file
}

/// The frames, and whether the file was complete.
fn read(file: &[u8]) -> Result<(Vec<(Frame, Rules)>, bool), RecordingError> {
    let mut frames = Vec::new();
    let recording = replay(file, |frame, rules| frames.push((frame.clone(), rules.clone())))?;
    Ok((frames, recording.complete))
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_file_that_cannot_be_replayed_is_refused_with_the_reason() {
    const START: &str = "{\"steadyd_recording\":1}\n{\"rules\":{}}\n";
    let after_start = |lines: &str| gzipped(&format!("{START}{lines}"));
    let at = |time| format!("{{\"frame\":{{\"at\":{{\"monotonic\":{time},\"wall\":0}}}}}}\n");
    let tick_at = |time: &str| {
        let tick = Tick {
            at: Moment { monotonic: Monotonic(time.parse().unwrap()), ..Moment::default() },
            ..Tick::default()
        };
        serde_json::json!({ "frame": { "ticks": [tick] } }).to_string() + "\n"
    };
    let whole = written(&frames(&[1.0]), true);
    for (case, file, expected) in [
        ("empty", Vec::new(), "is not a steadyd recording"),
        ("unpacked", START.into(), "is not a steadyd recording"),
        ("a gzipped log", gzipped("step 1 loss 2.3\n"), "is not a steadyd recording"),
        ("other JSON", gzipped("{\"version\":\"1\"}\n"), "is not a steadyd recording"),
        ("a later format", gzipped("{\"steadyd_recording\":2}\n"), "has format version 2, and"),
        ("no frame", after_start(""), "ends before its first frame"),
        (
            "no rules",
            gzipped(&format!("{{\"steadyd_recording\":1}}\n{}", at("1"))),
            "is damaged at line 2: it has no rules",
        ),
        (
            "time goes back",
            after_start(&(at("5") + &at("4"))),
            "is damaged at line 4: its time runs",
        ),
        ("an absurd time", after_start(&at("1e300")), "is damaged at line 3: its time is"),
        (
            "text for a terminal",
            after_start("{\"\\u001b[2J\":0}\n"),
            "is damaged at line 3: unknown variant `\u{fffd}[2J`",
        ),
        (
            "ticks that run ahead of frames",
            after_start(&(tick_at("9") + &tick_at("10"))),
            "is damaged at line 4: its time runs",
        ),
        ("damage near the start", [&whole[..10], &[0xff; 20]].concat(), "is damaged at line 1"),
        ("two files joined", whole.repeat(2), "is damaged at line 4"),
        (
            "an endless line",
            after_start(&" ".repeat(LINE_LIMIT as usize + 1)),
            "is over the limit of 8 MiB",
        ),
    ] {
        let error = read(&file).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{case}: {error}");
    }
}

/// Fails one write, as a disk does that is full for a moment.
struct Disk<'a> {
    file: &'a mut Vec<u8>,
    writes_until_full: i32,
}

impl Write for Disk<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.writes_until_full -= 1;
        if self.writes_until_full == -1 {
            return Err(std::io::ErrorKind::StorageFull.into());
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn what_was_written_before_the_disk_was_full_can_be_read() {
    let (frames, mut file) = (frames(&[1.0; 8]), Vec::new());
    let mut writer = Writer::new(Disk { file: &mut file, writes_until_full: 4 }).unwrap();
    let saved = frames.iter().filter(|(frame, rules)| writer.write(frame, rules).is_ok()).count();
    assert_eq!((saved, writer.finish().is_err()), (2, true));
    assert_eq!(read(&file).unwrap(), (frames[..2].to_vec(), false));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_frame_that_was_written_is_read_even_if_the_writer_died(
        steps in prop::collection::vec(0.0..5.0, 1..6),
        finished: bool,
    ) {
        let frames = frames(&steps);
        prop_assert_eq!(read(&written(&frames, finished)).unwrap(), (frames, finished));
    }

    #[test]
    fn a_file_that_is_cut_anywhere_gives_its_first_frames_and_says_so(cut: prop::sample::Index) {
        let frames = frames(&[1.0; 8]);
        let (file, first_frame) = (written(&frames, true), written(&frames[..1], false).len() + 40);
        let length = cut.index(file.len());
        match read(&file[..length]) {
            Ok((found, complete)) => prop_assert!(!complete && frames.starts_with(&found)),
            Err(error) => prop_assert!(length < first_frame, "{error}"),
        }
    }

    #[test]
    fn a_flipped_bit_never_passes_for_another_whole_recording(at: prop::sample::Index, bit in 0..8_u8) {
        let frames = frames(&[1.0; 8]);
        let mut file = written(&frames, true);
        *at.get_mut(&mut file) ^= 1_u8 << bit;
        if let Ok((found, true)) = read(&file) {
            prop_assert_eq!(found, frames);
        }
    }
}
