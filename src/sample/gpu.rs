//! Both ends of the GPU worker: the process that holds NVML, and the thread that supervises it.

use std::sync::atomic::Ordering;
use std::thread::Thread;
use std::time::Duration;

use super::quarantine::Quarantine;
use super::worker::{self, Fault, Worker};
use super::{Shared, lock, park_until, settings};
use crate::collect::library_places::LibraryPlaces;
use crate::collect::{self, clock, pci, state};
use crate::config::Config;
use crate::model::gpu::{BusDevice, Poll, Skip};
use crate::model::measure::Call;
use crate::model::reading::{Gap, Problem, Reading};
use crate::model::time::Monotonic;

pub const SUBCOMMAND: &str = "gpu-worker";
pub const WORKER_NAME: &std::ffi::CStr = c"steadyd-gpu";
const CALL_SECONDS: f64 = 3.0;
/// Without persistence mode the driver starts each GPU here, which takes seconds apiece.
const START_SECONDS: f64 = 25.0;
const LONGEST_RETRY_SECONDS: f64 = 20.0;
/// Starting a worker costs as much as ten samples. With no GPU on the bus and no library, a retry
/// only looks for a change in the library's places, and starts one this often besides.
const FUTILE_SECONDS: f64 = 600.0;
const BUS_SCAN_SECONDS: f64 = 60.0;

/// The driver's ring of utilization samples covers 12 s, so polls cannot be much rarer.
pub fn period(config: &Config) -> f64 {
    config.interval.as_secs_f64().min(5.0)
}

/// The worker process.
pub fn serve(library: &str) -> std::io::Result<()> {
    worker::enter(WORKER_NAME);
    let nvml = collect::gpu::load(library);
    let mut session = nvml.as_ref().map(collect::gpu::Session::new);
    worker::serve(|skips: Vec<Skip>| {
        let session = session.as_mut().map_err(|gap| (*gap).clone())?;
        session.poll(&skips, &mut |gpu, call| match gpu {
            Some(index) => worker::announce(format_args!("{call} {index}")),
            None => worker::announce(format_args!("{call}")),
        })
    })
}

/// The call that a step names. `None` before NVML has started and counted the GPUs.
pub fn parse_step(step: &str) -> Option<(Option<u32>, Call)> {
    let (call, gpu) =
        step.split_once(' ').map_or((step, None), |(call, gpu)| (call, gpu.parse().ok()));
    Some((gpu, Call::from_name(call)?)).filter(|step| *step != (None, Call::Identity))
}

struct Supervisor<'a> {
    shared: &'a Shared,
    /// The thread that reports a hold, and may not look for one as often as this.
    settings: &'a Thread,
    worker: Option<Worker>,
    /// A killed worker that is stuck in the driver. No other starts until it is gone.
    dying: Option<Worker>,
    quarantine: Quarantine,
    retry_at: Monotonic,
    retry_seconds: f64,
    bus: Option<Vec<BusDevice>>,
    bus_scanned: Monotonic,
    /// When the library was last found missing, and how its places looked just before.
    missing: Option<(Monotonic, LibraryPlaces)>,
}

pub(super) fn run(shared: &Shared, settings: &Thread) {
    if !shared.config.gpu_enabled {
        return shared.gpu.put(Err(Gap::Known(Problem::GpusTurnedOff)));
    }
    let mut supervisor = Supervisor {
        shared,
        settings,
        worker: None,
        dying: None,
        quarantine: Quarantine::default(),
        retry_at: Monotonic::LONG_AGO,
        retry_seconds: 1.0,
        bus: None,
        bus_scanned: Monotonic::LONG_AGO,
        missing: None,
    };
    while !shared.is_stopping() {
        supervisor.tick();
        let resting =
            supervisor.missing.is_some() && supervisor.retry_seconds >= LONGEST_RETRY_SECONDS;
        let period = if resting { settings::PERIOD_SECONDS } else { period(&shared.config) };
        park_until(shared.next_tick(period));
    }
    supervisor.release(Duration::from_millis(700));
}

impl Supervisor<'_> {
    fn tick(&mut self) {
        let now = clock::monotonic();
        if self.is_held() {
            return self.hold();
        }
        if now - self.bus_scanned >= BUS_SCAN_SECONDS {
            (self.bus, self.bus_scanned) = (pci::nvidia_gpus(&self.shared.config.paths.sysfs), now);
            lock(&self.shared.gpus).set_bus(self.bus.clone());
        }
        if self.worker.is_none() && (!self.release(Duration::ZERO) || now < self.retry_at) {
            return;
        }
        let starting = self.worker.is_none();
        let places = (starting && self.bus_is_empty()).then(LibraryPlaces::read);
        let is_futile = |(at, before): &(Monotonic, _)| {
            now - *at < FUTILE_SECONDS && Some(before) == places.as_ref()
        };
        self.missing.take_if(|missing| !is_futile(missing));
        if self.missing.is_some() {
            return self.back_off();
        }
        let mut worker = match self.worker.take().map_or_else(|| self.start(), Ok) {
            Ok(worker) => worker,
            Err(error) => {
                return self.outage(Gap::Failed(format!("cannot start the GPU worker: {error}")));
            }
        };
        let answer = worker.ask::<Reading<Poll>>(&self.quarantine.skips(now), |step, seconds| {
            self.shared.is_stopping()
                || self.is_held()
                || seconds >= if starting && step.is_empty() { START_SECONDS } else { CALL_SECONDS }
        });
        let step = parse_step(&worker.step);
        self.worker = Some(worker);
        match answer {
            Ok(Ok(poll)) => self.absorb(poll, now),
            Ok(Err(gap)) => {
                let is_missing = matches!(gap, Gap::Unsupported(_));
                self.missing = places.filter(|_| is_missing).map(|places| (now, places));
                self.outage(self.judge(gap));
            }
            Err(_) if self.shared.is_stopping() => {}
            Err(_) if self.is_held() => self.hold(),
            Err(fault) => self.fault(fault, step),
        }
    }

    fn bus_is_empty(&self) -> bool {
        self.bus.as_ref().is_some_and(Vec::is_empty)
    }

    /// Read here, not from the snapshot, so that a held node never sees NVML start.
    fn is_held(&self) -> bool {
        state::orders(&self.shared.config.paths)
            .is_ok_and(|orders| orders.held_until(clock::now().wall).is_some())
    }

    /// The source reads `held` only once the worker is gone: `steadyd hold` waits for that.
    fn hold(&mut self) {
        self.settings.unpark();
        let gap = if self.release(Duration::from_secs(2)) { Gap::Held } else { Gap::Stale };
        let mut gpus = lock(&self.shared.gpus);
        gpus.withdraw(Skip::EVERYTHING, &gap);
        gpus.forget_lost();
        self.shared.gpu.put(Err(gap));
        (self.quarantine, self.retry_at, self.missing) =
            (Quarantine::default(), Monotonic::LONG_AGO, None);
        self.bus_scanned = Monotonic::LONG_AGO;
    }

    fn start(&self) -> std::io::Result<Worker> {
        let mut command = worker::command(SUBCOMMAND);
        command.arg("--").arg(&self.shared.config.nvml_library);
        let worker = Worker::start(command)?;
        self.shared.gpu_worker_alive.store(true, Ordering::Relaxed);
        Ok(worker)
    }

    /// Stops the worker. False while it still exists, and so may still hold the GPUs.
    fn release(&mut self, patience: Duration) -> bool {
        self.dying = self.worker.take().or(self.dying.take());
        self.dying.take_if(|worker| worker.stop(patience));
        self.shared.gpu_worker_alive.store(self.dying.is_some(), Ordering::Relaxed);
        self.dying.is_none()
    }

    fn absorb(&mut self, poll: Poll, started: Monotonic) {
        let now = clock::monotonic();
        for (pci, xid) in &poll.xids {
            lock(&self.shared.xids).signalled(now, *pci, *xid);
        }
        lock(&self.shared.gpus).absorb(poll, now);
        self.quarantine.succeeded(started);
        self.retry_seconds = 1.0;
        self.shared.gpu.put(self.quarantine.fault().cloned().map_or(Ok(()), Err));
    }

    /// Whether a missing driver is a fault depends on whether there is a GPU to drive.
    fn judge(&self, gap: Gap) -> Gap {
        let by_default = self.shared.config.nvml_library == Config::default().nvml_library;
        let driven = |device: &BusDevice| device.driver.as_deref() == Some("nvidia");
        match (gap, &self.bus) {
            (Gap::Unsupported(reason), Some(bus)) if bus.iter().any(driven) => Gap::Failed(reason),
            (Gap::Known(Problem::DriverNotLoaded), Some(bus)) if bus.is_empty() && by_default => {
                Gap::Unsupported("this machine has no NVIDIA GPU".into())
            }
            (gap, _) => gap,
        }
    }

    fn outage(&mut self, gap: Gap) {
        lock(&self.shared.gpus).withdraw(Skip::EVERYTHING, &gap);
        if gap == Gap::Stale {
            self.shared.gpu.degrade(gap)
        } else {
            self.shared.gpu.put(Err(gap))
        }
        self.release(Duration::from_millis(500));
        self.back_off();
    }

    fn back_off(&mut self) {
        self.retry_at = clock::monotonic() + self.retry_seconds;
        self.retry_seconds = (self.retry_seconds * 2.0).min(LONGEST_RETRY_SECONDS);
    }

    fn fault(&mut self, fault: Fault, step: Option<(Option<u32>, Call)>) {
        lock(&self.shared.gpus).count_restart();
        let place = match step {
            Some((Some(gpu), call)) => format!(" in the {call} calls of GPU {gpu}"),
            Some((None, call)) => format!(" in the {call} calls"),
            None => String::new(),
        };
        let gap = match fault {
            Fault::Hung => {
                tracing::warn!(
                    "the NVIDIA driver does not answer{place}; restarting the GPU worker"
                );
                Gap::Stale
            }
            Fault::Died(how) => Gap::Failed(format!("the GPU worker {how}{place}")),
        };
        let Some((gpu, call)) = step else { return self.outage(gap) };
        let skip = self.quarantine.strike(gpu, call, gap.clone(), clock::monotonic());
        lock(&self.shared.gpus).withdraw(skip, &gap);
        self.shared.gpu.degrade(gap);
        self.release(Duration::from_millis(100));
    }
}
