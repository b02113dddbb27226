//! Reads the settings of the table, and knows which file each one lives in.

use std::path::PathBuf;

use super::file::{Polled, names_in, read, read_number};
use super::thp::{self, active_choice};
use crate::config::Paths;
use crate::model::reading::{Gap, Reading};
use crate::model::setting::{Domain, Home, Knob, Observed, SETTINGS, Setting, THP_ENABLED};

const CPUS: &str = "devices/system/cpu";

/// The file of one knob. `None` when there is none, or `part` is not the name of a directory.
pub fn path(paths: &Paths, setting: &Setting, part: &str) -> Option<PathBuf> {
    if !part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return None;
    }
    match setting.home {
        Home::Thp(file) => Some(paths.sysfs.join(thp::DIR).join(part).join(file)),
        Home::Sysctl => Some(paths.procfs.join("sys").join(setting.name.replace('.', "/"))),
        Home::Governor if part.starts_with("policy") => {
            Some(paths.sysfs.join(CPUS).join("cpufreq").join(part).join("scaling_governor"))
        }
        Home::Governor => Some(paths.sysfs.join(CPUS).join(part).join("cpufreq/scaling_governor")),
        Home::Swap | Home::Gpu => None,
    }
}

pub fn value(paths: &Paths, setting: &Setting, part: &str) -> Reading<String> {
    if setting.home == Home::Swap {
        let on = knobs(paths, setting)?.iter().any(|area| area.part == part);
        return Ok(if on { "on" } else { "off" }.into());
    }
    let path = path(paths, setting, part)
        .ok_or_else(|| Gap::Unsupported(format!("{} has no such file", setting.name)))?;
    let fits =
        |value: &String| matches!(setting.domain, Domain::Words(_)) || value.parse::<u64>().is_ok();
    active_choice(&read(&path)?)
        .filter(fits)
        .ok_or_else(|| Gap::Failed(format!("{} holds nothing readable", path.display())))
}

/// Every setting that the kernel keeps. The driver keeps the rest.
pub fn observe(paths: &Paths) -> Vec<Observed> {
    let in_kernel = SETTINGS.iter().filter(|setting| setting.home != Home::Gpu);
    in_kernel.map(|setting| Observed { setting, knobs: knobs(paths, setting) }).collect()
}

pub fn knobs(paths: &Paths, setting: &Setting) -> Reading<Vec<Knob>> {
    let knob =
        |part: String| Ok(Knob { value: value(paths, setting, &part)?, part, ..Knob::default() });
    match setting.home {
        Home::Swap => Ok(swap_areas(&read(&paths.procfs.join("swaps"))?)),
        Home::Governor => {
            let numbered = |dir: PathBuf, prefix: &str| -> Vec<Knob> {
                let is_one = |name: &String| {
                    name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok())
                };
                // An offline CPU refuses to be read.
                names_in(&dir).into_iter().filter(is_one).flat_map(knob).collect()
            };
            let mut all = numbered(paths.sysfs.join(CPUS).join("cpufreq"), "policy");
            if all.is_empty() {
                all = numbered(paths.sysfs.join(CPUS), "cpu");
            }
            if all.is_empty() {
                Err(Gap::Unsupported("no CPU frequency scaling".into()))
            } else {
                Ok(all)
            }
        }
        _ if setting.name == THP_ENABLED => {
            let dir = paths.sysfs.join(thp::DIR);
            let full_size: Option<u64> = read_number(&dir.join("hpage_pmd_size"));
            let sized = |(bytes, part)| {
                Some(Knob { optional: Some(bytes) != full_size, ..knob(part).ok()? })
            };
            let main: Reading<Knob> = knob(String::new());
            Ok([main?].into_iter().chain(thp::sizes(&dir).into_iter().filter_map(sized)).collect())
        }
        _ => {
            let main: Knob = knob(String::new())?;
            let in_force = |partner| value(paths, partner, "").is_ok_and(|value| value != "0");
            // A limit of 0 and a limit that the pair's other form has displaced read alike.
            let optional = main.value == "0" && setting.partner().is_some_and(in_force);
            Ok(vec![Knob { optional, ..main }])
        }
    }
}

/// Tells whether the settings still stand, at a fraction of the cost of finding their files again.
#[derive(Default)]
pub struct Watch {
    /// With the value that each had, or `None` for one that this kernel lacks.
    files: Vec<(Polled, Option<String>)>,
    swaps: Option<(Polled, Vec<Knob>)>,
    has_failure: bool,
    buffer: Vec<u8>,
}

impl Watch {
    pub fn new(paths: &Paths, observed: &[Observed]) -> Self {
        let mut watch = Self::default();
        for Observed { setting, knobs } in observed {
            let file = |part: &str, value| Some((Polled::new(path(paths, setting, part)?), value));
            match knobs {
                Ok(areas) if setting.home == Home::Swap => {
                    watch.swaps = Some((Polled::new(paths.procfs.join("swaps")), areas.clone()));
                }
                Ok(knobs) => watch.files.extend(
                    knobs.iter().filter_map(|knob| file(&knob.part, Some(knob.value.clone()))),
                ),
                Err(Gap::Unsupported(_)) => watch.files.extend(file("", None)),
                Err(_) => watch.has_failure = true,
            }
        }
        watch
    }

    pub fn sees_a_change(&mut self) -> bool {
        let buffer = &mut self.buffer;
        self.has_failure
            || self
                .files
                .iter_mut()
                .any(|(file, was)| file.parse(buffer, active_choice).ok() != *was)
            || self.swaps.as_mut().is_some_and(|(file, was)| {
                file.parse(buffer, |text| Some(swap_areas(text) == *was)) != Ok(true)
            })
    }
}

/// Each area keeps the kernel's spelling of its path, in which white space is escaped in octal.
fn swap_areas(swaps: &str) -> Vec<Knob> {
    let area = |line: &str| {
        let mut columns = line.split_ascii_whitespace();
        let part = columns.next().filter(|path| path.starts_with('/'))?.to_owned();
        let swap_priority = columns.nth(3).and_then(|priority| priority.parse().ok());
        Some(Knob { part, value: "on".into(), optional: false, swap_priority })
    };
    swaps.lines().filter_map(area).take(64).collect()
}

pub fn unescape_path(path: &str) -> String {
    [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")]
        .iter()
        .fold(path.to_owned(), |path, (escaped, plain)| path.replace(escaped, plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swap_areas_keep_their_priority_and_odd_names() {
        let areas = swap_areas("Filename Type Size Used Priority\n/my\\040swap\tfile\t9\t1\t-2\n");
        assert_eq!(
            (unescape_path(&areas[0].part), areas[0].swap_priority),
            ("/my swap".into(), Some(-2))
        );
    }

    #[test]
    fn a_watch_sees_a_setting_change_vanish_or_appear() {
        for (file, text) in [
            ("sys/vm/swappiness", "10\n"),
            ("sys/vm/swappiness", ""),
            ("sys/vm/zone_reclaim_mode", "0\n"),
            ("swaps", "/swap file 9 1 -2\n"),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let write = |file, text| std::fs::write(dir.path().join(file), text).unwrap();
            std::fs::create_dir_all(dir.path().join("sys/vm")).unwrap();
            write("sys/vm/swappiness", "60\n");
            write("swaps", "");
            let paths =
                Paths { procfs: dir.path().into(), sysfs: dir.path().into(), ..Paths::default() };
            let mut watch = Watch::new(&paths, &observe(&paths));
            assert!(!watch.sees_a_change());
            write(file, text);
            assert!(watch.sees_a_change(), "{file} became {text:?}");
        }
    }

    #[test]
    fn a_part_cannot_lead_to_another_file() {
        let setting = Setting::named(THP_ENABLED).unwrap();
        assert!(path(&Paths::default(), setting, "hugepages-64kB").is_some());
        assert_eq!(path(&Paths::default(), setting, "../../x"), None);
    }
}
