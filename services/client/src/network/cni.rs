//! Runs CNI plugins, as version 1.0 of their specification has a runtime do.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use drover_model::AllocId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Plugins run `iptables`, which a service's own `PATH` may leave out.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const INTERFACE: &str = "eth0";
const PATIENCE: Duration = Duration::from_secs(60);

/// A network's configuration list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chain {
    pub cni_version: String,
    pub name: String,
    pub plugins: Vec<Map<String, Value>>,
}

impl Chain {
    /// The programs that it needs.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let ipam = self.plugins.iter().filter_map(|plugin| plugin.get("ipam")?.get("type")?.as_str());
        self.plugins.iter().map(kind).chain(ipam)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mapping {
    #[serde(rename = "hostIP")]
    pub host_ip: IpAddr,
    pub host_port: u16,
    pub container_port: u16,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

/// What is the same for every plugin that is run for one allocation.
pub struct Call<'a> {
    pub search: &'a [PathBuf],
    pub alloc: AllocId,
    /// What is outside a namespace can be cleared up after it has gone.
    pub namespace: Option<&'a Path>,
    pub mappings: &'a [Mapping],
    /// Plugins hold it open, so that one which outlives the client still keeps the next client waiting.
    pub lock: &'a std::fs::File,
}

impl Call<'_> {
    /// Gives the last plugin's result.
    pub async fn add(&self, chain: &Chain) -> Result<Value> {
        let mut result = Value::Null;
        for plugin in &chain.plugins {
            let said = self.run("ADD", chain, plugin, &result).await?;
            result = serde_json::from_slice(&said).with_context(|| format!("the result of {}", kind(plugin)))?;
        }
        Ok(result)
    }

    /// Every plugin is run, even after one has failed. `added` is null if the chain was never added in full.
    pub async fn delete(&self, chain: &Chain, added: &Value) -> Result<()> {
        let mut deleted = Ok(());
        for plugin in chain.plugins.iter().rev() {
            deleted = deleted.and(self.run("DEL", chain, plugin, added).await.map(drop));
        }
        deleted
    }

    async fn run(&self, verb: &str, chain: &Chain, plugin: &Map<String, Value>, previous: &Value) -> Result<Vec<u8>> {
        let (kind, mut config) = (kind(plugin), Value::Object(plugin.clone()));
        (config["cniVersion"], config["name"]) = (json!(chain.cni_version), json!(chain.name));
        if !previous.is_null() {
            config["prevResult"] = previous.clone();
        }
        if config.pointer("/capabilities/portMappings") == Some(&json!(true)) {
            config["runtimeConfig"] = json!({"portMappings": self.mappings});
        }
        let program = find(self.search, kind).with_context(|| format!("the CNI plugin {kind:?} is not installed"))?;
        let mut command = Command::new(program);
        command.env_clear().env("PATH", SYSTEM_PATH).env("CNI_PATH", std::env::join_paths(self.search)?);
        command.env("CNI_COMMAND", verb).env("CNI_CONTAINERID", self.alloc.to_string());
        command.env("CNI_NETNS", self.namespace.unwrap_or(Path::new("")));
        command.env("CNI_IFNAME", if kind == "loopback" { "lo" } else { INTERFACE });
        // A group of its own keeps Ctrl-C from cutting it short.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(self.lock.try_clone()?).process_group(0);
        let running = async {
            let mut child = command.kill_on_drop(true).spawn()?;
            // One that does not read it says why in its answer.
            let _ = child.stdin.take().expect("it was piped").write_all(config.to_string().as_bytes()).await;
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(PATIENCE, running).await;
        let output = output.map_err(|_| anyhow!("the CNI plugin {kind} took over {PATIENCE:?}"))?;
        let output = output.with_context(|| format!("can't run the CNI plugin {kind}"))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        match error["msg"].as_str() {
            Some(why) => bail!("the CNI plugin {kind} says: {}", why.trim()),
            None => bail!("the CNI plugin {kind} ended with {}", output.status),
        }
    }
}

fn kind(plugin: &Map<String, Value>) -> &str {
    plugin.get("type").and_then(Value::as_str).unwrap_or_default()
}

pub fn find(search: &[PathBuf], program: &str) -> Option<PathBuf> {
    search.iter().map(|dir| dir.join(program)).find(|path| !program.contains('/') && path.is_file())
}

/// The allocation's address in a result. IPv4 is preferred.
pub fn address(result: &Value) -> Option<IpAddr> {
    let all = result["ips"].as_array()?.iter().filter_map(|ip| ip["address"].as_str()?.split('/').next()?.parse().ok());
    all.filter(|ip: &IpAddr| !ip.is_loopback()).min_by_key(IpAddr::is_ipv6)
}
