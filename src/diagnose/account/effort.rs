//! Busy is not working: a collective spins at full utilization while it waits for its peers.
//!
//! These thresholds have not been tried on hardware.

use crate::model::gpu::Gpu;
use crate::model::measure::Measure;

pub const BUSY: f64 = 0.9;
/// Each signal, the share of its earlier level that counts as far below, and the least level that
/// says anything. A spinning GPU still draws much of its power.
const SIGNALS: [(Measure, f64, f64); 3] = [
    (Measure::Power, 0.6, 1.0),
    (Measure::TensorActivity, 0.25, 0.05),
    (Measure::DramActivity, 0.25, 0.05),
];
/// Below this share of its usual clock a GPU is being slowed. One that spins runs at full speed.
const SLOWED: f64 = 0.85;
const LEARNING_SECONDS: f64 = 3.0;
const MEMORY_SECONDS: f64 = 120.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effort {
    /// Or not busy, or too early to say.
    #[default]
    Working,
    /// Some signal is far below its level.
    Waiting,
    /// Every signal is.
    Spinning,
}

/// How hard one workload has made one GPU work while it was busy.
#[derive(Default)]
pub struct UsualEffort {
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

    pub fn judge(&mut self, gpu: &Gpu, window: f64) -> Effort {
        if gpu.get(Measure::Utilization).is_none_or(|share| share < BUSY) {
            return Effort::Working;
        }
        let clock = gpu.get(Measure::SmClock);
        let slowed = clock.zip(self.clock).is_some_and(|(now, usual)| now < usual * SLOWED);
        // A lowered clock or power limit explains low power by itself.
        let capped = gpu
            .get(Measure::Power)
            .zip(gpu.get(Measure::PowerLimit))
            .is_some_and(|(drawn, limit)| drawn > limit * 0.9);
        let is_low = |((measure, share, least), usual): (&(Measure, f64, f64), &Option<f64>)| {
            Some(gpu.get(*measure)? < usual.filter(|usual| usual >= least)? * share)
        };
        let low: Vec<bool> = SIGNALS.iter().zip(&self.usual).filter_map(is_low).collect();
        if self.learned >= LEARNING_SECONDS && !slowed && !capped && low.contains(&true) {
            return if low.contains(&false) { Effort::Waiting } else { Effort::Spinning };
        }
        self.learned += window;
        let weight =
            if window > 0.0 { window / self.learned.min(MEMORY_SECONDS).max(window) } else { 0.0 };
        let blend = |usual: &mut Option<f64>, value: Option<f64>| {
            let moved = value.map(|value| usual.map_or(value, |old| old + (value - old) * weight));
            *usual = moved.or(*usual);
        };
        for ((measure, ..), usual) in SIGNALS.iter().zip(&mut self.usual) {
            blend(usual, gpu.get(*measure));
        }
        blend(&mut self.clock, clock);
        Effort::Working
    }
}

#[cfg(test)]
mod tests {
    use super::Effort::{Spinning, Waiting, Working};
    use super::*;
    use crate::model::testing::gpu;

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
            (0..30).for_each(|_| _ = usual_effort.judge(&at(earlier), 1.0));
            (0..600)
                .for_each(|_| assert_eq!(usual_effort.judge(&at(now), 1.0), expected, "{case}"));
        }
    }
}
