//! Traffic through the kernel's network stack, from `/proc/net/dev`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::file::read;
use crate::model::rdma::SocketBytes;

/// A collective sends about as much as it receives. Storage traffic goes mostly one way.
const LOPSIDED: u64 = 3;

/// By interface: bytes received and sent.
type Counters = BTreeMap<String, [u64; 2]>;

pub struct SocketTraffic {
    file: PathBuf,
    last: Counters,
    total: SocketBytes,
}

impl SocketTraffic {
    pub fn new(procfs: &Path) -> Self {
        // In a container with the host's pids, the first process is in the host's network.
        let of_host = Some(procfs.join("1/net/dev")).filter(|file| file.exists());
        let file = of_host.unwrap_or_else(|| procfs.join("net/dev"));
        Self { file, last: Counters::new(), total: SocketBytes::default() }
    }

    pub fn read(&mut self) -> Option<SocketBytes> {
        Some(self.absorb(parse(&read(&self.file).ok()?)))
    }

    fn absorb(&mut self, counters: Counters) -> SocketBytes {
        let rise = |(name, now): (&String, &[u64; 2])| {
            let before = self.last.get(name).filter(|_| name != "lo")?;
            Some((name.starts_with("ib"), [0, 1].map(|way| now[way].saturating_sub(before[way]))))
        };
        let rises = counters.iter().filter_map(rise);
        // Bonds, bridges and pods' interfaces all count the same bytes again.
        let ways =
            rises.clone().map(|(_, [received, sent])| (received.min(sent), received.max(sent)));
        let exchanged =
            ways.filter(|(less, more)| *less >= more / LOPSIDED).map(|(less, _)| less).max();
        let sent = rises.filter(|(is_infiniband, _)| *is_infiniband).map(|(_, [_, sent])| sent);
        self.total = SocketBytes {
            exchanged: self.total.exchanged.saturating_add(exchanged.unwrap_or(0)),
            over_infiniband: sent.fold(self.total.over_infiniband, u64::saturating_add),
        };
        self.last = counters;
        self.total
    }
}

fn parse(text: &str) -> Counters {
    let interface = |line: &str| {
        let (name, figures) = line.rsplit_once(':')?;
        let figure = |at| figures.split_ascii_whitespace().nth(at)?.parse().ok();
        Some((name.trim().to_owned(), [figure(0)?, figure(8)?]))
    };
    text.lines().filter_map(interface).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn table(rows: &[(&str, u64, u64)]) -> Counters {
        let row = |(name, received, sent): &(&str, u64, u64)| {
            format!("{name:>6}:{received} 9 0 0 0 0 0 0 {sent} 9 0 0 0 0 0 0\n")
        };
        parse(&format!(
            "Inter-| Receive\n face |bytes\n{}",
            String::from_iter(rows.iter().map(row))
        ))
    }

    #[test]
    fn only_what_goes_both_ways_between_nodes_is_an_exchange() {
        for (case, rows, expected) in [
            ("a collective", &[("eth0", 900, 800)][..], (800, 0)),
            ("reading a data set", &[("eth0", 900, 7)], (0, 0)),
            ("saving to NFS", &[("eth0", 9, 900)], (0, 0)),
            ("within the node", &[("lo", 900, 900)], (0, 0)),
            ("a bond and its member", &[("bond0", 900, 900), ("eth0", 900, 900)], (900, 0)),
            ("IP over InfiniBand", &[("ib0", 900, 950)], (900, 950)),
        ] {
            let mut traffic = SocketTraffic::new(Path::new("/absent"));
            traffic.absorb(table(&Vec::from_iter(rows.iter().map(|row| (row.0, 0, 0)))));
            let SocketBytes { exchanged, over_infiniband } = traffic.absorb(table(rows));
            assert_eq!((exchanged, over_infiniband), expected, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_counters_are_read_back(name in "[a-z][a-z0-9:.]{0,14}", received: u64, sent: u64) {
            let expected = Counters::from([(name.clone(), [received, sent])]);
            prop_assert_eq!(table(&[(&name, received, sent)]), expected);
        }
    }
}
