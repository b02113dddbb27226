//! Finds the run that is meant among the nodes' replies, and each node's part in it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cause::Cause;
use crate::model::fleet::Heard;
use crate::model::part::{Outline, Part, Parts, RankPart};
use crate::model::workload::WorkloadKind;

/// One node of a run. Under Kubernetes it can have several of the run's pods.
pub struct Member<'a> {
    pub node: &'a str,
    pub reply: &'a Parts,
    pub lead: f64,
    /// Never empty.
    pub parts: Vec<&'a Part>,
    /// A process with no rank number is then a helper, and no peer.
    has_only_numbered: bool,
}

pub struct Run<'a> {
    pub title: String,
    /// What `--workload` takes for it. Units and containers have no name in common.
    pub name: Option<String>,
    pub members: Vec<Member<'a>>,
}

impl<'a> Member<'a> {
    pub fn ranks(&self) -> impl Iterator<Item = (&'a Part, &'a RankPart)> + Clone {
        let all =
            self.parts.iter().flat_map(|part| part.ranks.iter().map(move |rank| (*part, rank)));
        all.filter(|(_, rank)| !self.has_only_numbered || rank.name.rank.is_some())
    }

    pub fn rank_count(&self) -> usize {
        self.count_ranks(|_| true)
    }

    /// By pid, since a process can be listed more than once.
    fn count_ranks(&self, counts: impl Fn(&RankPart) -> bool) -> usize {
        let ranks = self.ranks().map(|(_, rank)| rank).filter(|rank| counts(rank));
        BTreeSet::from_iter(ranks.map(|rank| rank.name.pid)).len()
    }

    pub fn hardware(&self) -> &'a str {
        &self.parts[0].hardware
    }

    pub fn has_detail(&self) -> bool {
        self.ranks().any(|(_, rank)| !rank.slices.is_empty())
    }

    /// All the ranks that its launcher told of are on it, so it waits for no other node.
    pub fn is_whole(&self) -> bool {
        self.parts[0].world_size.is_some_and(|size| size as usize <= self.rank_count())
    }

    pub fn outlines(&self) -> impl Iterator<Item = &'a Outline> + Clone {
        self.parts.iter().map(|part| &part.outline)
    }

    pub fn held(&self) -> f64 {
        self.outlines().map(|it| it.held_seconds).sum()
    }

    /// Of the time for which its GPUs had a process on them.
    pub fn share(&self, seconds: impl Fn(&Outline) -> f64) -> Option<f64> {
        let used = self.held()
            - self.outlines().map(|it| it.idle(|cause| cause == Cause::Unused)).sum::<f64>();
        (used > 0.5).then(|| (self.outlines().map(seconds).sum::<f64>() / used).min(1.0))
    }
}

impl Run<'_> {
    /// Whether something says that these are one run, beyond being asked about together.
    pub fn is_known_as_one(&self) -> bool {
        // The pods of one StatefulSet or Job are often servers or trials, which wait for nobody.
        let is_told =
            |part: &Part| part.kind == Some(WorkloadKind::Slurm) || part.world_size.is_some();
        self.members.iter().any(|member| is_told(member.parts[0]))
    }

    /// How many of the ranks that its launcher told of are not among these.
    pub fn missing_ranks(&self, counts: impl Fn(&RankPart) -> bool) -> Option<usize> {
        let sizes = self.members.iter().filter_map(|member| member.parts[0].world_size);
        let size = sizes.max().filter(|size| *size > 1)?;
        let found = self.members.iter().map(|member| member.count_ranks(&counts)).sum();
        Some((size as usize).saturating_sub(found))
    }

    pub fn has_one_hardware(&self) -> bool {
        self.members.iter().all(|member| member.hardware() == self.members[0].hardware())
    }

    /// The age at which its last part ended.
    pub fn ended(&self) -> Option<f64> {
        let ages = self.members.iter().flat_map(|it| &it.parts).map(|part| part.ended);
        ages.collect::<Option<Vec<f64>>>()?.into_iter().reduce(f64::min)
    }
}

/// The likeliest first: one that goes on, and then the one on the most nodes.
pub fn runs(heard: &[Heard]) -> Vec<Run<'_>> {
    let answered = heard.iter().filter_map(|each| Some((each, each.reply.as_ref().ok()?)));
    let all = answered.clone().flat_map(|(_, reply)| &reply.parts);
    let namespaces: BTreeMap<_, _> =
        all.filter_map(|it| it.labels.group.as_ref().zip(it.labels.namespace.as_ref())).collect();
    let name_of = |part: &Part| match (part.kind?, part.labels.group.as_ref()?) {
        (WorkloadKind::Slurm, job) => Some(job.clone()),
        // The first release does not tell a pod's namespace.
        (WorkloadKind::Kubernetes, group) if *group != part.workload => {
            let namespace = part.labels.namespace.as_ref().or(namespaces.get(group).copied());
            Some(namespace.map_or(group.clone(), |namespace| format!("{namespace}/{group}")))
        }
        _ => None,
    };
    let mut found = BTreeMap::<Option<String>, Vec<Member<'_>>>::new();
    for (each, reply) in answered {
        let mut own = BTreeMap::<_, Vec<&Part>>::new();
        let has_worked = |part: &&Part| part.outline.held_seconds > 0.0 || !part.ranks.is_empty();
        for part in reply.parts.iter().filter(has_worked) {
            own.entry(name_of(part)).or_default().push(part);
        }
        for (name, mut parts) in own {
            parts.sort_by(|a, b| b.outline.held_seconds.total_cmp(&a.outline.held_seconds));
            parts.sort_by_key(|part| part.ended.is_some());
            // A pod that was replaced is no longer a part of its run.
            let is_live = parts[0].ended.is_none();
            parts.retain(|part| part.ended.is_none() == is_live);
            parts.truncate(if name.is_some() { usize::MAX } else { 1 });
            let has_only_numbered =
                parts.iter().flat_map(|it| &it.ranks).any(|it| it.name.rank.is_some());
            let member =
                Member { node: &each.node, reply, lead: each.lead, parts, has_only_numbered };
            found.entry(name).or_default().push(member);
        }
    }
    let mut runs = Vec::from_iter(found.into_iter().map(|(name, members)| Run {
        title: title(name.as_deref(), &members),
        name,
        members,
    }));
    for run in
        runs.iter_mut().filter(|run| run.missing_ranks(|rank| rank.name.rank.is_some()) == Some(0))
    {
        // Such as a node that serves the model which the others train.
        run.members.retain(|member| member.has_only_numbered);
    }
    let held = |run: &Run<'_>| run.members.iter().map(Member::held).sum::<f64>();
    runs.sort_by(|a, b| held(b).total_cmp(&held(a)));
    runs.sort_by_key(|run| (run.ended().is_some(), std::cmp::Reverse(run.members.len())));
    runs
}

fn title(name: Option<&str>, members: &[Member<'_>]) -> String {
    let first = members[0].parts[0];
    let is_shared = members.iter().all(|member| member.parts[0].title == first.title);
    match (first.kind, name) {
        (Some(WorkloadKind::Kubernetes), Some(name)) => format!("run {name}"),
        _ if is_shared || name.is_some() => first.title.clone(),
        _ => "the run".into(),
    }
}
