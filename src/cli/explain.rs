//! `steadyd explain`: streams a training log through the explainer. It reads no configuration.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use serde_json::json;

use super::args::ExplainArgs;
use super::output::{Outcome, file_name, print, style};
use crate::explain::Explainer;
use crate::model::VERSION;
use crate::model::failure::Failure;
use crate::render::terminal;

const GZIP: &[u8] = b"\x1f\x8b";
/// How the formats that we cannot read start, and the command that can.
const PACKED: &[(&[u8], &str)] = &[
    (b"\x28\xb5\x2f\xfd", "zstd -dc"),
    (b"\xfd7zXZ\0", "xz -dc"),
    (b"BZh", "bzip2 -dc"),
    (b"\x04\x22\x4d\x18", "lz4 -dc"),
    (b"PK\x03\x04", "unzip -p"),
    (b"7z\xbc\xaf\x27\x1c", "7z x -so"),
];

pub fn run(args: &ExplainArgs) -> Outcome {
    let path = args.file.as_deref().filter(|path| *path != Path::new("-"));
    let name = path.map_or("standard input".into(), file_name);
    let source: Box<dyn Read> = match path {
        Some(path) if path.is_dir() => {
            return Err(Failure::new(format!("{name} is a directory"))
                .help("name one log, or join several: cat DIR/*.log | steadyd explain"));
        }
        Some(path) => Box::new(File::open(path).map_err(|error| unreadable(&name, &error))?),
        None if args.file.is_none() && io::stdin().is_terminal() => {
            return Err(Failure::new("no log to read")
                .help("name a file, pipe a log in, or give - and paste it"));
        }
        None => Box::new(io::stdin()),
    };

    let mut explainer = Explainer::default();
    let read = feed(DecodeReaderBytes::new(unpack(source, &name)?), &mut explainer);
    let analysis = explainer.finish();
    // A killed job leaves its gzip file unfinished, and what it does hold is worth explaining.
    match &read {
        Err(error) if analysis.errors.is_empty() => return Err(unreadable(&name, error)),
        Err(error) => {
            let line = analysis.lines;
            let _ = writeln!(io::stderr(), "warning: cannot read {name} past line {line}: {error}");
        }
        Ok(()) => {}
    }
    if args.json {
        let report = json!({
            "version": VERSION,
            "errors": analysis.errors,
            "lines": analysis.lines,
            "complete": read.is_ok(),
        });
        print(&format!("{report:#}\n"))?;
    } else {
        print(&terminal::explain::errors(&analysis, style()))?;
    }
    Ok(ExitCode::from(u8::from(analysis.errors.is_empty())))
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::new(format!("cannot read {name}: {error}"))
}

fn unpack(mut source: Box<dyn Read>, name: &str) -> Result<Box<dyn Read>, Failure> {
    let mut head = Vec::new();
    source.by_ref().take(6).read_to_end(&mut head).map_err(|error| unreadable(name, &error))?;
    if let Some((_, command)) = PACKED.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Failure::new(format!("{name} is compressed, and only gzip is read directly"))
            .help(format!("{command} FILE | steadyd explain")));
    }
    let gzipped = head.starts_with(GZIP);
    let whole = io::Cursor::new(head).chain(source);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

fn feed(mut source: impl Read, explainer: &mut Explainer) -> io::Result<()> {
    let mut chunk = vec![0; 1 << 16];
    loop {
        match source.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Ok(length) => explainer.feed(&chunk[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
