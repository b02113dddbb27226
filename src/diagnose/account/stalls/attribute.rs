//! Splits one window's waiting among the causes. Pressure gives the seconds; counters only name them.

use super::evidence::Evidence;
use crate::model::cause::{Cause, SecondsByCause};

/// Any busy task waits this share of the time for a CPU. It is scheduling, not a stall.
const CPU_WAIT_FLOOR: f64 = 0.05;
/// Waiting for a page that compaction is moving counts as I/O pressure, with no disk involved.
const IO_WAIT_FLOOR: f64 = 0.05;
/// A counter moves when a stall starts or ends, which can be some windows from its pressure.
const NAMING_SECONDS: f64 = 3.0;
/// Relative costs, against a reclaim stall that frees 32 pages. Compaction moves up to 512.
const COMPACTION_WEIGHT: f64 = 16.0;
const LIMIT_WEIGHT: f64 = 4.0;
const SWAP_WEIGHT_PER_BYTE: f64 = 1.0 / (32.0 * 4096.0);
/// The kernel's default length of a quota period.
const PERIOD_SECONDS: f64 = 0.1;

/// A value that is good only for a while.
#[derive(Clone, Copy, Debug, Default)]
struct Aged<T> {
    value: T,
    age: f64,
}

/// What one window has to hand on to the next.
#[derive(Debug, Default)]
pub struct Attributor {
    /// The weights that last named memory pressure.
    names: Aged<SecondsByCause>,
    /// Memory pressure that no counter has named yet.
    unnamed: Aged<f64>,
    /// Traced time beyond a window's length: a stall is reported whole, when it ends.
    backlog: SecondsByCause,
    /// Throttled time that has not met its pressure: it is booked once a period.
    throttled: Aged<f64>,
    /// For how much longer the node's reads from swap are taken to be its own.
    swapping: f64,
    /// For how long its reads have pointed to swap with no count of its own to bear them out.
    unconfirmed: f64,
}

impl Attributor {
    pub fn attribute(&mut self, evidence: &Evidence) -> SecondsByCause {
        let pause = evidence.pause.min(evidence.window);
        let running = evidence.window - pause;
        // Whatever was waiting when the machine stopped seems to have waited all along.
        let waited = |seconds: f64| (seconds - pause).clamp(0.0, running);

        self.backlog += evidence.traced.unwrap_or_default();
        let mut lost = self.backlog.within(running);
        lost.iter().for_each(|(cause, seconds)| {
            self.backlog[cause] = (self.backlog[cause] - seconds).max(0.0)
        });
        self.backlog = self.backlog.within(10.0);
        let untraced = (evidence.memory.map_or(0.0, waited) - lost.total()).max(0.0);
        lost += self.name_memory(untraced, evidence);

        let io = evidence.io.map_or(0.0, waited);
        let swap_io = io * self.swap_share(evidence);
        // One wait for a swapped page can show as both memory and I/O pressure.
        lost[Cause::Swap] = lost[Cause::Swap].max(swap_io);
        if evidence.read_bytes > 0.0 || io - swap_io > evidence.window * IO_WAIT_FLOOR {
            lost[Cause::DiskIo] = io - swap_io;
        }

        let (cpu, throttled) = match evidence.cpu.map(waited) {
            Some(cpu) => (cpu, self.name_throttling(cpu, evidence)),
            // Throttled time is summed over CPUs, so the periods bound it.
            None => (
                waited(evidence.run_delay),
                evidence.throttled.min(evidence.throttled_periods * PERIOD_SECONDS),
            ),
        };
        lost[Cause::CpuLimit] = throttled;
        // The two counters are booked up to a period apart, which must not pass for contention.
        let slack = if throttled > 0.0 { PERIOD_SECONDS } else { 0.0 };
        if cpu - throttled > evidence.window * CPU_WAIT_FLOOR + slack {
            lost[Cause::CpuContention] = cpu - throttled;
        }

        lost = lost.within(running);
        lost[Cause::MachinePause] = pause;
        lost
    }

    fn swap_share(&mut self, evidence: &Evidence) -> f64 {
        let shown = evidence.swapped_in > 0.0 || evidence.left_swap;
        if shown {
            (self.swapping, self.unconfirmed) = (NAMING_SECONDS, 0.0);
        } else {
            self.swapping -= evidence.window;
        }
        let bytes = if self.swapping > 0.0 {
            evidence.swapped_in_from_device
        } else if evidence.read_beyond_files > 0.0 && self.unconfirmed < NAMING_SECONDS {
            // Only while its count may lag: stacked devices inflate its reads for good.
            self.unconfirmed += evidence.window;
            evidence.read_beyond_files
        } else {
            0.0
        };
        if bytes > 0.0 { bytes / evidence.read_bytes.max(bytes) } else { 0.0 }
    }

    fn name_throttling(&mut self, seconds: f64, evidence: &Evidence) -> f64 {
        let Aged { value: left, age } = self.throttled;
        let booked = evidence.throttled + if age <= PERIOD_SECONDS { left } else { 0.0 };
        let named = booked.min(seconds);
        let age = if evidence.throttled > 0.0 { 0.0 } else { age + evidence.window };
        self.throttled = Aged { value: (booked - named).min(PERIOD_SECONDS), age };
        named
    }

    fn name_memory(&mut self, seconds: f64, evidence: &Evidence) -> SecondsByCause {
        let weights = weights(evidence);
        if weights.total() > 0.0 {
            self.names = Aged { value: weights, age: 0.0 };
        } else {
            self.names.age += evidence.window;
        }
        let (names, total) = (self.names.value, self.names.value.total());
        if total > 0.0 && self.names.age <= NAMING_SECONDS {
            let seconds = seconds + std::mem::take(&mut self.unnamed).value;
            return names.iter().map(|(cause, weight)| (cause, seconds * weight / total)).collect();
        }
        let Aged { value: waiting, age } =
            if self.unnamed.age < NAMING_SECONDS { self.unnamed } else { Aged::default() };
        // What eBPF leaves over is the edges of the stalls it timed, not another cause.
        if evidence.traced.is_none() && waiting + seconds > 0.0 {
            self.unnamed = Aged { value: waiting + seconds, age: age + evidence.window };
        }
        SecondsByCause::default()
    }
}

fn weights(evidence: &Evidence) -> SecondsByCause {
    let mut weights = SecondsByCause::default();
    weights[Cause::MemoryLimit] = evidence.limit_events * LIMIT_WEIGHT;
    weights[Cause::Swap] = evidence.swapped_in * SWAP_WEIGHT_PER_BYTE;
    // Its own counters outrank the node's, which may be a neighbour's doing.
    let at_limit = evidence.limit_events > 0.0;
    if evidence.traced.is_none() && (!at_limit || evidence.huge_faults > 0.0) {
        weights[Cause::Compaction] = evidence.compaction_stalls * COMPACTION_WEIGHT;
    }
    if evidence.traced.is_none() && !at_limit {
        weights[Cause::Reclaim] = evidence.reclaim_stalls;
    }
    weights
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn quiet() -> Evidence {
        Evidence {
            window: 1.0,
            cpu: Some(0.02),
            memory: Some(0.0),
            io: Some(0.0),
            ..Evidence::default()
        }
    }

    fn charged(windows: &[Evidence]) -> String {
        let (mut attributor, mut total) = (Attributor::default(), SecondsByCause::default());
        windows.iter().for_each(|evidence| total += attributor.attribute(evidence));
        let notable = total.iter().filter(|(_, seconds)| *seconds >= 0.05);
        notable
            .map(|(cause, seconds)| format!("{cause} {seconds:.1}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn each_cause_is_told_from_its_look_alikes() {
        let memory = Evidence { memory: Some(0.6), ..quiet() };
        let traced = |seconds| Some(SecondsByCause::from_iter([(Cause::Compaction, seconds)]));
        let swapping =
            Evidence { swapped_in: 4e5, swapped_in_from_device: 4e5, read_bytes: 4e5, ..quiet() };
        for (case, evidence, expected) in [
            ("a quiet run", quiet(), ""),
            ("a neighbour compacts", Evidence { compaction_stalls: 700.0, ..quiet() }, ""),
            ("its pages are moved", Evidence { window: 2.0, io: Some(0.09), ..quiet() }, ""),
            (
                "a brief read",
                Evidence { window: 2.0, io: Some(0.09), read_bytes: 4096.0, ..quiet() },
                "disk_io 0.1",
            ),
            ("pressure that nothing names", memory.clone(), ""),
            (
                "compaction, with its usual reclaim",
                Evidence { compaction_stalls: 700.0, reclaim_stalls: 180.0, ..memory.clone() },
                "compaction 0.6",
            ),
            (
                "reclaim",
                Evidence { reclaim_stalls: 2000.0, compaction_stalls: 1.0, ..memory.clone() },
                "reclaim 0.6",
            ),
            (
                "its own limit, beside a compacting neighbour",
                Evidence { limit_events: 9.0, compaction_stalls: 700.0, ..memory.clone() },
                "memory_limit 0.6",
            ),
            (
                "eBPF has the last word",
                Evidence { traced: traced(0.4), compaction_stalls: 9.0, ..memory.clone() },
                "compaction 0.4",
            ),
            (
                "eBPF does not see a limit",
                Evidence { traced: traced(0.0), limit_events: 9.0, ..memory.clone() },
                "memory_limit 0.6",
            ),
            ("swap on a disk", Evidence { io: Some(0.9), ..swapping.clone() }, "swap 0.9"),
            (
                "swap that shows twice",
                Evidence { io: Some(0.5), memory: Some(0.4), ..swapping.clone() },
                "swap 0.5",
            ),
            (
                "zswap beside a slow disk",
                Evidence { io: Some(0.3), swapped_in: 4e5, ..memory.clone() },
                "swap 0.6, disk_io 0.3",
            ),
            (
                "a quota on four CPUs",
                Evidence { cpu: Some(0.8), throttled: 3.2, throttled_periods: 10.0, ..quiet() },
                "cpu_limit 0.8",
            ),
            ("rivals for the CPU", Evidence { cpu: Some(0.8), ..quiet() }, "cpu_contention 0.8"),
            (
                "a pause inflates CPU pressure",
                Evidence { window: 2.0, pause: 1.5, cpu: Some(1.52), ..quiet() },
                "machine_pause 1.5",
            ),
            (
                "no PSI: contention",
                Evidence {
                    window: 1.0,
                    run_delay: 0.7,
                    reclaim_stalls: 9.0,
                    ..Evidence::default()
                },
                "cpu_contention 0.7",
            ),
            (
                "no PSI: a quota",
                Evidence {
                    window: 1.0,
                    throttled: 3.2,
                    throttled_periods: 5.0,
                    ..Evidence::default()
                },
                "cpu_limit 0.5",
            ),
        ] {
            assert_eq!(charged(&[evidence]), expected, "{case}");
        }
    }

    #[test]
    fn a_stall_longer_than_a_window_is_charged_whole() {
        let sleeping = Evidence { memory: Some(1.0), ..quiet() };
        let counted = Evidence { limit_events: 1.0, ..sleeping.clone() };
        assert_eq!(charged(&[counted, sleeping.clone(), sleeping]), "memory_limit 3.0");
        let traced = |seconds| Evidence {
            traced: Some(SecondsByCause::from_iter([(Cause::Reclaim, seconds)])),
            ..quiet()
        };
        assert_eq!(charged(&[traced(2.5), traced(0.0), traced(0.0)]), "reclaim 2.5");
    }

    #[test]
    fn a_quota_is_not_taken_for_contention_in_windows_shorter_than_its_period() {
        let window =
            |cpu, throttled| Evidence { window: 0.02, cpu: Some(cpu), throttled, ..quiet() };
        let waiting = window(0.02, 0.0);
        let period =
            [window(0.0, 0.08), waiting.clone(), waiting.clone(), waiting.clone(), waiting];
        let windows = Vec::from_iter(period.iter().cycle().take(50).cloned());
        assert_eq!(charged(&windows), "cpu_limit 0.8");
        let rivals = Evidence { cpu: Some(0.8), ..quiet() };
        let later = [window(0.0, 0.08), Evidence { cpu: Some(0.0), ..quiet() }, rivals];
        assert_eq!(charged(&later), "cpu_contention 0.8");
    }

    #[test]
    fn swap_is_named_while_the_cgroups_count_lags_but_not_for_a_neighbours() {
        let reading =
            Evidence { io: Some(1.0), swapped_in_from_device: 4e5, read_bytes: 4e5, ..quiet() };
        let counted = Evidence { swapped_in: 8e5, ..reading.clone() };
        let begun = Evidence { left_swap: true, ..reading.clone() };
        assert_eq!(charged(&[begun, counted.clone(), reading.clone(), counted]), "swap 4.0");
        assert_eq!(charged(&[reading]), "disk_io 1.0");
    }

    #[test]
    fn reads_that_no_file_explains_are_swap_for_as_long_as_the_count_may_lag() {
        let reading =
            Evidence { io: Some(1.0), swapped_in_from_device: 4e5, read_bytes: 4e5, ..quiet() };
        let unexplained = Evidence { read_beyond_files: 4e5, ..reading.clone() };
        let counted = Evidence { swapped_in: 8e5, ..reading };
        let never_counted = vec![unexplained.clone(); 10];
        assert_eq!(charged(&never_counted), "swap 3.0, disk_io 7.0");
        let episode = [vec![unexplained; 2], vec![counted], vec![quiet(); 5]].concat();
        assert_eq!(charged(&[episode.clone(), episode.clone(), episode].concat()), "swap 9.0");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_one_loses_more_than_a_second_a_second(windows in prop::collection::vec(prop::array::uniform12(0.0..3.0), 1..6)) {
            let mut attributor = Attributor::default();
            for [window, pause, cpu, memory, io, traced, limit_events, swapped_in, read_bytes, throttled, compaction_stalls, choice] in windows {
                let lost = attributor.attribute(&Evidence {
                    window, pause: pause - pause.min(2.0), cpu: Some(cpu), memory: Some(memory), io: Some(io),
                    traced: (choice > 1.5).then(|| SecondsByCause::from_iter([(Cause::Reclaim, traced)])),
                    limit_events, swapped_in, swapped_in_from_device: swapped_in, read_bytes, read_beyond_files: choice, throttled, compaction_stalls,
                    ..Evidence::default()
                });
                prop_assert!(lost.total() <= window + 1e-9 && Cause::ALL.iter().all(|cause| lost[*cause] >= -1e-12), "{lost:?}");
            }
        }
    }
}
