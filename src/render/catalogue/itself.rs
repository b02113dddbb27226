//! The daemon's own health and cost.

use crate::model::VERSION;
use crate::model::host::OwnUsage;
use crate::model::reading::State;
use crate::model::report::Report;
use crate::model::source::Source;
use crate::render::metric::{Metric, Scope, at_most_one, counter, gauge};

at_most_one! { OwnUsage: |snapshot| snapshot.own; }

impl Scope for Source {
    const LABELS: &'static [&'static str] = &["source"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        report.snapshot.sources.iter().for_each(|source| visit(&[source.id.name()], source));
    }
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    vec![
        gauge("build_info", "Always 1. The label is the version of steadyd.")
            .by(&["version"], |_: &Report, out| out.add(&[VERSION], 1)),
        gauge("source_state", "1 for the state that a source is in: ok, unsupported, failed, stale or held.")
            .by(&["state"], |source: &Source, out| for state in State::ALL {
                out.add(&[state.name()], *state == source.state);
            }),
        gauge("source_age_seconds", "Time since a source last answered. Absent for an unsupported source.")
            .of(|source: &Source| (source.state != State::Unsupported).then_some(source.age_seconds)),
        gauge("source_problem_info", "Always 1, for a source that is not ok. The label says why.")
            .by(&["reason"], |source: &Source, out| if let Some(reason) = &source.reason {
                out.add(&[reason], 1);
            }),
        counter("log_lines_dropped_total", "Log lines dropped by the rate limit, or because nothing read the log.")
            .of(|own: &OwnUsage| own.log_lines_dropped),
        gauge("history_size_bytes", "Size of the history on disk. Absent while there is none.")
            .of(|own: &OwnUsage| own.history_bytes),
        gauge("unclean_reboot_timestamp_seconds", "When the node booted, if it had gone down without a shutdown while steadyd ran. Otherwise absent.")
            .of(|own: &OwnUsage| own.unclean_reboot),
        counter("process_cpu_seconds_total", "CPU time used by the listening process, without its workers.")
            .of(|own: &OwnUsage| own.cpu_seconds),
        gauge("process_resident_memory_bytes", "Resident memory of the listening process.")
            .of(|own: &OwnUsage| own.resident_bytes),
        gauge("process_virtual_memory_bytes", "Virtual memory of the listening process.")
            .of(|own: &OwnUsage| own.virtual_bytes),
        gauge("process_threads", "Threads of the listening process.")
            .of(|own: &OwnUsage| own.threads),
        gauge("process_open_fds", "Open file descriptors.")
            .of(|own: &OwnUsage| own.open_fds),
        gauge("process_max_fds", "The limit on open file descriptors.")
            .of(|own: &OwnUsage| own.max_fds),
        gauge("process_start_time_seconds", "When the daemon started, in Unix time.")
            .of(|own: &OwnUsage| own.started_at),
    ]
}
