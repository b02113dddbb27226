//! Finds what else on the node sets our settings: `sysctl.d`, tuned, the command line, fstab.

use std::collections::BTreeMap;
use std::path::Path;

use super::file::{names_in, read};
use crate::config::Paths;
use crate::model::setting::{Claim, Home, Owner, SETTINGS, Setting, THP_DEFRAG, THP_ENABLED};
use crate::model::text::clean;

/// A file in a later directory hides one of the same name in an earlier one.
const SYSCTL_DIRS: [&str; 5] =
    ["lib/sysctl.d", "usr/lib/sysctl.d", "usr/local/lib/sysctl.d", "run/sysctl.d", "etc/sysctl.d"];
const TUNED_DIRS: [&str; 4] =
    ["etc/tuned/profiles", "etc/tuned", "usr/lib/tuned/profiles", "usr/lib/tuned"];
const TUNED_PROFILE_LIMIT: usize = 16;

/// Strongest first. tuned applies `sysctl.d` again after its own profile.
pub fn claims(paths: &Paths) -> Vec<Claim> {
    let mut claims = sysctl_files(&paths.rootfs);
    claims.extend(tuned(&paths.rootfs));
    claims.extend(command_line(&read(&paths.procfs.join("cmdline")).unwrap_or_default()));
    let fstab = read(&paths.rootfs.join("etc/fstab")).unwrap_or_default();
    if fstab.lines().any(|line| {
        !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
    }) {
        claims.push(Claim { owner: Owner::Fstab, sets: Some(("swap".into(), "on".into())) });
    }
    claims
}

/// The `key = value` lines of an INI-like file, each with its section.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut section = "";
    text.trim_start_matches('\u{feff}').lines().map(str::trim).filter_map(move |line| {
        if let Some(name) = line.strip_prefix('[') {
            section = name.trim_end_matches(']');
        }
        let (key, value) = line.split_once('=').filter(|_| !line.starts_with(['#', ';']))?;
        Some((section, key.trim().trim_start_matches('-'), value.trim().trim_matches('"')))
    })
}

fn sysctl_named(key: &str) -> Option<&'static str> {
    Setting::named(&key.replace('/', ".")).map(|setting| setting.name)
}

fn huge_page_file(path: &str) -> Option<&'static str> {
    let file = path.strip_prefix("/sys/kernel/mm/transparent_hugepage/")?;
    let lives_there = |setting: &&Setting| matches!(setting.home, Home::Thp(own) if own == file);
    SETTINGS.iter().find(lives_there).map(|setting| setting.name)
}

fn sysctl_files(root: &Path) -> Vec<Claim> {
    let mut by_name = BTreeMap::new();
    for dir in SYSCTL_DIRS {
        let names = names_in(&root.join(dir)).into_iter().filter(|name| name.ends_with(".conf"));
        by_name.extend(names.take(256).map(|name| (name.clone(), format!("{dir}/{name}"))));
    }
    let mut last = BTreeMap::new();
    for file in by_name.into_values().chain(["etc/sysctl.conf".into()]) {
        let text = read(&root.join(&file)).unwrap_or_default();
        for (name, value) in
            assignments(&text).filter_map(|(_, key, value)| Some((sysctl_named(key)?, value)))
        {
            let owner = Owner::SysctlFile(clean(&format!("/{file}")));
            last.insert(name, Claim { owner, sets: Some((name.into(), clean(value))) });
        }
    }
    last.into_values().collect()
}

fn tuned(root: &Path) -> Vec<Claim> {
    let active = read(&root.join("etc/tuned/active_profile")).unwrap_or_default();
    let owner = Owner::Tuned(clean(active.trim()));
    let mut claims = Vec::new();
    // A later profile overrides an earlier one, and any profile overrides those it includes.
    let mut waiting: Vec<String> = active.split_whitespace().map(str::to_owned).collect();
    for _ in 0..TUNED_PROFILE_LIMIT {
        let Some(profile) = waiting.pop() else { break };
        let file = |dir: &&str| read(&root.join(dir).join(&profile).join("tuned.conf")).ok();
        let Some(text) = TUNED_DIRS.iter().filter(|_| !profile.contains('/')).find_map(file) else {
            claims.push(Claim { owner: owner.clone(), sets: None });
            continue;
        };
        for (section, key, value) in assignments(&text) {
            let name = match (section, key) {
                ("main", "include") => {
                    waiting.extend(value.split([',', ';']).map(|name| name.trim().to_owned()));
                    None
                }
                (_, "transparent_hugepages" | "transparent_hugepage") => Some(THP_ENABLED),
                (_, "transparent_hugepage.defrag") => Some(THP_DEFRAG),
                (_, "governor") => Some("cpu.governor"),
                ("sysfs", key) => huge_page_file(key),
                ("vm", key) => sysctl_named(&format!("vm.{key}")),
                (_, key) => sysctl_named(key),
            };
            claims.extend(name.map(|name| Claim {
                owner: owner.clone(),
                sets: Some((name.into(), clean(value))),
            }));
        }
    }
    claims
}

fn command_line(text: &str) -> impl Iterator<Item = Claim> {
    text.split_whitespace().rev().filter_map(|word| {
        let (option, name, value) = match word.split_once('=')? {
            ("transparent_hugepage", value) => ("transparent_hugepage", THP_ENABLED, value),
            ("transparent_hugepage_shmem", value) => {
                ("transparent_hugepage_shmem", "thp.shmem", value)
            }
            ("cpufreq.default_governor", value) => {
                ("cpufreq.default_governor", "cpu.governor", value)
            }
            ("numa_balancing", "enable") => ("numa_balancing", "kernel.numa_balancing", "1"),
            ("numa_balancing", "disable") => ("numa_balancing", "kernel.numa_balancing", "0"),
            (option, value) => ("sysctl", sysctl_named(option.strip_prefix("sysctl.")?)?, value),
        };
        let option = if option == "sysctl" { format!("sysctl.{name}") } else { option.to_owned() };
        Some(Claim { owner: Owner::CommandLine(option), sets: Some((name.into(), clean(value))) })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_assignment_survives_any_line_before_it(junk in "\\PC*", value: u8) {
            let text = format!("\u{feff}{junk}\r\n# vm.swappiness = 1\r\n -vm/swappiness = {value} \r\n");
            let (_, key, found) = assignments(&text).last().unwrap();
            prop_assert_eq!((sysctl_named(key), found), (Some("vm.swappiness"), &*value.to_string()));
        }
    }
}
