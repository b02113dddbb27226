//! The files of a process that can hang or need capabilities. Runs only in the workload worker.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use procfs::process::MountInfo;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::disks::written_disks;
use super::{names, process, script, slurm};
use crate::collect::file::{open, read, read_bytes};
use crate::collect::{meminfo, shm};
use crate::config::Paths;
use crate::model::allocation::SlurmJob;
use crate::model::process::{Details, Facts, Launch, Peering, ProcessQuery, WorkloadShm};
use crate::model::text::{clean, clean_to};

/// An environment holds secrets. Only these, `TUNING`, `Peering` and `SlurmJob` leave this process.
const ALLOWED: [&str; 12] = [
    "RANK",
    "SLURM_JOB_ID",
    "CUDA_VISIBLE_DEVICES",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "FLAGS_allocator_strategy",
    "FLAGS_fraction_of_gpu_memory_to_use",
    "FLAGS_gpu_memory_limit_mb",
    "FLAGS_eager_deletion_threshold",
    "FLAGS_eager_delete_tensor_gb",
];
/// Those of them that differ from run to run and tune nothing.
const ABOUT_THE_JOB: [&str; 3] = ["RANK", "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"];
/// Advice names these, so `compare` shows whether they were set.
const TUNING: [&str; 2] = ["NUMPY_MADVISE_HUGEPAGE", "OMP_NUM_THREADS"];
/// The framework, the library that gives it away, and the names that its package goes by.
const FRAMEWORKS: [(&str, &str, &[&str]); 2] = [
    ("torch", "libtorch_python.so", &["torch"]),
    ("paddle", "libpaddle.so", &["paddlepaddle", "paddlepaddle_gpu"]),
];

/// Empty when the process has gone, even if another has taken its pid. One that exits counts as
/// gone: the driver takes a while to let it go, and its files are refused meanwhile, even to root.
pub fn inspect(paths: &Paths, question: &ProcessQuery) -> Facts {
    let pid = question.process.pid;
    let dir = paths.procfs.join(pid.to_string());
    let facts = if question.only_peering {
        let environ = environ(&dir);
        let user = names::user(&paths.rootfs, process::uid(&paths.procfs, pid));
        let launch = launch(paths, pid, user, environ.as_deref());
        let peering = environ.as_deref().map(peering);
        let slurm = environ.as_deref().and_then(slurm_job);
        Facts {
            details: Details { peering, launch, slurm, ..Details::default() },
            ..Facts::default()
        }
    } else {
        Facts {
            shm: shm(paths, &dir),
            disks: if question.with_disks { written_disks(&dir) } else { Vec::new() },
            details: if question.thorough {
                details(paths, &dir, question)
            } else {
                Details::default()
            },
        }
    };
    let stat = process::stat(&paths.procfs, pid);
    let is_exiting = stat.as_ref().is_some_and(|stat| stat.is_exiting);
    let is_same = stat.map_or(0, |stat| stat.started) == question.process.started;
    if is_same && !is_exiting { facts } else { Facts::default() }
}

fn details(paths: &Paths, dir: &Path, question: &ProcessQuery) -> Details {
    let mut details =
        names::find(&paths.rootfs, question, process::uid(&paths.procfs, question.process.pid));
    let environ = environ(dir);
    details.environment = environ.as_deref().map(allowed_variables);
    details.launch = launch(paths, question.process.pid, details.user.clone(), environ.as_deref());
    details.peering = environ.as_deref().map(peering);
    details.slurm = environ.as_deref().and_then(slurm_job);
    let Ok(maps) = read(&dir.join("maps")) else { return details };
    let libraries = || maps.lines().filter_map(|line| line[line.find('/')?..].rsplit_once('/'));
    let is_malloc = |name: &str| {
        ["libjemalloc", "libtcmalloc", "libmimalloc"].iter().any(|start| name.starts_with(start))
    };
    details.other_malloc = Some(libraries().any(|(_, name)| is_malloc(name)));
    for (framework, library, packages) in FRAMEWORKS {
        if libraries().any(|(_, name)| name.starts_with(library)) {
            // conda keeps the library outside site-packages, but not the package's other modules.
            let package = format!("/{framework}/");
            let site_of = |(home, _): (&str, &str)| {
                format!("{home}/").rsplit_once(&package).map(|(site, _)| site.to_owned())
            };
            let sites: BTreeSet<String> = libraries().filter_map(site_of).collect();
            details.framework = Some(framework.into());
            details.framework_version =
                sites.iter().take(4).find_map(|site| version(dir, Path::new(site), packages));
            break;
        }
    }
    details
}

fn launch(
    paths: &Paths,
    pid: u32,
    user: Option<String>,
    environ: Option<&[u8]>,
) -> Option<Arc<Launch>> {
    let names = ALLOWED.iter().filter(|name| !ABOUT_THE_JOB.contains(name)).chain(&TUNING);
    let variables = environ.map(|environ| variables(environ, names));
    Some(Arc::new(Launch { script: script::name(&paths.procfs, pid), user, variables }))
}

fn environ(dir: &Path) -> Option<Vec<u8>> {
    open(&dir.join("environ")).and_then(read_bytes).ok()
}

fn variable<'a>(environ: &'a [u8], name: &str) -> Option<&'a str> {
    let mut entries = environ.split(|byte| *byte == 0);
    let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    str::from_utf8(value?).ok()
}

fn slurm_job(environ: &[u8]) -> Option<Arc<SlurmJob>> {
    slurm::job(|name| variable(environ, name)).map(Arc::new)
}

/// The innermost launcher counts: torchrun may itself be one task of `srun` or `mpirun`.
fn peering(environ: &[u8]) -> Peering {
    const LAUNCHERS: [(&str, &str); 5] = [
        ("RANK", "WORLD_SIZE"),
        ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    let number = |name: &str| variable(environ, name)?.parse::<u32>().ok();
    let told = |(rank, size): &(&str, &str)| {
        // Slurm's counts its own tasks, and one of those may start any number of ranks.
        let world_size = number(size).filter(|size| *size > 1 || !rank.starts_with("SLURM"));
        let is_meant = world_size.is_some() || *rank == "RANK";
        Some((number(rank).filter(|_| is_meant)?, world_size))
    };
    let (rank, world_size) = LAUNCHERS.iter().find_map(told).unzip();
    let port = number("MASTER_PORT").and_then(|port| port.try_into().ok());
    Peering { rank, world_size: world_size.flatten(), port }
}

fn allowed_variables(environ: &[u8]) -> BTreeMap<String, String> {
    variables(environ, ALLOWED.iter())
}

fn variables<'a>(
    environ: &[u8],
    names: impl Iterator<Item = &'a &'a str> + Clone,
) -> BTreeMap<String, String> {
    let allowed = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
        let name = names.clone().find(|allowed| allowed.as_bytes() == name)?;
        Some(((*name).to_owned(), clean_to(&String::from_utf8_lossy(&value[1..]), 512)))
    };
    // The first of two entries is the one that getenv finds.
    environ.rsplit(|byte| *byte == 0).filter_map(allowed).collect()
}

/// Opens a directory as the process sees it. Its links are the user's, and must not lead outside.
fn open_in_root(dir: &Path, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let directory = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let root = rustix::fs::open(dir.join("root"), OFlags::PATH | directory, Mode::empty())?;
    rustix::fs::openat2(
        root,
        path,
        flags | directory,
        Mode::empty(),
        ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
    )
}

fn version(dir: &Path, site_packages: &Path, packages: &[&str]) -> Option<String> {
    let listing =
        rustix::fs::Dir::new(open_in_root(dir, site_packages, OFlags::RDONLY).ok()?).ok()?;
    listing.take(20_000).flatten().find_map(|entry| {
        let name = entry.file_name().to_str().ok()?;
        let (package, rest) =
            name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info"))?.split_once('-')?;
        packages.contains(&package).then(|| clean(rest.split('-').next().unwrap_or(rest)))
    })
}

fn shm(paths: &Paths, dir: &Path) -> Option<WorkloadShm> {
    let seen =
        open_in_root(dir, Path::new("/dev/shm"), OFlags::PATH).and_then(rustix::fs::fstatvfs);
    if let Ok(fs) = seen {
        let shm = shm::usage(&fs);
        return Some(WorkloadShm { size: shm.size, used: Some(shm.used) });
    }
    // Anyone may read the mount table, and it shows a size that was chosen. The default is half of memory.
    let half = || meminfo::read_once(paths).ok()?.total.map(|total| total / 2);
    let size = shm_size(&read(&dir.join("mountinfo")).ok()?)?.or_else(half)?;
    Some(WorkloadShm { size, used: None })
}

/// `None` without a tmpfs at `/dev/shm`, and `Some(None)` for one of the default size.
fn shm_size(mountinfo: &str) -> Option<Option<u64>> {
    // The last mount at a place hides the earlier ones.
    let mut mounts = mountinfo.lines().flat_map(MountInfo::from_line);
    let mount = mounts.rfind(|mount| mount.mount_point == Path::new("/dev/shm"));
    let size =
        mount.filter(|mount| mount.fs_type == "tmpfs")?.super_options.remove("size").flatten();
    Some(size.and_then(|size| size.strip_suffix('k')?.parse::<u64>().ok()?.checked_mul(1024)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::process::ProcessKey;

    #[test]
    fn the_topmost_mount_gives_the_size() {
        let host = "30 25 0:26 / /dev/shm rw shared:4 - tmpfs tmpfs rw,inode64\n";
        let docker = "90 30 0:60 / /dev/shm rw,nosuid - tmpfs shm rw,size=65536k,inode64\n";
        assert_eq!(shm_size(&format!("{host}{docker}")), Some(Some(64 << 20)));
        assert_eq!((shm_size(host), shm_size("")), (Some(None), None));
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for (case, environment, expected) in [
            (
                "torchrun under srun",
                "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=9 WORLD_SIZE=16",
                (Some(9), Some(16)),
            ),
            ("srun", "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", (Some(1), Some(2))),
            ("a batch script", "SLURM_PROCID=0", (None, None)),
            ("a step of one task", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", (None, None)),
            ("a sweep", "RANK=0 WORLD_SIZE=1", (Some(0), Some(1))),
            ("no number", "RANK=secret LOCAL_RANK=2 RANKS=3", (None, None)),
        ] {
            let found = peering(environment.replace(' ', "\0").as_bytes());
            assert_eq!((found.rank, found.world_size), expected, "{case}");
        }
    }

    #[test]
    fn the_reporter_sends_the_same_allocator_variables() {
        let python = include_str!("../../../python/src/steadyd/_framework.py");
        let (_, rest) = python.split_once("\nALLOCATOR_VARIABLES = (").unwrap();
        let (tuple, _) = rest.split_once("\n)").unwrap();
        let theirs = BTreeSet::from_iter(tuple.split('"').skip(1).step_by(2));
        let ours = ALLOWED.into_iter().filter(|name| !ABOUT_THE_JOB.contains(name));
        assert_eq!(BTreeSet::from_iter(ours), theirs);
    }

    #[test]
    fn a_process_that_exits_is_not_taken_for_one_that_may_not_be_read() {
        let root = tempfile::tempdir().unwrap();
        let paths = Paths { procfs: root.path().into(), ..Paths::default() };
        let dir = root.path().join("7");
        std::fs::create_dir(&dir).unwrap();
        std::fs::write(dir.join("status"), "Uid:\t0\t0\t0\t0\n").unwrap();
        let process = ProcessKey { pid: 7, started: 999 };
        let query = ProcessQuery {
            process,
            pod: None,
            container: None,
            thorough: true,
            with_disks: false,
            only_peering: false,
        };
        for (flags, is_known) in [(0x40_0000, true), (0x40_0004, false)] {
            let stat = format!("7 (python) R 1 7 7 0 -1 {flags} 5 0 0 0 30 12 0 0 20 0 3 0 999\n");
            std::fs::write(dir.join("stat"), stat).unwrap();
            assert_eq!(inspect(&paths, &query).details.user.is_some(), is_known);
        }
    }

    #[test]
    fn a_link_in_a_container_cannot_lead_to_the_host() {
        let (process, host) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::create_dir(host.path().join("torch-9.9.dist-info")).unwrap();
        std::fs::create_dir_all(process.path().join("root/real/torch-2.6.0+cu124.dist-info"))
            .unwrap();
        std::os::unix::fs::symlink(host.path(), process.path().join("root/link")).unwrap();
        let versions =
            ["/real", "/link"].map(|site| version(process.path(), Path::new(site), &["torch"]));
        assert_eq!(versions, [Some("2.6.0+cu124".into()), None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_allow_list_leaves(junk in any::<Vec<u8>>()) {
            let environ = [b"HF_TOKEN=RANK=secret\0RANK=3\0RANK_TOKEN=secret\0RANK=4\0", &junk[..]].concat();
            prop_assert_eq!(allowed_variables(&environ), BTreeMap::from([("RANK".into(), "3".into())]));
        }
    }
}
