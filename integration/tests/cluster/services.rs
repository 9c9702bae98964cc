//! Services and their checks: in the catalogue, in DNS and in Consul.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use drover_integration::harness::{Cluster, Consul, Job, PATIENCE, Run, needs, text, until, until_equal, until_some};
use hickory_server::proto::op::{Message, Query};
use hickory_server::proto::rr::{Name, RecordType};
use serde_json::{Value, json};

use crate::cluster;

/// How far above its HTTP port `drover dev` has its first node answer DNS.
const DNS_OFFSET: u16 = 300;
const EVERY_SECOND: &str = "interval = \"1s\"\ntimeout = \"30s\"";

/// Its task serves `local/health`, which it makes as it starts.
fn web(cluster: &Cluster, id: &str) -> Job {
    let script = "touch local/health\nbusybox httpd -f -p 127.0.0.1:$NOMAD_PORT_http -h local &\nstay";
    cluster.journal.service(id, script).in_group("network {\nport \"http\" {}\n}")
}

fn service(name: &str, lines: &str) -> String {
    format!("service {{\nname = {name:?}\nport = \"http\"\n{lines}\n}}")
}

fn http_check(lines: &str) -> String {
    format!("check {{\nname = \"answers\"\ntype = \"http\"\npath = \"/health\"\n{EVERY_SECOND}\n{lines}\n}}")
}

/// It looks for the same file from inside the task.
fn script_check() -> String {
    let args = r#"["-c", "ls ${NOMAD_TASK_DIR}/health >/dev/null 2>&1 || { echo gone; exit 2; }"]"#;
    format!("check {{\nname = \"sees\"\ntype = \"script\"\ncommand = \"/bin/sh\"\nargs = {args}\n{EVERY_SECOND}\n}}")
}

fn health_file(cluster: &Cluster, run: &Run) -> PathBuf {
    cluster.data().join(format!("{}/alloc/{}/main/local/health", cluster.node_of(run), run.alloc))
}

fn port(cluster: &Cluster, run: &Run) -> u64 {
    cluster.alloc(run)["AllocatedResources"]["Shared"]["Ports"][0]["Value"].as_u64().unwrap()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn checks(cluster: &Cluster, run: &Run) -> Vec<String> {
    let results = cluster.api.get(&format!("/v1/client/allocation/{}/checks", run.alloc));
    sorted(results.as_object().unwrap().values().map(|it| format!("{}: {}", text(&it["Status"]), text(&it["Output"]))))
}

fn events(cluster: &Cluster, alloc: &str) -> String {
    cluster.cli().ok(&["alloc", "status", alloc])
}

/// The data of the answer's records, or else its code.
pub fn resolve(cluster: &Cluster, name: &str, kind: RecordType, over_tcp: bool) -> Vec<String> {
    let mut question = Message::query();
    question.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    let (question, server) = (question.to_vec().unwrap(), ("127.0.0.1", cluster.ports().first() + DNS_OFFSET));
    let mut answer = vec![0; 512];
    if over_tcp {
        let (mut stream, mut length) = (TcpStream::connect(server).unwrap(), [0; 2]);
        stream.write_all(&[&(question.len() as u16).to_be_bytes(), &question[..]].concat()).unwrap();
        stream.read_exact(&mut length).unwrap();
        stream.read_exact(&mut answer[..u16::from_be_bytes(length).into()]).unwrap();
    } else {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.send_to(&question, server)).unwrap();
        socket.recv(&mut answer).unwrap();
    }
    let answer = Message::from_vec(&answer).unwrap();
    let data = sorted(answer.answers.iter().map(|record| record.data.to_string()));
    if data.is_empty() { vec![format!("{:?}", answer.metadata.response_code)] } else { data }
}

#[test]
fn the_catalogue_and_dns_follow_checks_updates_and_stops() {
    let Some(_) = needs::program("busybox") else { return };
    let cluster = cluster().start();
    let job = |tag: &str| {
        let tags = format!("tags = [\"{tag}\", \"n${{NOMAD_ALLOC_INDEX}}\"]");
        let job = web(&cluster, "web").count(2).in_group("shutdown_delay = \"1h\"");
        job.in_task(&service("inner", &format!("provider = \"nomad\"\n{}", script_check())))
            .in_group(&service("${NOMAD_GROUP_NAME}_", ""))
            .in_group(&service("web", &format!("{tags}\n{}", http_check(""))))
    };
    let first = job("old");
    cluster.submit(&first);
    let [a, b] = cluster.journal.until_live("web");
    let srv = |name: &str| resolve(&cluster, name, RecordType::SRV, false);
    let at =
        |runs: &[&Run]| sorted(runs.iter().map(|run| format!("1 1 {} 7f000001.addr.drover.", port(&cluster, run))));
    until_equal(
        "both to be healthy",
        || [srv("web.service.drover"), srv("inner.service.drover")],
        [at(&[&a, &b]), at(&[&a, &b])],
    );
    assert!(events(&cluster, &a.alloc).contains("is not announced: its name is \"work_\" here"));
    assert_eq!(srv(&format!("n{}.web.service.drover", b.index)), at(&[&b]));
    assert_eq!(resolve(&cluster, "web.service.consul", RecordType::A, true), ["127.0.0.1"]);
    assert_eq!([srv("other.service.drover"), srv("example.com")], [["NXDomain"], ["Refused"]]);

    let services =
        json!([{ "ServiceName": "inner", "Tags": [] }, { "ServiceName": "web", "Tags": ["n0", "n1", "old"] }]);
    assert_eq!(cluster.api.get("/v1/services"), json!([{ "Namespace": "default", "Services": services }]));
    let lengths = ["service/web", "service/web?choose=1%7Ckey", "job/web/services", "service/web?namespace=other"];
    assert_eq!(lengths.map(|path| cluster.api.list(&format!("/v1/{path}")).len()), [2, 1, 4, 0]);
    assert_eq!(cluster.api.send("GET", "/v1/service/web?choose=key", "").status, 400);

    // A blocking read returns with the failure, which takes the instance out of DNS and not out of the catalogue.
    let index = cluster.api.send("GET", "/v1/service/web", "").headers["x-nomad-index"].to_str().unwrap().to_owned();
    fs::remove_file(health_file(&cluster, &a)).unwrap();
    assert_eq!(cluster.api.list(&format!("/v1/service/web?index={index}")).len(), 2);
    let failures = ["failure: GET /health answered 404", "failure: the command exited with 2: gone"];
    until_equal("both checks to fail", || checks(&cluster, &a), failures);
    cluster.cli().run(&["service", "info", "web"]).said("critical: check \"answers\" GET /health answered 404");
    until_equal("DNS to follow", || srv("web.service.drover"), at(&[&b]));
    cluster.cli().run(&["service", "list"]).said("web    1 of 2   n0, n1, old");
    cluster.cli().run(&["alloc", "checks", &a.alloc]).said("the command exited with 2: gone");

    // Neither a restart of the client nor a change of tags disturbs the tasks, or how their checks stand.
    let results = |run: &Run| cluster.api.get(&format!("/v1/allocation/{}/checks", run.alloc));
    let before = results(&b);
    cluster.kill("node-1");
    fs::write(health_file(&cluster, &a), "").unwrap();
    until_equal(
        "checks to go on",
        || checks(&cluster, &a),
        ["success: GET /health answered 200", "success: the command succeeded"],
    );
    cluster.cli().input(first.to_string().replace("\"old\"", "\"new\"")).ok(&["job", "run", "-detach", "-"]);
    until_equal("the new tag", || srv("new.web.service.drover"), at(&[&a, &b]));
    assert_eq!((results(&b), cluster.journal.runs("web").len()), (before, 2));

    let own = cluster.api.list(&format!("/v1/allocation/{}/services", a.alloc));
    let path = format!("/v1/service/web/{}", text(&own.iter().find(|it| it["ServiceName"] == "web").unwrap()["ID"]));
    assert_eq!([(); 2].map(|()| cluster.api.send("DELETE", &path, "").status), [200, 404]);
    until_equal("DNS to drop it", || srv("web.service.drover"), at(&[&b]));

    cluster.cli().ok(&["job", "stop", "-detach", "web"]);
    assert_eq!(cluster.api.get("/v1/services"), json!([]));
    until_equal("DNS to be empty", || srv("web.service.drover"), ["NXDomain"]);
    assert!(a.is_alive() && b.is_alive(), "they still wait out their shutdown_delay");
}

#[test]
fn a_restart_for_a_failing_check_waits_out_the_delay_and_spends_an_attempt() {
    const DELAY: Duration = Duration::from_secs(3);
    let cluster = cluster().start();
    let check =
        format!("check {{\ntype = \"tcp\"\n{EVERY_SECOND}\ncheck_restart {{\nlimit = 1\ngrace = \"0s\"\n}}\n}}");
    let job = cluster.journal.service("deaf", "stay").in_group("network {\nport \"http\" {}\n}");
    let job = job.restart(&["attempts = 2", "mode = \"fail\"", &format!("delay = \"{DELAY:?}\"")]);
    cluster.submit(&job.in_task(&service("deaf", &check)));
    cluster.until_statuses("deaf", &["failed"]);

    let runs = cluster.journal.runs("deaf");
    assert_eq!(runs.len(), 3);
    assert!(runs.windows(2).all(|pair| pair[1].started - pair[0].started >= DELAY), "{runs:#?}");
    let told = events(&cluster, &runs[0].alloc);
    assert!(told.contains("Unhealthy: check \"service: \"deaf\" check\" connecting to 127.0.0.1:"), "{told}");
    assert_eq!(cluster.api.get("/v1/services"), json!([]));
}

#[test]
fn consul_is_kept_in_step_through_restarts_of_either_side_and_keeps_what_is_not_ours() {
    let (Some(_), Some(mut consul)) = (needs::program("busybox"), Consul::new()) else { return };
    let cluster = consul.serve(cluster().nodes(2)).start();
    let lines = format!("tags = [\"a\"]\n{}\n{}", http_check("check_restart {\nlimit = 3\n}"), script_check());
    let job = web(&cluster, "web").restart(&["attempts = 1", "delay = \"0s\""]).in_task(&service("web", &lines));
    let job = job.in_group(&service("native", "provider = \"nomad\""));
    cluster.submit(&job.in_job("constraint {\nattribute = \"${attr.consul.version}\"\nsemver = \">= 1.7.0\"\n}"));

    consul.start();
    let [run] = cluster.journal.until_live("web");
    let passing = |consul: &Consul| {
        let entries = consul.get("health/service/web?passing");
        Vec::from_iter(
            entries.as_array().unwrap().iter().map(|it| json!([it["Service"]["Port"], it["Service"]["Tags"]])),
        )
    };
    let (healthy, all_pass) = (
        [json!([port(&cluster, &run), ["a"]])],
        ["success: GET /health answered 200", "success: the command succeeded"],
    );
    until_equal("Consul to have it", || passing(&consul), healthy.clone());
    until_equal("its checks to reach the allocation", || checks(&cluster, &run), all_pass);
    assert_eq!(cluster.api.get("/v1/services")[0]["Services"], json!([{ "ServiceName": "native", "Tags": [] }]));
    assert_eq!(resolve(&cluster, "web.service.consul", RecordType::A, false), ["Refused"]);

    // An agent that is away restarts nothing, and one that has forgotten is told again.
    consul.stop();
    until("the task to say so", || events(&cluster, &run.alloc).contains("service \"web\": Consul does not answer"));
    consul.start();
    until_equal("Consul to have it again", || passing(&consul), healthy.clone());
    assert!(run.is_alive());

    // A client that comes back removes what it left behind, and only that.
    let (node, names) = (cluster.node_of(&run), |consul: &Consul| {
        sorted(
            consul.get("agent/services").as_object().unwrap().values().map(|service: &Value| text(&service["Service"])),
        )
    });
    let of_node = |name: &str, node: Value| json!({ "Name": name, "Meta": { "drover-node": node } });
    cluster.freeze(&node);
    consul.put("agent/service/register", json!({ "Name": "foreign" }));
    consul.put("agent/service/register", of_node("neighbour", json!("another")));
    consul.put("agent/service/register", of_node("left-behind", cluster.alloc(&run)["NodeID"].clone()));
    cluster.kill(&node);
    until_equal("the orphan to go", || names(&consul), ["foreign", "neighbour", "web"]);
    until_equal("the service to stand", || passing(&consul), healthy.clone());

    fs::remove_file(health_file(&cluster, &run)).unwrap();
    let again = until_some("a restart", || cluster.journal.runs("web").get(1).cloned());
    let cause = "Unhealthy: check \"answers\" GET /health answered 404";
    until("the report", || events(&cluster, &again.alloc).contains(cause));
    until_equal("the new process to pass", || checks(&cluster, &again), all_pass);

    cluster.cli().ok(&["job", "stop", "-detach", "web"]);
    until_equal("it to be removed", || names(&consul), ["foreign", "neighbour"]);
    assert_eq!(consul.get("agent/checks"), json!({}));
}
