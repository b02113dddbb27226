//! When all wait and none is slow: what the ports and the network stack show.

use super::conclusion::{Conclusion, name_some};
use super::members::{Member, Run};
use crate::model::fleet::{FabricSign, FabricTrouble, FleetVerdict};
use crate::model::part::{PortPart, Slice, Traffic};
use crate::model::text::{bytes, duration};

/// A counter has risen if it counts this many times as fast as it did before.
const RISE: f64 = 3.0;
const TROUBLES: [Trouble; 3] = [
    Trouble {
        counter: Traffic::Errors,
        kind: FabricTrouble::Errors,
        noun: "link errors",
        least: 10.0,
        least_rate: 0.05,
    },
    Trouble {
        counter: Traffic::Losses,
        kind: FabricTrouble::Losses,
        noun: "lost or resent packets",
        least: 100.0,
        least_rate: 1.0,
    },
    Trouble {
        counter: Traffic::Congestion,
        kind: FabricTrouble::Congestion,
        noun: "signs of congestion",
        least: 1000.0,
        least_rate: 100.0,
    },
];
/// Bytes a second in both directions. Logs and metrics are far less.
const COLLECTIVE_RATE: f64 = 10e6;
/// Ports that carry less than this part of what goes over TCP are idle.
const IDLE: f64 = 0.1;
/// Counters are read this often, so a rise shows up to this much out of place.
const BLUR_SECONDS: f64 = 10.0;
const MOST_SIGNS: usize = 64;

#[derive(Clone, Copy)]
struct Trouble {
    counter: Traffic,
    kind: FabricTrouble,
    noun: &'static str,
    /// What the counter must count to be a sign: in all, and each second.
    least: f64,
    least_rate: f64,
}

/// From a nearer age to a farther one.
pub type Ages = (f64, f64);

fn sum(slices: &[Slice], at: usize, (near, far): Ages) -> f64 {
    let each = slices.iter().filter_map(|it| Some(it.2.get(at)? * it.share_between(near, far)));
    each.sum::<f64>().max(0.0)
}

/// `before` is a time in which the run did better. The likeliest cause comes first.
pub fn signs(run: &Run<'_>, during: Ages, before: Option<Ages>) -> Vec<FabricSign> {
    let mut found = Vec::from_iter(run.members.iter().filter_map(|it| over_tcp(it, during)));
    for trouble in TROUBLES {
        let ports =
            run.members.iter().flat_map(|it| it.reply.ports.iter().map(move |port| (it, port)));
        let mut own = Vec::from_iter(ports.filter_map(|(member, port)| {
            let (count, evidence) = on_port(port, trouble, during, before)?;
            let (node, port) = (member.node.into(), Some(port.name.clone()));
            Some((count, FabricSign { kind: trouble.kind, node, port, evidence }))
        }));
        own.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.extend(own.into_iter().map(|(_, sign)| sign));
    }
    found.truncate(MOST_SIGNS);
    found
}

fn on_port(
    port: &PortPart,
    trouble: Trouble,
    during: Ages,
    before: Option<Ages>,
) -> Option<(f64, String)> {
    let Trouble { counter, kind, noun, least, least_rate } = trouble;
    let measure = |(near, far): Ages| {
        let seconds = far.min(port.watched_seconds) - near;
        (seconds >= 1.0).then(|| (sum(&port.slices, counter as usize, (near, far)), seconds))
    };
    let (count, seconds) = measure(during)?;
    let apart = |(near, far): Ages| match near >= during.1 {
        true => (near + BLUR_SECONDS.min((far - near) / 2.0), far),
        false => (near, far),
    };
    let earlier = before.map(apart).and_then(measure).map(|(count, seconds)| count / seconds);
    // Every busy fabric has congestion and some loss, so only their rise says anything.
    let has_risen =
        earlier.map_or(kind == FabricTrouble::Errors, |rate| count / seconds >= rate * RISE);
    let against = earlier
        .map(|rate| format!(", against {:.0} in as long while the run did better", rate * seconds));
    (has_risen && count >= least.max(least_rate * seconds)).then(|| {
        (
            count,
            format!("{count:.0} {noun} in {}{}", duration(seconds), against.unwrap_or_default()),
        )
    })
}

fn over_tcp(member: &Member<'_>, (near, far): Ages) -> Option<FabricSign> {
    let ports = || member.reply.ports.iter().filter(|port| port.is_up);
    // Its later half, which has none of the RDMA from before a job fell back to TCP.
    let far = far.min(near + ((far - near) / 2.0).max(BLUR_SECONDS));
    let far = far.min(ports().map(|port| port.watched_seconds).reduce(f64::min)?);
    let [exchanged, over_infiniband] = [0, 1].map(|at| sum(&member.reply.sockets, at, (near, far)));
    let sent: f64 =
        ports().map(|port| sum(&port.slices, Traffic::Sent as usize, (near, far))).sum();
    let rate = exchanged / (far - near).max(1.0);
    // A port counts IP packets with their headers.
    (rate >= COLLECTIVE_RATE && sent - over_infiniband * 1.2 < exchanged * IDLE).then(|| FabricSign {
        kind: FabricTrouble::Tcp,
        node: member.node.into(),
        port: None,
        evidence: format!(
            "{} a second goes each way through the kernel's network stack, and no RDMA through {}",
            bytes(rate),
            name_some(ports().map(|port| &port.name))
        ),
    })
}

/// `waiting` is a sentence with no full stop, about all the nodes.
pub fn conclude(run: &Run<'_>, waiting: &str, fabric: Vec<FabricSign>) -> Conclusion {
    let Some(first) = fabric.first() else {
        let looked = match run.members.iter().any(|member| !member.reply.ports.is_empty()) {
            true => "The RDMA ports show no rise in errors or in congestion.",
            false => "No RDMA port's counters were read, so the network was not examined.",
        };
        return Conclusion {
            evidence: format!("{looked} It may be a phase of the job, or the cost of its collectives."),
            fix: "To measure the network by itself, run all_reduce_perf from nccl-tests on the same nodes.".into(),
            ..Conclusion::new(FleetVerdict::Unknown, format!("{waiting}, and none was seen to be slow. steadyd does not know why."))
        };
    };
    let alike = fabric.iter().filter(|sign| sign.kind == first.kind);
    let place = |sign: &FabricSign| match &sign.port {
        Some(port) => format!("port {port} of {}", sign.node),
        None => sign.node.clone(),
    };
    let places = name_some(alike.map(place));
    let device = first.port.as_deref().and_then(|port| port.split('/').next()).unwrap_or_default();
    let (said, fix) = match first.kind {
        FabricTrouble::Tcp => (
            format!("Traffic goes over TCP beside idle RDMA ports on {places}"),
            "See which network NCCL took: NCCL_DEBUG=INFO logs \"Using network Socket\" for TCP.\nCheck NCCL_IB_DISABLE and NCCL_IB_HCA, and that the job has /dev/infiniband and libibverbs.",
        ),
        FabricTrouble::Errors => (
            format!("Link errors are rising on {places}"),
            &*format!(
                "Reseat or replace that cable. To see its state on {}: mlxlink -d {device} -m -c",
                first.node
            ),
        ),
        FabricTrouble::Losses => (
            format!("Packet loss rose meanwhile on {places}"),
            "Look for drops on the switches between these nodes, and check their flow control.",
        ),
        FabricTrouble::Congestion => (
            format!("Congestion rose meanwhile on {places}"),
            "Look for another job or storage traffic on the same switches, and for a link that is down between them.",
        ),
    };
    let headline = format!("{waiting}, and none was seen to be slow. {said}.");
    Conclusion { fix: fix.into(), fabric, ..Conclusion::new(FleetVerdict::Fabric, headline) }
}
