//! A set of CPUs, in the kernel's list form: `0-3,8`.

use serde::{Deserialize, Serialize};

const MAX_CPUS: usize = 8192;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuSet(Vec<u64>);

impl CpuSet {
    pub fn parse(list: &str) -> Option<Self> {
        let mut set = Self::default();
        for range in list.trim().split(',').take(MAX_CPUS) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
            if first > last || last >= MAX_CPUS {
                return None;
            }
            set.0.resize(set.0.len().max(last / 64 + 1), 0);
            (first..=last).for_each(|cpu| set.0[cpu / 64] |= 1 << (cpu % 64));
        }
        Some(set)
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(a, b)| a & b != 0)
    }

    pub fn union(mut self, other: Self) -> Self {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(other.0).for_each(|(a, b)| *a |= b);
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_list_holds_each_cpu_once(ranges in prop::collection::vec((0_u32..300, 0_u32..70), 1..6)) {
            let list: Vec<_> = ranges.iter().map(|(first, more)| format!("{first}-{}", first + more)).collect();
            let cpus: std::collections::BTreeSet<_> = ranges.iter().flat_map(|(first, more)| *first..=first + more).collect();
            prop_assert_eq!(CpuSet::parse(&list.join(",")).unwrap().count() as usize, cpus.len());
            prop_assert_eq!(CpuSet::parse(&format!("{},0-99999999", list.join(","))), None);
        }
    }
}
