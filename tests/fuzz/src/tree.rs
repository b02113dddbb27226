//! A node's files in the scratch directory, and inputs that rewrite them.
//!
//! An input has the form of a snapshot: `-- PATH --`, then that file's text. Only a path that the
//! tree already has is written. For `DIR/*`, the text is instead the name of a link to `DIR/any`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use steadyd::config::Paths;

use crate::SCRATCH;

const SNAPSHOT: &str = include_str!("../../fixtures/snapshots/6.12-compaction-before.txt");
const LATER: &str = include_str!("../../fixtures/snapshots/6.12-compaction-after.txt");
/// What no snapshot has: processes, cgroup v1, devices, and the files of `/etc` and `/var`.
const MORE: &str = include_str!("../seeds/node.txt");
const MOST_EDITS: usize = 4;

static FILES: LazyLock<BTreeMap<&str, Vec<u8>>> = LazyLock::new(|| {
    let with_nuls = |text| String::from_utf8_lossy(text).replace("<NUL>", "\0").into_bytes();
    let all = [SNAPSHOT, MORE].into_iter().flat_map(|text| sections(text.as_bytes()));
    all.map(|(path, text)| (path, with_nuls(text))).collect()
});

pub static PATHS: LazyLock<Paths> = LazyLock::new(|| {
    for (path, text) in FILES.iter() {
        fs::create_dir_all(root().join(path).parent().unwrap()).unwrap();
        put(path, text);
    }
    // A descriptor counts as a file's only if its link is absolute, and not into `/dev`.
    fs::create_dir_all(root().join("proc/7/fd")).unwrap();
    std::os::unix::fs::symlink("/", root().join("proc/7/fd/6")).unwrap();
    Paths {
        procfs: root().join("proc"),
        sysfs: root().join("sys"),
        rootfs: root(),
        ..Paths::default()
    }
});

fn root() -> PathBuf {
    SCRATCH.join("node")
}

pub fn sections(text: &[u8]) -> Vec<(&str, &[u8])> {
    let (mut found, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        end += line.len();
        let name = line.strip_prefix(b"-- ").and_then(|rest| rest.strip_suffix(b" --\n"));
        if let Some(name) = name.and_then(|name| str::from_utf8(name).ok()) {
            found.push((name, &[][..]));
            start = end;
        } else if let Some((_, content)) = found.last_mut() {
            *content = &text[start..end];
        }
    }
    found
}

/// `None` for text that is more than one name.
fn link(dir: &str, name: &[u8]) -> Option<PathBuf> {
    let name = name.strip_suffix(b"\n").unwrap_or(name);
    (!name.contains(&b'/')).then(|| root().join(dir).join(OsStr::from_bytes(name)))
}

fn put(path: &str, text: &[u8]) {
    match path.strip_suffix('*') {
        // It fails on a name that is taken, or that no file can have.
        Some(dir) => drop(link(dir, text).map(|link| std::os::unix::fs::symlink("any", link))),
        None => fs::write(root().join(path), text).unwrap(),
    }
}

fn replace(path: &str, old: &[u8], new: &[u8]) {
    let stale = path.strip_suffix('*').and_then(|dir| link(dir, old));
    stale.filter(|link| link.is_symlink()).inspect(|link| fs::remove_file(link).unwrap());
    put(path, new);
}

fn is_among(path: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| path.starts_with(start))
}

/// Makes the input's edits below `starts` one by one, calls `read` after each, and undoes them.
pub fn edit(input: &[u8], starts: &[&str], mut read: impl FnMut()) {
    LazyLock::force(&PATHS);
    let mut edited = BTreeMap::new();
    for (path, text) in sections(input).into_iter().take(MOST_EDITS) {
        let Some(original) = FILES.get(path).filter(|_| is_among(path, starts)) else { continue };
        replace(path, edited.insert(path, text).unwrap_or(original), text);
        read();
    }
    edited.into_iter().for_each(|(path, text)| replace(path, text, &FILES[path]));
}

/// Each file twice, since a rate takes two readings.
pub fn seeds(starts: &[&str]) -> Vec<Vec<u8>> {
    for start in starts {
        assert!(FILES.keys().any(|path| path.starts_with(start)), "the tree has no {start}");
    }
    let later: BTreeMap<_, _> = sections(LATER.as_bytes()).into_iter().collect();
    let seed = |(path, text): (&&str, &Vec<u8>)| {
        let heading = format!("-- {path} --\n").into_bytes();
        let second = later.get(path).filter(|_| !MORE.contains(path)).copied().unwrap_or(text);
        [&heading, text, &heading, second].concat()
    };
    FILES.iter().filter(|(path, _)| is_among(path, starts)).map(seed).collect()
}
