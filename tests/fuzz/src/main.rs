//! One libFuzzer binary for every parser. `STEADYD_FUZZ_TARGET` chooses which; `run` sets it.

#![cfg_attr(feature = "engine", no_main)]

mod check;
mod daemon;
mod edits;
mod numbers;
mod replies;
mod seeds;
mod targets;
mod tree;

use std::path::PathBuf;
use std::sync::LazyLock;

use targets::{TARGETS, Target};

/// With no target chosen, it lists them and exits.
static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = std::env::var("STEADYD_FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("no target has that name")
});

/// An empty directory that `run` makes and removes.
static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("STEADYD_FUZZ_SCRATCH").expect("start it with run").into());

/// One saved input is run, and so its edits and its answers are printed.
fn is_replay() -> bool {
    std::env::var_os("STEADYD_FUZZ_REPLAY").is_some()
}

#[cfg(feature = "engine")]
libfuzzer_sys::fuzz_target!(init: seeds::write(*TARGET), |input: &[u8]| (TARGET.run)(input));

#[cfg(feature = "engine")]
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    (TARGET.mutate)(&mut data[..most], size, seed)
        .unwrap_or_else(|| libfuzzer_sys::fuzzer_mutate(data, size, most))
});

/// Names what the engine calls, so that the lint finds only code that is really dead.
#[cfg(not(feature = "engine"))]
fn main() {
    let _ = (seeds::write, TARGET.run, TARGET.mutate);
}
