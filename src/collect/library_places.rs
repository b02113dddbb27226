//! When the places that the dynamic loader searches last changed.

use std::env::consts::ARCH;
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(PartialEq)]
pub struct LibraryPlaces(pub Vec<Option<SystemTime>>);

impl LibraryPlaces {
    pub fn read() -> Self {
        let multiarch = format!("/usr/lib/{ARCH}-linux-gnu");
        let usual = ["/etc/ld.so.cache", "/usr/lib", "/usr/lib64", &multiarch].map(PathBuf::from);
        let chosen = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let places = std::env::split_paths(&chosen).chain(usual);
        Self(places.map(|place| place.metadata().ok()?.modified().ok()).collect())
    }
}
