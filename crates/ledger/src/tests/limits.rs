//! Limits that only a long time or a large cluster would reach.

use drover_model::access::{AccessCommand, Digest, TokenKind};
use drover_model::job::{Network, Port};
use drover_model::{Lack, Query};

use super::waiting::edited;
use super::*;

#[test]
fn a_node_that_is_down_is_purged_after_a_day() {
    let mut bench = Bench::new(0);
    bench.send(LeaderCommand::MarkSilent(vec![NODE])).unwrap();
    let is_known = [Span::minutes(24 * 60 - 1), Span::minutes(2)].map(|wait| {
        bench.now = bench.now + wait;
        bench.sweep_until_done(Retention::default());
        bench.ledger.node(NODE).is_some()
    });
    assert_eq!(is_known, [true, false]);
}

#[test]
fn an_expired_token_is_forgotten_after_an_hour_when_another_is_made() {
    let mut bench = Bench::new(0);
    let mut make_after = |number: u8, wait: Span| {
        bench.now = bench.now + wait;
        let (digest, kind, lifetime) = (Digest([number; 32]), TokenKind::Management, Some(Span::minutes(1)));
        let create = AccessCommand::CreateToken { digest, name: String::new(), kind, lifetime };
        bench.send(OperatorCommand::Access(create)).unwrap();
        bench.ledger.token_with(&Digest([0; 32])).is_some()
    };
    let has_first = [make_after(0, Span(0)), make_after(1, Span::minutes(60)), make_after(2, Span::minutes(2))];
    assert_eq!(has_first, [true, true, false]);
}

#[test]
fn a_blocked_job_is_told_of_five_holders_of_its_port() {
    let mut bench = Bench::new(0);
    let port = Port { label: "http".into(), fixed: Some(80), ..Port::default() };
    let network = Network { ports: vec![port], ..Network::default() };
    let with_port = |id: &str| edited(id, |job| job.groups[0].networks = vec![network.clone()]);
    for number in 1..=6 {
        let (node, id) = (NodeId(Uuid::from_u128(number)), format!("holder-{number}"));
        bench.send(registration(node, Index(0))).unwrap();
        bench.send(with_port(&id)).unwrap();
        let place = vec![Placement { index: 0, node, ports: vec![80], hardware: None, displaces: Vec::new() }];
        bench.plan_for(&id, GroupPlan { place, ..GroupPlan::default() });
    }
    bench.send(with_port("late")).unwrap();
    let exhausted = [(Lack::StaticPort { label: "http".into(), port: 80 }, 6)].into();
    bench.block("late", Unplaced { exhausted, ..Unplaced::default() });
    let found = bench.ledger.read(&Query::Why(JobKey::new("default", "late"))).circumstances.unwrap();
    assert_eq!(found.taken_ports.len(), 5);
}

#[test]
fn a_page_of_a_scan_has_at_most_a_hundred() {
    let mut bench = Bench::new(0);
    (1..=101).for_each(|number| _ = bench.send(registration(NodeId(Uuid::from_u128(number)), Index(0))).unwrap());
    assert_eq!(bench.scan(drover_model::Sought::Nodes(None), "", 0, 1000).nodes.len(), 100);
}
