//! The table of settings. One row drives reading, drift, apply, undo and the setting's doc entry.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::reading::{Gap, Reading};

#[derive(Debug, PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub home: Home,
    pub domain: Domain,
    /// Another setting that the kernel changes when this one is written.
    pub disturbs: Option<&'static str>,
    pub why: &'static str,
    pub cost: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Home {
    /// A file in the huge page directory of sysfs.
    Thp(&'static str),
    /// The file in `/proc/sys` that the setting is named after.
    Sysctl,
    Governor,
    Swap,
    /// Read through NVML, and never written.
    Gpu,
}

#[derive(Debug, PartialEq)]
pub enum Domain {
    Words(&'static [&'static str]),
    /// From the first to the second.
    Number(u64, u64),
}

pub const THP_ENABLED: &str = "thp.enabled";
pub const THP_DEFRAG: &str = "thp.defrag";
pub const PERSISTENCE: &str = "gpu.persistence";
const MIN_FREE: &str = "vm.min_free_kbytes";
const INT_MAX: u64 = i32::MAX as u64;
const LONG_MAX: u64 = i64::MAX as u64;

const fn row(
    name: &'static str,
    home: Home,
    domain: Domain,
    why: &'static str,
    cost: &'static str,
) -> Setting {
    Setting { name, home, domain, disturbs: None, why, cost }
}

const fn sysctl(
    name: &'static str,
    min: u64,
    max: u64,
    why: &'static str,
    cost: &'static str,
) -> Setting {
    row(name, Home::Sysctl, Domain::Number(min, max), why, cost)
}

/// In the order of writing: huge pages before the `min_free_kbytes` that they disturb, a limit
/// before the mode that uses it, and the slow `swapoff` last.
#[rustfmt::skip]
pub static SETTINGS: &[Setting] = &[
    row(THP_DEFRAG, Home::Thp("defrag"), Domain::Words(&["always", "defer", "defer+madvise", "madvise", "never"]),
        "Unless it is defer or never, a page fault can stop to compact memory. NumPy asks for huge pages, so madvise does not protect data loaders.",
        "When memory is fragmented, a fault gets small pages and khugepaged joins them later."),
    row("thp.khugepaged_defrag", Home::Thp("khugepaged/defrag"), Domain::Number(0, 1),
        "At 1, khugepaged compacts memory whatever thp.defrag says.",
        "At 0, fewer small pages are joined into huge ones."),
    row(THP_ENABLED, Home::Thp("enabled"), Domain::Words(&["always", "madvise", "never"]),
        "Huge pages make memory faster, but how many a job gets varies from run to run. Each page size can override the main file.",
        "With never, filling a large fresh array can take several times as long.").disturbing(MIN_FREE),
    row("thp.shmem", Home::Thp("shmem_enabled"), Domain::Words(&["always", "within_size", "advise", "never", "deny", "force"]),
        "Huge pages for shared memory have a switch of their own.",
        "Huge pages waste memory on small segments; without them large segments fault more.").disturbing(MIN_FREE),
    sysctl("kernel.numa_balancing", 0, 3,
        "Balancing unmaps pages to see who touches them, so a job that is already placed takes faults for nothing.",
        "Memory stays where it was first touched, so bind each rank to its GPU's NUMA node."),
    sysctl("vm.zone_reclaim_mode", 0, 7,
        "Unless it is 0, a task stops to reclaim its own NUMA node while other nodes have free memory.",
        "At 0, some allocations land on a remote node."),
    sysctl("vm.swappiness", 0, 200,
        "The higher it is, the sooner a job's memory is swapped out to keep page cache. Even 0 does not forbid swapping.",
        "Under pressure, page cache is dropped sooner."),
    sysctl("vm.compaction_proactiveness", 0, 100,
        "How hard kcompactd works ahead of need. Moving pages can briefly block their users.",
        "Lower leaves fewer huge pages ready. Writing any value but 0 starts a run at once."),
    sysctl("vm.compact_unevictable_allowed", 0, 1,
        "At 1, compaction may move locked pages, and their owner then faults.",
        "At 0, locked pages leave memory fragmented."),
    sysctl("vm.extfrag_threshold", 0, 1000,
        "How fragmented a zone must be before the kernel compacts it instead of reclaiming.",
        "Higher means less compaction and more reclaim."),
    sysctl("vm.watermark_scale_factor", 1, 3000,
        "The lead that kswapd gets, in ten-thousandths of memory. Too little, and bursts of allocation stop to reclaim.",
        "That much more memory is kept free."),
    sysctl("vm.watermark_boost_factor", 0, INT_MAX,
        "After an allocation fragments memory, kswapd drops extra cache in a burst.",
        "At 0, memory fragments sooner."),
    sysctl(MIN_FREE, 0, INT_MAX,
        "The reserve that the watermarks start from. The kernel raises it for huge pages by itself, so use min.",
        "The reserve is lost to jobs; too large a one causes OOM kills."),
    sysctl("vm.dirty_background_ratio", 0, 100,
        "The share of memory that may be dirty before writeback starts.",
        "Lower means more, smaller writes. Zeroes the bytes form.").disturbing("vm.dirty_background_bytes"),
    sysctl("vm.dirty_background_bytes", 1, LONG_MAX,
        "The same limit in bytes, which suits nodes with much memory.",
        "Lower means more, smaller writes. Zeroes the ratio form.").disturbing("vm.dirty_background_ratio"),
    sysctl("vm.dirty_ratio", 0, 100,
        "The share of memory that may be dirty before writers, such as a checkpoint, are made to wait.",
        "Lower makes them wait sooner, for less long. Zeroes the bytes form.").disturbing("vm.dirty_bytes"),
    sysctl("vm.dirty_bytes", 8192, LONG_MAX,
        "The same limit in bytes.",
        "Lower makes writers wait sooner, for less long. Zeroes the ratio form.").disturbing("vm.dirty_ratio"),
    sysctl("vm.overcommit_ratio", 0, INT_MAX,
        "The share of memory that may be promised when vm.overcommit_memory is 2.",
        "Too low, and allocations fail while memory is free. Zeroes the kbytes form.").disturbing("vm.overcommit_kbytes"),
    sysctl("vm.overcommit_kbytes", 1, LONG_MAX,
        "The same limit in KiB.",
        "Too low, and allocations fail while memory is free. Zeroes the ratio form.").disturbing("vm.overcommit_ratio"),
    sysctl("vm.overcommit_memory", 0, 2,
        "At 2, forking loader workers from a large trainer can fail while memory is free.",
        "At 0 or 1, running out of memory ends in an OOM kill instead of an error."),
    sysctl("vm.max_map_count", 1024, INT_MAX,
        "A process that maps many files or shared tensors fails when it reaches this.",
        "A process can make the kernel keep more mappings."),
    row("cpu.governor", Home::Governor, Domain::Words(&["performance", "schedutil", "ondemand", "conservative", "powersave", "userspace"]),
        "A CPU that slowed down while waiting for the GPU launches the next kernels late.",
        "performance draws more power at idle."),
    row("swap", Home::Swap, Domain::Words(&["off"]),
        "A page that was swapped out stalls its job when it is next touched.",
        "Running out of memory ends in an OOM kill sooner."),
    row(PERSISTENCE, Home::Gpu, Domain::Words(&["on", "off"]),
        "When it is off, the driver shuts an unused GPU down, and the next job waits seconds for it to start.",
        "An idle GPU draws a little more power. Reported only, never written."),
];

impl Setting {
    const fn disturbing(mut self, other: &'static str) -> Self {
        self.disturbs = Some(other);
        self
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    pub fn disturbed(&self) -> Option<&'static Self> {
        Self::named(self.disturbs?)
    }

    /// The other form of the same limit. Writing either zeroes the other.
    pub fn partner(&self) -> Option<&'static Self> {
        self.disturbed().filter(|other| other.disturbs == Some(self.name))
    }

    /// Whether it reads 0 when its partner is in force, though 0 cannot be written.
    pub fn zero_means_unset(&self) -> bool {
        self.partner().is_some() && matches!(self.domain, Domain::Number(1.., _))
    }
}

impl Serialize for Setting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for &'static Setting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Setting::named(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("unknown setting"))
    }
}

/// One file of a setting, or one swap area.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Knob {
    /// Empty for the main file. Else a page size's directory, a CPU's, or a swap area's path.
    pub part: String,
    pub value: String,
    /// Off without anyone choosing so: a page size below the full huge page, or the form of a
    /// pair that the other has displaced.
    pub optional: bool,
    pub swap_priority: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub setting: &'static Setting,
    pub knobs: Reading<Vec<Knob>>,
}

/// Something on the node that sets a setting at boot or at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    SysctlFile(String),
    /// With its active profile.
    Tuned(String),
    /// With the option's name.
    CommandLine(String),
    Fstab,
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SysctlFile(path) => f.write_str(path),
            Self::Tuned(profile) => write!(f, "tuned's profile {profile}"),
            Self::CommandLine(option) => write!(f, "{option}= on the kernel command line"),
            Self::Fstab => f.write_str("/etc/fstab"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub owner: Owner,
    /// The setting and the value it is given. `None` when that could not be read.
    pub sets: Option<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub observed: Vec<Observed>,
    /// Strongest first.
    pub claims: Vec<Claim>,
}

impl Settings {
    /// The first setting that exists but could not be read.
    pub fn failure(&self) -> Option<&Gap> {
        let mut gaps = self.observed.iter().filter_map(|observed| observed.knobs.as_ref().err());
        gaps.find(|gap| matches!(gap, Gap::Failed(_)))
    }
}

/// One write that would end a drift.
#[derive(Clone, Debug, PartialEq)]
pub struct Correction {
    pub setting: &'static Setting,
    pub knob: Knob,
    pub to: String,
}

/// A setting beside what the policy wants of it.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingStatus {
    pub setting: &'static Setting,
    pub value: Reading<String>,
    pub wanted: Option<String>,
    /// The writes that would bring it into line.
    pub corrections: Vec<Correction>,
}

impl SettingStatus {
    pub fn is_drifted(&self) -> bool {
        !self.corrections.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SettingChange {
    pub setting: &'static Setting,
    pub from: String,
    pub to: String,
}
