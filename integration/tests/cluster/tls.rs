//! Mutual TLS between the services, and how nodes get their certificates.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use drover_integration::harness::{Api, Cluster, methods, text, until, until_equal, until_some};
use tonic::Code;

use crate::{cluster, drover};

fn files(cluster: &Cluster, name: &str) -> PathBuf {
    cluster.data().join("tls").join(name)
}

fn word(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// As Prometheus reads it: with no certificate of its own.
fn expiry(api: &Api) -> u64 {
    let label = "drover_tls_expiry_timestamp_seconds{certificate=\"own\"} ";
    until_some("the expiry", || {
        api.try_send("GET", "/metrics", "").ok()?.body.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())
    })
}

#[test]
fn a_cluster_with_tls_works_through_renewals_of_every_certificate() {
    let cluster = cluster().replicas(3).tls().env("DROVER_NODE_CERTIFICATE_LIFETIME", "5s").start();
    let (cli, node) = (cluster.cli(), cluster.api_of("node-1").named("node.global.drover"));
    let (first_of_node, first_of_gateway) = (expiry(&node), expiry(&cluster.api));

    let plain = cluster.api.url().replace("https", "http");
    assert_eq!(Api::new(&plain["http://".len()..]).send("GET", "/v1/jobs", "").status, 400);
    cli.run(&["job", "status", "-address", &plain]).refused("https://");
    let doubter = drover().env("NOMAD_ADDR", cluster.api.url());
    doubter.run(&["job", "status"]).refused("-ca-cert");
    doubter.ok(&["job", "status", "-tls-skip-verify"]);
    let careless = doubter.clone().env("DROVER_SKIP_VERIFY", true);
    careless.ok(&["job", "status"]);
    careless.run(&["job", "status", "-tls-skip-verify=false"]).refused("name the cluster's authority");
    cli.run(&["simulate", "nodes", "-count=1"]).refused("can't join a cluster that has TLS");
    doubter.env("NOMAD_CACERT", word(&files(&cluster, "ca.pem"))).ok(&["job", "status"]);
    cli.run(&["job", "status", "-tls-server-name=state.global.drover"]).refused("not valid for name");
    for name in cluster.processes().keys() {
        until(name, || drover().run(&["health", cluster.api_of(name).url()]).code == Some(0));
    }
    drover().run(&["health", &format!("https://127.0.0.1:{}", cluster.ports().first() + 499)]).refused("can't reach");

    cli.run(&["tls", "renew", "-lifetime=30d", word(&files(&cluster, ""))]).exited(0).said("state.global.drover");
    until("the gateway to take up its certificate", || expiry(&cluster.api) != first_of_gateway);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    until("the node's first certificate to be long gone", || now() > first_of_node + 1 && expiry(&node) > now());

    cluster.kill(&cluster.leader());
    cluster.run(&cluster.journal.service("web", "echo hello; stay")).exited(0);
    let [run] = cluster.journal.until_live("web");
    until_equal("the log", || cli.run(&["alloc", "logs", &run.alloc]).stdout, "hello\n");
}

/// The process that serves an internal method, and the roles that it lets in. `Propose` and `Read` go on to judge each
/// command and query.
fn rule(method: &str) -> (&'static str, &'static [&'static str]) {
    const SERVICES: &[&str] = &["state", "broker", "scheduler", "gateway", "history"];
    const ALL: &[&str] = &["state", "broker", "scheduler", "gateway", "history", "node"];
    match method.strip_prefix("/drover.internal.v1.").unwrap().split_once('/').unwrap() {
        ("StateService", "Propose" | "Read" | "Members" | "WatchLeader") => ("state", ALL),
        ("StateService", "Preview" | "Subscribe" | "Reach") => ("state", SERVICES),
        ("StateService", "Heartbeat" | "Attend" | "Certify" | "RequestDisk") => ("state", &["node"]),
        ("StateService", _) => ("state", &["gateway"]),
        ("RaftService", _) => ("state", &["state"]),
        ("ArchiveService", _) => ("history", &["gateway"]),
        ("BrokerService", _) => ("broker", &["scheduler"]),
        ("TunnelService", _) => ("gateway", &["node"]),
        _ => panic!("say here who may call {method}"),
    }
}

#[test]
fn every_internal_call_needs_the_right_certificate() {
    let cluster = cluster().tls().start();
    let (stranger, abroad) = (cluster.data().join("stranger"), cluster.data().join("abroad"));
    (0..2).for_each(|_| _ = drover().ok(&["tls", "init", word(&stranger), "-host=One.example,fd00:0::1"]));
    drover().run(&["tls", "init", word(&stranger), "-host=two.example"]).refused("not for two.example");
    drover().run(&["tls", "init", word(&stranger), "-region=eu"]).refused("not \"eu\"");
    drover().ok(&["tls", "init", word(&abroad), "-region=eu", "-authority", word(&files(&cluster, "authority"))]);
    let of_service = |directory: PathBuf| (directory.join("cert.pem"), directory.join("key.pem"));
    let of_role = |role: &str| match role {
        "node" => (cluster.data().join("node-1/node-cert.pem"), cluster.data().join("node-1/node-key.pem")),
        service => of_service(files(&cluster, service)),
    };

    for method in methods("drover.internal.v1") {
        let (server, allowed) = rule(&method);
        let api = || cluster.api_of(&format!("{server}-1")).named(&format!("{server}.global.drover"));
        let call = |certificate| api().showing(certificate).call_blank(&method);
        assert_eq!(api().call_blank(&method), Code::Unauthenticated, "{method} with no certificate");
        let service = allowed.iter().find(|&&role| role != "node").unwrap_or(&"gateway");
        assert_eq!(call(of_service(stranger.join(service))), Code::Unavailable, "{method} of another authority");
        assert_eq!(call(of_service(abroad.join(service))), Code::PermissionDenied, "{method} of another region");
        for role in ["state", "broker", "scheduler", "gateway", "history", "node"] {
            // With its one message taken, a session waits for work.
            if !(server == "broker" && allowed.contains(&role)) {
                let code = call(of_role(role));
                let is_refused = matches!(code, Code::PermissionDenied | Code::Unauthenticated);
                assert_eq!(is_refused, !allowed.contains(&role), "{method} as {role}: {code:?}");
            }
        }
    }

    // A service does not take another's word for being the state service, nor start with another's certificate.
    let listen = format!("--listen=127.0.0.1:{}", cluster.ports().first() + 400);
    let (own, broker) = (files(&cluster, "gateway"), cluster.api_of("broker-1").url().replace("https://", "--state="));
    drover().spawn(&["gateway", &listen, &broker, "--tls-dir", word(&own)]).until_said("not valid for name");
    drover().run(&["broker", &listen, "--tls-dir", word(&own)]).refused("for gateway.global.drover, not for a broker");
}

#[test]
fn a_node_joins_with_a_live_token_and_needs_none_afterwards() {
    let cluster = cluster().nodes(0).tls().start();
    let (cli, token_file) = (cluster.cli(), cluster.data().join("token"));
    let state = cluster.api_of("state-1").url().replace("https://", "--state=");
    let listen = format!("--listen=127.0.0.1:{}", cluster.ports().first() + 100);
    let (data, trust) = (cluster.data().join("new"), files(&cluster, "client"));
    let client = ["client", &state, &listen, "--data-dir", word(&data), "--tls-dir", word(&trust)];
    cli.run(&client).exited(1).said("--join-token-file");

    fs::write(&token_file, format!("\u{feff}{}\r\n", uuid::Uuid::new_v4())).unwrap();
    let create = ["node", "token", "create", "-name=rack", "-json", "-secret-file", word(&token_file)];
    let id = |output: String| text(&serde_json::from_str::<serde_json::Value>(&output).unwrap()["token"]["id"]);
    let revoked = id(cli.ok(&create));
    cli.ok(&["node", "token", "revoke", &revoked]);
    assert_eq!(id(cli.ok(&create)), revoked, "a script that runs again does not bring it back");
    cli.run(&["node", "token", "list"]).said("rack").said("ended");

    let mut joining = cli.spawn(&[&client[..], &["--join-token-file", word(&token_file)]].concat());
    joining.until_said("unknown, expired or revoked");
    assert_eq!(cluster.api.list("/v1/nodes").len(), 0);
    let secret = cli.ok(&["node", "token", "create", "-ttl=1h"]);
    fs::write(&token_file, &secret).unwrap();
    joining.until_said("registered");
    let logs = joining.output() + &fs::read_to_string(cluster.data().join("logs/state-1.log")).unwrap();
    assert!(logs.contains("has joined") && !logs.contains(secret.trim()), "{logs}");

    drop(joining);
    cli.spawn(&client).until_said("registered");
    assert_eq!(cluster.api.list("/v1/nodes").len(), 1);
}
