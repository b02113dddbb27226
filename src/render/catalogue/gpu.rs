//! The GPUs.

use crate::model::cause::Cause;
use crate::model::gpu::{Gpu, Presence};
use crate::model::measure::{Measure, NVLINK_ERRORS, THROTTLE_REASONS};
use crate::model::report::{GpuTime, Report};
use crate::model::xid::XidCount;
use crate::render::metric::{Metric, Scope, Series, counter, gauge};

impl Scope for Gpu {
    const LABELS: &'static [&'static str] = &["gpu", "uuid"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        for gpu in &report.snapshot.gpus.devices {
            visit(&[&gpu.index.to_string(), &gpu.identity.uuid], gpu);
        }
    }
}

impl Scope for XidCount {
    const LABELS: &'static [&'static str] = &["gpu", "uuid", "xid", "class"];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        for count in &report.snapshot.xids {
            // The kernel log can name a GPU that NVML cannot.
            let (index, uuid) = match report.snapshot.gpus.at(count.pci) {
                Some(gpu) => (gpu.index.to_string(), gpu.identity.uuid.clone()),
                None => ("unknown".into(), count.pci.to_string()),
            };
            visit(&[&index, &uuid, &count.xid.to_string(), count.class.name()], count);
        }
    }
}

fn reads(measure: Measure) -> impl Fn(&Gpu) -> Option<f64> {
    move |gpu| gpu.get(measure)
}

fn each(rows: &'static [(&'static str, Measure)]) -> impl Fn(&Gpu, &mut Series<'_>) {
    move |gpu, out| rows.iter().for_each(|(label, measure)| out.add(&[label], gpu.get(*measure)))
}

fn text(value: Option<&impl ToString>) -> String {
    value.map(ToString::to_string).unwrap_or_default()
}

#[rustfmt::skip]
pub fn metrics() -> Vec<Metric> {
    use Measure::*;
    vec![
        gauge("gpu_info", "Always 1. The labels describe a GPU and its driver.")
            .by(&["gpu", "uuid", "name", "pci_address", "minor", "driver_version", "cuda_version"], |report: &Report, out| {
                let Some(driver) = &report.snapshot.gpus.driver else { return };
                for Gpu { index, identity, .. } in &report.snapshot.gpus.devices {
                    out.add(&[
                        &index.to_string(), &identity.uuid, &text(identity.name.as_ref()),
                        &text(identity.pci.as_ref()), &text(identity.minor.as_ref()),
                        &text(driver.version.as_ref()), &text(driver.cuda_version.as_ref()),
                    ], 1);
                }
            }),
        gauge("gpu_up", "1 if the GPU answers, 0 if it is lost. Absent while the driver is silent about it.")
            .of(|gpu: &Gpu| (gpu.presence != Presence::Silent).then_some(gpu.presence == Presence::Up)),
        gauge("gpu_reading_state", "Always 1, for a reading with no value: unsupported, failed or stale. The reading `all` is the whole GPU.")
            .by(&["reading", "state"], |gpu: &Gpu, out| match gpu.presence {
                Presence::Down(_) => out.add(&["all", "failed"], 1),
                Presence::Silent => out.add(&["all", "stale"], 1),
                Presence::Up => {
                    let gaps = gpu.measures.iter().map(|(measure, reading)| (measure.name(), reading.as_ref().err()));
                    for (name, gap) in gaps.chain([("processes", gpu.processes.as_ref().err())]) {
                        gap.inspect(|gap| out.add(&[name, gap.state().name()], 1));
                    }
                }
            }),
        gauge("bus_gpus", "NVIDIA GPUs on the PCI bus, without those passed to virtual machines or meant for the console. NVML should list as many.")
            .of(|report: &Report| report.snapshot.gpus.meant_for_work().as_ref().map(Vec::len)),
        gauge("gpu_memory_total_bytes", "GPU memory installed.").of(reads(MemoryTotal)),
        gauge("gpu_memory_used_bytes", "GPU memory allocated. Frameworks cache what they free, so nearly full is normal.").of(reads(MemoryUsed)),
        gauge("gpu_memory_free_bytes", "GPU memory not allocated.").of(reads(MemoryFree)),
        gauge("gpu_memory_reserved_bytes", "GPU memory that the driver keeps. Before driver 510 it counts as used.").of(reads(MemoryReserved)),
        gauge("gpu_memory_peak_bytes", "The most GPU memory seen in use in the last minute.")
            .of(|gpu: &Gpu| gpu.memory_peak),
        gauge("gpu_processes", "Processes that use the GPU, by kind: compute or graphics.")
            .by(&["kind"], |gpu: &Gpu, out| if let Ok(all) = &gpu.processes {
                out.add(&["compute"], gpu.compute_processes().count());
                out.add(&["graphics"], all.len() - gpu.compute_processes().count());
            }),
        gauge("gpu_process_memory_bytes", "GPU memory of each of the largest processes, up to gpu.max_processes.")
            .by(&["gpu", "uuid", "pid"], |report: &Report, out| for gpu in &report.snapshot.gpus.devices {
                for process in gpu.processes.iter().flatten().take(report.rules.shown_processes) {
                    out.add(&[&gpu.index.to_string(), &gpu.identity.uuid, &process.pid.to_string()], process.memory);
                }
            }),
        gauge("gpu_utilization_ratio", "The share of the driver's last window, a second at most, in which any kernel ran.").of(reads(Utilization)),
        gauge("gpu_memory_utilization_ratio", "The share of that window in which GPU memory was read or written.").of(reads(MemoryUtilization)),
        gauge("gpu_encoder_utilization_ratio", "How busy the video encoder is.").of(reads(EncoderUtilization)),
        gauge("gpu_decoder_utilization_ratio", "How busy the video decoder is.").of(reads(DecoderUtilization)),
        gauge("gpu_activity_ratio", "Activity of a unit, from GPM (Hopper on): sm, sm_occupancy, tensor or dram.")
            .by(&["unit"], each(&[("sm", SmActivity), ("sm_occupancy", SmOccupancy), ("tensor", TensorActivity), ("dram", DramActivity)])),
        gauge("gpu_power_watts", "Power drawn.").of(reads(Power)),
        gauge("gpu_power_limit_watts", "The power limit in force.").of(reads(PowerLimit)),
        counter("gpu_energy_joules_total", "Energy used since the driver was loaded.").of(reads(Energy)),
        gauge("gpu_temperature_celsius", "Temperature of the GPU die.").of(reads(Temperature)),
        gauge("gpu_slowdown_temperature_celsius", "The temperature at which the GPU slows itself down.").of(reads(SlowdownTemperature)),
        gauge("gpu_memory_temperature_celsius", "Temperature of the GPU's memory.").of(reads(MemoryTemperature)),
        gauge("gpu_clock_hertz", "The current clock: sm or memory.")
            .by(&["clock"], each(&[("sm", SmClock), ("memory", MemoryClock)])),
        gauge("gpu_max_clock_hertz", "The highest SM clock that the GPU supports.").of(reads(SmMaxClock)),
        counter("gpu_throttle_seconds_total", "Time with clocks held down: power_cap (normal at full load), sync_boost, thermal, hardware_thermal or power_brake.")
            .by(&["reason"], each(&THROTTLE_REASONS)),
        gauge("gpu_persistence_enabled", "1 if persistence mode is on.").of(reads(Persistence)),
        gauge("gpu_mig_enabled", "1 if the GPU is split into MIG instances. It then reports no utilization.").of(reads(MigEnabled)),
        gauge("gpu_mig_info", "Always 1, for each MIG instance.")
            .by(&["mig_uuid", "name"], |gpu: &Gpu, out| for mig in &gpu.mig {
                out.add(&[&mig.uuid, &text(mig.name.as_ref())], 1);
            }),
        gauge("gpu_mig_memory_used_bytes", "Memory allocated in a MIG instance.")
            .by(&["mig_uuid"], |gpu: &Gpu, out| gpu.mig.iter().for_each(|mig| out.add(&[&mig.uuid], mig.memory_used))),
        gauge("gpu_mig_memory_total_bytes", "Memory of a MIG instance.")
            .by(&["mig_uuid"], |gpu: &Gpu, out| gpu.mig.iter().for_each(|mig| out.add(&[&mig.uuid], mig.memory_total))),
        counter("nvml_calls_total", "Groups of NVML calls made, over all GPUs.")
            .by(&["call"], |report: &Report, out| for (call, (count, _)) in &report.snapshot.gpus.calls {
                out.add(&[call.name()], *count);
            }),
        counter("nvml_call_seconds_total", "Time that those calls took.")
            .by(&["call"], |report: &Report, out| for (call, (_, seconds)) in &report.snapshot.gpus.calls {
                out.add(&[call.name()], *seconds);
            }),
        counter("nvml_worker_restarts_total", "Times the GPU worker hung or crashed.")
            .of(|report: &Report| report.snapshot.gpus.worker_restarts),
    ]
}

#[rustfmt::skip]
pub fn health() -> Vec<Metric> {
    use Measure::*;
    vec![
        counter("gpu_xid_errors_total", "Xid errors, with those still in the kernel log at start. It appears at 1, so alert on the last-seen time.")
            .of(|xid: &XidCount| xid.count),
        gauge("gpu_xid_last_seen_timestamp_seconds", "When an Xid last occurred, in Unix time.")
            .of(|xid: &XidCount| xid.last_seen),
        gauge("gpu_xid_unrepaired", "1 from an Xid of class reset or reboot until the GPU is reset.")
            .of(|xid: &XidCount| xid.class.needs_repair().then_some(xid.unrepaired)),
        gauge("gpu_recovery_action", "What the driver says the GPU needs: 0 nothing, 1 a reset, 2 a reboot, 3 its peer-to-peer traffic stopped, 4 a drain and a reset, 5 its IMEX domain recovered, 6 a bus reset, 7 a system reboot.").of(reads(RecoveryAction)),
        counter("gpu_ecc_errors_total", "Memory errors since the driver was loaded: corrected or uncorrected.")
            .by(&["kind"], each(&[("corrected", EccCorrected), ("uncorrected", EccUncorrected)])),
        gauge("gpu_remapped_rows", "Memory rows replaced by spares, by the error that led to it: correctable or uncorrectable.")
            .by(&["kind"], each(&[("correctable", RemappedCorrectable), ("uncorrectable", RemappedUncorrectable)])),
        gauge("gpu_row_remap_pending", "1 if a row will be remapped at the next reset.").of(reads(RemapPending)),
        gauge("gpu_row_remap_failed", "1 if a row could not be remapped.").of(reads(RemapFailed)),
        gauge("gpu_pcie_generation", "The current PCIe generation. It falls at idle.").of(reads(PcieGeneration)),
        gauge("gpu_pcie_max_generation", "The highest generation that this GPU and slot allow.").of(reads(PcieMaxGeneration)),
        gauge("gpu_pcie_width_lanes", "The current PCIe width.").of(reads(PcieWidth)),
        gauge("gpu_pcie_max_width_lanes", "The greatest width that this GPU allows. Its slot may be narrower.").of(reads(PcieMaxWidth)),
        counter("gpu_pcie_replays_total", "PCIe packets that had to be sent again.").of(reads(PcieReplays)),
        gauge("gpu_pcie_bytes_per_second", "PCIe traffic over the last sample, from GPM: transmit or receive.")
            .by(&["direction"], each(&[("transmit", PcieTransmit), ("receive", PcieReceive)])),
        gauge("gpu_nvlinks", "NVLinks by state: up or down. Absent for a GPU that has none.")
            .by(&["state"], each(&[("up", NvlinksUp), ("down", NvlinksDown)])),
        counter("gpu_nvlink_bytes_total", "NVLink payload over all links: transmit or receive.")
            .by(&["direction"], each(&[("transmit", NvlinkTransmit), ("receive", NvlinkReceive)])),
        counter("gpu_nvlink_errors_total", "NVLink errors over all links: crc, replay or recovery, and from Blackwell on recovery, receive, integrity or symbol.")
            .by(&["kind"], each(&NVLINK_ERRORS)),
        gauge("gpu_fabric_state", "Its registration with the NVSwitch fabric: 1 not started, 2 in progress, 3 completed. Absent without a fabric.").of(reads(FabricState)),
        gauge("gpu_fabric_status", "How the registration ended: 0 for success, else NVML's error code.").of(reads(FabricStatus)),
        gauge("gpu_fabric_health", "What the driver says of the fabric: 1 healthy, 2 unhealthy, 3 limited.").of(reads(FabricHealth)),
    ]
}

/// The account of each GPU whose utilization is known.
impl Scope for GpuTime {
    const LABELS: &'static [&'static str] = Gpu::LABELS;

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        Gpu::each(report, &mut |labels, gpu| {
            let known = gpu.get(Measure::Utilization).is_some();
            report
                .gpu_time
                .get(&gpu.identity.uuid)
                .filter(|_| known)
                .inspect(|time| visit(labels, time));
        });
    }
}

#[rustfmt::skip]
pub fn time() -> Vec<Metric> {
    vec![
        counter("gpu_observed_seconds_total", "Time for which utilization was known. Busy and idle add up to it.")
            .of(|time: &GpuTime| time.observed),
        counter("gpu_busy_seconds_total", "Time in which a kernel ran, from every sample that the driver took.")
            .of(|time: &GpuTime| time.busy),
        counter("gpu_idle_seconds_total", "Time in which none ran, by cause: a stall cause, input, stopped, unused, no_workload or unexplained.")
            .by(&["cause"], |time: &GpuTime, out| Cause::ALL.iter().for_each(|cause| out.add(&[cause.name()], time.idle[*cause]))),
        counter("gpu_waiting_seconds_total", "The part of busy time in which a GPU probably spun, waiting for its peers.")
            .of(|time: &GpuTime| time.waiting),
    ]
}
