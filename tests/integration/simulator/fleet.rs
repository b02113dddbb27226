//! One run on several simulated nodes, whose ranks meet in a collective at every step.

use steadyd::diagnose::fleet;
use steadyd::model::cause::Cause;
use steadyd::model::fleet::{FleetAnswer, Heard};
use steadyd::model::measure::Measure;
use steadyd::model::question::Question;
use steadyd::model::time::Wall;

use super::job::noise;
use super::node::Node;
use super::tasks;

const TICKS: u64 = 200;

/// One rank's step, in shares of a healthy one.
#[derive(Clone, Copy)]
pub struct Step {
    /// First its GPU idles, for this cause if any shows.
    pub idle: f64,
    pub cause: Option<Cause>,
    pub work: f64,
    /// How hard it works, against the usual.
    pub intensity: f64,
    /// Its clock is held down by heat.
    pub is_throttled: bool,
    /// What the collective takes once all have joined.
    pub exchange: f64,
}

pub const HEALTHY: Step =
    Step { idle: 0.0, cause: None, work: 1.0, intensity: 1.0, is_throttled: false, exchange: 0.0 };

#[derive(Clone, Copy)]
pub struct At {
    pub node: usize,
    pub gpu: usize,
    pub second: u64,
    pub step: u64,
}

pub struct Fleet {
    pub nodes: Vec<Node>,
    pub step_seconds: f64,
    /// As under gloo: a GPU that waits is idle.
    pub waits_idle: bool,
    /// As before Hopper.
    pub lacks_activity: bool,
    /// By rank: what happened since its node last polled. No two nodes poll at the same moment.
    carried: Vec<[f64; 3]>,
    second: u64,
    /// The present step: its number, its start, and each rank's part in it.
    step: (u64, f64, Vec<Step>),
}

impl Fleet {
    pub fn new(nodes: usize, gpus: u32, step_seconds: f64) -> Self {
        let node = |at: usize| {
            let mut node = Node::starting(gpus);
            node.profile(|profile| {
                for (gpu, member) in (0..).zip(&mut profile.members) {
                    member.peering.rank = Some(at as u32 * gpus + gpu);
                    member.peering.world_size = Some(nodes as u32 * gpus);
                }
                profile.group = super::node::JOB.into();
            });
            node
        };
        let (nodes_count, nodes) = (nodes, (0..nodes).map(node).collect());
        Self {
            nodes,
            step_seconds,
            waits_idle: false,
            lacks_activity: false,
            carried: (0..nodes_count * gpus as usize)
                .map(|rank| [0.0, 1.0 - poll_tick(rank / gpus as usize) as f64 / TICKS as f64, 0.0])
                .collect(),
            second: 0,
            step: (0, 0.0, Vec::new()),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn run(mut self, seconds: u64, plan: impl Fn(At) -> Step) -> Self {
        let gpus = self.nodes[0].gpus.len();
        for _ in 0..seconds {
            // By rank: the shares of its node's last second that it idled, worked and waited.
            let mut shares = self.carried.clone();
            for tick in 0..TICKS {
                let now = self.second as f64
                    + (tick as f64 + noise(self.second * TICKS + tick)) / TICKS as f64;
                let into = self.reach(now, &plan);
                for (rank, (own, step)) in self.carried.iter_mut().zip(&self.step.2).enumerate() {
                    if tick == poll_tick(rank / gpus) {
                        shares[rank] = std::mem::take(own);
                    }
                    own[usize::from(into >= step.idle)
                        + usize::from(into >= step.idle + step.work)] += 1.0 / TICKS as f64;
                }
            }
            shares.into_iter().enumerate().for_each(|(rank, own)| self.show(rank, own));
            self.nodes.iter_mut().for_each(Node::advance);
            self.second += 1;
        }
        self
    }

    /// Gives how far into its step that time is.
    fn reach(&mut self, now: f64, plan: impl Fn(At) -> Step) -> f64 {
        let gpus = self.nodes[0].gpus.len();
        loop {
            let (number, start, steps) = &self.step;
            let length = steps.iter().map(|it| it.idle + it.work + it.exchange).fold(0.0, f64::max);
            let into = (now - start) / self.step_seconds;
            if into < length {
                return into;
            }
            let at = |rank| At {
                node: rank / gpus,
                gpu: rank % gpus,
                second: self.second,
                step: *number,
            };
            let next = (0..self.nodes.len() * gpus).map(at).map(&plan).collect();
            self.step = (number + 1, start + length * self.step_seconds, next);
        }
    }

    fn show(&mut self, rank: usize, [idle, work, wait]: [f64; 3]) {
        let gpus = self.nodes[0].gpus.len();
        let (node, gpu, step) = (&mut self.nodes[rank / gpus], rank % gpus, self.step.2[rank]);
        let spin = if self.waits_idle { 0.0 } else { wait };
        let clock = if step.is_throttled { 1.0 / step.work } else { 1.0 };
        // Chips differ, and so does each reading.
        let chip = 0.97 + 0.06 * noise(rank as u64 + 77);
        let effort =
            work * step.intensity * (0.98 + 0.04 * noise(self.second * 1000 + rank as u64));
        node.set(
            gpu,
            &[
                (Measure::Utilization, (work + spin).min(1.0)),
                (Measure::MemoryUtilization, 0.4 * effort * clock),
                (Measure::Power, 100.0 + 480.0 * effort * chip * clock * clock + 30.0 * spin),
                (Measure::SmClock, 1.7e9 * clock),
                (Measure::SmActivity, 0.85 * effort + 0.12 * spin),
                (Measure::TensorActivity, 0.5 * effort),
                (Measure::DramActivity, 0.4 * effort * clock),
            ],
        );
        if self.lacks_activity {
            node.withhold(&[Measure::SmActivity, Measure::TensorActivity, Measure::DramActivity]);
        }
        if step.is_throttled {
            let before = node.gpus[gpu].get(Measure::ThrottleThermal).unwrap();
            node.set(gpu, &[(Measure::ThrottleThermal, before + work)]);
        }
        if let Some(cause) = step.cause.filter(|_| idle > 0.0) {
            node.count_stall(cause, idle / gpus as f64);
            tasks::stall(node.tasks_of(100 + gpu as u32), 0, cause, idle);
        }
    }

    pub fn why(&self) -> FleetAnswer {
        compare(hear(&self.nodes, 900.0), 900.0)
    }

    pub fn verdict(&self) -> String {
        verdict(&self.why())
    }
}

fn poll_tick(node: usize) -> u64 {
    node as u64 * 73 % TICKS
}

/// The nodes are named n0, n1 and so on.
pub fn hear<'a>(nodes: impl IntoIterator<Item = &'a Node>, since: f64) -> Vec<Heard> {
    let question = Question { since, ..Question::default() };
    let heard = |(at, node): (usize, &Node)| Heard {
        node: format!("n{at}"),
        reply: Ok(node.parts(&question)),
        lead: 0.0,
    };
    nodes.into_iter().enumerate().map(heard).collect()
}

pub fn compare(heard: Vec<Heard>, since: f64) -> FleetAnswer {
    fleet::answer(&heard, &Question { since, ..Question::default() }, Wall(1.7e9))
}

/// As "slow_node n2 disk_io", or "even".
pub fn verdict(why: &FleetAnswer) -> String {
    let culprit =
        why.culprit.as_ref().map(|it| format!(" {} {}", it.node.as_ref().unwrap(), it.cause));
    format!("{}{}", why.verdict, culprit.unwrap_or_default())
}
