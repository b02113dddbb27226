//! The size and use of `/dev/shm`.

use super::file::gap;
use crate::config::Paths;
use crate::model::host::Shm;
use crate::model::reading::Reading;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<Shm> + use<> {
    let path = paths.rootfs.join("dev/shm");
    move |_| {
        rustix::fs::statvfs(&path).map(|fs| usage(&fs)).map_err(|error| gap(&path, &error.into()))
    }
}

pub fn usage(fs: &rustix::fs::StatVfs) -> Shm {
    Shm {
        size: fs.f_blocks.saturating_mul(fs.f_frsize),
        used: fs.f_blocks.saturating_sub(fs.f_bfree).saturating_mul(fs.f_frsize),
    }
}
