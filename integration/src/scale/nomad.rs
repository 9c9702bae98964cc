//! A Nomad server with nodes that run nothing: each client registers and is killed, and the server is slow to notice.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::jobs::Room;
use crate::harness::{Api, Drover, Ports, Process, needs, until};

/// Those for clouds, Consul and Vault are left out, since they would call other hosts.
const FINGERPRINTS: &str = "arch,cpu,host,memory,network,nomad,signal,storage";

pub struct Nomad {
    pub api: Api,
    /// Before the files, so that they end first.
    agents: Vec<Process>,
    program: PathBuf,
    files: TempDir,
    ports: Ports,
}

impl Nomad {
    /// `None`, after a loud notice, if it is not installed.
    pub fn start(machines: &[Room]) -> Option<Self> {
        let (program, ports, files) = (needs::program("nomad")?, Ports::claim(), TempDir::new().unwrap());
        let api = Api::new(&format!("127.0.0.1:{}", ports.first()));
        let mut nomad = Self { api, agents: Vec::new(), program, files, ports };
        nomad.spawn("server", json!({ "enabled": true, "bootstrap_expect": 1, "heartbeat_grace": "1h" }));
        nomad.api.get("/v1/nodes");
        for machine in machines {
            let client = json!({
                "enabled": true, "no_host_uuid": true, "network_interface": "lo",
                "servers": [format!("127.0.0.1:{}", nomad.ports.first() + 1)],
                "cpu_total_compute": machine.cpu, "memory_total_mb": machine.memory,
                "options": {
                    "fingerprint.allowlist": FINGERPRINTS, "driver.allowlist": "raw_exec", "driver.raw_exec.enable": "1",
                },
            });
            nomad.spawn("client", client);
        }
        let is_ready = |node: &&Value| node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true;
        until("Nomad's nodes", || nomad.api.list("/v1/nodes").iter().filter(is_ready).count() == machines.len());
        nomad.agents.drain(1..).for_each(|mut client| client.signal(Signal::KILL));
        Some(nomad)
    }

    fn spawn(&mut self, role: &str, settings: Value) {
        let name = format!("agent-{}", self.agents.len());
        let (port, home) = (self.ports.first() + 4 * self.agents.len() as u16, self.files.path().join(&name));
        let config = json!({
            "name": name, "data_dir": home, "bind_addr": "127.0.0.1", "disable_update_check": true,
            "advertise": { "http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1" },
            "ports": { "http": port, "rpc": port + 1, "serf": port + 2 },
            // Nothing listens there.
            "consul": {
                "address": format!("127.0.0.1:{}", port + 3),
                "auto_advertise": false, "server_auto_join": false, "client_auto_join": false,
            },
            role: settings,
        });
        let file = home.with_extension("json");
        fs::write(&file, config.to_string()).unwrap();
        self.agents.push(Drover::new(&self.program).spawn(&["agent", "-config", file.to_str().unwrap()]));
    }
}
