//! A type for each clock, so that the two cannot be mixed. A duration is `f64` seconds.

use std::cmp::Ordering;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// The wall clock has been set if it moves by this much against the monotonic one.
pub const CLOCK_STEP_SECONDS: f64 = 2.0;

macro_rules! clock {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
        pub struct $name(pub f64);

        impl $name {
            pub const LONG_AGO: Self = Self(f64::NEG_INFINITY);
            pub const NEVER: Self = Self(f64::INFINITY);

            pub fn min(self, other: Self) -> Self {
                Self(self.0.min(other.0))
            }

            pub fn max(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }

            pub fn total_cmp(&self, other: &Self) -> Ordering {
                self.0.total_cmp(&other.0)
            }
        }

        impl Sub for $name {
            type Output = f64;

            fn sub(self, earlier: Self) -> f64 {
                self.0 - earlier.0
            }
        }

        impl Add<f64> for $name {
            type Output = Self;

            fn add(self, seconds: f64) -> Self {
                Self(self.0 + seconds)
            }
        }

        impl Sub<f64> for $name {
            type Output = Self;

            fn sub(self, seconds: f64) -> Self {
                Self(self.0 - seconds)
            }
        }
    };
}

clock! {
    /// Seconds on the clock that never jumps. Every duration is measured on it.
    Monotonic
}

clock! {
    /// Unix time. It can be set, so it is only shown, or stored for another process.
    Wall
}

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub monotonic: Monotonic,
    pub wall: Wall,
}

impl Moment {
    /// What the wall clock, as it is set now, says of another time.
    pub fn wall_at(self, time: Monotonic) -> Wall {
        self.wall + (time - self.monotonic)
    }

    pub fn monotonic_at(self, time: Wall) -> Monotonic {
        self.monotonic + (time - self.wall)
    }
}
