//! The host's memory, huge pages, swap and latency. A kernel counter keeps the kernel's value.

use crate::model::host::{
    CpuTime, Fragmentation, Memory, Pressures, Shm, Thp, Vmstat, Wakeups, host_sources,
};
use crate::model::look::NfsMount;
use crate::model::report::Report;
use crate::render::metric::{Metric, Scope, at_most_one, counter, gauge, histogram};

macro_rules! scopes {
    ($($id:ident = $name:literal, $field:ident: $reading:ident from $collector:ident, $shows:literal;)*) => {
        at_most_one! { $(crate::model::host::$reading: |snapshot| snapshot.tick.host.$field;)* }
    };
}

host_sources!(scopes);
at_most_one! { Wakeups: |snapshot| snapshot.wakeups; }

/// Two counters of `/proc/vmstat` under one name, told apart by one label.
macro_rules! pair {
    ($first:literal: $a:ident, $second:literal: $b:ident) => {
        |vmstat: &Vmstat, out| {
            out.add(&[$first], vmstat.$a);
            out.add(&[$second], vmstat.$b);
        }
    };
}

#[rustfmt::skip]
pub fn memory() -> Vec<Metric> {
    vec![
        gauge("memory_total_bytes", "Usable memory.")
            .of(|memory: &Memory| memory.total),
        gauge("memory_free_bytes", "Memory that holds nothing, not even cache.")
            .of(|memory: &Memory| memory.free),
        gauge("memory_available_bytes", "The kernel's estimate of what can be allocated without swapping.")
            .of(|memory: &Memory| memory.available),
        gauge("memory_cached_bytes", "Page cache, shared memory included.")
            .of(|memory: &Memory| memory.cached),
        gauge("memory_shared_bytes", "Shared memory and tmpfs, which cannot be dropped like other cache.")
            .of(|memory: &Memory| memory.shared),
        gauge("memory_locked_bytes", "Memory locked with mlock.")
            .of(|memory: &Memory| memory.locked),
        gauge("memory_pinned_bytes", "An estimate of memory pinned for DMA: page pins taken, less those released.")
            .of(|vmstat: &Vmstat| vmstat.pinned_bytes),
        gauge("memory_fragmentation_ratio", "The share of a NUMA node's free memory that cannot serve a huge page.")
            .by(&["numa_node"], |nodes: &Vec<Fragmentation>, out| for node in nodes {
                out.add(&[&node.numa_node.to_string()], node.ratio);
            }),
        gauge("shm_size_bytes", "The size of the node's /dev/shm.")
            .of(|shm: &Shm| shm.size),
        gauge("shm_used_bytes", "The used part of the node's /dev/shm.")
            .of(|shm: &Shm| shm.used),
        counter("oom_kills_total", "Processes killed for lack of memory, in any cgroup.")
            .of(|vmstat: &Vmstat| vmstat.oom_kills),
        counter("numa_misses_total", "Allocations served from a NUMA node other than the preferred one.")
            .of(|vmstat: &Vmstat| vmstat.numa_misses),
        counter("numa_balancing_faults_total", "Page faults that automatic NUMA balancing provoked.")
            .of(|vmstat: &Vmstat| vmstat.numa_hint_faults),
        counter("numa_balancing_migrated_pages_total", "Pages that automatic NUMA balancing moved.")
            .of(|vmstat: &Vmstat| vmstat.numa_migrations),
    ]
}

#[rustfmt::skip]
pub fn huge_pages() -> Vec<Metric> {
    vec![
        gauge("thp_info", "Always 1. The labels are the active modes.")
            .by(&["enabled", "defrag", "shmem"], |thp: &Thp, out| {
                let [defrag, shmem] = [&thp.defrag, &thp.shmem].map(|mode| mode.as_deref().unwrap_or(""));
                out.add(&[&thp.enabled, defrag, shmem], 1);
            }),
        gauge("thp_size_info", "Always 1. The mode of one page size, which overrides the main one unless it is inherit.")
            .by(&["size_bytes", "enabled"], |thp: &Thp, out| for (bytes, mode) in &thp.sizes {
                out.add(&[&bytes.to_string(), mode], 1);
            }),
        gauge("thp_page_size_bytes", "The size of a full huge page.")
            .of(|thp: &Thp| thp.page_bytes),
        gauge("thp_used_bytes", "Memory in transparent huge pages: anonymous, shared or file.")
            .by(&["kind"], |memory: &Memory, out| {
                out.add(&["anonymous"], memory.huge_anonymous);
                out.add(&["shared"], memory.huge_shared);
                out.add(&["file"], memory.huge_file);
            }),
        counter("thp_faults_total", "Page faults that wanted a huge page, by what they got: huge or fallback.")
            .by(&["result"], pair!("huge": thp_faults, "fallback": thp_fallbacks)),
        counter("thp_collapses_total", "Tries to allocate a huge page to collapse small pages into: success or failure.")
            .by(&["result"], pair!("success": thp_collapses, "failure": thp_collapse_failures)),
        counter("thp_splits_total", "Tries to split a huge page: success or failure.")
            .by(&["result"], pair!("success": thp_splits, "failure": thp_split_failures)),
        counter("khugepaged_scans_total", "Full passes that khugepaged has made over memory.")
            .of(|thp: &Thp| thp.khugepaged_scans),
        counter("khugepaged_collapses_total", "Huge pages that khugepaged has made.")
            .of(|thp: &Thp| thp.khugepaged_collapses),
    ]
}

#[rustfmt::skip]
pub fn compaction() -> Vec<Metric> {
    vec![
        counter("compaction_stalls_total", "Times a task stopped to compact memory before it could allocate.")
            .of(|vmstat: &Vmstat| vmstat.compaction_stalls),
        counter("compaction_successes_total", "Compaction stalls that ended with the page wanted.")
            .of(|vmstat: &Vmstat| vmstat.compaction_successes),
        counter("compaction_failures_total", "Compaction stalls that ended without it.")
            .of(|vmstat: &Vmstat| vmstat.compaction_failures),
        counter("compaction_scanned_pages_total", "Pages scanned by all compaction, by scanner: migrate or free.")
            .by(&["scanner"], pair!("migrate": compaction_migrate_scanned, "free": compaction_free_scanned)),
        counter("compaction_background_wakeups_total", "Times kcompactd was woken. No task waits for it.")
            .of(|vmstat: &Vmstat| vmstat.compaction_wakeups),
        counter("compaction_background_scanned_pages_total", "The part of the scanning that kcompactd did.")
            .by(&["scanner"], pair!("migrate": kcompactd_migrate_scanned, "free": kcompactd_free_scanned)),
        counter("migrated_pages_total", "Pages moved for compaction or NUMA placement: success or failure.")
            .by(&["result"], pair!("success": migrations, "failure": migration_failures)),
        counter("reclaim_stalls_total", "Times a task stopped to free memory before it could allocate.")
            .of(|vmstat: &Vmstat| vmstat.reclaim_stalls),
        counter("reclaim_scanned_pages_total", "Pages scanned by reclaim: direct (a task waits) or background.")
            .by(&["mode"], pair!("direct": direct_scanned, "background": kswapd_scanned)),
        counter("reclaim_freed_pages_total", "Pages freed by reclaim: direct or background.")
            .by(&["mode"], pair!("direct": direct_reclaimed, "background": kswapd_reclaimed)),
        counter("cache_refaults_total", "File pages that were read again after reclaim had dropped them.")
            .of(|vmstat: &Vmstat| vmstat.file_refaults),
    ]
}

#[rustfmt::skip]
pub fn swap() -> Vec<Metric> {
    vec![
        gauge("swap_total_bytes", "The size of all swap areas.")
            .of(|memory: &Memory| memory.swap_total),
        gauge("swap_used_bytes", "Swap in use. Old, cold pages cost nothing: watch the traffic.")
            .of(|memory: &Memory| memory.swap_used),
        counter("swap_in_bytes_total", "Bytes read back from swap.")
            .of(|vmstat: &Vmstat| vmstat.swap_in_bytes),
        counter("swap_out_bytes_total", "Bytes written to swap.")
            .of(|vmstat: &Vmstat| vmstat.swap_out_bytes),
        gauge("zswap_pool_bytes", "Memory that zswap's compressed pool takes.")
            .of(|memory: &Memory| memory.zswap_pool),
        gauge("zswap_stored_bytes", "The uncompressed size of what zswap holds.")
            .of(|memory: &Memory| memory.zswap_stored),
        counter("zswap_in_bytes_total", "Bytes read back from zswap.")
            .of(|vmstat: &Vmstat| vmstat.zswap_in_bytes),
        counter("zswap_out_bytes_total", "Bytes compressed into zswap.")
            .of(|vmstat: &Vmstat| vmstat.zswap_out_bytes),
        counter("major_faults_total", "Page faults that had to read from a disk or from swap.")
            .of(|vmstat: &Vmstat| vmstat.major_faults),
    ]
}

#[rustfmt::skip]
pub fn latency() -> Vec<Metric> {
    vec![
        counter("pressure_seconds_total", "Time in which some, or all (full), tasks waited for cpu, memory or io. Kernel threads count too.")
            .by(&["resource", "scope"], |pressures: &Pressures, out| {
                for (resource, scope, seconds) in pressures.totals() {
                    out.add(&[resource, scope], seconds);
                }
            }),
        counter("cpu_steal_seconds_total", "CPU time that the hypervisor gave to others, summed over CPUs.")
            .of(|cpu: &CpuTime| cpu.steal_seconds),
        histogram("wakeup_delay_seconds", "How late a sleeping thread woke.")
            .by(&[], |wakeups: &Wakeups, out| out.add_histogram(&[], &wakeups.delays)),
        counter("wakeup_spikes_total", "Wake-ups later than latency.spike_threshold.")
            .of(|wakeups: &Wakeups| wakeups.spikes),
        gauge("wakeup_delay_max_seconds", "The latest wake-up of the last minute.")
            .of(|wakeups: &Wakeups| wakeups.worst_last_minute),
    ]
}

impl Scope for NfsMount {
    const LABELS: &'static [&'static str] = &["mount"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        report.snapshot.nfs.iter().for_each(|mount| visit(&[&mount.path], mount));
    }
}

#[rustfmt::skip]
pub fn nfs() -> Vec<Metric> {
    vec![
        counter("nfs_requests_total", "Requests of every kind that an NFS mount has finished. Each export counts once, and only the 32 most used have series.")
            .of(|mount: &NfsMount| mount.requests),
        counter("nfs_round_trip_seconds_total", "Their time from being sent to being answered. An outage freezes it, as a request counts when it ends.")
            .of(|mount: &NfsMount| mount.round_trip_seconds),
        counter("nfs_queue_seconds_total", "Their time on this node before they were sent.")
            .of(|mount: &NfsMount| mount.queue_seconds),
        counter("nfs_timeouts_total", "Major timeouts, each of which the kernel logs as a server that is not responding.")
            .of(|mount: &NfsMount| mount.timeouts),
    ]
}
