//! `steadyd record` and `steadyd why --from`.

mod commands;
mod kept;
mod privacy;
mod replay;

use std::io::Read;
use std::path::Path;

fn unpacked(file: &Path) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}
