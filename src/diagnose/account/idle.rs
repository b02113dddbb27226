//! Gives each second that a GPU was not busy to exactly one cause.

use super::chain::Chain;
use crate::model::cause::{Cause, SecondsByCause};

/// A GPU that reads 90% or more is being kept fed, whatever its rank's tasks go through.
pub const FED: f64 = 0.895;
/// One that is busier than this loses nothing that needs explaining.
const FULL: f64 = 0.97;
/// How far two shares that are measured apart may differ and still be the same time.
const TOLERANCE: f64 = 0.1;
const MOST_CARRIED_SECONDS: f64 = 5.0;

/// What had a GPU during a window.
#[derive(Clone, Copy, Debug)]
pub enum Occupant<'a> {
    Nobody,
    /// Nobody, though a scheduler has given it to a workload.
    Unused,
    /// Its processes could not be listed, or not traced to a workload.
    Unknown,
    Stopped,
    Rank(&'a Chain),
}

/// What is not known of the idle time that no stall was blamed for. All are seconds of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncertainty {
    /// A stall was seen that may account for this much.
    pub suspects: SecondsByCause,
    /// A cause cannot be excluded for this much. It includes the suspects.
    pub doubts: SecondsByCause,
    /// The rank's tasks were looked at, or were not.
    pub examined: f64,
    pub unexamined: f64,
    /// They were, but the kernel did not show where they sleep.
    pub hidden: f64,
}

#[derive(Default)]
pub struct IdleSplitter {
    /// Waits of the last window that found no idle time. The two are sampled a moment apart.
    unspent: SecondsByCause,
    unspent_input: f64,
}

impl IdleSplitter {
    pub fn split(
        &mut self,
        observed: f64,
        busy: f64,
        occupant: Occupant<'_>,
    ) -> (SecondsByCause, Uncertainty) {
        let idle = (observed - busy).max(0.0);
        let all = |cause| (SecondsByCause::from_iter([(cause, idle)]), Uncertainty::default());
        let Self { unspent: mut credit, unspent_input } = std::mem::take(self);
        let chain = match occupant {
            Occupant::Nobody => return all(Cause::NoWorkload),
            Occupant::Unused => return all(Cause::Unused),
            Occupant::Unknown => return all(Cause::Unexplained),
            Occupant::Stopped => return all(Cause::Stopped),
            Occupant::Rank(chain) => chain,
        };
        let mut stalls = chain.waits.stalls;
        stalls += chain.queueing.within(idle - asleep_while_idle(chain, observed, busy));
        credit += stalls;
        // A stall that has no name is still not the loader's own work.
        let own_input = (chain.input - chain.waits.unnamed).max(0.0);
        let input = own_input + unspent_input;
        if observed <= 0.0 {
            self.unspent = credit.within(MOST_CARRIED_SECONDS);
            self.unspent_input = input.min(MOST_CARRIED_SECONDS);
            return Default::default();
        }
        let mut blamed = SecondsByCause::default();
        if busy < observed * FED {
            blamed = credit.within(idle);
            // The wait for a batch includes the stalls that emptied the queue.
            blamed[Cause::Input] = (input.min(idle) - blamed.total()).max(0.0);
        }
        let left = |(cause, seconds): (Cause, f64)| {
            (cause, seconds.min(credit[cause] - blamed[cause]).max(0.0))
        };
        self.unspent = stalls.iter().map(left).collect();
        self.unspent_input = (input - blamed.total()).clamp(0.0, own_input);
        blamed[Cause::Unexplained] = (idle - blamed.total()).max(0.0);
        (blamed, uncertainty(chain, &blamed, busy / observed))
    }
}

/// The idle time in which the rank cannot have been queueing for a CPU. One that slept too little
/// to have slept through its GPU's work spins for it, as CUDA does, and so sleeps only while it idles.
fn asleep_while_idle(chain: &Chain, observed: f64, busy: f64) -> f64 {
    let asleep = (observed - chain.runnable).max(0.0);
    let spins = asleep < busy - observed * TOLERANCE;
    chain.awaiting_helpers.max(if spins { asleep } else { 0.0 })
}

fn uncertainty(chain: &Chain, blamed: &SecondsByCause, busy: f64) -> Uncertainty {
    // A loader's wait may be a stall that could not be seen.
    let open = blamed[Cause::Unexplained] + blamed[Cause::Input];
    let if_so = |holds: bool| if holds { open } else { 0.0 };
    let mut bound = chain.waits.bound();
    bound += chain.queueing;
    let unblamed = |(cause, seconds): (Cause, f64)| (cause, (seconds - blamed[cause]).max(0.0));
    Uncertainty {
        suspects: chain.waits.suspects.each_within(if_so(busy < FED)),
        doubts: SecondsByCause::from_iter(bound.iter().map(unblamed))
            .each_within(if_so(busy < FULL)),
        examined: if_so(chain.is_examined),
        unexamined: if_so(!chain.is_examined && busy < FULL),
        hidden: if_so(chain.is_hidden),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn waited(compaction: f64, input: f64) -> Chain {
        let mut chain = Chain { input, ..Chain::default() };
        chain.waits.stalls[Cause::Compaction] = compaction;
        chain
    }

    fn queued(seconds: f64, runnable: f64) -> Chain {
        let queueing = SecondsByCause::from_iter([(Cause::CpuContention, seconds)]);
        Chain { queueing, runnable, ..Chain::default() }
    }

    #[test]
    fn idle_time_goes_only_to_what_the_rank_waited_for() {
        let calm = || waited(0.0, 0.0);
        for (case, windows, expected) in [
            ("a stall", vec![(0.4, waited(0.6, 0.0))], "compaction 0.60"),
            (
                "it explains a part",
                vec![(0.4, waited(0.2, 0.0))],
                "compaction 0.20, unexplained 0.40",
            ),
            ("queued kernels absorb it", vec![(0.97, waited(0.7, 0.0))], "unexplained 0.03"),
            (
                "it is felt a moment later",
                vec![(1.0, waited(0.5, 0.0)), (0.5, calm())],
                "compaction 0.50",
            ),
            (
                "but not for ever",
                vec![(1.0, waited(0.5, 0.0)), (1.0, calm()), (0.5, calm())],
                "unexplained 0.50",
            ),
            (
                "after a light warm-up",
                [vec![(0.3, calm()); 8], vec![(0.4, waited(0.6, 0.0))]].concat(),
                "compaction 0.60",
            ),
            ("a slow loader", vec![(0.5, waited(0.0, 0.45))], "input 0.45, unexplained 0.05"),
            ("a stalled loader", vec![(0.5, waited(0.3, 0.5))], "compaction 0.30, input 0.20"),
            ("it queues to launch kernels", vec![(0.7, queued(0.5, 1.0))], "cpu_contention 0.30"),
            ("it queues only while it spins", vec![(0.7, queued(0.3, 0.7))], "unexplained 0.30"),
            (
                "it sleeps while the GPU works",
                vec![(0.7, queued(0.2, 0.3))],
                "cpu_contention 0.20, unexplained 0.10",
            ),
        ] {
            let mut splitter = IdleSplitter::default();
            let splits = windows
                .iter()
                .map(|(busy, chain)| splitter.split(1.0, *busy, Occupant::Rank(chain)));
            let (split, _) = Vec::from_iter(splits).pop().unwrap();
            let parts =
                split.iter().filter(|(_, s)| *s > 1e-9).map(|(cause, s)| format!("{cause} {s:.2}"));
            assert_eq!(Vec::from_iter(parts).join(", "), expected, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn busy_and_idle_make_up_the_time_and_no_cause_gets_more_than_measured(
            windows in prop::collection::vec((0_u8..3, 0.0..=1.0_f64, 0.0..1.0_f64, 0.0..1.0_f64), 1..40),
        ) {
            let (mut splitter, mut measured, mut blamed) = (IdleSplitter::default(), (0.0, 0.0), SecondsByCause::default());
            for (observed, busy, stall, input) in windows {
                let observed = f64::from(observed);
                let (split, _) = splitter.split(observed, observed * busy, Occupant::Rank(&waited(stall, input)));
                measured = (measured.0 + stall, measured.1 + input);
                blamed += split;
                prop_assert!((split.total() + observed * busy - observed).abs() < 1e-9);
                prop_assert!(blamed[Cause::Compaction] <= measured.0 + 1e-9 && blamed[Cause::Input] <= measured.1 + 1e-9);
            }
        }
    }
}
