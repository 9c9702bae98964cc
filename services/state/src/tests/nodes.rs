use std::sync::Arc;

use drover_link::{Attendance, ReadOptions, StateLink, Summons};
use drover_model::{
    Assignments, DriverHealth, GroupPlan, Index, JobKey, JobParts, NodeCommand, NodeId, NodeInfo, NodeStatus,
    OperatorCommand, Placement, Plan, Query, Resources, Role,
};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::harness::*;

const NODE: NodeId = NodeId::MAX;

async fn register(link: &StateLink, after: Index) -> Index {
    let info = NodeInfo {
        drivers: [("raw_exec".to_owned(), DriverHealth { healthy: true, description: String::new() })].into(),
        total: Resources { cpu_mhz: 4000, memory_mb: 4000, disk_mb: 4000 },
        dynamic_ports: 20_000..=20_100,
        ..NodeInfo::bare(NODE, "node-1".into())
    };
    write(link, NodeCommand::Register { info: Arc::new(info), reports: Vec::new(), after }.into()).await.index
}

/// Submits a job, and plays the scheduler that puts it on [`NODE`].
async fn place(gateway: &StateLink, id: &str) {
    let seen = write(gateway, register_job(id, 50_000)).await.index;
    let query = Query::Job { key: JobKey::new("default", id), with: JobParts { evals: true, ..JobParts::NONE } };
    let read = gateway.read(query, ReadOptions::default()).await.unwrap();
    let place = vec![Placement { index: 0, node: NODE, ports: Vec::new(), hardware: None, displaces: Vec::new() }];
    let groups = vec![GroupPlan { group: "g".into(), place, ..GroupPlan::default() }];
    let plan =
        Plan { eval: read.evals[0].id, job: read.jobs[0].incarnation, revision: read.jobs[0].revision, seen, groups };
    write(&gateway.as_role(Role::Scheduler), drover_model::Command::Plan(plan)).await;
}

/// Whether the next assignments are complete, and their jobs.
async fn assigned(stream: &mut BoxStream<'static, Attendance>) -> (bool, Vec<String>) {
    let Some(Attendance::Assignments(Assignments { complete, allocs, specs, .. })) = soon(stream.next()).await else {
        panic!()
    };
    let spec_of = |id| specs.iter().find(|spec| spec.id == id).unwrap();
    let mut jobs: Vec<_> = allocs.iter().map(|alloc| spec_of(alloc.spec).job.id.to_string()).collect();
    jobs.sort();
    (complete, jobs)
}

#[tokio::test]
async fn a_node_hears_of_its_assignments_and_summonses_and_gets_them_all_again_on_reconnecting() {
    let mut cluster = TestCluster::start(1, &[]);
    let gateway = cluster.link(Role::Gateway);
    let node = gateway.as_role(Role::Node(NODE));
    register(&node, Index(0)).await;
    place(&gateway, "a").await;
    let mut stream = node.attend();
    assert_eq!(assigned(&mut stream).await, (true, vec!["a".into()]));
    place(&gateway, "b").await;
    assert_eq!(assigned(&mut stream).await, (false, vec!["b".into()]));

    // Its specification is not sent again, and the link still has it.
    let found =
        gateway.read(Query::Job { key: JobKey::new("default", "b"), with: JobParts::ALLOCS }, ReadOptions::default());
    let alloc = found.await.unwrap().allocs[0].id;
    write(&gateway, OperatorCommand::StopAlloc { alloc, no_shutdown_delay: false }.into()).await;
    assert_eq!(assigned(&mut stream).await, (false, vec!["b".into()]));

    let summons = Summons { gateway: "127.0.0.1:1".into(), ticket: "ticket".into() };
    gateway.summon(NODE, summons.clone()).await.unwrap();
    assert_eq!(soon(stream.next()).await, Some(Attendance::Summons(summons)));

    cluster.kill(0);
    cluster.launch(0);
    assert_eq!(assigned(&mut stream).await, (true, vec!["a".into(), "b".into()]));
}

#[tokio::test]
async fn a_node_that_sends_no_heartbeat_is_given_up_and_must_register_again() {
    let mut cluster = TestCluster::start(1, &[]);
    let gateway = cluster.link(Role::Gateway);
    let node = gateway.as_role(Role::Node(NODE));
    assert!(node.heartbeat(None).await.unwrap().register);
    let mut registered = register(&node, Index(0)).await;
    assert!(!node.heartbeat(None).await.unwrap().register);

    // A new leader knows of the node only from the ledger.
    cluster.kill(0);
    cluster.flags = vec!["--heartbeat-interval=100ms".into(), "--heartbeat-ttl=200ms".into()];
    cluster.launch(0);
    for _ in 0..2 {
        eventually(async || {
            let read = gateway.read(Query::Node { id: NODE, with_allocs: false }, ReadOptions::default()).await;
            (read.unwrap().nodes[0].status == NodeStatus::Down).then_some(())
        })
        .await;
        assert!(node.heartbeat(None).await.unwrap().register);
        registered = register(&node, registered).await;
    }
}

#[tokio::test]
async fn the_timers_collect_finished_work_past_the_retention() {
    let cluster = TestCluster::start(1, &["--retention-count=0"]);
    let link = cluster.link(Role::Gateway);
    write(&link, register_job("a", 0)).await;
    write(
        &link,
        OperatorCommand::StopJob {
            job: JobKey::new("default", "a"),
            purge: false,
            no_shutdown_delay: false,
            eval_priority: None,
        }
        .into(),
    )
    .await;
    let jobs = Query::Jobs { namespace: None, prefix: "".into() };
    eventually(async || link.read(jobs.clone(), ReadOptions::default()).await.unwrap().jobs.is_empty().then_some(()))
        .await;
}
