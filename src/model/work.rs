//! How hard a rank worked over a stretch of time. Comparing these tells who waits for whom.

use std::ops::{AddAssign, Index, IndexMut, Sub};

super::named_enum! {
    /// What a working GPU shows more of than one that spins in a collective. The best first.
    Sign {
        Sm = "sm",
        Tensor = "tensor",
        Memory = "memory",
        Power = "power",
    }
}

impl Sign {
    /// Whether it also falls when the GPU's clock does. The others are shares of its cycles.
    pub fn follows_the_clock(self) -> bool {
        matches!(self, Self::Memory | Self::Power)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Sm => "SM activity",
            Self::Tensor => "tensor activity",
            Self::Memory => "memory activity",
            Self::Power => "power above idle",
        }
    }
}

/// All are seconds, or a reading times seconds. Nodes send them in this order, so a new one goes last.
#[derive(Clone, Copy)]
pub enum Field {
    Observed,
    Busy,
    /// Busy with no activity at all.
    Spun,
    /// Busy with far less activity than usual. It includes `Spun`.
    Waiting,
    /// Idle while its reporter saw it in a collective.
    InCollective,
    Unexplained,
    /// What throttling, or a low clock below the power cap, took of its busy time.
    Slowed,
    /// In GHz, over the busy time.
    Clock,
    /// By `Sign`: its sum, and the busy time in which it was read.
    Level(Sign),
    Read(Sign),
}

pub const FIELDS: usize = 16;
/// A lower level of a sign says nothing.
const LEAST_LEVEL: f64 = 0.05;

impl Field {
    fn place(self) -> usize {
        match self {
            Self::Observed => 0,
            Self::Busy => 1,
            Self::Spun => 2,
            Self::Waiting => 3,
            Self::InCollective => 4,
            Self::Unexplained => 5,
            Self::Slowed => 6,
            Self::Clock => 7,
            Self::Level(sign) => 8 + 2 * sign as usize,
            Self::Read(sign) => 9 + 2 * sign as usize,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work(pub [f32; FIELDS]);

impl Work {
    pub fn seconds(&self) -> f64 {
        self[Field::Observed].into()
    }

    pub fn share(&self, field: Field) -> f64 {
        (f64::from(self[field]) / self.seconds().max(1e-3)).clamp(0.0, 1.0)
    }

    /// The share of the time for which it was plainly seen to wait.
    pub fn seen_wait(&self) -> f64 {
        self.share(Field::Spun) + self.share(Field::InCollective)
    }

    /// The share for which it was idle outside a collective.
    pub fn own_idle(&self) -> f64 {
        (1.0 - self.share(Field::Busy) - self.share(Field::InCollective)).max(0.0)
    }

    /// A sign's mean while the GPU was busy.
    pub fn level(&self, sign: Sign) -> Option<f64> {
        let read = self[Field::Read(sign)];
        (read > 0.0 && read >= self[Field::Busy] * 0.7 && self.share(Field::Busy) >= 0.05)
            .then(|| f64::from(self[Field::Level(sign)] / read))
    }

    /// The same, where there was enough work to measure other work against.
    pub fn working_level(&self, sign: Sign) -> Option<f64> {
        self.level(sign).filter(|level| *level >= LEAST_LEVEL && self.share(Field::Busy) >= 0.3)
    }

    pub fn clock(&self) -> Option<f64> {
        let (clock, busy) = (self[Field::Clock], self[Field::Busy]);
        (clock > 0.0 && busy > 0.0).then(|| f64::from(clock / busy))
    }

    /// The share of the time that it was busy without working, if busy time at this level is all work.
    pub fn short_of(&self, level: f64, sign: Sign) -> Option<f64> {
        let is_idle = self.share(Field::Busy) < 0.05;
        let own = self.level(sign).or(is_idle.then_some(level))?;
        Some(self.share(Field::Busy) * (1.0 - own / level))
    }

    /// The same against its own work at another time. A GPU that was slowed does less without waiting.
    pub fn fall_from(&self, other: &Self, sign: Sign) -> Option<f64> {
        let fall = self.short_of(other.working_level(sign)?, sign)?;
        // Power falls with up to the third power of the clock.
        let explained = if sign.follows_the_clock() { 3.0 * self.slowed_since(other) } else { 0.0 };
        Some(fall - explained.min(fall.max(0.0)))
    }

    pub fn slowed_since(&self, other: &Self) -> f64 {
        let clock = self.clock().zip(other.clock()).map_or(0.0, |(now, then)| 1.0 - now / then);
        let most = clock.max(self.share(Field::Slowed) - other.share(Field::Slowed));
        // A GPU at its power cap wanders by this much.
        if most > 0.03 { most } else { 0.0 }
    }
}

impl Index<Field> for Work {
    type Output = f32;

    fn index(&self, field: Field) -> &f32 {
        &self.0[field.place()]
    }
}

impl IndexMut<Field> for Work {
    fn index_mut(&mut self, field: Field) -> &mut f32 {
        &mut self.0[field.place()]
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }
}

impl Sub for Work {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(own, less)| *own -= less);
        self
    }
}

/// A workload's last seconds on one node, for Prometheus to compare with its other nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub hardware: String,
    /// `same`, `stage N`, `stages` or `unknown`.
    pub work: String,
    pub watched_seconds: f64,
    /// Of the rank that waits least: what was plainly seen, and the fall from its own best.
    pub seen_wait: f64,
    pub fall: Option<f64>,
    /// Of the rank that has the most.
    pub held_back: f64,
    pub levels: Vec<(Sign, f64)>,
}
