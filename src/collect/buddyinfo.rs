//! Fragmentation of each NUMA node's free memory, from `/proc/buddyinfo`.

use std::collections::BTreeMap;

use super::file::Polled;
use super::thp;
use crate::config::Paths;
use crate::model::host::{Fragmentation, NumaNodes};
use crate::model::reading::Reading;

const MAX_NODES: u32 = 1024;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<NumaNodes> + use<> {
    let mut file = Polled::new(paths.procfs.join("buddyinfo"));
    let page_bytes = rustix::param::page_size() as u64;
    // Without THP, a huge page is what one page of 8-byte table entries would map.
    let pages_in_huge =
        thp::page_bytes(&paths.sysfs).map_or(page_bytes / 8, |huge| huge / page_bytes);
    let huge_order = pages_in_huge.max(1).ilog2();
    move |buffer| file.parse(buffer, |text| parse(text, huge_order))
}

/// `huge_order` is the order of a huge page: 9 with 4 KiB pages, 13 with 64 KiB pages.
fn parse(text: &str, huge_order: u32) -> Option<Vec<Fragmentation>> {
    let mut nodes = BTreeMap::<u32, (f64, f64)>::new();
    for (node, small, all) in text.lines().filter_map(|line| zone(line, huge_order)) {
        let sums = nodes.entry(node).or_default();
        *sums = (sums.0 + small, sums.1 + all);
    }
    let with_free_memory = nodes.iter().filter(|(_, (_, all))| *all > 0.0);
    let ratios = with_free_memory
        .map(|(node, (small, all))| Fragmentation { numa_node: *node, ratio: small / all });
    (!nodes.is_empty()).then(|| ratios.collect())
}

/// The node, its free pages in blocks below `huge_order`, and all its free pages.
fn zone(line: &str, huge_order: u32) -> Option<(u32, f64, f64)> {
    let (node, rest) = line.strip_prefix("Node ")?.split_once(',')?;
    let (mut small, mut all) = (0.0, 0.0);
    for (order, blocks) in (0..32).zip(rest.split_ascii_whitespace().skip(2)) {
        let pages = blocks.parse::<u64>().ok()? as f64 * f64::from(1_u32 << order);
        all += pages;
        if order < huge_order {
            small += pages;
        }
    }
    Some((node.parse().ok().filter(|node| *node < MAX_NODES)?, small, all))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn zones_are_summed_and_a_full_node_has_no_ratio() {
        let text = "Node 0, zone DMA 4 0 0\nNode 0, zone Normal 0 2 2\nNode 1, zone Normal 0 0 0\n";
        assert_eq!(parse(text, 2), Some(vec![Fragmentation { numa_node: 0, ratio: 0.5 }]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_ratio_is_a_share(text in "(Node [0-2], zone N( [0-9x]{1,21}){0,40}\n){0,4}") {
            for node in parse(&text, 9).unwrap_or_default() {
                prop_assert!((0.0..=1.0).contains(&node.ratio));
            }
        }
    }
}
