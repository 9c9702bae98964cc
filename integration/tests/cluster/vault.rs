//! Tokens and secrets from a real Vault.

use std::fs;
use std::process::{Child, Command, Stdio};

use drover_integration::harness::{Cluster, Ports, needs, text, until, until_some};
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster;
use crate::templates::{WITNESS, path, restart_node, template, until_event, until_file};
use crate::variables::files_holding;

/// What docs/secrets.md says that a node's token needs.
const NODE_POLICY: &str = r#"path "auth/token/create/tasks" { capabilities = ["update"] }"#;
const APP_POLICY: &str = r#"
path "kv/*" { capabilities = ["read", "list"] }
path "secret/*" { capabilities = ["read", "list"] }
path "pki/issue/*" { capabilities = ["update"] }"#;

pub struct Vault {
    server: Child,
    url: String,
    home: TempDir,
    _ports: Ports,
}

impl Vault {
    pub fn start(flags: &[&str]) -> Option<Self> {
        let (program, ports, home) = (needs::program("vault")?, Ports::claim(), TempDir::new().unwrap());
        let listen = format!("127.0.0.1:{}", ports.first());
        let mut server = Command::new(program);
        server.args([
            "server",
            "-dev",
            "-dev-root-token-id=the-root",
            "-dev-no-store-token",
            "-dev-listen-address",
            &listen,
        ]);
        let server =
            server.args(flags).env("HOME", home.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let vault = Self { server, url: format!("http://{listen}"), home, _ports: ports };
        until("Vault to start", || vault.try_run("kv put secret/app password=two").is_some());
        Some(vault)
    }

    fn try_run(&self, line: &str) -> Option<Value> {
        let mut command = Command::new("vault");
        command.args(line.split(' ')).current_dir(self.home.path()).env("HOME", self.home.path());
        let output = command
            .envs([("VAULT_ADDR", &*self.url), ("VAULT_TOKEN", "the-root"), ("VAULT_FORMAT", "json")])
            .output()
            .unwrap();
        output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap_or_default())
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        self.try_run(line).unwrap_or_else(|| panic!("vault {line} failed"))
    }

    /// Of two nodes, only the first has Vault.
    fn cluster(&self) -> Cluster {
        self.client_flags()
            .iter()
            .fold(cluster().nodes(2), |shape, flag| shape.client_flag(format!("node-1:{flag}")))
            .start()
    }

    /// For a node whose tasks may have the policy `app`.
    pub fn client_flags(&self) -> [String; 5] {
        for (name, policy) in [("node", NODE_POLICY), ("app", APP_POLICY)] {
            fs::write(self.home.path().join(name), policy).unwrap();
            self.run(&format!("policy write {name} {name}"));
        }
        self.run("write auth/token/roles/tasks allowed_policies=app orphan=true token_period=1h");
        let file = self.home.path().join("token");
        fs::write(&file, text(&self.run("token create -policy=node -period=1h")["auth"]["client_token"]) + "\r\n")
            .unwrap();
        let flags = [
            &*format!("address={}", self.url),
            &format!("token-file={}", file.display()),
            "role=tasks",
            "allow-policies=app",
            "refresh=1s",
        ];
        flags.map(|flag| format!("vault-{flag}"))
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn a_task_has_a_token_and_its_secrets_for_as_long_as_it_lives() {
    let Some(vault) = Vault::start(&[]) else { return };
    let cluster = vault.cluster();
    for line in [
        "secrets enable kv",
        "secrets enable pki",
        "write pki/root/generate/internal common_name=ca key_type=ec ttl=9h",
    ] {
        vault.run(line);
    }
    vault.run("write pki/roles/web allow_any_name=true key_type=ec");
    let serial =
        |ttl: &str| format!("{{{{ (secret `pki/issue/web` `common_name=web` `ttl={ttl}`).Data.serial_number }}}}");
    let data = "VALUE={{ (secret `kv/app`).Data.password }},{{ (secret `secret/app`).Data.data.password }},{{ secrets `secret` }}";
    let blocks = [
        "vault {\npolicies = [\"app\"]\nchange_mode = \"signal\"\nchange_signal = \"SIGHUP\"\n}".to_owned(),
        template("secrets/env", data, "env = true"),
        template("secrets/long", &serial("1h"), "change_mode = \"noop\""),
        template("secrets/short", &serial("4s"), "change_mode = \"noop\""),
    ];
    let script = format!("printf %s \"$VAULT_TOKEN\" >secrets/from-env\n{WITNESS}");
    cluster.submit(&cluster.journal.service("app", &script).in_task(&blocks.join("\n")));
    until_event(&cluster, "app", "Waiting for Vault secret kv/app");
    vault.run("write kv/app password=one");
    let [run] = cluster.journal.until_started("app");
    until_file(&cluster, &run, "local/seen", "start one,two,[app]\n");
    let read = |name: &str| fs::read_to_string(path(&cluster, &run, name)).unwrap();
    let (token, long) = (read("secrets/vault_token"), read("secrets/long"));
    assert_eq!(read("secrets/from-env"), token);
    let lookup = |token: &str| vault.try_run(&format!("token lookup {token}")).map(|mut found| found["data"].take());
    assert_eq!(lookup(&token).unwrap()["policies"], serde_json::json!(["app", "default"]));

    // A new client renews the same token, keeps the certificate that is good, and replaces the one that runs out.
    restart_node(&cluster);
    let (short, renewed) = (read("secrets/short"), lookup(&token).unwrap()["expire_time"].take());
    until("a new certificate", || read("secrets/short") != short);
    until("a renewal", || lookup(&token).unwrap()["expire_time"] != renewed);
    vault.run("kv put secret/app password=swordfish");
    until_file(&cluster, &run, "local/seen", "start one,two,[app]\nstart one,swordfish,[app]\n");
    assert_eq!((read("secrets/vault_token"), read("secrets/long")), (token.clone(), long));

    vault.run(&format!("token revoke {token}"));
    until_file(&cluster, &run, "local/seen", "start one,two,[app]\nstart one,swordfish,[app]\nhup\n");
    let second = until_some("a new token", || Some(read("secrets/vault_token")).filter(|new| *new != token));
    assert!(lookup(&second).is_some());
    for secret in [&*token, &second, "swordfish"] {
        let elsewhere = files_holding(cluster.data(), secret).into_iter().filter(|path| !path.contains("/node-1/"));
        assert_eq!(Vec::from_iter(elsewhere), [""; 0]);
    }
    cluster.cli().ok(&["job", "stop", "app"]);
    until("the token to be revoked", || lookup(&second).is_none());

    let job =
        |id, policy: &str| cluster.journal.batch(id, "true").in_task(&format!("vault {{ policies = [{policy:?}] }}"));
    cluster.run(&job("root", "root")).exited(1).said("root policy");
    cluster.run(&job("greedy", "node")).exited(1).said("--vault-allow-policies does not have the policy \"node\"");
    let elsewhere = "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"node-2\"\n}";
    cluster.run(&job("elsewhere", "app").in_job(elsewhere)).exited(2).said("attr.vault.version");
}

#[test]
fn a_lease_is_renewed_and_replaced_when_it_is_revoked() {
    // With this flag every read under `secret/` makes a lease, as a database's logins do.
    let Some(vault) = Vault::start(&["-dev-leased-kv"]) else { return };
    let cluster = vault.cluster();
    vault.run("write secret/login user=ada ttl=1h");
    let block = "vault {\npolicies = [\"app\"]\nenv = false\ndisable_file = true\n}";
    let lease = template("secrets/lease", "{{ (secret `secret/login`).LeaseID }}", "");
    let script = format!("VALUE=${{VAULT_TOKEN-none}}{WITNESS}");
    cluster.submit(&cluster.journal.service("app", &script).in_task(block).in_task(&lease));
    let [run] = cluster.journal.until_started("app");
    until_file(&cluster, &run, "local/seen", "start none\n");
    assert!(!path(&cluster, &run, "secrets/vault_token").exists());

    let held = || fs::read_to_string(path(&cluster, &run, "secrets/lease")).unwrap().trim().to_owned();
    let renewal = |id: &str| {
        Some(vault.try_run(&format!("write sys/leases/lookup lease_id={id}"))?["data"]["last_renewal"].take())
    };
    let first = held();
    cluster.kill("node-1");
    let before = renewal(&first).unwrap();
    until("a renewal", || renewal(&first).unwrap() != before);
    assert_eq!(held(), first);

    vault.run(&format!("lease revoke -sync {first}"));
    until_file(&cluster, &run, "local/seen", "start none\nstart none\n");
    let second = held();
    assert!(renewal(&second).is_some());
    cluster.cli().ok(&["job", "stop", "app"]);
    until("the lease to end with its token", || renewal(&second).is_none());
}
