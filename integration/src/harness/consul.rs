//! A real Consul agent, which wants a token and remembers nothing across a restart.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Ports, Shape, needs, until};

const TOKEN: &str = "1e7c9f0a-6f0b-4c57-9d51-3b2f5a8c4d10";

pub struct Consul {
    program: PathBuf,
    agent: Option<Child>,
    api: Api,
    files: TempDir,
    ports: Ports,
}

impl Consul {
    /// It is not started yet. `None` if this host has no Consul.
    pub fn new() -> Option<Self> {
        let (program, ports, files) = (needs::program("consul")?, Ports::claim(), TempDir::new().unwrap());
        let port = ports.first();
        let config = json!({
            "node_name": "agent-1", "bind_addr": "127.0.0.1", "disable_update_check": true,
            "ports": { "http": port, "server": port + 1, "serf_lan": port + 2, "serf_wan": -1, "dns": -1, "grpc": -1 },
            "acl": { "enabled": true, "default_policy": "deny", "tokens": { "master": TOKEN, "agent": TOKEN } },
        });
        std::fs::write(files.path().join("agent.json"), config.to_string()).unwrap();
        std::fs::write(files.path().join("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
        Some(Self { program, agent: None, api: Api::new(&format!("127.0.0.1:{port}")), files, ports })
    }

    /// Has it also take TLS, from callers with a certificate. Returns that URL, and where `consul tls` wrote its files.
    pub fn secure(&self) -> (String, PathBuf) {
        let (dir, port) = (self.files.path(), self.ports.first() + 3);
        for line in ["ca create", "ca create -domain other", "cert create -server", "cert create -cli"] {
            let made = Command::new(&self.program).arg("tls").args(line.split(' ')).current_dir(dir).output().unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        let mut config: Value = serde_json::from_slice(&std::fs::read(dir.join("agent.json")).unwrap()).unwrap();
        config["ports"]["https"] = json!(port);
        config["verify_incoming_https"] = json!(true);
        config["ca_file"] = json!(dir.join("consul-agent-ca.pem"));
        config["cert_file"] = json!(dir.join("dc1-server-consul-0.pem"));
        config["key_file"] = json!(dir.join("dc1-server-consul-0-key.pem"));
        std::fs::write(dir.join("agent.json"), config.to_string()).unwrap();
        (format!("https://127.0.0.1:{port}"), dir.to_owned())
    }

    /// Has every node of the cluster use it.
    pub fn serve(&self, shape: Shape) -> Shape {
        let shape = shape.env("DROVER_CONSUL_ADDRESS", format!("127.0.0.1:{}", self.ports.first()));
        shape.env("DROVER_CONSUL_TOKEN_FILE", self.files.path().join("token").display())
    }

    #[track_caller]
    pub fn start(&mut self) {
        let mut command = Command::new(&self.program);
        command.args(["agent", "-dev", "-config-file"]).arg(self.files.path().join("agent.json"));
        self.agent = Some(command.stdout(Stdio::null()).spawn().unwrap());
        let knows_token = || self.api.try_send("GET", &with_token("acl/tokens"), "").is_ok_and(|it| it.status == 200);
        until("Consul to start", knows_token);
    }

    pub fn stop(&mut self) {
        if let Some(mut agent) = self.agent.take() {
            let _ = agent.kill();
            let _ = agent.wait();
        }
    }

    /// `path` is under `/v1`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.api.get(&with_token(path))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: impl ToString) {
        self.api.send("PUT", &with_token(path), body).json();
    }
}

fn with_token(path: &str) -> String {
    format!("/v1/{path}{}token={TOKEN}", if path.contains('?') { '&' } else { '?' })
}

impl Drop for Consul {
    fn drop(&mut self) {
        self.stop();
    }
}
