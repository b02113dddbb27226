//! Polls one GPU, making each group of calls only as often as it is due.

use std::collections::BTreeMap;

use nvml_wrapper::enum_wrappers::device::{Clock, Sampling, TemperatureSensor};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};
use nvml_wrapper::{Device, EventSet, Nvml};

use super::caller::Caller;
use super::results::{Results, hertz};
use super::{health, links, raw};
use crate::collect::clock;
use crate::model::gpu::{Busy, Driver, GpuPoll, GpuProcess, Identity, MAX_PROCESSES, MigInstance};
use crate::model::gpu_model::is_joined_to_a_grace_cpu;
use crate::model::measure::{Call, Measure};
use crate::model::reading::Reading;
use crate::model::text::clean;
use crate::model::time::Monotonic;
use crate::model::xid::PciAddress;

const MAX_MIG_SLOTS: u32 = 32;
/// GPM needs its two samples more than 100 ms apart.
const GPM_MIN_SECONDS: f64 = 0.15;
/// A fall from above the first utilization to below the second is one dip.
const DIP: (f64, f64) = (0.7, 0.3);

pub struct OpenGpu<'nvml> {
    pub device: Device<'nvml>,
    pub identity: Identity,
    last_made: BTreeMap<Call, Monotonic>,
    registered: bool,
    last_sample_microseconds: Option<u64>,
    running_high: bool,
    gpm: Option<(Monotonic, GpmSample<'nvml>)>,
    gpm_supported: bool,
    mig_devices: Vec<Device<'nvml>>,
    energy: f64,
}

impl<'nvml> OpenGpu<'nvml> {
    pub fn open(nvml: &'nvml Nvml, index: u32) -> Result<Self, NvmlError> {
        let device = nvml.device_by_index(index)?;
        let name = device.name().ok().map(|name| clean(&name));
        let identity = Identity {
            uuid: match device.uuid() {
                Ok(uuid) => clean(&uuid),
                Err(error @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => return Err(error),
                Err(_) => String::new(),
            },
            is_numa_node: device.numa_node_id().is_ok_and(|node| node != u32::MAX)
                || name.as_deref().is_some_and(is_joined_to_a_grace_cpu),
            name,
            pci: device.pci_info().ok().and_then(|pci| PciAddress::parse(&pci.bus_id)),
            minor: device.minor_number().ok(),
        };
        Ok(Self {
            device,
            identity,
            last_made: BTreeMap::new(),
            registered: false,
            last_sample_microseconds: None,
            running_high: false,
            gpm: None,
            gpm_supported: false,
            mig_devices: Vec::new(),
            energy: 0.0,
        })
    }

    pub fn energy_fell(&mut self, poll: &GpuPoll) -> bool {
        let found = poll.measures.iter().find(|(measure, _)| *measure == Measure::Energy);
        let Some(&(_, Ok(joules))) = found else { return false };
        joules < std::mem::replace(&mut self.energy, joules)
    }

    /// Whether its handle now leads to a different GPU.
    pub fn is_another(&self) -> bool {
        self.device.uuid().is_ok_and(|uuid| clean(&uuid) != self.identity.uuid)
    }

    pub fn poll(
        &mut self,
        driver: &Driver,
        events: Option<&EventSet<'nvml>>,
        caller: &mut Caller<'_>,
        out: &mut GpuPoll,
    ) {
        let now = clock::monotonic();
        let mut results = Results::default();
        for call in Call::ALL.iter().copied() {
            // The slack keeps a call that is due every other poll from slipping to the third.
            let due =
                self.last_made.get(&call).is_none_or(|last| now - *last >= call.period() * 0.9);
            let wanted = match call {
                Call::Identity => false,
                Call::Events => !self.registered && events.is_some(),
                _ => due,
            };
            if wanted && results.down.is_none() {
                caller.run(Some(out.index), call, || {
                    self.make(call, driver, events, &mut results, out);
                    self.last_made.insert(call, now);
                });
            }
        }
        out.identity = Some(self.identity.clone());
        (out.measures, out.down) = (results.measures, results.down);
    }

    fn make(
        &mut self,
        call: Call,
        driver: &Driver,
        events: Option<&EventSet<'nvml>>,
        results: &mut Results,
        out: &mut GpuPoll,
    ) {
        let device = &self.device;
        match call {
            Call::Identity => {}
            Call::Memory => memory(device, results),
            Call::Utilization => out.busy = self.utilization(results),
            Call::Power => {
                results.scaled(Measure::Power, device.power_usage(), 1e3);
                results.scaled(Measure::PowerLimit, device.enforced_power_limit(), 1e3);
                let millijoules = device.total_energy_consumption().map(|energy| energy as f64);
                results.scaled(Measure::Energy, millijoules, 1e3);
            }
            Call::Temperature => {
                let older = || device.temperature(TemperatureSensor::Gpu).map(f64::from);
                results.put(Measure::Temperature, raw::if_missing(raw::temperature(device), older));
            }
            Call::Clocks => {
                results.put(Measure::SmClock, device.clock_info(Clock::SM).map(hertz));
                results.put(Measure::MemoryClock, device.clock_info(Clock::Memory).map(hertz));
            }
            Call::Activity => {
                if let Err(error) = self.activity(results) {
                    self.gpm = None;
                    results.fail(call.measures(), &error);
                }
            }
            Call::Video => {
                let encoder = device.encoder_utilization().map(|it| it.utilization);
                results.scaled(Measure::EncoderUtilization, encoder, 100.0);
                let decoder = device.decoder_utilization().map(|it| it.utilization);
                results.scaled(Measure::DecoderUtilization, decoder, 100.0);
            }
            Call::Pcie => links::pcie(device, results),
            Call::Health => health::health(device, driver, results),
            Call::Nvlink => links::nvlink(device, results),
            Call::Fabric => links::fabric(device, results),
            Call::Persistence => results.put(Measure::Persistence, device.is_in_persistent_mode()),
            Call::Mig => out.mig = Some(self.mig(results)),
            Call::Processes => out.compute = Some(self.processes(true, driver, results)),
            Call::Graphics => out.graphics = Some(self.processes(false, driver, results)),
            Call::Events => {
                // A GPU that refuses still has its Xids read from the kernel log.
                let _ = events.map(|events| raw::register_xids(device, events));
                self.registered = true;
            }
        }
    }

    fn utilization(&mut self, results: &mut Results) -> Option<Busy> {
        match self.device.utilization_rates() {
            Ok(rates) => {
                results.scaled(Measure::Utilization, Ok(rates.gpu), 100.0);
                results.scaled(Measure::MemoryUtilization, Ok(rates.memory), 100.0);
            }
            Err(error) => results.fail(Call::Utilization.measures(), &error),
        }
        let mut ratios = self.new_samples();
        if ratios.is_empty() {
            ratios.push(results.get(Measure::Utilization)?);
        }
        let mut dips = 0;
        for ratio in &ratios {
            dips += u32::from(self.running_high && *ratio < DIP.1);
            self.running_high = *ratio > DIP.0 || (self.running_high && *ratio >= DIP.1);
        }
        Some(Busy { mean: ratios.iter().sum::<f64>() / ratios.len() as f64, dips })
    }

    /// The driver's utilization samples since the last poll, oldest first.
    fn new_samples(&mut self) -> Vec<f64> {
        let since = self.last_sample_microseconds;
        let mut samples = self.device.samples(Sampling::GpuUtilization, since).unwrap_or_default();
        samples.retain(|sample| Some(sample.timestamp) > since);
        samples.sort_by_key(|sample| sample.timestamp);
        // The stamps are wall time: after the clock is set back, start again.
        let limit = (clock::now().wall.0 * 1e6) as u64 + 1_000_000;
        let newest = samples.last().map(|sample| sample.timestamp).or(since);
        self.last_sample_microseconds = newest.filter(|stamp| *stamp <= limit);
        let ratio = |value: SampleValue| match value {
            SampleValue::U32(percent) if percent <= 100 => Some(f64::from(percent) / 100.0),
            _ => None,
        };
        // The first answer is the whole ring, most of it from before this window.
        let fresh = samples.into_iter().filter(|_| since.is_some());
        fresh.filter_map(|sample| ratio(sample.value)).collect()
    }

    fn activity(&mut self, results: &mut Results) -> Result<(), NvmlError> {
        const MEBIBYTE: f64 = 1024.0 * 1024.0;
        const METRICS: [(Measure, GpmMetricId, f64); 6] = [
            (Measure::SmActivity, GpmMetricId::SmUtil, 100.0),
            (Measure::SmOccupancy, GpmMetricId::SmOccupancy, 100.0),
            (Measure::TensorActivity, GpmMetricId::AnyTensorUtil, 100.0),
            (Measure::DramActivity, GpmMetricId::DramBwUtil, 100.0),
            (Measure::PcieTransmit, GpmMetricId::PcieTxPerSec, 1.0 / MEBIBYTE),
            (Measure::PcieReceive, GpmMetricId::PcieRxPerSec, 1.0 / MEBIBYTE),
        ];
        self.gpm_supported = self.gpm_supported || self.device.gpm_support()?;
        if !self.gpm_supported {
            return Err(NvmlError::NotSupported);
        }
        let now = clock::monotonic();
        if self.gpm.as_ref().is_some_and(|(taken, _)| now - *taken < GPM_MIN_SECONDS) {
            return Ok(());
        }
        let sample = self.device.gpm_sample()?;
        if let Some((_, previous)) = &self.gpm {
            let ids = METRICS.map(|(_, id, _)| id);
            let values = gpm_metrics_get(self.device.nvml(), previous, &sample, &ids)?;
            for ((measure, _, per_unit), value) in METRICS.into_iter().zip(values) {
                results.scaled(measure, value.map(|metric| metric.value), per_unit);
            }
        }
        self.gpm = Some((now, sample));
        Ok(())
    }

    fn mig(&mut self, results: &mut Results) -> Vec<MigInstance> {
        results.put(Measure::MigEnabled, self.device.mig_mode().map(|mode| mode.current));
        let slots = match results.get(Measure::MigEnabled) {
            Some(1.0) => self.device.mig_device_count().unwrap_or(0).min(MAX_MIG_SLOTS),
            _ => 0,
        };
        // The count is of slots, and slots can be empty.
        self.mig_devices =
            (0..slots).filter_map(|slot| self.device.mig_device_by_index(slot).ok()).collect();
        let instance = |device: &Device<'_>| {
            let mut own = Results::default();
            memory(device, &mut own);
            Some(MigInstance {
                uuid: clean(&device.uuid().ok()?),
                name: device.name().ok().map(|name| clean(&name)),
                memory_used: own.get(Measure::MemoryUsed).map(|bytes| bytes as u64),
                memory_total: own.get(Measure::MemoryTotal).map(|bytes| bytes as u64),
            })
        };
        self.mig_devices.iter().filter_map(instance).collect()
    }

    fn processes(
        &self,
        compute: bool,
        driver: &Driver,
        results: &mut Results,
    ) -> Reading<Vec<GpuProcess>> {
        // The 535 series changed the size of `_v3` entries, then dropped and restored the symbol.
        let avoid_v3 = driver.release().is_some_and(|(major, _)| major == 535);
        let list = |device| raw::processes(device, compute, avoid_v3);
        let entries = match list(&self.device) {
            // Under MIG the whole GPU's list needs privilege, and each instance's does not.
            Err(_) if !self.mig_devices.is_empty() => self
                .mig_devices
                .iter()
                .map(list)
                .collect::<Result<Vec<_>, _>>()
                .map(|all| all.concat()),
            result => result,
        };
        let mut memory_of = BTreeMap::<u32, Option<u64>>::new();
        for (pid, bytes) in entries.map_err(|error| results.gap(&error))? {
            let bytes = Measure::MemoryUsed.check(bytes as f64).is_ok().then_some(bytes);
            let sum = memory_of.entry(pid).or_default();
            *sum = sum.zip(bytes).map(|(a, b)| a + b).or(*sum).or(bytes);
        }
        let mut processes: Vec<_> = memory_of
            .into_iter()
            .map(|(pid, memory)| GpuProcess { pid, memory, compute })
            .collect();
        processes.sort_by_key(|process| std::cmp::Reverse(process.memory));
        processes.truncate(MAX_PROCESSES);
        Ok(processes)
    }
}

fn memory(device: &Device<'_>, results: &mut Results) {
    let current = device.memory_info().map(|m| ([m.total, m.used, m.free], Some(m.reserved)));
    match raw::if_missing(current, || raw::memory_v1(device).map(|sizes| (sizes, None))) {
        Ok(([total, used, free], reserved)) => {
            // A part larger than the whole fails the range check.
            let part = |bytes: u64| if bytes <= total { bytes as f64 } else { f64::NAN };
            results.put(Measure::MemoryTotal, Ok(total as f64));
            results.put(Measure::MemoryUsed, Ok(part(used)));
            results.put(Measure::MemoryFree, Ok(part(free)));
            results.put(Measure::MemoryReserved, reserved.map(part).ok_or(NvmlError::NotSupported));
        }
        Err(error) => results.fail(Call::Memory.measures(), &error),
    }
}
