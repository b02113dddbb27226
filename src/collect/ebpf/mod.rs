//! Each compaction and direct-reclaim stall, from tracepoints.
//!
//! All that is read after loading is mapped memory, so no `bpf()` call follows the privilege drop.

mod mapped;

use aya::Ebpf;
use aya::maps::{Map, MapData, RingBuf};
use aya::programs::RawTracePoint;
use rustix::thread::CapabilitySet;

use self::mapped::MappedCounter;
use crate::config::Config;
use crate::model::cause::Cause;
use crate::model::reading::{Gap, Reading};
use crate::model::text::{clean, clean_to};
use crate::model::tick::{Trace, TracedStall};
use crate::model::time::Monotonic;

/// Ends are attached first, so that no start is left waiting for an end that was missed.
const PROGRAMS: [(&str, &str); 4] = [
    ("compact_end", "mm_compaction_end"),
    ("reclaim_end", "mm_vmscan_direct_reclaim_end"),
    ("compact_begin", "mm_compaction_begin"),
    ("reclaim_begin", "mm_vmscan_direct_reclaim_begin"),
];
/// More than the ring holds, so that draining ends even while it is being filled.
const STALLS_PER_TICK: usize = 16_384;

pub struct Tracer {
    /// The programs stay attached for as long as this lives.
    _programs: Ebpf,
    ring: RingBuf<MapData>,
    lost: MappedCounter,
}

impl Tracer {
    pub fn load(config: &Config) -> Reading<Self> {
        let held = rustix::thread::capabilities(None)
            .map_or(CapabilitySet::empty(), |sets| sets.effective);
        let allowed = held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
            || held.contains(CapabilitySet::SYS_ADMIN);
        let refusal = match () {
            () if !config.ebpf => "turned off by stalls.ebpf",
            () if !config.paths.procfs_is_real() => "it is not loaded for a fixture",
            () if !allowed => {
                "it needs CAP_BPF and CAP_PERFMON; stalls are timed from pressure totals instead"
            }
            // An old kernel or a locked-down one is no fault: the fallback measures the same time.
            () => return Self::attach().map_err(|error| {
                let causes = std::iter::successors(Some(&*error), |error| error.source())
                    .map(ToString::to_string);
                let cause = clean_to(&causes.last().unwrap_or_default(), 200);
                Gap::Unsupported(format!(
                    "it cannot be loaded ({cause}); stalls are timed from pressure totals instead"
                ))
            }),
        };
        Err(Gap::Unsupported(refusal.into()))
    }

    fn attach() -> Result<Self, Box<dyn std::error::Error>> {
        // Before 5.11, maps are charged to the limit on locked memory.
        let locked = rustix::process::getrlimit(rustix::process::Resource::Memlock);
        let _ = rustix::process::setrlimit(
            rustix::process::Resource::Memlock,
            rustix::process::Rlimit { current: locked.maximum, ..locked },
        );
        let mut programs = Ebpf::load(aya::include_bytes_aligned!("stalls.bpf.o"))?;
        let ring = RingBuf::try_from(programs.take_map("stalls").ok_or("the ring is missing")?)?;
        let Some(Map::Array(counter)) = programs.map("lost") else {
            return Err("the counter is missing".into());
        };
        let lost = MappedCounter::new(counter.fd())?;
        for (name, tracepoint) in PROGRAMS {
            let program: &mut RawTracePoint =
                programs.program_mut(name).ok_or("a program is missing")?.try_into()?;
            program.load()?;
            program.attach(tracepoint)?;
        }
        Ok(Self { _programs: programs, ring, lost })
    }

    /// The stalls that have ended since the last call. Their workloads are not yet named.
    pub fn drain(&mut self) -> Trace {
        let mut stalls = Vec::new();
        while stalls.len() < STALLS_PER_TICK
            && let Some(record) = self.ring.next()
        {
            stalls.extend(decode(&record));
        }
        Trace { stalls, lost: self.lost.get() }
    }
}

pub fn decode(record: &[u8]) -> Option<TracedStall> {
    let long = |at: usize| Some(u64::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let short = |at: usize| Some(u32::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let name = record.get(32..48)?.split(|byte| *byte == 0).next()?;
    Some(TracedStall {
        start: Monotonic(long(0)? as f64 / 1e9),
        seconds: long(8)? as f64 / 1e9,
        cgroup_id: long(16)?,
        pid: short(24)?,
        thread: long(48)? as u32,
        cause: if short(28)? == 0 { Cause::Compaction } else { Cause::Reclaim },
        process: clean(&String::from_utf8_lossy(name)).into(),
        workloads: Vec::new(),
    })
}
