//! ACLs: what needs a token, what a policy allows, and what a token's end cuts off.

use std::fs;

use drover_integration::harness::{Api, Cluster, Drover, methods, text, until, until_equal};
use drover_proto::v1::event::Record;
use drover_proto::v1::event_service_client::EventServiceClient;
use drover_proto::v1::{StreamEventsRequest, Topic};
use serde_json::json;
use tonic::{Code, Request};

use crate::{cluster, drover};

/// A token, and the ways of using it.
struct User {
    id: String,
    secret: String,
    api: Api,
    cli: Drover,
}

/// Gives `name` a policy of its own.
fn user(cluster: &Cluster, name: &str, rules: &str) -> User {
    cluster.cli().input(rules).ok(&["acl", "policy", "apply", name, "-"]);
    holder(cluster, json!({ "Name": name, "Type": "client", "Policies": [name] }))
}

fn holder(cluster: &Cluster, token: serde_json::Value) -> User {
    let made = cluster.api.put("/v1/acl/token", &token);
    let (id, secret) = (text(&made["AccessorID"]), text(&made["SecretID"]));
    User { id, api: cluster.api.bearing(Some(&secret)), cli: cluster.cli().env("DROVER_TOKEN", &secret), secret }
}

#[test]
fn nothing_is_served_without_a_token_or_to_one_that_allows_nothing() {
    const OPEN: [&str; 8] = [
        "/v1/status/leader",
        "/v1/status/peers",
        "/v1/regions",
        "/v1/agent/health",
        "/v1/metrics",
        "/v1/acl/bootstrap",
        "GetCluster",
        "BootstrapAcl",
    ];
    // These show a token only its own share, which here is next to nothing.
    const OWN: [&str; 7] = [
        "/v1/namespaces",
        "/v1/node/pools",
        "/v1/acl/policies",
        "ListNamespaces",
        "ListNodePools",
        "ListAclPolicies",
        "GetAclToken",
    ];
    let cluster = cluster().acl().start();
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let [run] = cluster.journal.until_live("web");
    let (node, eval) = (text(&cluster.alloc(&run)["NodeID"]), text(&cluster.alloc(&run)["EvalID"]));
    let idle = user(&cluster, "idle", "namespace \"elsewhere\" { policy = \"deny\" }");
    let strangers = [None, Some("6f1c0e0e-3d0a-4b53-9d4c-0d6a3e0f7a11"), Some("nonsense")];
    let strangers = strangers.map(|token| cluster.api.bearing(token));

    for method in methods("drover.v1") {
        let name = method.rsplit('/').next().unwrap();
        for stranger in &strangers {
            assert_eq!(stranger.call_blank(&method) != Code::PermissionDenied, OPEN.contains(&name), "{method}");
        }
        let code = idle.api.call_blank(&method);
        let is_refused = matches!(
            (name, code),
            (_, Code::PermissionDenied | Code::InvalidArgument) | ("GetNamespace", Code::NotFound)
        );
        assert!(is_refused || OPEN.contains(&name) || OWN.contains(&name), "{method}: {code:?}");
    }
    for (verb, pattern) in drover_gateway::routes() {
        let id = match pattern.split('/').collect::<Vec<_>>()[2..] {
            ["allocation" | "client", ..] => &run.alloc,
            ["node", ..] => &node,
            ["evaluation", ..] => &eval,
            ["acl", "token", ..] => "6f1c0e0e-3d0a-4b53-9d4c-0d6a3e0f7a11",
            _ => "web",
        };
        let path = pattern.replace(":id", id).replace([':', '*'], "");
        for stranger in &strangers {
            let answer = stranger.send(verb, &path, "");
            let is_refused = answer.status == 403 && answer.body.starts_with("Permission denied");
            assert_eq!(is_refused, !OPEN.contains(&pattern), "{verb} {path}: {answer:?}");
        }
        let answer = idle.api.send(verb, &path, "");
        let is_refused = matches!((verb, pattern, answer.status), (.., 400 | 403) | ("GET", "/v1/namespace/:id", 404));
        assert!(is_refused || OPEN.contains(&pattern) || OWN.contains(&pattern), "{verb} {path}: {answer:?}");
    }
    assert_eq!((idle.api.list("/v1/namespaces").len(), idle.api.list("/v1/acl/policies").len()), (0, 1));
    assert!(run.is_alive());

    user(&cluster, "anonymous", "namespace \"default\" { policy = \"read\" }");
    assert_eq!(strangers[0].list("/v1/jobs").len(), 1);
    assert_eq!(strangers[0].send("DELETE", "/v1/job/web", "").status, 403);
    assert_eq!(strangers[1].send("GET", "/v1/jobs", "").status, 403);
    assert_eq!(idle.api.send("GET", "/v1/jobs", "").status, 403);
}

#[test]
fn a_policy_keeps_a_token_to_its_namespaces_and_capabilities() {
    let cluster = cluster().tls().acl().env("DROVER_LOG_LEVEL", "debug").start();
    let job = |id: &str, namespace: &str| {
        cluster.journal.service(id, "echo hello; stay").in_job(&format!("namespace = {namespace:?}"))
    };
    for (id, namespace) in [("mine", "web-a"), ("theirs", "web-audit")] {
        cluster.cli().ok(&["namespace", "apply", namespace]);
        cluster.run(&job(id, namespace)).exited(0);
    }
    let ([mine], [theirs]) = (cluster.journal.until_live("mine"), cluster.journal.until_live("theirs"));
    let deny = "namespace \"web-audit\" { policy = \"deny\" }\n";
    let reader = user(
        &cluster,
        "reader",
        &format!("{deny}namespace \"web-*\" {{ policy = \"read\" }}\nnode {{ policy = \"read\" }}"),
    );
    let status = |user: &User, verb, path: &str| user.api.send(verb, path, "").status;

    let node = text(&cluster.alloc(&mine)["NodeID"]);
    for listing in ["jobs", "allocations", "evaluations", &format!("node/{node}/allocations")] {
        let listed = reader.api.list(&format!("/v1/{listing}?namespace=*"));
        assert!(!listed.is_empty() && listed.iter().all(|it| it["Namespace"] == "web-a"), "{listed:?}");
    }
    assert_eq!(reader.api.list("/v1/namespaces").len(), 1);
    assert_eq!(status(&reader, "GET", "/v1/jobs?namespace=web-audit"), 403);
    assert_eq!(status(&reader, "GET", "/v1/job/absent?namespace=web-audit"), 403);
    let (hidden_eval, absent) = (text(&cluster.alloc(&theirs)["EvalID"]), uuid::Uuid::new_v4().to_string());
    for (kind, id) in [("allocation", &theirs.alloc), ("evaluation", &hidden_eval)] {
        for digits in [8, id.len()] {
            let answer = |id: &str| {
                let answer = reader.api.send("GET", &format!("/v1/{kind}/{}", &id[..digits]), "");
                (answer.status, answer.body.replace(&id[..digits], "").replace(&id[..8], ""))
            };
            assert_eq!((answer(id).0, answer(id)), (404, answer(&absent)));
        }
    }
    assert_eq!(status(&reader, "PUT", &format!("/v1/allocation/{}/stop", theirs.alloc)), 404);

    let events = |topics: Vec<Topic>, user: &User| {
        let topics = topics.into_iter().map(Into::into).collect();
        let mut request = Request::new(StreamEventsRequest { namespace: "*".into(), topics, ..Default::default() });
        request.metadata_mut().insert("authorization", format!("Bearer {}", user.secret).parse().unwrap());
        let mut client = EventServiceClient::new(cluster.api.channel());
        cluster.api.block_on(client.stream_events(request)).map(|stream| stream.into_inner())
    };
    let (mut stream, mut told) = (events(Vec::new(), &reader).unwrap(), Vec::new());
    while let Some(message) = cluster.api.block_on(stream.message()).unwrap().filter(|it| it.cursor.is_empty()) {
        told.extend(message.events.into_iter().filter_map(|event| event.record));
    }
    assert!(told.iter().any(|record| matches!(record, Record::Allocation(alloc) if alloc.id == mine.alloc)));
    assert!(!format!("{told:?}").contains("web-audit") && !format!("{told:?}").contains(&theirs.alloc));

    reader.cli.run(&["alloc", "logs", &mine.alloc]).refused("read-logs on namespace \"web-a\"");
    reader.cli.run(&["alloc", "stop", &mine.alloc]).refused("alloc-lifecycle");
    reader.cli.run(&["node", "drain", "-enable", "node-1"]).refused("node { policy = \"write\" }");
    reader.cli.clone().input(job("new", "web-a")).run(&["job", "run", "-"]).exited(1).said("submit-job");
    reader.cli.run(&["acl", "token", "self"]).exited(0).said(&reader.id);
    reader.cli.run(&["acl", "token", "list"]).refused("a management token");

    let writer = user(&cluster, "writer", &format!("{deny}namespace \"*\" {{ policy = \"write\" }}"));
    writer.cli.clone().input(job("new", "web-a")).ok(&["job", "run", "-"]);
    for verb in ["run", "plan"] {
        writer.cli.clone().input(job("new", "web-audit")).run(&["job", verb, "-"]).said("submit-job");
    }
    assert_eq!(events(vec![Topic::Node], &writer).unwrap_err().code(), Code::PermissionDenied);
    writer.cli.run(&["alloc", "exec", &mine.alloc, "true"]).refused("alloc-node-exec");
    reader.cli.run(&["alloc", "fs", &mine.alloc]).refused("read-fs");
    reader.cli.run(&["alloc", "signal", "-s", "SIGHUP", &mine.alloc]).refused("alloc-lifecycle");
    let scribe = user(&cluster, "scribe", "namespace \"web-a\" { capabilities = [\"read-logs\"] }");
    let log = format!("/v1/client/fs/logs/{}?task=main&type=stdout&plain=true", mine.alloc);
    until_equal("the log", || scribe.api.send("GET", &log, "").body, "hello\n");
    assert_eq!(status(&scribe, "GET", &format!("/v1/allocation/{}", mine.alloc)), 403);

    let actor = format!("writer ({})", writer.id);
    until("the audit trail to name the token", || {
        cluster.cli().run(&["history", "audit", "-namespace=web-a", "-json"]).stdout.contains(&actor)
    });

    // A stream outlasts a change to another token, and ends with its own.
    let mut following = writer.cli.spawn(&["alloc", "logs", "-f", &mine.alloc]);
    following.until_said("hello");
    cluster.cli().ok(&["acl", "token", "delete", &reader.id]);
    let end = cluster.api.block_on(async {
        loop {
            if let Err(status) = stream.message().await.map(Option::unwrap) {
                break status;
            }
        }
    });
    assert_eq!((end.code(), status(&reader, "GET", "/v1/nodes")), (Code::PermissionDenied, 403));
    assert!(following.is_running());
    cluster.cli().ok(&["acl", "policy", "delete", "writer"]);
    following.finish().exited(1);

    let brief = holder(&cluster, json!({ "Type": "management", "ExpirationTTL": "2s" }));
    let waited = brief.api.send("GET", "/v1/namespaces?index=999999&wait=10m", "");
    assert_eq!((waited.status, waited.body.as_str()), (403, "Permission denied: ACL token expired"));

    // Neither the logs nor what the replica stores hold a secret.
    let stored = ["logs", "state-1/log"].map(|directory| fs::read_dir(cluster.data().join(directory)).unwrap());
    for path in stored.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let contents = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        let secrets = [&reader.secret, &writer.secret, cluster.api.token().unwrap()];
        assert!(!secrets.iter().any(|secret| contents.contains(secret)), "{}", path.display());
    }
}

#[test]
fn variables_go_by_path_for_tokens_and_for_tasks() {
    let cluster = cluster().acl().start();
    for path in ["app/db", "app/root", "nomad/jobs/web", "nomad/jobs/other"] {
        cluster.api.put(&format!("/v1/var/{path}"), &json!({ "Items": { "word": format!("{path}!") } }));
    }
    let rules = |paths: &str| format!("namespace \"default\" {{ variables {{ {paths} }} }}");
    let (root, app) =
        (r#"path "app/root" { capabilities = ["deny"] }"#, r#"path "app/*" { capabilities = ["write"] }"#);
    let writer = user(&cluster, "writer", &rules(&format!("{root} {app}"))).api;
    assert_eq!(Vec::from_iter(writer.list("/v1/vars?namespace=*").iter().map(|it| text(&it["Path"]))), ["app/db"]);
    let send = |verb, path: &str| writer.send(verb, &format!("/v1/var/{path}"), json!({ "Items": { "a": "b" } }));
    for (verb, path, status) in
        [("PUT", "app/new", 200), ("PUT", "app/root", 403), ("GET", "app/db", 403), ("DELETE", "app/db", 403)]
    {
        assert_eq!(send(verb, path).status, status, "{verb} {path}");
    }
    let conflict = send("PUT", "app/db?cas=0");
    assert!(conflict.status == 409 && !conflict.body.contains('!'), "{conflict:?}");

    let bound = rules(r#"path "app/db" { capabilities = ["read"] }"#);
    cluster.cli().input(bound).ok(&["acl", "policy", "apply", "-job=web", "shared", "-"]);
    let data = r#"{{ range nomadVarList }}{{ with nomadVar .Path }}{{ .word }} {{ end }}{{ end }}"#;
    let template = format!("template {{\ndestination = \"local/seen\"\ndata = {data:?}\n}}");
    cluster.run(&cluster.journal.service("web", "stay").in_task(&template)).exited(0);
    let [run] = cluster.journal.until_live("web");
    assert_eq!(cluster.cli().ok(&["alloc", "fs", &run.alloc, "main/local/seen"]), "app/db! nomad/jobs/web! ");
}

#[test]
fn the_bootstrap_works_once_and_every_gateway_hears_of_a_revocation() {
    let cluster = cluster().nodes(0).acl().start();
    let again = cluster.cli().run(&["acl", "bootstrap"]).exited(1).said("already done");
    cluster.cli().input(cluster.api.token().unwrap()).ok(&["acl", "bootstrap", "-"]);
    let index = again.stderr.trim_end().trim_end_matches(')').rsplit(' ').next().unwrap().to_owned();

    let state = cluster.api_of("state-1").url().replace("http://", "--state=");
    let address = format!("127.0.0.1:{}", cluster.ports().first() + 400);
    let mut gateway = drover().spawn(&["gateway", &state, "--listen", &address, "--acl", "--acl-reset", &index]);
    gateway.until_said("listening");
    let second = Api::new(&address);
    let made = second.put("/v1/acl/bootstrap", &json!({}));
    assert_eq!(second.send("PUT", "/v1/acl/bootstrap", "").status, 400);
    let (second, path) = (second.bearing(Some(&text(&made["SecretID"]))), "/v1/acl/tokens");
    assert!(second.list(path).iter().map(|token| &token["SecretID"]).eq(["", ""].iter()));

    let joining = cluster.cli().ok(&["node", "token", "create"]);
    assert_eq!(second.bearing(Some(joining.trim())).send("GET", "/v1/namespaces", "").status, 403);
    cluster.cli().ok(&["acl", "token", "delete", &text(&made["AccessorID"])]);
    until("the other gateway to refuse the token", || second.send("GET", path, "").status == 403);

    cluster.kill("state-1");
    assert_eq!(cluster.api.list(path).len(), 1);
    let mistake = cluster.api.send("PUT", "/v1/acl/policy/p", json!({ "Rules": "\nnode { polcy = \"read\" }" }));
    assert_eq!((mistake.status, &mistake.body[..6]), (400, "p:2:8:"), "{mistake:?}");
}
