//! The public gRPC API, as a program would call it.

use std::collections::BTreeSet;

use drover_integration::harness::{Cluster, Job, until_some};
use drover_proto::internal::tunnel_service_client::TunnelServiceClient;
use drover_proto::internal::{OpenRequest, open_request};
use drover_proto::v1::allocation_service_client::AllocationServiceClient;
use drover_proto::v1::evaluation_service_client::EvaluationServiceClient;
use drover_proto::v1::event_service_client::EventServiceClient;
use drover_proto::v1::job_service_client::JobServiceClient;
use drover_proto::v1::node_service_client::NodeServiceClient;
use drover_proto::v1::{self, AllocationState, DrainState, EvaluationState, JobState, event};
use tonic::codegen::tokio_stream;
use tonic::{Code, Response, Status, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::cluster;

/// Makes one call on a connection of its own. Fields that are left out have their defaults.
macro_rules! call {
    ($cluster:expr, $client:ident.$method:ident, $request:ident { $($field:ident: $value:expr),* }) => {{
        let mut request = v1::$request::default();
        $(request.$field = $value.into();)*
        $cluster.api.block_on($client::new($cluster.api.channel()).$method(request)).map(Response::into_inner)
    }};
}

#[track_caller]
fn next<T>(cluster: &Cluster, stream: &mut Streaming<T>) -> Result<Option<T>, Status> {
    cluster.api.block_on(stream.message())
}

/// Reads on to the first message that `holds` for, and returns all that were read.
#[track_caller]
fn read_until<T>(cluster: &Cluster, stream: &mut Streaming<T>, holds: impl Fn(&T) -> bool) -> Vec<T> {
    let mut read = Vec::new();
    while !read.last().is_some_and(&holds) {
        read.push(next(cluster, stream).unwrap().expect("the stream to go on"));
    }
    read
}

fn source(text: impl ToString) -> v1::JobSource {
    let file = v1::SourceFile { name: "job.hcl".into(), text: text.to_string().into() };
    v1::JobSource { file: Some(file), ..v1::JobSource::default() }
}

fn run(cluster: &Cluster, job: &Job) -> v1::JobChange {
    call!(cluster, JobServiceClient.run_job, RunJobRequest { source: source(job) }).unwrap().change.unwrap()
}

#[test]
fn health_and_reflection_answer_and_a_made_up_ticket_does_not() {
    let cluster = cluster().nodes(0).start();
    let api = &cluster.api;
    let health = api.block_on(HealthClient::new(api.channel()).check(HealthCheckRequest::default())).unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    let symbol = MessageRequest::FileContainingSymbol("drover.v1.JobService".into());
    let asked = tokio_stream::once(ServerReflectionRequest { message_request: Some(symbol), host: String::new() });
    let told = api.block_on(ServerReflectionClient::new(api.channel()).server_reflection_info(asked));
    let told = next(&cluster, told.unwrap().get_mut()).unwrap().unwrap().message_response;
    let Some(MessageResponse::FileDescriptorResponse(files)) = told else { panic!("{told:?}") };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("Submits, reads and changes jobs."));

    let ticket = tokio_stream::once(OpenRequest { item: Some(open_request::Item::Ticket(vec![7; 16].into())) });
    let ticket = drover_serve::call(drover_model::Role::Node(drover_model::NodeId::MIN), ticket);
    let refusal = api.block_on(TunnelServiceClient::new(api.channel()).open(ticket)).unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
}

#[test]
fn a_job_takes_variables_and_a_mistake_names_its_line() {
    let cluster = cluster().nodes(0).start();
    let job = cluster.journal.batch("web", "").in_job("priority = var.priority");
    let with_priority = |priority: &str| v1::JobSource {
        variables: [("priority".into(), priority.into())].into(),
        ..source(format!("variable \"priority\" {{ type = number }}\n{job}"))
    };
    let bad =
        call!(cluster, JobServiceClient.validate_job, ValidateJobRequest { source: with_priority("999") }).unwrap();
    assert!(bad.errors[0].message.starts_with("job.hcl:5:") && bad.report.contains("var.priority"), "{bad:?}");

    let parse = |source: v1::JobSource| call!(cluster, JobServiceClient.parse_job, ParseJobRequest { source: source });
    let parsed: serde_json::Value = serde_json::from_str(&parse(with_priority("70")).unwrap().definition_json).unwrap();
    assert_eq!((&parsed["ID"], &parsed["Priority"]), (&"web".into(), &70.into()));
    let nosy = parse(source(r#"job "web" { name = file("Cargo.toml") }"#.to_owned())).unwrap_err();
    assert!(nosy.code() == Code::InvalidArgument && nosy.message().contains("can't look at files"), "{nosy:?}");

    let submit = |priority, index: u64| {
        call!(cluster, JobServiceClient.run_job, RunJobRequest { source: with_priority(priority), check_index: index })
    };
    assert_eq!(submit("999", 0).unwrap_err().code(), Code::InvalidArgument);
    submit("70", 0).unwrap();
    assert_eq!(submit("80", 0).unwrap_err().code(), Code::Aborted);

    let plan = call!(cluster, JobServiceClient.plan_job, PlanJobRequest { source: with_priority("80") }).unwrap();
    let field = &plan.diff.unwrap().fields[0];
    assert_eq!([&field.name, &field.old_value, &field.new_value], ["priority", "70", "80"]);
    assert_eq!(plan.warnings[0].message, r#"no node has a driver "raw_exec""#);
    assert_eq!(submit("80", plan.check_index).unwrap().change.unwrap().version, 1);
}

#[test]
fn a_request_that_is_sent_again_takes_effect_once_even_through_a_new_gateway() {
    let cluster = cluster().nodes(0).start();
    run(&cluster, &cluster.journal.batch("work", "").in_job("parameterized {}"));
    let dispatch = |request_id: &str, payload: &'static str| {
        call!(
            cluster,
            JobServiceClient.dispatch_job,
            DispatchJobRequest { job_id: "work", request_id: request_id, payload: payload }
        )
    };
    let first = dispatch("order 17", "a").unwrap();
    cluster.kill("gateway-1");
    cluster.api.get("/v1/status/leader");
    assert_eq!(dispatch("order 17", "a").unwrap(), first);
    assert!(dispatch("order 17", "b").is_err());
    assert_ne!(dispatch("", "a").unwrap(), dispatch("", "a").unwrap());

    let children = call!(cluster, JobServiceClient.list_jobs, ListJobsRequest { parent_id: "work" }).unwrap();
    assert_eq!(children.jobs.len(), 3);
}

#[test]
fn a_watch_follows_a_job_to_its_failure_and_ends_when_it_is_purged() {
    let cluster = cluster().start();
    let change = run(&cluster, &cluster.journal.batch("work", "stay"));
    let mut watch = call!(cluster, JobServiceClient.watch_job, WatchJobRequest { job_id: "work" }).unwrap();
    let is = |state| move |update: &v1::WatchJobResponse| update.job.as_ref().is_some_and(|job| job.state() == state);
    read_until(&cluster, &mut watch, is(JobState::Running));

    let [task] = cluster.journal.until_live("work");
    task.exit(7);
    let last = read_until(&cluster, &mut watch, is(JobState::Failed)).pop().unwrap();
    assert_eq!(last.job.unwrap().reason, "failed: exit 7");

    let id = &change.evaluation_id[..8];
    let evaluation =
        call!(cluster, EvaluationServiceClient.watch_evaluation, WatchEvaluationRequest { evaluation_id: id });
    let mut evaluation = evaluation.unwrap();
    assert_eq!(
        next(&cluster, &mut evaluation).unwrap().unwrap().evaluation.unwrap().state(),
        EvaluationState::Complete
    );
    assert_eq!(next(&cluster, &mut evaluation).unwrap(), None);

    call!(cluster, JobServiceClient.stop_job, StopJobRequest { job_id: "work", purge: true }).unwrap();
    let end = std::iter::repeat_with(|| next(&cluster, &mut watch).map(Option::unwrap)).find_map(Result::err);
    assert_eq!(end.unwrap().code(), Code::NotFound);
}

#[test]
fn a_watch_of_a_node_shows_its_drain() {
    let cluster = cluster().start();
    run(&cluster, &cluster.journal.batch("work", "stay"));
    let [_] = cluster.journal.until_live("work");
    let mut watch = call!(cluster, NodeServiceClient.watch_node, WatchNodeRequest { node: "node-1" }).unwrap();
    let at_once = Some(Default::default());
    call!(cluster, NodeServiceClient.drain_node, DrainNodeRequest { node: "node-1", deadline: at_once }).unwrap();

    let updates = read_until(&cluster, &mut watch, |update| {
        update.node.iter().flat_map(|node| &node.drain).any(|drain| drain.state() == DrainState::Complete)
    });
    let last = updates.iter().flat_map(|update| &update.allocations).next_back().unwrap();
    assert_eq!((last.state(), last.stop_reason()), (AllocationState::Interrupted, v1::StopReason::Drained));
}

#[test]
fn events_go_on_from_a_cursor_with_nothing_missed_and_nothing_again() {
    let cluster = cluster().start();
    let events = |cursor: &str| {
        let topics = [v1::Topic::Job, v1::Topic::Allocation].map(i32::from);
        call!(cluster, EventServiceClient.stream_events, StreamEventsRequest { cursor: cursor, topics: topics })
    };
    let job = cluster.journal.service("web", "stay").in_group("network {\n port \"http\" {}\n}");
    run(&cluster, &cluster.journal.batch("idle", "").count(0));
    cluster.run(&job).exited(0);
    let snapshot = read_until(&cluster, &mut events("").unwrap(), |message| !message.cursor.is_empty());
    assert!(snapshot[0].reset);
    assert_eq!(snapshot.iter().map(|message| message.events.len()).sum::<usize>(), 3);

    cluster.kill("gateway-1");
    cluster.api.get("/v1/status/leader");
    let [task] = cluster.journal.until_live("web");
    let stopped =
        call!(cluster, AllocationServiceClient.stop_allocation, StopAllocationRequest { allocation_id: &task.alloc });
    let resumed = next(&cluster, &mut events(&snapshot.last().unwrap().cursor).unwrap()).unwrap().unwrap();
    let mut events_after = resumed.events.into_iter();
    let stop = events_after.find(|event| matches!(event.record, Some(event::Record::Allocation(_)))).unwrap();
    let Some(event::Record::Allocation(alloc)) = stop.record else { unreachable!() };
    assert_eq!(
        (resumed.reset, stop.index, alloc.stop_reason()),
        (false, stopped.unwrap().index, v1::StopReason::Requested)
    );
    // This stream has seen neither the job nor the node.
    assert_eq!([&alloc.job_id, &alloc.node_name, &alloc.ports[0].label], ["web", "node-1", "http"]);

    assert_eq!(events("yesterday").unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn pages_cover_a_listing_once() {
    let cluster = cluster().nodes(0).start();
    let ids = BTreeSet::from_iter((0..5).map(|n| run(&cluster, &cluster.journal.batch(&format!("a/{n}"), "")).job_id));
    let (mut pages, mut token) = (Vec::new(), String::new());
    while pages.is_empty() || !token.is_empty() {
        let page =
            call!(cluster, JobServiceClient.list_jobs, ListJobsRequest { page_size: 2u32, page_token: token }).unwrap();
        token = page.next_page_token;
        pages.push(Vec::from_iter(page.jobs.into_iter().map(|job| job.id)));
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1]);
    assert_eq!(pages.concat(), Vec::from_iter(ids));
}

#[test]
fn a_followed_log_ends_with_its_task_and_is_an_error_if_it_is_cut_short() {
    let cluster = cluster().start();
    run(&cluster, &cluster.journal.batch("work", "trap 'echo bye' EXIT; echo hello; stay"));
    let [task] = cluster.journal.until_live("work");
    let follow = || {
        let log = call!(
            cluster,
            AllocationServiceClient.stream_logs,
            StreamLogsRequest { allocation_id: &task.alloc[..8], follow: true }
        );
        let mut log = log.ok()?;
        assert_eq!(next(&cluster, &mut log).ok()?.unwrap().data, "", "the first says only where the stream starts");
        assert_eq!(next(&cluster, &mut log).ok()?.unwrap().data, "hello\n");
        Some(log)
    };
    let mut cut = follow().unwrap();
    cluster.kill("node-1");
    assert_eq!(next(&cluster, &mut cut).unwrap_err().code(), Code::Unavailable);

    let mut whole = until_some("the node to be back", follow);
    task.exit(0);
    assert_eq!(next(&cluster, &mut whole).unwrap().unwrap().data, "bye\n");
    assert_eq!(next(&cluster, &mut whole).unwrap(), None);
}
