use drover_link::{LinkError, MAX_BATCH_COMMANDS, MAX_COMMAND_BYTES, ReadOptions, StateLink, Summons};
use drover_model::{Epoch, LeaderCommand, NodeCommand, NodeId, OperatorCommand, Refusal, Role};
use drover_proto::internal::raft_service_client::RaftServiceClient;
use drover_proto::internal::{AttendRequest, CurrentTermRequest, Feed, MembersRequest, SubscribeRequest};
use drover_serve::{call, new_request_id};
use futures_util::future;
use tonic::Code;

use super::harness::*;

fn code<T>(result: Result<T, LinkError>) -> Option<Code> {
    result.err().map(|error| tonic::Status::from(error).code())
}

#[tokio::test]
async fn a_resend_gets_the_first_answer_and_does_nothing_twice() {
    let cluster = TestCluster::start(1, &[]);
    let (link, request) = (cluster.link(Role::Gateway), new_request_id());
    let first = link.propose(request, register_job("a", 1)).await.unwrap();
    write(&link, register_job("a", 2)).await;
    assert_eq!(link.propose(request, register_job("a", 1)).await.unwrap(), first);
    assert!(matches!(link.propose(request, register_job("b", 1)).await.unwrap().result, Err(Refusal::Conflict(_))));
}

#[tokio::test]
async fn concurrent_commands_share_entries_and_each_has_its_own_index() {
    let cluster = TestCluster::start(1, &[]);
    let link = cluster.link(Role::Gateway);
    let mut indexes = future::join_all((0..300).map(async |n| write(&link, put_namespace(n)).await.index.0)).await;
    indexes.sort_unstable();
    assert_eq!(indexes, Vec::from_iter(2..302));
    assert!(cluster.metric(0, "drover_raft_last_entry") < 30.0);
}

#[tokio::test]
async fn a_refusal_keeps_its_place_among_the_replies_of_a_long_list() {
    let cluster = TestCluster::start(1, &[]);
    let mut commands: Vec<_> = (0..MAX_BATCH_COMMANDS + 2).map(put_namespace).collect();
    commands[1] = LeaderCommand::Bootstrap(Epoch::MAX).into();
    let replies = cluster.link(Role::Gateway).propose_all(commands).await.unwrap();
    let refused: Vec<_> = (0..).zip(&replies).filter_map(|(n, reply)| reply.result.is_err().then_some(n)).collect();
    assert_eq!((replies.len(), refused), (MAX_BATCH_COMMANDS + 2, vec![1]));
    assert!(replies[2..].is_sorted_by_key(|reply| reply.cursor.index));
}

#[tokio::test]
async fn an_answer_longer_than_one_message_arrives_whole_and_a_command_that_long_is_refused() {
    let cluster = TestCluster::start(1, &[]);
    let link = cluster.link(Role::Gateway);
    let put = |n: usize, bytes| OperatorCommand::PutNamespace {
        name: format!("n{n}").into(),
        description: String::new(),
        meta: [("padding".to_owned(), "x".repeat(bytes))].into(),
    };
    link.propose_all((0..100).map(|n| put(n, 60_000).into()).collect()).await.unwrap();
    assert_eq!(count_namespaces(&link).await, 100);
    let too_long = link.propose(new_request_id(), put(0, MAX_COMMAND_BYTES).into()).await;
    assert_eq!(code(too_long), Some(Code::InvalidArgument));
}

#[tokio::test]
async fn a_blocking_read_returns_when_its_own_answer_changes() {
    let cluster = TestCluster::start(1, &[]);
    let link = cluster.link(Role::Gateway);
    let after = write(&link, put_namespace(0)).await.index;
    let read = link.read(namespaces(), ReadOptions { stale: false, after, wait: PATIENCE * 2 });
    let writes = async {
        eventually(async || (cluster.metric(0, "drover_state_blocking_queries") == 1.0).then_some(())).await;
        write(&link, register_job("unrelated", 0)).await;
        write(&link, put_namespace(1)).await.index
    };
    let (read, index) = soon(future::join(read, writes)).await;
    assert_eq!(read.unwrap().index, index);

    let brief = ReadOptions { stale: false, after: index, wait: std::time::Duration::from_millis(20) };
    assert_eq!(link.read(namespaces(), brief).await.unwrap().index, index);
}

#[tokio::test]
async fn each_role_may_do_only_its_own_part() {
    let cluster = TestCluster::start(1, &[]);
    let (gateway, node) = (cluster.link(Role::Gateway), cluster.link(Role::Node(NodeId::MIN)));
    let report = NodeCommand::Report { node: NodeId::MAX, reports: Vec::new() };
    for (link, command) in [
        (&node, put_namespace(0)),
        (&node, report.clone().into()),
        (&gateway, report.into()),
        (&gateway.as_role(Role::Scheduler), put_namespace(0)),
        (&gateway.as_role(Role::State), LeaderCommand::MarkSilent(Vec::new()).into()),
    ] {
        let reply = link.propose(new_request_id(), command).await.unwrap();
        assert!(matches!(reply.result, Err(Refusal::Forbidden(_))), "{reply:?}");
    }
    assert_eq!(cluster.metric(0, "drover_ledger_index"), 1.0);

    let denied = Some(Code::PermissionDenied);
    assert_eq!(code(node.read(namespaces(), ReadOptions::default()).await), denied);
    assert_eq!(code(node.summon(NodeId::MAX, Summons::default()).await), denied);
    assert_eq!(code(gateway.heartbeat(None).await), denied);

    let mut client = cluster.client(0);
    let subscribe = call(Role::Node(NodeId::MIN), SubscribeRequest { feed: Feed::Events.into(), after: None });
    assert_eq!(client.subscribe(subscribe).await.err().map(|status| status.code()), denied);
    assert_eq!(client.attend(call(Role::Gateway, AttendRequest {})).await.err().map(|status| status.code()), denied);
    assert_eq!(client.members(MembersRequest {}).await.unwrap_err().code(), Code::Unauthenticated);

    let mut raft = RaftServiceClient::new(drover_serve::dial(&cluster.addresses[0], Role::State).unwrap());
    for (role, expected) in [(Role::Gateway, Code::PermissionDenied), (Role::State, Code::FailedPrecondition)] {
        assert_eq!(raft.current_term(call(role, CurrentTermRequest {})).await.unwrap_err().code(), expected);
    }
}

#[tokio::test]
async fn an_unreachable_cluster_is_told_in_one_line() {
    let addresses = TestCluster::new(1, &[]).addresses.clone();
    let link = StateLink::new(addresses.clone(), Role::Gateway).with_patience(std::time::Duration::from_millis(500));
    let error = link.members().await.unwrap_err().to_string();
    let expected = format!("the state service is unavailable: no replica can be reached ({}: ", addresses[0]);
    assert!(error.starts_with(&expected) && !error.contains('\n'), "{error}");
}

#[tokio::test]
async fn a_job_that_would_exhaust_a_replica_is_neither_previewed_nor_logged_whoever_sends_it() {
    let cluster = TestCluster::start(1, &[]);
    let (link, mut command) = (cluster.link(Role::Gateway), register_job("huge", 0));
    let drover_model::Command::Operator(OperatorCommand::RegisterJob { job, .. }) = &mut command else { panic!() };
    let job = std::sync::Arc::make_mut(job);
    job.groups[0].count = 100_000;
    job.groups = vec![job.groups[0].clone(); 3];
    assert_eq!(code(link.preview(job).await), Some(Code::InvalidArgument));
    assert!(matches!(link.propose(new_request_id(), command).await.unwrap().result, Err(Refusal::Invalid(_))));
}

#[tokio::test]
async fn a_refusal_that_quotes_a_long_request_is_cut_and_arrives() {
    let cluster = TestCluster::start(1, &[]);
    let remove = drover_proto::internal::rearrange_request::Change::Remove("é".repeat(50_000));
    assert_eq!(code(cluster.link(Role::Gateway).rearrange(remove).await), Some(Code::NotFound));
}
