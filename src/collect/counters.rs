//! Flat `key value` files, such as `vmstat`, `meminfo` and a cgroup's `memory.stat`.

pub struct Counters<'a>(Vec<(&'a str, u64)>);

impl<'a> Counters<'a> {
    /// An odd line costs that line only. `None` when no line is usable.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut entries = Vec::with_capacity((text.len() / 16).min(256));
        entries.extend(text.lines().filter_map(|line| {
            let mut words = line.split_ascii_whitespace();
            let key = words.next()?.trim_end_matches(':');
            let value: u64 = words.next()?.parse().ok()?;
            match words.next() {
                None => Some((key, value)),
                Some("kB") => Some((key, value.checked_mul(1024)?)),
                Some(_) => None,
            }
        }));
        (!entries.is_empty()).then_some(Self(entries))
    }

    /// A kernel built without a feature omits its keys: that is `None`, never 0.
    pub fn get(&self, key: &str) -> Option<u64> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }

    pub fn sum_of_prefix(&self, prefix: &str) -> Option<u64> {
        let matching = self.0.iter().filter(|(name, _)| name.starts_with(prefix));
        matching.map(|(_, value)| *value).reduce(u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn kilobytes_become_bytes_and_zones_are_summed() {
        let counters = Counters::parse("MemFree:  2 kB\r\nstall_a 1\nstall_b 2\nodd -1\n").unwrap();
        assert_eq!(counters.get("MemFree"), Some(2048));
        assert_eq!(counters.sum_of_prefix("stall_"), Some(3));
        assert_eq!((counters.get("odd"), counters.sum_of_prefix("none")), (None, None));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_odd_line_costs_that_line_only(junk in "\\PC*", before: u64, after: u64) {
            let text = format!("before {before}\n{junk}\nafter {after}\n");
            let counters = Counters::parse(&text).unwrap();
            prop_assert_eq!(counters.get("before"), Some(before));
            prop_assert_eq!(counters.get("after"), Some(after));
        }
    }
}
