//! The rules as a whole, on a simulated node whose minutes take milliseconds.

mod allocations;
mod allocator;
mod answers;
mod chains;
mod drivers;
mod gpus;
mod healthy;
mod inside;
mod loaders;
mod lost_time;
mod placement;
mod progress;
mod ranks;
mod runs;
mod steps;
mod stragglers;

use crate::simulator::node::Node;

/// A name, what happens to a healthy job, and the findings that this must leave.
type Case = (&'static str, fn(&mut Node), &'static str);

#[track_caller]
fn expect(cases: &[Case]) {
    let differs = |(case, happen, expected): &Case| {
        let mut node = Node::training(4);
        happen(&mut node);
        let found = node.verdicts();
        (found != *expected).then(|| format!("{case}: {found:?}, and not {expected:?}"))
    };
    let wrong: Vec<_> = cases.iter().filter_map(differs).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
