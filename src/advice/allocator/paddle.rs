//! PaddlePaddle's allocator flags, which are the same from 2.6 to 3.3.

use super::complaint::{Complaint, Environment, Flaw};
use crate::model::text::{clean, list};

pub const STRATEGY: &str = "FLAGS_allocator_strategy";
pub const FRACTION: &str = "FLAGS_fraction_of_gpu_memory_to_use";
pub const LIMIT: &str = "FLAGS_gpu_memory_limit_mb";
pub const THRESHOLD: &str = "FLAGS_eager_deletion_threshold";
pub const EAGER_DELETE: &str = "FLAGS_eager_delete_tensor_gb";

/// The first is the default.
const STRATEGIES: &[&str] = &["auto_growth", "naive_best_fit", "thread_local"];

pub fn complaints(environment: &Environment) -> Vec<Complaint> {
    let get = |name: &str| environment.get(name).map(String::as_str);
    let is_fraction = |text: &str| text.trim().parse().is_ok_and(|n: f64| (0.0..=1.0).contains(&n));
    let megabytes = |text: &str| text.trim().parse::<u64>().ok();

    let mut found = Vec::new();
    let mut require = |name: &str, fits: &dyn Fn(&str) -> bool, wanted: &str| {
        if let Some(value) = get(name).filter(|value| !fits(value)) {
            let what =
                format!("{name} is \"{}\", which is not a value that it takes.", clean(value));
            found.push(Flaw::Invalid.complaint(what, format!("Set it to {wanted}, or unset it.")));
        }
    };
    require(STRATEGY, &|text| STRATEGIES.contains(&text), &list(STRATEGIES, "or"));
    require(FRACTION, &is_fraction, "a number from 0 to 1");
    require(LIMIT, &|text| megabytes(text).is_some(), "a whole number of megabytes");
    require(EAGER_DELETE, &|text| text.trim().parse::<f64>().is_ok(), "a number of gigabytes");

    if get(THRESHOLD).is_some() {
        let what = format!("Paddle has no {THRESHOLD}, and ignores it.");
        found.push(
            Flaw::Ignored.complaint(what, format!("Unset it. The real flag is {EAGER_DELETE}.")),
        );
    }
    // With another strategy, sizing the chunks is a fair reason to set it.
    let grows = get(STRATEGY).is_none_or(|strategy| strategy == STRATEGIES[0]);
    let capped = get(LIMIT).and_then(megabytes).is_some_and(|limit| limit > 0);
    if grows && !capped && get(FRACTION).is_some_and(is_fraction) {
        found.push(Flaw::Inert.complaint(
            format!("{FRACTION} only sizes pre-allocated chunks: it leaves no memory free."),
            format!("To cap the job's GPU memory, set {LIMIT}."),
        ));
    }
    found
}
