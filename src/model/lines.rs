//! The time that went to each line of a job's code.

use serde::{Deserialize, Serialize};

use super::place::Place;
use super::profile::Activity;

const MOST_LINES: usize = 64;

/// What a trainer did, and where, if that is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub activity: Activity,
    pub place: Option<Place>,
}

/// The seconds that each line cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lines {
    pub each: Vec<(Line, f64)>,
    /// The time that they are shares of.
    pub whole: f64,
}

impl Lines {
    pub fn add(&mut self, line: &Line, seconds: f64) {
        if let Some((_, known)) = self.each.iter_mut().find(|(known, _)| known == line) {
            return *known += seconds;
        }
        self.each.push((line.clone(), seconds));
        self.keep_places(MOST_LINES);
    }

    /// The least lines beyond `most` keep their time and lose their places.
    pub fn keep_places(&mut self, most: usize) {
        while self.each.len() > most {
            let placed = (0..self.each.len()).filter(|at| self.each[*at].0.place.is_some());
            let least = placed.clone().min_by(|a, b| self.each[*a].1.total_cmp(&self.each[*b].1));
            let Some(least) = least.filter(|_| placed.count() > most) else { return };
            let (line, seconds) = self.each.remove(least);
            self.add(&Line { place: None, ..line }, seconds);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.each.iter().for_each(|(line, seconds)| self.add(line, *seconds));
        self.whole += other.whole;
    }

    pub fn seconds_in(&self, activities: &[Activity]) -> f64 {
        let own = self.each.iter().filter(|(line, _)| activities.contains(&line.activity));
        own.map(|(_, seconds)| seconds).sum()
    }

    /// Where an activity cost the most.
    pub fn main_place(&self, activity: Activity) -> Option<&Place> {
        let own = self.each.iter().filter(|(line, _)| line.activity == activity);
        let placed = own.filter_map(|(line, seconds)| Some((line.place.as_ref()?, *seconds)));
        placed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(place, _)| place)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lines_are_bounded_and_lose_no_time(each in prop::collection::vec((0_u32..200, 0.0..1.0), 0..300)) {
            let mut lines = Lines::default();
            for (number, seconds) in &each {
                lines.add(&Line { activity: Activity::HostCode, place: Some(Place::new("f", "a.py", *number)) }, *seconds);
            }
            let total: f64 = each.iter().map(|(_, seconds)| seconds).sum();
            prop_assert!(lines.each.len() <= MOST_LINES + 1);
            prop_assert!((lines.seconds_in(&[Activity::HostCode]) - total).abs() < 1e-6);
        }
    }
}
