//! The sentences of a comparison. The terminal prints them, and the page is sent them.

use crate::model::runs::{Comparison, Verdict};
use crate::model::text::{list, percent, three_digits};

pub fn headline(comparison: &Comparison) -> String {
    let Comparison { a, b, .. } = comparison;
    let (first, second) = (a.label(), b.label());
    let rates = a.steps_per_second.zip(b.steps_per_second).map(|(first, second)| {
        format!("{} steps a second against {}", three_digits(second), three_digits(first))
    });
    let (rates, noise) = (rates.unwrap_or_default(), percent(comparison.noise.unwrap_or(0.0)));
    let speed = match (comparison.verdict, comparison.speed_ratio) {
        (Verdict::Faster | Verdict::Slower, Some(ratio)) => {
            format!("{second} was {} {first}: {rates}, give or take {noise}.", speed(ratio))
        }
        (Verdict::WithinNoise, _) => format!(
            "{second} and {first} differ by no more than their own noise of {noise}: {rates}."
        ),
        (_, ratio) => {
            let reason = comparison.reason.as_deref().unwrap_or_default();
            let anyway = ratio.map(|_| format!(" For what it is worth, {} took {rates}.", b.id));
            let anyway = anyway.unwrap_or_default();
            format!("The step rates of {first} and {second} cannot be compared: {reason}.{anyway}")
        }
    };
    let busy = comparison.busy.map(|busy| {
        let noise = match busy.within_noise {
            true if comparison.is_too_short => ", from too few samples to tell that from noise",
            true => ", which is within their noise",
            false => "",
        };
        let (before, after) = (percent(busy.a), percent(busy.b));
        format!(
            " The GPUs were busy {after} of the time in {} and {before} in {}{noise}.",
            b.id, a.id
        )
    });
    speed + &busy.unwrap_or_default()
}

fn speed(ratio: f64) -> String {
    match ratio {
        ratio if ratio >= 1.95 => format!("{ratio:.1} times as fast as"),
        ratio if ratio >= 1.0 => format!("{} faster than", percent(ratio - 1.0)),
        ratio => format!("{} slower than", percent(1.0 - ratio)),
    }
}

pub fn notes(comparison: &Comparison) -> Vec<String> {
    let unseen = Vec::from_iter(comparison.not_compared.iter().map(|group| group.name()));
    let unseen = (!unseen.is_empty()).then(|| {
        format!("Not seen in one run or both, and so not compared: {}.", list(&unseen, "and"))
    });
    let limit = "steadyd does not see a script's arguments, code or data, and takes a step to be the same work in both.";
    comparison.caveats.iter().cloned().chain(unseen).chain([limit.to_owned()]).collect()
}
