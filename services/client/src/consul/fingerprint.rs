//! What the agent says of itself, under the attribute names that jobs constrain on.

use std::net::SocketAddr;

use serde_json::Value;

use crate::facts::Facts;

/// They stay while the agent is away, since it will most likely be back.
pub fn record(facts: &Facts, agent: &Value) {
    let (config, node) = (&agent["Config"], facts.now().address);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let version = text(&config["Version"]);
    let dns = agent["DebugConfig"]["DNSAddrs"].as_array().into_iter().flatten();
    let dns = { dns }.find_map(|address| address.as_str()?.split_once("://")?.1.parse::<SocketAddr>().ok());
    let attributes = [
        ("consul.sku", version.as_ref().map(|version| if version.contains("+ent") { "ent" } else { "oss" }.to_owned())),
        ("consul.version", version),
        ("consul.revision", text(&config["Revision"])),
        ("consul.datacenter", text(&config["Datacenter"])),
        ("consul.server", config["Server"].as_bool().map(|server| server.to_string())),
        ("consul.dns.addr", dns.map(|dns| if dns.ip().is_unspecified() { node } else { dns.ip() }.to_string())),
        ("consul.dns.port", dns.map(|dns| dns.port().to_string())),
        ("unique.consul.name", text(&config["NodeName"])),
    ];
    facts.amend(|info| {
        for (name, value) in attributes {
            info.attributes.remove(name);
            info.attributes.extend(value.map(|value| (name.to_owned(), value)));
        }
    });
}
