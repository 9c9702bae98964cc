//! Nomad's HTTP API: waiting, refusing, and the routes that the tests of promises don't pass through.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use drover_integration::harness::{Answer, Cluster, Job, text, until, until_equal};
use serde_json::{Value, json};

use crate::cluster;

fn index(answer: &Answer) -> u64 {
    answer.headers["x-nomad-index"].to_str().unwrap().parse().unwrap()
}

fn as_json(cluster: &Cluster, job: &Job) -> Value {
    cluster.api.put("/v1/jobs/parse", &json!({ "JobHCL": job.to_string() }))
}

/// Sends a request as it is written, and returns the status line.
fn status_of(cluster: &Cluster, request: &str) -> String {
    let mut socket = TcpStream::connect(cluster.api.url().trim_start_matches("http://")).unwrap();
    write!(socket, "{request}\r\nHost: drover\r\nConnection: close\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    answer.lines().next().unwrap().to_owned()
}

#[test]
fn a_blocking_query_waits_for_a_change_even_to_a_job_that_does_not_exist_yet() {
    let cluster = cluster().nodes(0).start();
    let api = &cluster.api;
    let missing = api.send("GET", "/v1/job/web", "");
    assert_eq!((missing.status, missing.body.as_str()), (404, r#"job "web" not found"#));
    let before = index(&missing);

    let timed_out = api.send("GET", &format!("/v1/job/web?index={before}&wait=10ms&stale"), "");
    assert_eq!((timed_out.status, index(&timed_out)), (404, before));

    let woken = thread::scope(|scope| {
        let waiting = scope.spawn(|| api.send("GET", &format!("/v1/job/web?index={before}"), ""));
        until("the query to wait", || api.send("GET", "/metrics", "").body.contains("drover_requests_open 1\n"));
        cluster.submit(&cluster.journal.service("web", "stay"));
        waiting.join().unwrap()
    });
    assert_eq!(woken.json()["ID"], "web");
    assert!(index(&woken) > before);
    assert_eq!(woken.headers["x-nomad-knownleader"], "true");
}

#[test]
fn a_mistake_gets_its_status_and_one_line_and_changes_nothing() {
    let cluster = cluster().start();
    let job = as_json(&cluster, &cluster.journal.service("web", "stay"));
    cluster.api.put("/v1/jobs", &json!({ "Job": job }));
    let with = |field: &str, value: Value| {
        let mut job = job.clone();
        job[field] = value;
        json!({ "Job": job }).to_string()
    };
    let stale = json!({ "Job": job, "EnforceIndex": true, "JobModifyIndex": 0 }).to_string();
    let reads_a_file = json!({ "JobHCL": r#"job "a" { name = file("Cargo.toml") }"# }).to_string();
    for (request, body, status, says) in [
        ("PUT /v1/jobs", "{", 400, "not a JSON object"),
        ("PUT /v1/jobs", "{}", 400, "the body has no Job"),
        ("PUT /v1/jobs", &with("Priority", json!(1000)), 400, "priority"),
        ("PUT /v1/jobs", &with("Region", json!("mars")), 400, r#"region "mars""#),
        ("PUT /v1/jobs", &with("Namespace", json!("nobody")), 404, r#"namespace "nobody""#),
        ("PUT /v1/jobs", &with("Type", json!("daemon")), 400, "daemon"),
        ("PUT /v1/jobs", &json!({ "Job": job, "PreserveCount": true }).to_string(), 400, "PreserveCount"),
        ("POST /v1/jobs", &stale, 409, "Enforcing job modify index 0"),
        ("PUT /v1/job/other", &with("Priority", json!(60)), 400, r#"the path names "other""#),
        ("PUT /v1/jobs/parse", &reads_a_file, 400, "can't look at files"),
        ("PUT /v1/job/web/scale", r#"{"Count": -1}"#, 400, "Count"),
        ("PUT /v1/job/web/scale", r#"{"Count": 0, "Remove": ["nobody"]}"#, 404, r#"allocation or node "nobody""#),
        ("PUT /v1/job/web/dispatch", "{}", 400, "parameterized"),
        ("PUT /v1/job/web/revert", "{}", 400, "already at version 0"),
        ("PUT /v1/job/web/rewind", "{}", 404, "does not serve PUT /v1/job/web/rewind"),
        ("DELETE /v1/job/web?eval_priority=101", "", 400, "eval_priority"),
        ("DELETE /v1/jobs", "", 405, "does not serve"),
        ("GET /v1/jobs?filter=State%3D%3Ddead", "", 400, r#""State" is not a field"#),
        ("GET /v1/jobs?region=mars", "", 400, r#"region "mars""#),
        ("GET /v1/allocation/web", "", 404, r#"allocation "web" not found"#),
        ("PUT /v1/node/node-1/drain", r#"{"DrainSpek": {"Deadline": 1}}"#, 400, "DrainSpek"),
        ("PUT /v1/node/node/purge", "", 404, r#"node "node" not found"#),
        ("PUT /v1/namespace", r#"{"Name": "a", "Quota": "q"}"#, 400, "Quota"),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let answer = cluster.api.send(method, path, body);
        assert!(answer.status == status && answer.body.contains(says), "{request}: {answer:?}");
        assert_eq!(answer.body.lines().count(), 1, "{request}: {answer:?}");
    }
    let huge = status_of(&cluster, "PUT /v1/jobs HTTP/1.1\r\nContent-Length: 1000000000");
    assert_eq!(huge, "HTTP/1.1 413 Payload Too Large");
    assert_eq!(cluster.api.list("/v1/jobs?namespace=*").len(), 1);
    assert_eq!(cluster.api.get("/v1/job/web")["Version"], 0);
    assert_eq!(cluster.api.get("/v1/node/node-1")["SchedulingEligibility"], "eligible");
}

#[test]
fn a_page_of_another_site_can_change_nothing_through_either_api() {
    let cluster = cluster().nodes(0).start();
    let post = |path, origin| status_of(&cluster, &format!("POST {path} HTTP/1.1\r\nOrigin: http://{origin}"));
    assert_eq!(post("/v1/system/gc", "drover"), "HTTP/1.1 200 OK");
    assert_eq!(post("/v1/system/gc", "elsewhere"), "HTTP/1.1 403 Forbidden");
    assert_eq!(post("/drover.v1.ClusterService/CollectGarbage", "elsewhere"), "HTTP/1.1 403 Forbidden");
    // Of two such headers, the first counts.
    assert_eq!(status_of(&cluster, "GET /v1/jobs HTTP/1.1\r\nHost: rebound.example"), "HTTP/1.1 403 Forbidden");
}

#[test]
fn without_a_majority_a_read_fails_unless_it_may_be_stale() {
    let cluster = cluster().replicas(3).nodes(0).start();
    let leader = cluster.leader();
    ["state-1", "state-2", "state-3"].into_iter().filter(|&name| name != leader).for_each(|n| cluster.freeze(n));

    let answer = cluster.api.send("GET", "/v1/namespaces", "");
    assert!(answer.status == 503 && answer.body.contains("unavailable"), "{answer:?}");
    assert_eq!(cluster.api.get("/v1/namespaces?stale")[0]["Name"], "default");
}

#[test]
fn a_job_that_is_read_back_plans_as_unchanged_and_a_change_is_a_version() {
    let cluster = cluster().start();
    let (api, job) = (&cluster.api, cluster.journal.service("web", "stay").count(2));
    cluster.run(&job).exited(0);
    let mut stored = api.get("/v1/job/web");
    let plan = |job: &Value| api.put("/v1/job/web/plan", &json!({ "Job": job, "Diff": true }));
    assert_eq!(plan(&stored)["Diff"]["Type"], "None");

    stored["TaskGroups"][0]["Count"] = json!(1);
    let planned = plan(&stored);
    assert_eq!(planned["Annotations"]["DesiredTGUpdates"]["work"]["Stop"], 1);
    assert_eq!(planned["Diff"]["TaskGroups"][0]["Updates"]["destroy"], 1);
    api.put(
        "/v1/job/web",
        &json!({ "job": stored, "enforceindex": true, "JobModifyIndex": planned["JobModifyIndex"] }),
    );

    let history = api.get("/v1/job/web/versions?diffs=true");
    assert_eq!([&history["Versions"][0]["Version"], &history["Versions"][1]["Version"]], [1, 0]);
    let field = &history["Diffs"][0]["TaskGroups"][0]["Fields"][0];
    assert_eq!([&field["Name"], &field["Old"], &field["New"]], ["Count", "2", "1"]);
}

#[test]
fn jobs_of_one_id_in_two_namespaces_stay_apart() {
    let cluster = cluster().nodes(0).start();
    let (api, job) = (&cluster.api, as_json(&cluster, &cluster.journal.service("web", "stay")));
    api.put("/v1/namespace", &json!({ "Name": "team", "Description": "theirs" }));
    api.put("/v1/jobs", &job);
    api.put("/v1/jobs?namespace=team", &job);
    assert_eq!(api.list("/v1/jobs?namespace=*").len(), 2);
    assert_eq!(api.send("DELETE", "/v1/namespace/team", "").status, 409);

    api.send("DELETE", "/v1/job/web?namespace=team&purge=true", "").json();
    assert_eq!(api.send("GET", "/v1/job/web?namespace=team", "").status, 404);
    assert_eq!(api.get("/v1/job/web")["Stop"], false);
}

#[test]
fn a_drain_can_be_followed_and_canceled_as_nomads_cli_does_it() {
    let cluster = cluster().start();
    let api = &cluster.api;
    assert_eq!(api.get("/v1/nodes?prefix=node-1"), json!([]));
    let drain =
        |spec: Value| api.send("PUT", "/v1/node/node-1/drain", json!({ "DrainSpec": spec, "Meta": { "a": "b" } }));

    // The node is empty, so nothing changes after this.
    let begun = drain(json!({ "Deadline": -1 }));
    let node = api.get(&format!("/v1/node/node-1?index={}", index(&begun)));
    assert_eq!([&node["LastDrain"]["Status"], &node["LastDrain"]["Meta"]["a"]], ["complete", "b"]);
    assert_eq!(drain(Value::Null).status, 200);
}

#[test]
fn a_childs_log_comes_as_frames_or_as_bare_bytes() {
    let cluster = cluster().start();
    let api = &cluster.api;
    cluster.submit(
        &cluster
            .journal
            .batch("say", r#"echo "$NOMAD_META_word""#)
            .in_job(r#"parameterized { meta_required = ["word"] }"#),
    );
    let child = text(&api.put("/v1/job/say/dispatch", &json!({ "Meta": { "word": "hello" } }))["DispatchedJobID"]);
    let path = format!("/v1/job/{}", child.replace('/', "%2F"));
    until_equal("the child's status", || api.get(&path)["Status"].clone(), "dead");

    let alloc = text(&api.get(&format!("{path}/allocations"))[0]["ID"]);
    let logs = |rest: &str| api.send("GET", &format!("/v1/client/fs/logs/{alloc}?type=stdout&{rest}"), "");
    assert_eq!(
        logs("task=main").json(),
        json!({ "Data": "aGVsbG8K", "File": "alloc/logs/main.stdout.0", "Offset": 6 })
    );
    assert_eq!(logs("task=main&plain=true&origin=end&offset=3&follow=true").body, "lo\n");
    assert_eq!(logs("task=other").status, 404);
}
