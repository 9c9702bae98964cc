//! Nomad's HTTP API as tools use it: searching, filtering, paging, following events and scaling, each with a token.

use drover_integration::harness::{Api, Cluster, text};
use serde_json::{Value, json};

use crate::cluster;

fn holder_of(cluster: &Cluster, rules: &str) -> Api {
    cluster.api.put("/v1/acl/policy/tool", &json!({ "Rules": rules }));
    let token = cluster.api.put("/v1/acl/token", &json!({ "Type": "client", "Policies": ["tool"] }));
    cluster.api.bearing(Some(&text(&token["SecretID"])))
}

fn events<'a>(api: &'a Api, query: &str) -> impl Iterator<Item = Value> + use<'a> {
    let lines = api.lines(&format!("/v1/event/stream?{query}")).map(|line| line.parse::<Value>().unwrap());
    // Heartbeats would keep a stream that has nothing to tell waiting for ever.
    lines.take(100).flat_map(|line| line["Events"].as_array().expect("events before a heartbeat").clone())
}

#[test]
fn a_reader_finds_pages_and_follows_only_what_its_token_allows() {
    let cluster = cluster().acl().start();
    cluster.api.put("/v1/namespace", &json!({ "Name": "secret" }));
    let reader = holder_of(&cluster, r#"namespace "default" { policy = "read" }"#);
    let job = |id: &str| cluster.journal.service(id, "stay");
    cluster.submit(&job("web-hidden").in_job(r#"namespace = "secret""#));
    for id in ["web-c", "web-a", "db", "web-b"] {
        cluster.submit(&job(id).count(u32::from(id == "web-a")));
    }

    let listing = "/v1/jobs?namespace=*&per_page=2&filter=ID+matches+web+and+TaskGroups.0.Name+==+work";
    let first = reader.send("GET", listing, "");
    let second = reader.send(
        "GET",
        &format!("{listing}&next_token={}", first.headers["x-nomad-nexttoken"].to_str().unwrap()),
        "",
    );
    let ids = |page: Value| Vec::from_iter(page.as_array().unwrap().iter().map(|job| text(&job["ID"]))).join(" ");
    assert_eq!([ids(first.json()), ids(second.json())], ["web-a web-b", "web-c"]);
    assert!(!second.headers.contains_key("x-nomad-nexttoken"));
    assert!(
        !cluster.cli().run(&["job", "status", "-filter", "ID != db"]).exited(0).said("web-a").stdout.contains("db")
    );

    let found = reader.put("/v1/search?namespace=*", &json!({ "Prefix": "web", "Context": "all" }));
    assert_eq!((&found["Matches"]["jobs"], found["Matches"].get("nodes")), (&json!(["web-a", "web-b", "web-c"]), None));

    let registered = reader.get("/v1/job/web-a")["CreateIndex"].clone();
    let replayed = events(&reader, &format!("topic=Job&index={registered}")).next().unwrap();
    assert_eq!(
        [&replayed["Type"], &replayed["Key"], &replayed["Index"]],
        [&json!("JobRegistered"), &json!("web-a"), &registered]
    );
    let mut all = events(&reader, "namespace=*&index=1").inspect(|event| assert_eq!(event["Namespace"], "default"));
    assert!(all.any(|event| event["Payload"]["Allocation"]["ClientStatus"] == "running"));

    let mut from_now = events(&reader, &format!("topic=Job:db&index={}", i64::MAX));
    cluster.api.send("DELETE", "/v1/job/db?purge=true", "").json();
    assert_eq!(from_now.next().unwrap()["Type"], "JobDeregistered");
    assert_eq!(reader.send("GET", "/v1/event/stream?topic=Node", "").status, 403);
}

#[test]
fn an_autoscaler_reads_its_policy_and_its_count_outlasts_a_new_version() {
    let cluster = cluster().acl().nodes(0).start();
    let scaler = holder_of(&cluster, r#"namespace "default" { policy = "scale" }"#);
    let scaling = "scaling {\n max = 5\n policy { cooldown = \"1m\" }\n}";
    let file = cluster.journal.service("web", "stay").in_group(scaling).to_string();
    let job = cluster.api.put("/v1/jobs/parse", &json!({ "JobHCL": file }));
    cluster.api.put("/v1/jobs", &json!({ "Job": job }));

    let policy = scaler.get(&format!("/v1/scaling/policy/{}", text(&scaler.get("/v1/scaling/policies")[0]["ID"])));
    assert_eq!((&policy["Max"], &policy["Policy"]), (&json!(5), &json!({ "cooldown": "1m" })));
    scaler.put("/v1/job/web/scale", &json!({ "Count": 3, "Target": policy["Target"], "Meta": { "load": 0.9 } }));
    scaler.put("/v1/job/web/scale", &json!({ "Target": policy["Target"], "Error": true, "Message": "no metrics" }));
    cluster.api.put("/v1/jobs", &json!({ "Job": job, "PreserveCounts": true }));

    let group = &scaler.get("/v1/job/web/scale")["TaskGroups"]["work"];
    let [failure, growth] = &group["Events"].as_array().unwrap()[..] else { panic!("{group}") };
    assert_eq!([&group["Desired"], &growth["Count"], &growth["PreviousCount"]], [3, 3, 1]);
    assert_eq!((&growth["Meta"]["load"], &failure["Message"]), (&json!(0.9), &json!("no metrics")));
    assert_eq!(scaler.send("GET", "/v1/job/web", "").status, 403);
}
