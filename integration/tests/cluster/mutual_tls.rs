//! A Consul and a Vault that take only TLS with a caller's certificate, all made by Consul's own tools.

use std::fs;

use drover_integration::harness::{Consul, Port, text, until_equal};
use serde_json::json;

use crate::cluster;
use crate::templates::{WITNESS, template, until_event, until_file};
use crate::vault::Vault;

#[test]
fn a_node_proves_itself_to_consul_and_vault_and_checks_who_they_are() {
    let Some(mut consul) = Consul::new() else { return };
    let (url, keys) = consul.secure();
    let file = |name: &str| keys.join(format!("{name}.pem")).display().to_string();
    let (ca, cert, key) = (file("consul-agent-ca"), file("dc1-cli-consul-0"), file("dc1-cli-consul-0-key"));
    let ports = [Port::claim(), Port::claim()];
    let [address, cluster_address] = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
    let listener = json!({ "listener": { "tcp": {
        "address": address, "cluster_address": cluster_address,
        "tls_cert_file": file("dc1-server-consul-0"), "tls_key_file": file("dc1-server-consul-0-key"),
        "tls_client_ca_file": ca, "tls_require_and_verify_client_cert": true,
    }}});
    fs::write(keys.join("vault.json"), listener.to_string()).unwrap();
    let Some(vault) = Vault::start(&[&format!("-config={}", keys.join("vault.json").display())]) else { return };
    consul.start();
    consul.put("kv/word", "one");

    // The second node trusts another authority, and the third has no certificate.
    let mut shape = consul.serve(cluster().nodes(3)).client_flag(format!("consul-address={url}"));
    shape = shape.client_flag(format!("vault-address=https://{address}"));
    shape = vault.client_flags()[1..].iter().fold(shape, |shape, flag| shape.client_flag(flag));
    for server in ["consul", "vault"] {
        for (node, ca) in [(1, &ca), (2, &file("other-agent-ca")), (3, &ca)] {
            shape = shape.client_flag(format!("node-{node}:{server}-ca-file={ca}"));
        }
        for node in [1, 2] {
            shape = shape.client_flag(format!("node-{node}:{server}-cert-file={cert}"));
            shape = shape.client_flag(format!("node-{node}:{server}-key-file={key}"));
        }
    }
    let cluster = shape.start();
    let data = "VALUE={{ key `word` }},{{ (secret `secret/app`).Data.data.password }}";
    // Its one result has to last, also for an agent that forgets it.
    let check = "check {\ntype = \"script\"\ncommand = \"/bin/true\"\ninterval = \"1h\"\ntimeout = \"30s\"\n}";
    let job = cluster.journal.service("app", WITNESS).in_task("vault { policies = [\"app\"] }");
    let job = job.in_task(&template("secrets/env", data, "env = true"));
    cluster.submit(&job.in_task(&format!("service {{\nname = \"app\"\n{check}\n}}")));
    let [run] = cluster.journal.until_started("app");
    until_file(&cluster, &run, "local/seen", "start one,two\n");
    let passing = |consul: &Consul| consul.get("health/service/app?passing").as_array().unwrap().len();
    until_equal("the service to pass", || passing(&consul), 1);
    consul.stop();
    until_event(&cluster, "app", "Consul does not answer");
    consul.start();
    until_equal("the service to pass again", || passing(&consul), 1);

    for node in cluster.api.list("/v1/nodes") {
        let attributes = cluster.api.get(&format!("/v1/node/{}", text(&node["ID"])))["Attributes"].take();
        let known = ["consul.version", "vault.version"].map(|name| attributes[name].is_string());
        assert_eq!(known, [node["Name"] == "node-1"; 2], "{}", node["Name"]);
    }
    let said = |server: &str| {
        let log = fs::read_to_string(cluster.data().join("logs/node-2.log")).unwrap();
        log.lines().any(|line| line.contains(server) && line.contains("invalid peer certificate"))
    };
    until_equal("the second node to say why", || ["Consul", "Vault"].map(said), [true; 2]);
}
