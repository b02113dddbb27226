//! What the GPU worker sends, and what the daemon keeps of each GPU.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::gpu_model::{self, Wiring};
use super::measure::{Call, Measure};
use super::reading::{Gap, Problem, Reading};
use super::recovery::Recovery;
use super::time::Monotonic;
use super::xid::PciAddress;

pub const MAX_GPUS: u32 = 128;
/// The most processes kept for one GPU, largest first.
pub const MAX_PROCESSES: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub version: Option<String>,
    pub cuda_version: Option<String>,
}

impl Driver {
    /// The first two numbers of the version, as in (580, 82).
    pub fn release(&self) -> Option<(u32, u32)> {
        super::training::release(self.version.as_deref()?)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub uuid: String,
    pub name: Option<String>,
    pub pci: Option<PciAddress>,
    pub minor: Option<u32>,
    /// Its memory is a NUMA node, whose pages the kernel keeps after a process has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_numa_node: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory: Option<u64>,
    /// False for a process that only draws, such as a desktop.
    pub compute: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigInstance {
    pub uuid: String,
    pub name: Option<String>,
    pub memory_used: Option<u64>,
    pub memory_total: Option<u64>,
}

/// The driver's utilization samples since the last poll.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Busy {
    pub mean: f64,
    /// Times that utilization fell from high to low.
    pub dips: u32,
}

/// One poll of one GPU. Slow calls are made rarely, so most polls hold only some readings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuPoll {
    pub index: u32,
    pub identity: Option<Identity>,
    /// Why the GPU cannot be reached at all.
    pub down: Option<String>,
    pub measures: Vec<(Measure, Reading<f64>)>,
    pub busy: Option<Busy>,
    pub compute: Option<Reading<Vec<GpuProcess>>>,
    pub graphics: Option<Reading<Vec<GpuProcess>>>,
    pub mig: Option<Vec<MigInstance>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    pub driver: Driver,
    pub gpus: Vec<GpuPoll>,
    pub xids: Vec<(PciAddress, u32)>,
    /// The driver counts other GPUs too, which this process may not open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// How many groups of calls were made, and the seconds they took.
    pub calls: BTreeMap<Call, (u64, f64)>,
}

/// Calls that the worker must not make. `None` stands for every GPU, or every call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skip {
    pub gpu: Option<u32>,
    pub call: Option<Call>,
}

impl Skip {
    pub const EVERYTHING: Self = Self { gpu: None, call: None };

    pub fn covers(self, gpu: Option<u32>, call: Call) -> bool {
        (self.gpu.is_none() || self.gpu == gpu) && self.call.is_none_or(|own| own == call)
    }
}

/// What the thread that polls the GPUs has to tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum GpuEvent {
    Polled {
        at: Monotonic,
        poll: Poll,
    },
    /// `None` when the PCI bus cannot be read.
    BusScanned(Option<Vec<BusDevice>>),
    /// These calls are not being made, for this reason.
    Withdrawn(Skip, Gap),
    /// It hung or crashed.
    WorkerLost,
    /// A hold has ended, and maintenance may have removed or replaced a GPU.
    ForgetLost,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Presence {
    #[default]
    Up,
    Down(String),
    /// The driver does not answer for it, which does not prove it dead.
    Silent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub index: u32,
    pub identity: Identity,
    pub presence: Presence,
    pub measures: BTreeMap<Measure, Reading<f64>>,
    pub processes: Reading<Vec<GpuProcess>>,
    pub mig: Vec<MigInstance>,
    pub memory_peak: Option<f64>,
    /// Seconds for which utilization was known, and the busy part of them.
    pub observed_seconds: f64,
    pub busy_seconds: f64,
    pub dips: u64,
    /// When the driver's counters for this GPU last started again, as they do at a reset.
    pub reset_at: Option<Monotonic>,
    pub links: LinkHistory,
}

/// What has been seen of a GPU's links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkHistory {
    pub most_nvlinks: f64,
    pub widest_pcie: f64,
    pub highest_generation: f64,
    /// The error counters that rose in the last `ERRORS_SECONDS`, and by how much.
    pub recent_errors: Vec<(Measure, f64)>,
}

impl LinkHistory {
    pub const ERRORS_SECONDS: f64 = 600.0;
}

impl Gpu {
    pub fn new(index: u32, identity: Identity) -> Self {
        Self {
            index,
            identity,
            presence: Presence::Up,
            measures: BTreeMap::new(),
            processes: Err(Gap::Stale),
            mig: Vec::new(),
            memory_peak: None,
            observed_seconds: 0.0,
            busy_seconds: 0.0,
            dips: 0,
            reset_at: None,
            links: LinkHistory::default(),
        }
    }

    pub fn get(&self, measure: Measure) -> Option<f64> {
        self.measures.get(&measure)?.as_ref().ok().copied()
    }

    pub fn wiring(&self) -> Wiring {
        gpu_model::wiring(self.identity.name.as_deref().unwrap_or_default())
    }

    pub fn recovery(&self) -> Option<Recovery> {
        Recovery::from_code(self.get(Measure::RecoveryAction)? as u32)
    }

    /// The readings for which the driver gives an error. Profiling metrics fail on healthy GPUs too.
    pub fn driver_errors(&self) -> impl Iterator<Item = Measure> {
        let failed =
            self.measures.iter().filter(|(_, it)| **it == Err(Gap::Known(Problem::DriverError)));
        failed.map(|(measure, _)| *measure).filter(|measure| measure.call() != Call::Activity)
    }

    pub fn is_split(&self) -> bool {
        self.get(Measure::MigEnabled) == Some(1.0)
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.compute_processes().any(|process| process.pid == pid)
    }

    pub fn compute_processes(&self) -> impl Iterator<Item = &GpuProcess> {
        self.processes.iter().flatten().filter(|process| process.compute)
    }
}

/// Each kind among some GPUs' names and power limits, as in "NVIDIA H100 80GB HBM3, 700 W".
pub fn hardware<'a>(gpus: impl Iterator<Item = (Option<&'a str>, Option<f64>)>) -> String {
    let kind = |(name, limit): (Option<&str>, Option<f64>)| {
        let limit = limit.map(|watts| format!(", {watts:.0} W"));
        format!("{}{}", name.unwrap_or("GPU"), limit.unwrap_or_default())
    };
    Vec::from_iter(BTreeSet::from_iter(gpus.map(kind))).join(" + ")
}

/// An NVIDIA display device on the PCI bus that is not passed to a virtual machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BusDevice {
    pub pci: PciAddress,
    pub driver: Option<String>,
    pub numa_node: Option<u32>,
    pub local_cpus: Option<String>,
    /// Its PCI device id.
    pub model: Option<String>,
    /// It is of the class that has display outputs. Data-centre GPUs are not.
    pub is_display: bool,
    /// The addresses of the bridges above it, and the most lanes that the nearest has.
    pub bridges: Vec<String>,
    pub slot_lanes: Option<u32>,
}

impl BusDevice {
    pub fn is_driven(&self) -> bool {
        self.driver.as_deref() == Some("nvidia")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    /// Present while NVML answers.
    pub driver: Option<Driver>,
    pub devices: Vec<Gpu>,
    /// As `Poll::is_partial`.
    pub is_partial: bool,
    pub bus: Option<Vec<BusDevice>>,
    pub calls: BTreeMap<Call, (u64, f64)>,
    pub worker_restarts: u64,
}

impl Gpus {
    pub fn at(&self, pci: PciAddress) -> Option<&Gpu> {
        self.devices.iter().find(|gpu| gpu.identity.pci == Some(pci))
    }

    /// The others of the same model.
    pub fn siblings<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Gpu> + Clone {
        let is_sibling =
            |other: &&Gpu| other.index != gpu.index && other.identity.name == gpu.identity.name;
        self.devices.iter().filter(is_sibling)
    }

    /// Those on the bus that NVML should list. One with no driver may be an old card for the console,
    /// so it counts only if it is like one that works.
    pub fn meant_for_work(&self) -> Option<Vec<&BusDevice>> {
        let bus = self.bus.as_ref()?;
        let works = |device: &BusDevice| device.is_driven() || self.at(device.pci).is_some();
        let models: Vec<_> = bus.iter().filter(|it| works(it)).flat_map(|it| &it.model).collect();
        let is_alike = |device: &BusDevice| match &device.model {
            Some(model) if !models.is_empty() => models.contains(&model),
            _ => !device.is_display,
        };
        Some(bus.iter().filter(|it| works(it) || (it.driver.is_none() && is_alike(it))).collect())
    }
}
