//! More callers than a cluster can serve. Nothing here judges a time.

use std::sync::atomic::{AtomicBool, Ordering};

use drover_integration::harness::{Api, PATIENCE, text, until, until_equal};
use drover_integration::scale::{Case, Size};
use drover_model::codec::Wire;
use drover_model::{Query, Role};
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_proto::internal::{Feed, ReadRequest, SubscribeRequest};
use drover_proto::v1::event_service_client::EventServiceClient;
use drover_proto::v1::{StreamEventsRequest, StreamEventsResponse, event};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::{Value, json};
use tonic::Streaming;
use tonic::transport::Endpoint;

use crate::hostile::{check_unharmed, job, padded_job};

/// Streams of the changes from now on, which take in almost nothing until they are read.
fn sluggish_streams(api: &Api, count: usize) -> Vec<Streaming<StreamEventsResponse>> {
    let open = async |_| {
        let endpoint = Endpoint::from_shared(api.url().to_owned()).unwrap().initial_stream_window_size(1024);
        let mut events = EventServiceClient::new(endpoint.connect_lazy());
        let request = StreamEventsRequest { changes_only: true, ..StreamEventsRequest::default() };
        let mut stream = events.stream_events(request).await.unwrap().into_inner();
        while stream.message().await.unwrap().unwrap().cursor.is_empty() {}
        stream
    };
    api.block_on(join_all((0..count).map(open)))
}

#[test]
fn the_benchmarks_case_leaves_a_sound_cluster() {
    let figures = Case::Overload.run(&crate::drover().env("DROVER_ELECTION_TIMEOUT", "5s"), Size(0.005));
    assert_eq!(figures.get("Nodes that reconnect"), Some(50.0));
}

#[test]
fn watchers_leave_room_for_changes_and_heartbeats() {
    let cluster = crate::cluster().env("DROVER_MAX_REQUESTS", 64).start();
    let (api, processes) = (&cluster.api, cluster.processes());
    for path in ["/v1/jobs?index=999999", "/v1/event/stream"] {
        let head = format!("GET {path} HTTP/1.1");
        let _watchers = Vec::from_iter((0..200).map(|_| api.abandon(&head, b"")));
        until_equal(
            "a further one to be refused",
            || api.send_bytes(&head, b"", PATIENCE / 60).map(|it| it.0),
            Some(429),
        );
        // Those that are being refused count as open for a moment.
        until("a change to be taken", || api.send("PUT", "/v1/namespace/a", "").status == 200);
        until("the leader to have room", || cluster.api_of("state-1").metric("drover_requests_open").unwrap() < 56.0);
    }
    until_equal("watching to work again", || api.send("GET", "/v1/jobs?index=999999&wait=1ms", "").status, 200);

    check_unharmed(&cluster, &processes);
}

#[test]
fn a_replica_keeps_half_of_its_room_from_gateways_watchers() {
    let cluster = crate::cluster().env("DROVER_MAX_REQUESTS", 64).start();
    let state = StateServiceClient::new(cluster.api_of("state-1").channel());
    let watch = |_| {
        let request = ReadRequest {
            query: Query::Regions.encode(),
            after_index: u64::MAX,
            wait_ms: 600_000,
            ..ReadRequest::default()
        };
        let mut state = state.clone();
        async move { state.read(drover_serve::call(Role::Gateway, request)).await }
    };
    let mut watches = FuturesUnordered::from_iter((0..33).map(watch));
    let refusal = cluster.api.block_on(watches.next()).unwrap().unwrap_err();
    assert_eq!(refusal.message(), "too many reads are waiting for a change");
    cluster.api.put("/v1/namespace/a", &json!({}));
}

#[test]
fn users_streams_leave_room_for_a_schedulers() {
    let cluster = crate::cluster().nodes(0).start();
    // Several, since what no stream reads adds up on a connection.
    let connections = Vec::from_iter((0..32).map(|_| StateServiceClient::new(cluster.api_of("state-1").channel())));
    let open = |number: usize, feed: Feed| {
        let request = drover_serve::call(Role::Gateway, SubscribeRequest { feed: feed.into(), after: None });
        let mut state = connections[number % connections.len()].clone();
        cluster.api.block_on(state.subscribe(request)).map_err(|status| status.code())
    };
    let _streams = Vec::from_iter((0..4096).map(|number| open(number, Feed::Recent).unwrap()));
    assert_eq!(open(0, Feed::Recent).unwrap_err(), tonic::Code::ResourceExhausted);
    open(0, Feed::Planning).unwrap();
}

#[test]
fn event_streams_that_are_not_read_hold_up_nobody_and_then_miss_nothing() {
    const DRAINS: usize = 60;
    let cluster = crate::cluster().start();
    let (api, node) = (&cluster.api, text(&cluster.api.list("/v1/nodes")[0]["ID"]));
    let mut streams = sluggish_streams(api, 40);
    for number in 0..DRAINS {
        let meta = json!({ "number": number.to_string(), "ballast": "x".repeat(60_000) });
        api.put(&format!("/v1/node/{node}/drain"), &json!({ "DrainSpec": {}, "Meta": meta }));
    }
    let mut told = Vec::<usize>::new();
    while told.last() != Some(&(DRAINS - 1)) {
        for event in api.block_on(streams[0].message()).unwrap().unwrap().events {
            if let Some(event::Record::Node(node)) = event.record {
                told.extend(node.drain.map(|drain| drain.meta["number"].parse::<usize>().unwrap()));
            }
        }
    }
    told.dedup();
    assert_eq!(told, Vec::from_iter(0..DRAINS));
}

#[test]
fn a_command_that_makes_a_long_line_is_held_once_for_all_event_streams() {
    const COUNT: usize = 3000;
    let cluster = crate::cluster().nodes(0).start();
    let api = &cluster.api;
    let _fleet =
        cluster.cli().spawn(&["simulate", "nodes", "--count=1", "--idle", "--cpu=9999999", "--memory=9999999"]);
    until("the node", || api.list("/v1/nodes").len() == 1);
    let mut wide = job("wide");
    wide["Job"]["TaskGroups"][0]["Count"] = COUNT.into();
    wide["Job"]["TaskGroups"][0]["Scaling"].take();
    wide["Job"]["TaskGroups"][0]["Update"] = json!({ "MaxParallel": 0 });
    wide["Job"]["TaskGroups"][0]["EphemeralDisk"] = json!({ "SizeMB": 200 });
    let path = format!("/v1/event/stream?topic=Allocation&index={}", api.put("/v1/jobs", &wide)["JobModifyIndex"]);
    until("its allocations", || api.list("/v1/allocations?per_page=1").len() == 1);
    let before = cluster.memory("gateway-1", "VmHWM");

    let _unread = sluggish_streams(api, 200);
    api.send("DELETE", "/v1/job/wide", "").json();
    // Its placing and then its stop, each in many pieces.
    for line in api.lines(&path).filter(|line| line != "{}\n").take(2) {
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["Events"].as_array().unwrap().len(), COUNT);
    }
    // A copy for each stream would be over 500 MiB.
    let growth = cluster.memory("gateway-1", "VmHWM") - before;
    assert!(growth < 150.0, "{growth}");
}

#[test]
fn large_bodies_share_a_bounded_room_and_leave_small_ones_alone() {
    let cluster = crate::cluster().nodes(0).start();
    let (api, head) = (&cluster.api, "PUT /v1/jobs HTTP/1.1\r\ncontent-length: 8000000");
    let (most, large) = (vec![b' '; 7_000_000], " ".repeat(8_000_000));
    let unfinished = Vec::from_iter((0..25).map(|_| api.abandon(head, &most)));
    let status = || api.send_bytes(head, large.as_bytes(), PATIENCE).unwrap().0;
    until_equal("a large body to be refused", status, 429);
    api.put("/v1/namespace/a", &json!({}));
    drop(unfinished);
    until_equal("a large body to be read", status, 400);
}

#[test]
fn connections_leave_a_replica_the_files_that_it_needs() {
    let cluster = crate::cluster().nodes(0).env("DROVER_SNAPSHOT_AFTER", 1).start();
    let (api, state, processes) = (&cluster.api, cluster.api_of("state-1"), cluster.processes());
    api.put("/v1/namespace/first", &json!({}));
    let few = Rlimit { current: Some(200), maximum: Some(200) };
    prlimit(Some(cluster.pid("state-1")), Resource::Nofile, few).unwrap();
    let idle = Vec::from_iter((0..300).map(|_| state.open_socket()));
    let files = || std::fs::read_dir(format!("/proc/{}/fd", cluster.pid("state-1"))).unwrap().count();
    until("the replica to have taken all that it will", || files() > 150);
    // Each of these brings on a snapshot, which is a new file.
    (0..20).for_each(|number| _ = api.put(&format!("/v1/namespace/n{number}"), &json!({})));
    assert!(files() < 200);
    drop(idle);
    assert_eq!(state.send("GET", "/metrics", "").status, 200);
    check_unharmed(&cluster, &processes);
}

#[test]
fn a_stream_that_asks_for_too_much_of_the_past_starts_where_it_can_and_one_that_falls_behind_is_reset() {
    let cluster = crate::cluster().nodes(0).env("DROVER_CHANGE_BUFFER", 50).start();
    let (api, is_over) = (&cluster.api, AtomicBool::new(false));
    let submit = |number: usize| api.put("/v1/jobs", &padded_job(&format!("job-{number}"), 1));
    let mut first = sluggish_streams(api, 1).remove(0);
    submit(0);
    let cursor = api.block_on(first.message()).unwrap().unwrap().cursor;
    drop(first);
    (1..50).for_each(|number| _ = submit(number));
    std::thread::scope(|scope| {
        // Each pushes the oldest change out.
        scope.spawn(|| (50..5000).take_while(|_| !is_over.load(Ordering::Relaxed)).for_each(|it| _ = submit(it)));
        let told = [(); 10].map(|()| api.lines("/v1/event/stream?topic=Job&index=1").next());
        is_over.store(true, Ordering::Relaxed);
        assert!(told.iter().all(|line| line.as_ref().is_some_and(|line| line.contains("job-"))), "{told:?}");
    });
    let request = StreamEventsRequest { cursor, ..StreamEventsRequest::default() };
    let mut late = api.block_on(EventServiceClient::new(api.channel()).stream_events(request)).unwrap().into_inner();
    assert!(api.block_on(late.message()).unwrap().unwrap().reset);
}
