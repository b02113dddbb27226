//! When all wait and none is slow.

use std::sync::Arc;

use steadyd::model::rdma::{Link, PortCounter, PortName, PortReading, SocketBytes};

use crate::simulator::fleet::{Fleet, HEALTHY, Step};
use crate::simulator::job::assert_rows;

const GIGABYTE: u64 = 1_000_000_000;

/// What each second adds on one node.
#[derive(Clone, Copy, Default)]
struct Rates {
    rdma: u64,
    errors: u64,
    congestion: u64,
    tcp: u64,
    over_infiniband: u64,
}

const USUAL: Rates =
    Rates { rdma: GIGABYTE, errors: 0, congestion: 5000, tcp: 1000, over_infiniband: 0 };

/// A minute in health, and then one in which the collective takes `exchange`, and n1 has `later`.
fn judge(exchange: f64, earlier: Rates, later: Rates) -> String {
    let (mut fleet, mut totals) = (Fleet::new(3, 1, 0.13), [Rates::default(); 3]);
    for tens in 0..12 {
        for (at, (node, total)) in fleet.nodes.iter_mut().zip(&mut totals).enumerate() {
            let rates = if at == 1 && tens > 6 { later } else { earlier };
            *total = Rates {
                rdma: total.rdma + rates.rdma * 10,
                errors: total.errors + rates.errors * 10,
                congestion: total.congestion + rates.congestion * 10,
                tcp: total.tcp + rates.tcp * 10,
                over_infiniband: total.over_infiniband + rates.over_infiniband * 10,
            };
            node.pending.ports = Some(vec![port(total)]);
            node.pending.socket_bytes =
                Some(SocketBytes { exchanged: total.tcp, over_infiniband: total.over_infiniband });
        }
        fleet =
            fleet.run(10, |_| Step { exchange: if tens >= 6 { exchange } else { 0.0 }, ..HEALTHY });
    }
    let why = fleet.why();
    assert_eq!(why.culprit, None);
    let signs = why.fabric.iter().map(|sign| format!(" {} {}", sign.node, sign.kind));
    format!("{}{}", why.verdict, String::from_iter(signs))
}

fn port(total: &Rates) -> Arc<PortReading> {
    let counters = [
        (PortCounter::Transmitted, Some(total.rdma)),
        (PortCounter::Symbol, Some(total.errors)),
        (PortCounter::TransmitWait, Some(total.congestion)),
    ];
    Arc::new(PortReading {
        name: PortName { device: "mlx5_0".into(), number: 1 },
        model: "MT4129".into(),
        link_layer: "InfiniBand".into(),
        link: Some(Link {
            state: "ACTIVE".into(),
            physical_state: "LinkUp".into(),
            rate: Some(400.0),
            had_carrier: None,
        }),
        counters: counters.into(),
    })
}

#[test]
fn the_fabric_is_blamed_only_for_what_came_with_the_slowdown() {
    let (congested, tcp) =
        (Rates { congestion: 900_000, ..USUAL }, Rates { rdma: 0, tcp: GIGABYTE, ..USUAL });
    let over_infiniband = Rates { tcp: GIGABYTE, over_infiniband: GIGABYTE, ..USUAL };
    assert_rows([
        ("errors", judge(0.4, USUAL, Rates { errors: 20, ..USUAL }), "fabric n1 port_errors"),
        ("congestion rose", judge(0.4, USUAL, congested), "fabric n1 congestion"),
        ("it was always there", judge(0.4, congested, congested), "unknown"),
        ("it slowed nobody", judge(0.0, USUAL, congested), "even"),
        ("TCP beside idle ports", judge(0.4, USUAL, tcp), "fabric n1 tcp"),
        ("IP over InfiniBand", judge(0.4, USUAL, over_infiniband), "fabric n1 tcp"),
        ("TCP beside busy ports", judge(0.4, USUAL, Rates { tcp: GIGABYTE, ..USUAL }), "unknown"),
        ("TCP from the start", judge(0.0, tcp, tcp), "even n0 tcp n1 tcp n2 tcp"),
    ]);
}
