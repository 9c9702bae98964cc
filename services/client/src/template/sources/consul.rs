//! Consul's keys, services and nodes, by its blocking queries.

use std::convert::Infallible;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_template::Need;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{PACE, Reporter};
use crate::consul::{Consul, send};
use crate::web;

const WAIT: &str = "5m";
/// Consul adds up to a sixteenth to the wait.
const TIMEOUT: Duration = Duration::from_secs(330);
/// For what has no index to wait on.
const POLL_PAUSE: Duration = Duration::from_secs(60);

pub async fn follow(consul: &Consul, reporter: &mut Reporter) -> Result<Infallible, String> {
    let mut index = 0;
    loop {
        match ask(consul, &reporter.need, index).await {
            Ok((body, latest)) => {
                // An index that goes back is of another history.
                index = latest.filter(|&latest| latest >= index).map_or(0, |latest| latest.max(1));
                reporter.found(answer(&reporter.need, &body), None).await;
                sleep(if latest.is_some() { PACE } else { POLL_PAUSE }).await;
            }
            Err(why) => {
                index = 0;
                reporter.failed(why).await;
            }
        }
    }
}

async fn ask(consul: &Consul, need: &Need, index: u64) -> Result<(Value, Option<u64>), String> {
    let get = |segments: &[&str]| consul.request(Method::GET, segments.iter().copied());
    let key = |path: &str| get(&Vec::from_iter(std::iter::once("kv").chain(path.split('/'))));
    let (request, datacenter) = match need {
        Need::Key { path, datacenter } => (key(path), datacenter),
        Need::Keys { prefix, datacenter } => (key(prefix).query(&[("recurse", "true")]), datacenter),
        Need::Service { name, datacenter, .. } => (get(&["health", "service", name]), datacenter),
        Need::Services { datacenter, .. } => (get(&["catalog", "services"]), datacenter),
        Need::Nodes { datacenter } => (get(&["catalog", "nodes"]), datacenter),
        Need::Node { name: Some(name), datacenter } => (get(&["catalog", "node", name]), datacenter),
        Need::Node { name: None, datacenter } => {
            let (agent, _) = read(get(&["agent", "self"])).await?;
            (get(&["catalog", "node", text(&agent["Config"]["NodeName"])]), datacenter)
        }
        _ => (get(&["catalog", "datacenters"]), &None),
    };
    let request = datacenter.iter().fold(request, |request, name| request.query(&[("dc", name)]));
    read(request.query(&[("index", &*index.to_string()), ("wait", WAIT)]).timeout(TIMEOUT)).await
}

async fn read(request: RequestBuilder) -> Result<(Value, Option<u64>), String> {
    let response = send(request).await.map_err(|error| error.to_string())?;
    let index = response.headers().get("x-consul-index").and_then(|index| index.to_str().ok()?.parse().ok());
    match response.status() {
        // It would otherwise pass for a key that has been deleted, and a task would be restarted without it.
        StatusCode::NOT_FOUND if index.is_none() => Err("something other than Consul answered 404".to_owned()),
        StatusCode::NOT_FOUND => Ok((Value::Null, index)),
        _ => Ok((web::json(response).await?, index)),
    }
}

fn answer(need: &Need, body: &Value) -> Value {
    match need {
        Need::Key { .. } => body.get(0).map(value_of).into(),
        Need::Keys { .. } => items(body).map(|pair| (text(&pair["Key"]), value_of(pair))).collect(),
        Need::Service { .. } => sorted(items(body).map(instance), &["Node", "ID"]),
        Need::Services { .. } => {
            let services = body.as_object().into_iter().flatten();
            sorted(services.map(|(name, all)| json!({ "Name": name, "Tags": tags(all) })), &["Name"])
        }
        Need::Nodes { .. } => sorted(items(body).cloned(), &["Node"]),
        Need::Node { .. } if body.is_object() => {
            let services = body["Services"].as_object().into_iter().flat_map(|services| services.values().cloned());
            json!({ "Node": body["Node"], "Services": sorted(services, &["Service", "ID"]) })
        }
        _ => body.clone(),
    }
}

fn instance(entry: &Value) -> Value {
    let (node, service) = (&entry["Node"], &entry["Service"]);
    let state = |check: &Value| match text(&check["CheckID"]) {
        id if id.starts_with("_node_maintenance") || id.starts_with("_service_maintenance") => "maintenance".to_owned(),
        _ => text(&check["Status"]).to_owned(),
    };
    let worst = ["maintenance", "critical", "warning"]
        .into_iter()
        .find(|&bad| items(&entry["Checks"]).any(|it| state(it) == bad));
    let map = |value: &Value| value.as_object().cloned().unwrap_or_default();
    json!({
        "ID": service["ID"],
        "Name": service["Service"],
        "Address": if text(&service["Address"]).is_empty() { &node["Address"] } else { &service["Address"] },
        "Port": service["Port"].as_u64().unwrap_or(0),
        "Tags": tags(&service["Tags"]),
        "Status": worst.unwrap_or("passing"),
        "Checks": entry["Checks"],
        "Weights": service["Weights"],
        "ServiceMeta": map(&service["Meta"]),
        "ServiceTaggedAddresses": map(&service["TaggedAddresses"]),
        "Node": node["Node"],
        "NodeID": node["ID"],
        "NodeAddress": node["Address"],
        "NodeMeta": map(&node["Meta"]),
        "NodeTaggedAddresses": map(&node["TaggedAddresses"]),
    })
}

fn value_of(pair: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text(&pair["Value"])).unwrap_or_default()).into_owned()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn tags(list: &Value) -> Vec<&str> {
    let mut tags = Vec::from_iter(items(list).map(text));
    tags.sort_unstable();
    tags
}

/// So that the same facts always make the same file.
fn sorted(items: impl Iterator<Item = Value>, fields: &[&str]) -> Value {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|item| Vec::from_iter(fields.iter().map(|&field| text(&item[field]).to_owned())));
    items.into()
}

#[cfg(test)]
mod tests {
    use axum::routing::get;

    use super::*;

    #[tokio::test]
    async fn only_consul_can_say_that_a_key_is_absent() {
        let absent = get(async || (StatusCode::NOT_FOUND, [("x-consul-index", "7")]));
        let url = web::serve(axum::Router::new().route("/absent", absent)).await;
        let ask = |path| read(web::builder().no_proxy().build().unwrap().get(url.join(path).unwrap()));
        assert_eq!(ask("absent").await, Ok((Value::Null, Some(7))));
        assert!(ask("unrouted").await.is_err());
    }
}
