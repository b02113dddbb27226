//! A run's progress in a few blocks of equal length, which show its rate and how steady that is.

use serde::{Deserialize, Serialize};

/// Few and long, so that one block tells little about the next.
const MOST_BLOCKS: usize = 16;
const LEAST_BLOCKS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Blocks {
    /// How often neighbours have been joined. A block is full at two to this power of seconds.
    doublings: i32,
    /// An amount, and the seconds that it took.
    each: Vec<(f64, f64)>,
}

impl Blocks {
    pub fn add(&mut self, amount: f64, seconds: f64) {
        if self.each.last().is_none_or(|last| last.1 >= 2_f64.powi(self.doublings) * 0.95) {
            if self.each.len() >= MOST_BLOCKS {
                let join = |pair: &[(f64, f64)]| sum(pair.iter());
                self.each = self.each.chunks(2).map(join).collect();
                self.doublings += 1;
            }
            self.each.push((0.0, 0.0));
        }
        if let Some(last) = self.each.last_mut() {
            *last = (last.0 + amount, last.1 + seconds);
        }
    }

    /// Amount and seconds.
    pub fn total(&self) -> (f64, f64) {
        sum(self.each.iter())
    }

    /// The amount in a second.
    pub fn rate(&self) -> Option<f64> {
        let (amount, seconds) = self.total();
        (seconds > 0.0).then(|| amount / seconds)
    }

    /// Half the width of the rate's 95% confidence interval. `None` for a run too short to tell.
    pub fn margin(&self) -> Option<f64> {
        let (rate, blocks) = (self.rate()?, self.each.len());
        let freedom = (blocks >= LEAST_BLOCKS).then_some(blocks as f64 - 1.0)?;
        let squares: f64 = self.each.iter().map(|it| (it.0 - rate * it.1).powi(2)).sum();
        // Within 1% of Student's t from three degrees of freedom on.
        let t = 1.96 + 2.4 / freedom + 3.6 / freedom.powi(2);
        Some(t * (squares * blocks as f64 / freedom).sqrt() / self.total().1)
    }

    /// To the millisecond, which is shorter to store.
    pub fn round(&mut self) {
        let round = |figure: f64| (figure * 1e3).round() / 1e3;
        self.each.iter_mut().for_each(|it| *it = (round(it.0), round(it.1)));
    }
}

fn sum<'a>(blocks: impl Iterator<Item = &'a (f64, f64)>) -> (f64, f64) {
    blocks.fold((0.0, 0.0), |all, block| (all.0 + block.0, all.1 + block.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(amounts: impl IntoIterator<Item = f64>) -> Blocks {
        let mut blocks = Blocks::default();
        amounts.into_iter().for_each(|amount| blocks.add(amount, 1.0));
        blocks
    }

    #[test]
    fn a_long_run_keeps_few_blocks_and_all_its_work() {
        let blocks = of((0..100_000).map(|_| 2.0));
        assert!((8..=MOST_BLOCKS).contains(&blocks.each.len()));
        assert_eq!((blocks.total(), blocks.margin()), ((200_000.0, 100_000.0), Some(0.0)));
    }

    #[test]
    fn the_margin_is_that_of_a_t_test() {
        // A mean of 10 with a standard error of 0.707, and t is 2.776.
        let margin = of([8.0, 9.0, 10.0, 11.0, 12.0]).margin().unwrap();
        assert!((margin - 1.963).abs() < 0.02, "{margin}");
        assert_eq!(of([8.0, 9.0, 10.0]).margin(), None);
    }
}
