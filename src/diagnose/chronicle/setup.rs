//! The settings and versions that a run runs under.

use std::collections::BTreeMap;

use crate::model::kept::{Setup, SetupGroup};
use crate::model::report::Report;
use crate::model::run::Run;
use crate::model::setting::Home;
use crate::model::text::{bytes, clean};
use crate::model::training::{MainLoader, RankReport};

const CHANGED: &str = ", then ";

type Row = (&'static str, Option<String>);

fn reporting<'a>(run: &'a Run, report: &'a Report) -> impl Iterator<Item = &'a RankReport> {
    report.ranks.iter().filter(|rank| run.has(rank.pid))
}

/// A short run must not end before its loader has been noted.
pub fn lacks_loader(setup: &Setup, run: &Run, report: &Report) -> bool {
    !setup.get(&SetupGroup::Loader).is_some_and(|known| known.contains_key("library"))
        && reporting(run, report).any(|rank| rank.main_loader.is_some())
}

/// What is no longer seen stays as it was.
pub fn update(setup: &mut Setup, run: &Run, report: &Report) {
    for (group, rows) in [
        (SetupGroup::Loader, loader(run, report)),
        (SetupGroup::Versions, versions(run, report)),
        (SetupGroup::Resources, resources(run, report)),
    ] {
        for (name, value) in rows.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            setup.entry(group).or_default().insert(name.into(), clean(&value));
        }
    }
    setup.extend(variables(run, report).map(|all| (SetupGroup::Variables, all)));
    for status in report.settings.iter().filter(|status| status.setting.home != Home::Gpu) {
        let Ok(value) = &status.value else { continue };
        let kernel = setup.entry(SetupGroup::Kernel).or_default();
        let known = kernel.entry(status.setting.name.into()).or_insert_with(|| value.clone());
        if known.rsplit(CHANGED).next() != Some(value) {
            *known = format!("{}{CHANGED}{value}", known.split(CHANGED).next().unwrap_or(known));
        }
    }
}

fn shown(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn loader(run: &Run, report: &Report) -> Vec<Row> {
    match reporting(run, report).find_map(|rank| rank.main_loader.as_ref()) {
        Some(MainLoader::DataLoader(loader)) => vec![
            ("library", Some("DataLoader".into())),
            ("num_workers", shown(loader.workers)),
            ("prefetch_factor", shown(loader.prefetch_factor)),
            ("pin_memory", shown(loader.pin_memory)),
            ("persistent_workers", shown(loader.persistent_workers)),
        ],
        Some(MainLoader::Other(library)) => vec![("library", Some(library.clone()))],
        // `/proc` shows the workers of a recent PyTorch, though not that there are none.
        None => {
            let counts = run.workload.profile.members.iter().map(|member| member.loader.active);
            vec![("workers seen at work", shown(counts.max().filter(|count| *count > 0)))]
        }
    }
}

/// The job's own code may have changed what it was started with.
fn variables(run: &Run, report: &Report) -> Option<BTreeMap<String, String>> {
    let mut launches = run.workload.profile.members.iter().filter_map(|it| it.launch.as_ref());
    let mut all = launches.find_map(|launch| launch.variables.clone())?;
    if let Some(allocator) = reporting(run, report).next().map(|rank| &rank.message.allocator) {
        let set = allocator.environment.iter().flatten();
        all.extend(set.map(|(name, value)| (clean(name), clean(value))));
    }
    Some(all)
}

fn versions(run: &Run, report: &Report) -> Vec<Row> {
    let named = |name: &Option<String>, version: &Option<String>| {
        Some(format!("{} {}", name.as_ref()?, version.as_ref()?))
    };
    let reported =
        reporting(run, report).find_map(|it| named(&it.message.framework, &it.message.version));
    // One process speaks for a workload, and it may be another run's.
    let details = &run.workload.profile.facts.details;
    let mut members = run.workload.profile.members.iter();
    let is_own = !run.shares_workload && members.any(|member| member.launch == details.launch);
    let found = || named(&details.framework, &details.framework_version).filter(|_| is_own);
    let driver = report.snapshot.gpus.driver.clone().unwrap_or_default();
    vec![
        ("framework", reported.or_else(found)),
        ("driver", driver.version),
        ("driver's CUDA", driver.cuda_version),
    ]
}

fn resources(run: &Run, report: &Report) -> Vec<Row> {
    let (profile, size) = (&run.workload.profile, |size: u64| bytes(size as f64));
    let mut gpus = report.snapshot.gpus.devices.iter();
    let gpu = gpus.find(|gpu| run.pids().any(|pid| gpu.has_process(pid)));
    vec![
        ("GPU", gpu.and_then(|gpu| gpu.identity.name.clone())),
        ("CPUs", shown(profile.cpus())),
        ("memory limit", Some(profile.memory_limit.map_or("none".into(), size))),
        ("/dev/shm", profile.facts.shm.map(|shm| size(shm.size))),
    ]
}
