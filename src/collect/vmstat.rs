//! Huge pages, compaction, reclaim, swap traffic and NUMA, from `/proc/vmstat`.

use super::counters::Counters;
use super::file::Polled;
use crate::config::Paths;
use crate::model::host::Vmstat;
use crate::model::reading::Reading;

pub fn collector(paths: &Paths) -> impl FnMut(&mut Vec<u8>) -> Reading<Vmstat> + use<> {
    let mut file = Polled::new(paths.procfs.join("vmstat"));
    let page_bytes = rustix::param::page_size() as u64;
    move |buffer| file.parse(buffer, |text| parse(text, page_bytes))
}

fn parse(text: &str, page_bytes: u64) -> Option<Vmstat> {
    let vmstat = Counters::parse(text)?;
    let bytes = |key| vmstat.get(key)?.checked_mul(page_bytes);
    let pinned = bytes("nr_foll_pin_acquired").zip(bytes("nr_foll_pin_released"));
    Some(Vmstat {
        thp_faults: vmstat.get("thp_fault_alloc"),
        thp_fallbacks: vmstat.get("thp_fault_fallback"),
        thp_collapses: vmstat.get("thp_collapse_alloc"),
        thp_collapse_failures: vmstat.get("thp_collapse_alloc_failed"),
        thp_splits: vmstat.get("thp_split_page"),
        thp_split_failures: vmstat.get("thp_split_page_failed"),
        compaction_stalls: vmstat.get("compact_stall"),
        compaction_successes: vmstat.get("compact_success"),
        compaction_failures: vmstat.get("compact_fail"),
        compaction_wakeups: vmstat.get("compact_daemon_wake"),
        compaction_migrate_scanned: vmstat.get("compact_migrate_scanned"),
        compaction_free_scanned: vmstat.get("compact_free_scanned"),
        kcompactd_migrate_scanned: vmstat.get("compact_daemon_migrate_scanned"),
        kcompactd_free_scanned: vmstat.get("compact_daemon_free_scanned"),
        migrations: vmstat.get("pgmigrate_success"),
        migration_failures: vmstat.get("pgmigrate_fail"),
        reclaim_stalls: vmstat.sum_of_prefix("allocstall"),
        direct_scanned: vmstat.get("pgscan_direct"),
        direct_reclaimed: vmstat.get("pgsteal_direct"),
        kswapd_scanned: vmstat.get("pgscan_kswapd"),
        kswapd_reclaimed: vmstat.get("pgsteal_kswapd"),
        // Before 5.9 only file pages were tracked, under the shorter name.
        file_refaults: vmstat.get("workingset_refault_file").or(vmstat.get("workingset_refault")),
        swap_in_bytes: bytes("pswpin"),
        swap_out_bytes: bytes("pswpout"),
        zswap_in_bytes: bytes("zswpin"),
        zswap_out_bytes: bytes("zswpout"),
        // In KiB, despite its name.
        read_bytes: vmstat.get("pgpgin").and_then(|kilobytes| kilobytes.checked_mul(1024)),
        major_faults: vmstat.get("pgmajfault"),
        oom_kills: vmstat.get("oom_kill"),
        numa_misses: vmstat.get("numa_miss"),
        numa_hint_faults: vmstat.get("numa_hint_faults"),
        numa_migrations: vmstat.get("numa_pages_migrated"),
        // The two counts are folded from per-CPU deltas, so releases can briefly lead.
        pinned_bytes: pinned.map(|(acquired, released)| acquired.saturating_sub(released)),
    })
    .filter(|found| *found != Vmstat::default())
}
