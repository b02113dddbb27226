//! Groups each workload's ranks into runs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::run::Run;
use crate::model::training::Message;
use crate::model::workload::{LoaderCensus, Member, Workload, WorkloadProfile};

/// A launcher starts its ranks within this many seconds of each other.
const TOGETHER_SECONDS: u64 = 5;

/// What to make of ranks that one shell started together, and that were told nothing of peers.
#[derive(Clone, Copy, PartialEq)]
pub enum ShellSiblings {
    Apart,
    Together,
}

/// Ranks with the same bond are one run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bond {
    Alone(u32),
    /// Their environments give them distinct numbers.
    Numbered {
        port: Option<u16>,
        world_size: Option<u32>,
        launcher: Option<u32>,
    },
    Siblings {
        parent: u32,
        first_started: u64,
        /// The first of them that runs the same script.
        like: Option<u32>,
    },
}

/// A reporter knows its rank where the environment does not tell, or cannot be read.
pub fn with_numbers<'a, 'm>(
    workload: &'a Workload,
    shell_siblings: ShellSiblings,
    reported: impl Fn(u32) -> Option<&'m Message>,
) -> Cow<'a, Workload> {
    let mut numbered = Cow::Borrowed(workload);
    for (at, member) in workload.profile.members.iter().enumerate() {
        let is_untold = member.peering.rank.is_none() || member.peering.world_size.is_none();
        // One that steps outside any process group trains by itself, as the jobs of a sweep do.
        // It may yet have peers by other means, such as Horovod.
        let is_alone = |told: &Message| {
            shell_siblings == ShellSiblings::Apart
                && told.rank.or(member.peering.rank).is_none()
                && told.steps.as_ref().is_some_and(|steps| steps.count > 0)
        };
        let told = reported(member.pid)
            .filter(|_| is_untold)
            .and_then(|told| Some((told.rank, told.world_size.or(is_alone(told).then_some(1))?)));
        if let Some((rank, world_size)) = told {
            let peering = &mut Arc::make_mut(&mut numbered.to_mut().profile).members[at].peering;
            (peering.rank, peering.world_size) = (rank, Some(world_size));
        }
    }
    numbered
}

pub fn of(workload: &Workload, shell_siblings: ShellSiblings) -> Vec<Run> {
    let members = &workload.profile.members;
    let mut groups = BTreeMap::<Bond, Vec<&Member>>::new();
    for member in members {
        groups
            .entry(bond(members, head(members, member), shell_siblings))
            .or_default()
            .push(member);
    }
    if groups.len() <= 1 {
        return vec![Run { workload: workload.clone(), shares_workload: false }];
    }
    let run = |own: Vec<&Member>| Run { workload: narrow(workload, &own), shares_workload: true };
    groups.into_values().map(run).collect()
}

/// Under Lightning the first rank starts the others.
fn head<'a>(members: &'a [Member], member: &'a Member) -> &'a Member {
    let parent = |own: &&Member| members.iter().find(|other| other.pid == own.lineage.parent);
    std::iter::successors(Some(member), parent).take(4).last().unwrap_or(member)
}

fn bond(members: &[Member], member: &Member, shell_siblings: ShellSiblings) -> Bond {
    let Member { pid, lineage, peering, .. } = *member;
    let mut twins = members.iter().filter(|other| {
        other.pid != pid && other.peering == peering && other.lineage.parent != pid
    });
    let numbered =
        |launcher| Bond::Numbered { port: peering.port, world_size: peering.world_size, launcher };
    let is_from_shell = lineage.launcher != lineage.parent;
    match peering.rank {
        _ if peering.world_size == Some(1) => Bond::Alone(pid),
        // Each rank may have a wrapper of its own, such as `uv run`, so ancestors are a last resort.
        Some(_) if twins.clone().next().is_none() => numbered(None),
        Some(_) if twins.any(|other| other.lineage.launcher == lineage.launcher) => {
            Bond::Alone(pid)
        }
        Some(_) => numbered(Some(lineage.launcher)),
        None if is_from_shell && shell_siblings == ShellSiblings::Apart => Bond::Alone(pid),
        None => {
            let siblings = members.iter().filter(|other| other.lineage.parent == lineage.parent);
            let just_before = |time: &u64| {
                let starts = siblings.clone().map(|other| other.lineage.started);
                starts.filter(|start| start < time && time - start <= TOGETHER_SECONDS).min()
            };
            let first = std::iter::successors(Some(lineage.started), just_before).last();
            let is_told_apart = shell_siblings == ShellSiblings::Apart
                && siblings.clone().all(|other| script(other).is_some());
            let like =
                siblings.clone().find(|other| is_told_apart && script(other) == script(member));
            let (first_started, like) = (first.unwrap_or_default(), like.map(|other| other.pid));
            Bond::Siblings { parent: lineage.parent, first_started, like }
        }
    }
}

/// Any other name may be a title that a worker keeps changing.
fn script(member: &Member) -> Option<&str> {
    member.launch.as_ref()?.script.as_deref().filter(|name| name.ends_with(".py"))
}

fn narrow(workload: &Workload, members: &[&Member]) -> Workload {
    let whole = &workload.profile;
    let mut profile = WorkloadProfile {
        group: whole.group.clone(),
        facts: whole.facts.clone(),
        devices: whole.devices.clone(),
        job: whole.job.clone(),
        members: members.iter().copied().cloned().collect(),
        loader: LoaderCensus::of_all(members.iter().map(|member| &member.loader)),
        ..**whole
    };
    profile.allowed_cpus = profile.affinity().or(whole.allowed_cpus);
    let is_own = |pid: &u32| members.iter().any(|member| member.pid == *pid);
    let mut stopped = workload.stopped_members().filter(is_own);
    Workload {
        profile: Arc::new(profile),
        stopped: stopped.next(),
        also_stopped: stopped.collect(),
        ..workload.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::process::{Launch, Lineage, Peering};
    use crate::model::testing::workload;
    use crate::model::training::Steps;

    const SHELL: u32 = 50;

    fn child(parent: u32, started: u64) -> Member {
        let launcher = if parent == SHELL { 1 } else { parent };
        Member { lineage: Lineage { parent, launcher, started }, ..Member::default() }
    }

    fn told(rank: u32, world_size: u32, port: u16, member: Member) -> Member {
        let peering = Peering { rank: Some(rank), world_size: Some(world_size), port: Some(port) };
        Member { peering, ..member }
    }

    fn running(script: &str) -> Member {
        let launch = Launch { script: Some(script.into()), ..Launch::default() };
        Member { launch: Some(Arc::new(launch)), ..child(9, 0) }
    }

    #[test]
    fn children_that_step_outside_any_process_group_are_runs_of_their_own() {
        let job = workload("7", &[100, 101]);
        let stepping =
            Message { steps: Some(Steps { count: 1, ..Steps::default() }), ..Message::default() };
        let in_a_group =
            |rank| Message { rank: Some(rank), world_size: Some(2), ..stepping.clone() };
        for (case, messages, runs) in [
            ("a sweep", [stepping.clone(), stepping.clone()], 2),
            ("still starting", [Message::default(), Message::default()], 1),
            ("ranks", [in_a_group(0), in_a_group(1)], 1),
        ] {
            let count = |how| {
                of(&with_numbers(&job, how, |pid| messages.get(pid as usize - 100)), how).len()
            };
            assert_eq!(
                [ShellSiblings::Apart, ShellSiblings::Together].map(count),
                [runs, 1],
                "{case}"
            );
        }
    }

    #[test]
    fn a_run_is_what_one_launcher_started() {
        let by_hand = |rank, port| told(rank, 2, port, child(SHELL, 0));
        for (case, members, runs, teams) in [
            ("mp.spawn", vec![child(9, 0), child(9, 4), child(9, 8)], 1, 1),
            ("one script twice", vec![running("a.py"), running("a.py")], 1, 1),
            ("two scripts", vec![running("a.py"), running("b.py")], 2, 1),
            ("one is not known yet", vec![running("a.py"), child(9, 0)], 1, 1),
            ("two titles", vec![running("ray::IDLE"), running("ray::Train")], 1, 1),
            ("two launchers", vec![child(9, 0), child(9, 0), child(8, 0)], 2, 2),
            ("a notebook server's kernels", vec![child(9, 0), child(9, 60)], 2, 2),
            ("a shell's jobs", vec![child(SHELL, 0), child(SHELL, 0)], 2, 1),
            ("ranks started by hand", vec![by_hand(0, 1), by_hand(1, 1)], 1, 1),
            (
                "two such runs",
                vec![by_hand(0, 1), by_hand(1, 1), by_hand(0, 2), by_hand(1, 2)],
                2,
                2,
            ),
            (
                "a wrapper around each",
                vec![told(0, 2, 1, child(8, 0)), told(1, 2, 1, child(9, 0))],
                1,
                1,
            ),
            ("a sweep", vec![told(0, 1, 1, child(9, 0)), told(0, 1, 2, child(9, 0))], 2, 2),
            ("two that claim one number", vec![by_hand(0, 1), by_hand(0, 1)], 2, 2),
            ("Lightning", vec![child(SHELL, 0), child(100, 20), child(100, 20)], 1, 1),
        ] {
            let mut job = workload("7", &[]);
            let numbered = (100..).zip(members).map(|(pid, member)| Member { pid, ..member });
            Arc::make_mut(&mut job.profile).members = numbered.collect();
            let found =
                [ShellSiblings::Apart, ShellSiblings::Together].map(|how| of(&job, how).len());
            assert_eq!(found, [runs, teams], "{case}");
        }
    }
}
