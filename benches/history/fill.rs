//! Fills a store with the last 30 days of a busy 8-GPU node: 50,000 runs, each with an incident.
//!
//!     fill-history DIR

use std::error::Error;
use std::path::Path;

use steadyd::collect::clock;
use steadyd::model::blocks::Blocks;
use steadyd::model::cause::Cause;
use steadyd::model::circumstances::{Circumstances, WorkloadFacts};
use steadyd::model::figures::{Figure, Sheet};
use steadyd::model::kept::{
    End, IncidentRecord, KeptRun, Origin, RunHead, RunRecord, SeenWorkload, SetupGroup,
};
use steadyd::model::stored::{Batch, Clock, SECONDS_KEPT, Stretch};
use steadyd::model::time::{Moment, Monotonic};
use steadyd::model::workload::{Title, Workload, WorkloadId, WorkloadKind};
use steadyd::store::history::{Directory, Retention, Writer};

const SECONDS: u32 = 30 * 86_400;
const GPUS: u32 = 8;
/// Each GPU has one job after another.
const JOB_SECONDS: u32 = SECONDS / (50_000 / GPUS);
const BATCH_SECONDS: u32 = 3600;

fn job_at(gpu: u32, second: u32) -> u32 {
    second / JOB_SECONDS * GPUS + gpu
}

fn id(job: u32) -> WorkloadId {
    (1_000_000 + job).to_string().into()
}

fn title(job: u32) -> Title {
    Title { kind: WorkloadKind::Slurm, name: id(job).to_string() }
}

fn pid(job: u32) -> u32 {
    2000 + job
}

/// A job that loses a fifth of its time, to several causes.
fn add_job(sheet: &mut Sheet, job: u32, seconds: f64) {
    let (gpu, ranks) = ((job % GPUS) as u8, sheet.workloads.entry(id(job)).or_default());
    let lost = [(Cause::DiskIo, 0.12), (Cause::Input, 0.05), (Cause::CpuContention, 0.01)];
    for (cause, share) in lost {
        for figure in [Figure::Idle, Figure::OutsidePhases, Figure::Waited] {
            ranks.of(pid(job)).add((gpu, figure(cause), share * seconds));
        }
        ranks.of(0).add((0, Figure::Stall(cause), share * seconds));
    }
    let rest =
        [(Figure::Busy, 0.8), (Figure::Idle(Cause::Unexplained), 0.02), (Figure::Examined, 0.2)];
    rest.into_iter()
        .for_each(|(figure, share)| ranks.of(pid(job)).add((gpu, figure, share * seconds)));
}

fn sheet(start: u32, length: u32) -> (Monotonic, Sheet) {
    let mut sheet = Sheet { seconds: length.into(), ..Sheet::default() };
    (0..GPUS).for_each(|gpu| add_job(&mut sheet, job_at(gpu, start), length.into()));
    (Monotonic((start + length).into()), sheet)
}

fn run(job: u32, start: Monotonic) -> KeptRun {
    let (mut steps, mut busy, seconds) =
        (Blocks::default(), Blocks::default(), f64::from(JOB_SECONDS));
    for second in 0..JOB_SECONDS {
        steps.add(4.0, 1.0 + f64::from((job + second) % 7) / 1e3);
        busy.add(0.8 + f64::from((job + second) % 5) / 1e3, 1.0);
    }
    steps.round();
    busy.round();
    let head = RunHead {
        labels: Default::default(),
        workload: id(job),
        title: title(job),
        name: Some(format!("train_{}.py", job % 40)),
        user: Some(format!("user{}", job % 12)),
        pid: pid(job),
        start,
        last: start + seconds,
        was_running: false,
        memory_limit: Some(120 << 30),
        fault: None,
        end: Some(if job.is_multiple_of(500) { End::GpuFault } else { End::Exit }),
    };
    let record = RunRecord {
        origin: Origin(start, pid(job)),
        head,
        ranks: vec![(pid(job), start.0 as u64)],
        world_size: Some(1),
        gpus: [job % GPUS].into(),
        peak_memory: Some(41 << 30),
        peak_gpu_memory: Some(62 << 30),
        steps,
        busy,
        step_seconds: Some(0.25),
        batch_bytes: Some(1 << 24),
        imbalance: None,
    };
    let mut sheet = Sheet { seconds, ..Sheet::default() };
    add_job(&mut sheet, job, seconds);
    let loader = [("num_workers".to_owned(), (job % 16).to_string())].into();
    KeptRun { record, setup: [(SetupGroup::Loader, loader)].into(), sheet }
}

fn incident(head: &RunHead) -> IncidentRecord {
    let workload = Workload {
        id: head.workload.clone(),
        kind: head.title.kind,
        profile: Default::default(),
        usage: Default::default(),
        has_pressure: true,
        stopped: None,
        also_stopped: Vec::new(),
        ended: false,
    };
    let facts = WorkloadFacts { pids: vec![head.pid], ..WorkloadFacts::of(&workload, &[]) };
    IncidentRecord {
        workload: Some(workload.id),
        run: head.pid,
        cause: Cause::DiskIo,
        start: head.start,
        end: head.last,
        seconds: 40.0 + f64::from(head.pid % 100) / 10.0,
        gpu_idle: 45.0,
        timed: Default::default(),
        slow_step: None,
        circumstances: Circumstances { workload: Some(facts), ..Circumstances::default() },
    }
}

fn batch(from: u32) -> Batch {
    let (mut batch, to) = (Batch::default(), from + BATCH_SECONDS);
    let stretch = |start: u32, sheets| Stretch { start: Monotonic(start.into()), sheets };
    batch
        .minutes
        .extend((from..to).step_by(60).map(|start| stretch(start, vec![sheet(start, 60)])));
    if f64::from(SECONDS - from) <= SECONDS_KEPT {
        let row = |start| stretch(start, (start..start + 5).map(|at| sheet(at, 1)).collect());
        batch.seconds.extend((from..to).step_by(5).map(row));
    }
    for job in job_at(0, from)..job_at(0, to) {
        let run = run(job, Monotonic((job / GPUS * JOB_SECONDS).into()));
        let (gpus, rank_numbers, untimed) = Default::default();
        let (title, last) = (title(job), run.record.head.last);
        let seen = SeenWorkload {
            title,
            last,
            gpus,
            rank_numbers,
            untimed,
            is_sampled: true,
            labels: Default::default(),
        };
        batch.workloads.push((id(job), seen));
        batch.incidents.push((run.record.origin, incident(&run.record.head), false));
        batch.runs.push(run);
    }
    batch
}

fn main() -> Result<(), Box<dyn Error>> {
    let dir = std::env::args().nth(1).ok_or("usage: fill-history DIR")?;
    let (boot_id, booted) = ("the benchmark's", clock::now().wall - f64::from(SECONDS));
    let clock = |second: u32| Clock {
        node: None,
        boot_id: boot_id.into(),
        at: Moment { monotonic: Monotonic(second.into()), wall: booted + f64::from(second) },
        asleep: 0.0,
    };
    let retention = Retention { max_bytes: 256 << 20, max_age: 90.0 * 86_400.0 };
    let mut dir = Directory::take(Path::new(&dir))?;
    let (mut writer, _) = Writer::open(&mut dir, retention, &clock(0))?;
    for from in (0..SECONDS).step_by(BATCH_SECONDS as usize) {
        writer.write(&batch(from), &clock(from + BATCH_SECONDS))?;
    }
    writer.empty_the_log()?;
    dir.mark_stopped(boot_id);
    Ok(())
}
