//! The kinds of network that this node can give a group.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use drover_model::DriverHealth;
use serde_json::{Value, json};
use tokio::process::Command;

use super::Args;
use super::cni::{self, Chain, SYSTEM_PATH};

pub const BRIDGE: &str = "bridge";
/// Shared by the nodes of one machine, so that no two hand out the same address. A reboot empties it.
const LEASES: &str = "/run/cni/drover";
/// The firewall plugin makes it, and has forwarded packets pass through it.
const ADMIN_CHAIN: &str = "DROVER-ADMIN";
const MAX_CUSTOM_NETWORKS: usize = 64;

/// Each mode's plugins, which follow [`loopback`].
pub fn discover(args: &Args) -> BTreeMap<String, Chain> {
    let mut modes = BTreeMap::from([(BRIDGE.into(), bridge(args)), ("none".into(), chain("none", json!([])))]);
    let mut paths =
        Vec::from_iter(fs::read_dir(&args.cni_config_dir).into_iter().flatten().flatten().map(|e| e.path()));
    paths.retain(|path| path.extension().is_some_and(|end| end == "conflist" || end == "conf" || end == "json"));
    paths.sort();
    if paths.len() > MAX_CUSTOM_NETWORKS {
        tracing::warn!("only the first {MAX_CUSTOM_NETWORKS} networks in --cni-config-dir are offered");
    }
    for path in paths.into_iter().take(MAX_CUSTOM_NETWORKS) {
        match read(&path) {
            Ok(chain) => drop(modes.entry(format!("cni/{}", chain.name)).or_insert(chain)),
            Err(error) => tracing::warn!("the network in {} is not offered: {error:#}", path.display()),
        }
    }
    modes
}

/// A list of plugins, or a lone plugin's configuration.
fn read(path: &Path) -> Result<Chain> {
    let mut config: Value = serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
    if config.get("plugins").is_none() {
        config = json!({"cniVersion": config["cniVersion"], "name": config["name"], "plugins": [config]});
    }
    Ok(serde_json::from_value(config)?)
}

pub fn health(mode: &str, chain: &Chain, args: &Args) -> DriverHealth {
    let loopback = loopback();
    let missing = loopback.programs().chain(chain.programs()).find(|name| cni::find(&args.cni_path, name).is_none());
    let fault = if !rustix::process::geteuid().is_root() {
        Some("the client does not run as root".into())
    } else if let Some(name) = missing {
        Some(format!("the CNI plugin {name:?} is not in --cni-path"))
    } else {
        let system = Vec::from_iter(std::env::split_paths(SYSTEM_PATH));
        (mode == BRIDGE && cni::find(&system, "iptables").is_none()).then(|| "iptables is not installed".into())
    };
    DriverHealth { healthy: fault.is_none(), description: fault.unwrap_or_default() }
}

pub fn loopback() -> Chain {
    chain("loopback", json!([{"type": "loopback"}]))
}

fn bridge(args: &Args) -> Chain {
    let (ranges, routes) = (json!([[{"subnet": args.bridge_subnet}]]), json!([{"dst": "0.0.0.0/0"}]));
    let ipam = json!({"type": "host-local", "dataDir": LEASES, "ranges": ranges, "routes": routes});
    let name = &args.bridge_name;
    let plugins = json!([
        {"type": "bridge", "bridge": name, "isGateway": true, "ipMasq": true, "hairpinMode": true, "ipam": ipam},
        {"type": "firewall", "backend": "iptables", "iptablesAdminChainName": ADMIN_CHAIN},
        {"type": "portmap", "capabilities": {"portMappings": true}, "snat": true},
    ]);
    chain(name, plugins)
}

fn chain(name: &str, plugins: Value) -> Chain {
    let plugins = serde_json::from_value(plugins).expect("they are a list of objects");
    Chain { cni_version: "0.4.0".into(), name: name.into(), plugins }
}

/// The firewall plugin lets only replies in. Where Docker has made dropping the default, mapped ports need this too.
pub async fn let_connections_in(args: &Args) -> Result<()> {
    let iptables = async |verb: &str| {
        let rule = [ADMIN_CHAIN, "-o", &args.bridge_name, "-d", &args.bridge_subnet, "-j", "ACCEPT"];
        let mut command = Command::new("iptables");
        command.env("PATH", SYSTEM_PATH).args(["-w", "60", verb]).args(rule);
        command.output().await.context("can't run iptables")
    };
    if !iptables("-C").await?.status.success() {
        let added = iptables("-A").await?;
        ensure!(added.status.success(), "iptables says: {}", String::from_utf8_lossy(&added.stderr).trim());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_networks_of_a_crowded_directory_are_offered() {
        let directory = tempfile::tempdir().unwrap();
        for name in 100..=100 + MAX_CUSTOM_NETWORKS {
            let config = json!({"cniVersion": "1.0.0", "name": name.to_string(), "type": "bridge"});
            fs::write(directory.path().join(format!("{name}.conf")), config.to_string()).unwrap();
        }
        let flags = <Args as clap::Args>::augment_args(clap::Command::new("client"));
        let given = flags.get_matches_from(["client", "--cni-config-dir", directory.path().to_str().unwrap()]);
        let modes = discover(&clap::FromArgMatches::from_arg_matches(&given).unwrap());
        assert_eq!(["cni/163", "cni/164"].map(|mode| modes.contains_key(mode)), [true, false]);
    }
}
