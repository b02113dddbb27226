//! Busy is not working: a collective spins at full utilization while it waits for its peers.
//!
//! The thresholds come from published traces and hang reports, and from recordings of one H100.

use crate::model::gpu::Gpu;
use crate::model::measure::Measure;

pub const BUSY: f64 = 0.9;
const SIGNALS: [Signal; 3] = [
    // A spinning GPU still draws much of its power.
    Signal { measure: Measure::Power, far_below: 0.6, least: 1.0 },
    Signal { measure: Measure::TensorActivity, far_below: 0.25, least: 0.05 },
    Signal { measure: Measure::DramActivity, far_below: 0.25, least: 0.05 },
];
/// Above this share of its power limit, the limit is what holds a GPU back.
const CAPPED: f64 = 0.9;
/// Below this share of its usual clock a GPU is being slowed. One that spins runs at full speed.
const SLOWED: f64 = 0.85;
/// A spin with no level to compare it to. Hung H100s and V100s draw 18 to 25% of their limit. So
/// does a tiny model that is replayed from a CUDA graph.
const SPIN_UTILIZATION: f64 = 0.99;
const SPIN_MEMORY_UTILIZATION: f64 = 0.01;
const SPIN_POWER: f64 = 0.28;
/// Such a model still shows eight times this much tensor activity, and NCCL shows none.
const TRACE_OF_TENSOR_WORK: f64 = 1e-5;
/// NCCL takes one SM for each channel: from 1 to 64 of an H100's 132. A copy takes none.
const LEAST_SMS_OF_A_COLLECTIVE: f64 = 0.001;
const MOST_SMS_OF_A_COLLECTIVE: f64 = 0.5;
const USES_MEMORY: f64 = 0.05;
const KEPT_UP: f64 = 0.6;
const LEARNING_SECONDS: f64 = 3.0;
const MEMORY_SECONDS: f64 = 120.0;

/// A reading that falls while a GPU waits.
struct Signal {
    measure: Measure,
    /// The share of its usual level that counts as far below.
    far_below: f64,
    /// A lower level says nothing.
    least: f64,
}

impl Signal {
    fn is_activity(&self) -> bool {
        self.measure != Measure::Power
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effort {
    /// Or not busy, or too early to say.
    #[default]
    Working,
    /// Some signal is far below its level.
    Waiting,
    /// Every signal is, and it does not use its memory.
    Spinning,
}

/// Whether a rank has any. The fewer signs of them, the more it takes to say that it waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peers {
    /// It was told of them.
    Known,
    /// It was started with others, has several GPUs, or its environment cannot be read.
    Possible,
    /// It could have found them only by itself, through an address in its code.
    Unlikely,
}

/// How hard one workload has made one GPU work while it was busy.
#[derive(Default)]
pub struct UsualEffort {
    /// In the order of `SIGNALS`.
    usual: [Option<f64>; 3],
    clock: Option<f64>,
    learned: f64,
}

impl UsualEffort {
    pub fn usual_power(&self) -> Option<f64> {
        self.usual[0]
    }

    pub fn usual_clock(&self) -> Option<f64> {
        self.clock
    }

    pub fn judge(&mut self, gpu: &Gpu, window: f64, peers: Peers) -> Effort {
        if gpu.get(Measure::Utilization).is_none_or(|share| share < BUSY) {
            return Effort::Working;
        }
        let effort = self.while_busy(gpu, peers);
        if effort == Effort::Working {
            self.learn(gpu, window);
        }
        effort
    }

    fn while_busy(&self, gpu: &Gpu, peers: Peers) -> Effort {
        let looks_like_a_spin = spins(gpu);
        // Before Hopper there is no such reading, and only the plain spin is left to go by.
        let lacks_tensor_work =
            gpu.get(Measure::TensorActivity).map(|it| it < TRACE_OF_TENSOR_WORK);
        let does_nothing = looks_like_a_spin && lacks_tensor_work != Some(false);
        match peers {
            Peers::Known if looks_like_a_spin => return Effort::Spinning,
            Peers::Possible if does_nothing => return Effort::Spinning,
            _ => {}
        }

        let is_other_work = self.keeps_up_an_activity(gpu)
            || only_copies(gpu)
            || (gpu.get(Measure::SmActivity) > Some(MOST_SMS_OF_A_COLLECTIVE) && !does_nothing)
            || (peers == Peers::Unlikely && !lacks_tensor_work.unwrap_or(does_nothing));
        if self.learned < LEARNING_SECONDS || self.is_held_back(gpu) || is_other_work {
            return Effort::Working;
        }

        let are_low = Vec::from_iter(self.levels().filter_map(|(signal, usual)| {
            Some(gpu.get(signal.measure)? < usual * signal.far_below)
        }));
        if !are_low.contains(&true) {
            return Effort::Working;
        }
        let uses_memory = gpu.get(Measure::MemoryUtilization) >= Some(USES_MEMORY);
        let are_all_low = !are_low.contains(&false) && !uses_memory;
        match peers {
            _ if are_all_low || does_nothing => Effort::Spinning,
            Peers::Known | Peers::Possible => Effort::Waiting,
            Peers::Unlikely => Effort::Working,
        }
    }

    /// The signals whose usual level is high enough to say anything, each with that level.
    fn levels(&self) -> impl Iterator<Item = (&Signal, f64)> {
        let all = SIGNALS.iter().zip(self.usual);
        all.filter_map(|(signal, usual)| Some((signal, usual.filter(|it| *it >= signal.least)?)))
    }

    /// A wait lowers every activity. Generating text lowers one, and raises the other.
    fn keeps_up_an_activity(&self, gpu: &Gpu) -> bool {
        let mut activities = self.levels().filter(|(signal, _)| signal.is_activity());
        activities.any(|(signal, usual)| gpu.get(signal.measure) >= Some(usual * KEPT_UP))
    }

    /// A lowered clock or power limit explains low power by itself.
    fn is_held_back(&self, gpu: &Gpu) -> bool {
        let clock = gpu.get(Measure::SmClock).zip(self.clock);
        let power = gpu.get(Measure::Power).zip(gpu.get(Measure::PowerLimit));
        clock.is_some_and(|(now, usual)| now < usual * SLOWED)
            || power.is_some_and(|(drawn, limit)| drawn > limit * CAPPED)
    }

    fn learn(&mut self, gpu: &Gpu, window: f64) {
        self.learned += window;
        let weight =
            if window > 0.0 { window / self.learned.min(MEMORY_SECONDS).max(window) } else { 0.0 };
        let blend = |usual: &mut Option<f64>, value: Option<f64>| {
            let moved = value.map(|value| usual.map_or(value, |old| old + (value - old) * weight));
            *usual = moved.or(*usual);
        };
        for (signal, usual) in SIGNALS.iter().zip(&mut self.usual) {
            blend(usual, gpu.get(signal.measure));
        }
        blend(&mut self.clock, gpu.get(Measure::SmClock));
    }
}

/// Full utilization with no memory activity, at near-idle power.
pub fn spins(gpu: &Gpu) -> bool {
    let power = gpu.get(Measure::Power).zip(gpu.get(Measure::PowerLimit));
    let rests = |signal: &Signal| gpu.get(signal.measure) < Some(signal.least);
    gpu.get(Measure::Utilization) >= Some(SPIN_UTILIZATION)
        && gpu.get(Measure::MemoryUtilization).is_some_and(|share| share <= SPIN_MEMORY_UTILIZATION)
        && power.is_some_and(|(drawn, limit)| drawn <= limit * SPIN_POWER)
        && SIGNALS.iter().filter(|signal| signal.is_activity()).all(rests)
        && !only_copies(gpu)
}

fn only_copies(gpu: &Gpu) -> bool {
    gpu.get(Measure::SmActivity).is_some_and(|share| share < LEAST_SMS_OF_A_COLLECTIVE)
}

#[cfg(test)]
mod tests {
    use super::Effort::{Spinning, Waiting, Working};
    use super::*;
    use crate::model::testing::gpu;

    #[test]
    fn a_spin_needs_no_history() {
        for (case, utilization, memory, power, limit, expected) in [
            ("an H100 in NCCL", 1.0, 0.0, 128.0, 700.0, Spinning),
            ("the most that one drew", 1.0, 0.0, 175.0, 700.0, Spinning),
            ("a hung H100 PCIe", 1.0, 0.0, 70.0, 350.0, Spinning),
            ("a hung V100", 1.0, 0.0, 76.0, 300.0, Spinning),
            ("a burn test", 1.0, 0.07, 627.0, 700.0, Working),
            ("arithmetic that needs no memory", 1.0, 0.0, 400.0, 700.0, Working),
            ("offloaded FSDP", 1.0, 0.04, 190.0, 700.0, Working),
            ("tiny kernels with gaps between them", 0.95, 0.0, 130.0, 700.0, Working),
        ] {
            let measures = [
                (Measure::Utilization, utilization),
                (Measure::MemoryUtilization, memory),
                (Measure::Power, power),
                (Measure::PowerLimit, limit),
            ];
            assert_eq!(
                UsualEffort::default().judge(&gpu(0, &measures), 1.0, Peers::Known),
                expected,
                "{case}"
            );
        }
    }

    /// The figures are an H100's, but for those of the low limit, of every SM and the copies' memory.
    #[test]
    fn light_work_is_told_from_a_spin_by_its_peers_and_by_what_came_before() {
        let at = |[memory, power, sms, tensor, dram]: [f64; 5]| {
            let measures = [
                (Measure::Utilization, 1.0),
                (Measure::MemoryUtilization, memory),
                (Measure::Power, power),
                (Measure::PowerLimit, 700.0),
                (Measure::SmActivity, sms),
                (Measure::TensorActivity, tensor),
                (Measure::DramActivity, dram),
            ];
            gpu(0, &measures)
        };
        let training = [0.61, 690.0, 0.94, 0.39, 0.5];
        let nccl = [0.0, 127.0, 0.0076, 0.0, 5.7e-6];
        let tiny_model = [0.0, 138.0, 0.024, 8.1e-5, 5.6e-6];
        let eigenvalues = [0.0, 234.0, 0.82, 1.4e-4, 0.0035];
        let singular_values = [0.25, 323.0, 0.54, 0.0022, 0.18];
        let copies = [0.01, 132.0, 0.0, 0.0, 0.016];
        let nccl_at_a_third_of_the_limit = [0.0, 233.0, 0.0076, 0.0, 5.7e-6];
        // For known, possible and unlikely peers.
        for (case, earlier, now, expected) in [
            ("NCCL after training", training, nccl, [Spinning, Spinning, Spinning]),
            ("the same under a low limit", training, nccl_at_a_third_of_the_limit, [Spinning; 3]),
            ("a plain spin on every SM", training, [0.0, 170.0, 1.0, 0.0, 0.0], [Spinning; 3]),
            ("copies after training", training, copies, [Working; 3]),
            ("NCCL from the start", nccl, nccl, [Spinning, Spinning, Working]),
            ("a tiny model from the start", tiny_model, tiny_model, [Spinning, Working, Working]),
            ("a tiny model after training", training, tiny_model, [Spinning, Spinning, Working]),
            ("eigenvalues after training", training, eigenvalues, [Working; 3]),
            ("singular values after training", training, singular_values, [Working; 3]),
        ] {
            let judged = [Peers::Known, Peers::Possible, Peers::Unlikely].map(|peers| {
                let mut usual_effort = UsualEffort::default();
                (0..30).for_each(|_| _ = usual_effort.judge(&at(earlier), 1.0, peers));
                usual_effort.judge(&at(now), 1.0, peers)
            });
            assert_eq!(judged, expected, "{case}");
        }
    }

    #[test]
    fn only_a_fall_from_its_own_level_is_waiting() {
        let at = |(utilization, power, limit, tensor)| {
            gpu(
                0,
                &[
                    (Measure::Utilization, utilization),
                    (Measure::Power, power),
                    (Measure::PowerLimit, limit),
                    (Measure::TensorActivity, tensor),
                ],
            )
        };
        let (training, spinning) = ((1.0, 650.0, 700.0, 0.5), (1.0, 130.0, 700.0, 0.0));
        for (case, earlier, now, expected) in [
            ("a hung collective", training, spinning, Spinning),
            ("slow peers", training, (1.0, 450.0, 700.0, 0.1), Waiting),
            ("a lighter phase", training, (1.0, 480.0, 700.0, 0.3), Working),
            ("a job that was always light", spinning, spinning, Working),
            ("an idle GPU", training, (0.0, 70.0, 700.0, 0.0), Working),
            ("a lowered power limit", training, (1.0, 299.0, 300.0, 0.2), Working),
        ] {
            let mut usual_effort = UsualEffort::default();
            (0..30).for_each(|_| _ = usual_effort.judge(&at(earlier), 1.0, Peers::Known));
            (0..600).for_each(|_| {
                assert_eq!(usual_effort.judge(&at(now), 1.0, Peers::Known), expected, "{case}")
            });
        }
    }
}
