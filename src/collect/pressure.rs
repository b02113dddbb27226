//! Pressure stall totals, for the node or for a cgroup. The averages hide short stalls.

use std::path::PathBuf;

use super::file::Polled;
use crate::config::Paths;
use crate::model::host::{Pressure, Pressures};
use crate::model::reading::Reading;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<Pressures> + use<> {
    let mut files = PressureFiles::new(|resource| paths.procfs.join("pressure").join(resource));
    move |buffer| files.read(buffer)
}

pub struct PressureFiles([Polled; 3]);

impl PressureFiles {
    pub fn new(path_of: impl Fn(&str) -> PathBuf) -> Self {
        Self(["cpu", "memory", "io"].map(|resource| Polled::new(path_of(resource))))
    }

    /// A gap only when none of the three files can be read.
    pub fn read(&mut self, buffer: &mut Vec<u8>) -> Reading<Pressures> {
        match self.0.each_mut().map(|file| file.parse(buffer, parse)) {
            [Err(_), Err(gap), Err(_)] => Err(gap),
            readings => {
                let [cpu, memory, io] = readings.map(Result::unwrap_or_default);
                Ok(Pressures { cpu, memory, io })
            }
        }
    }
}

fn parse(text: &str) -> Option<Pressure> {
    let total = |scope: &str| {
        let line = text.lines().find(|line| line.starts_with(scope))?;
        let microseconds: u64 = line
            .rsplit_once('=')
            .filter(|(key, _)| key.ends_with("total"))?
            .1
            .trim()
            .parse()
            .ok()?;
        Some(microseconds as f64 / 1e6)
    };
    let pressure = Pressure { some: total("some "), full: total("full ") };
    (pressure != Pressure::default()).then_some(pressure)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_missing_or_cut_full_line_leaves_some(total: u32, cut in 0_usize..45) {
            let full = &"full avg10=0.00 avg60=0.00 avg300=0.00 total=7"[..cut];
            let text = format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={total}\n{full}");
            let expected = Pressure { some: Some(f64::from(total) / 1e6), full: None };
            prop_assert_eq!(parse(&text), Some(expected));
        }
    }
}
