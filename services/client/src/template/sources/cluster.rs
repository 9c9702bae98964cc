//! Variables and the catalogue, by blocking reads of the ledger.

use std::convert::Infallible;

use drover_link::ReadOptions;
use drover_model::{CheckStatus, Excerpt, Index, Listing, Name, Query, TaskRef, VariableEntry, VariableKey};
use drover_template::{Need, Provider};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{PACE, Reporter, World};

pub async fn follow(world: &World, reporter: &mut Reporter) -> Result<Infallible, String> {
    let (query, mut options) = (query(world, &reporter.need)?, ReadOptions::default());
    loop {
        match world.link.read(query.clone(), options).await {
            Ok(excerpt) => {
                options = ReadOptions { stale: false, after: excerpt.index, wait: ReadOptions::MAX_WAIT };
                reporter.found(answer(&reporter.need, &excerpt), None).await;
                sleep(PACE).await;
            }
            Err(error) => {
                // The cluster may come back from a snapshot, with lower indexes.
                options.after = Index(0);
                reporter.failed(error.to_string()).await;
            }
        }
    }
}

fn query(world: &World, need: &Need) -> Result<Query, String> {
    let own = world.resident.now().assignment.job.namespace;
    let within = |namespace: &Option<String>| namespace.as_ref().map_or(own.clone(), Name::new);
    let reader = Some(TaskRef { alloc: world.resident.id, task: world.task.clone() });
    Ok(match need {
        Need::Variable { path, namespace } => {
            VariableKey::check_path(path)?;
            Query::Variable { key: VariableKey::new(within(namespace), path), reader }
        }
        Need::Variables { prefix, namespace } => {
            Query::Variables { namespace: Some(within(namespace)), prefix: prefix.into(), reader }
        }
        Need::Service { name, datacenter: None, .. } => Query::Service { namespace: Some(own), name: name.into() },
        Need::Services { datacenter: None, .. } => Query::Services { namespace: Some(own) },
        Need::Service { provider: Provider::Nomad, .. } | Need::Services { provider: Provider::Nomad, .. } => {
            return Err("the services of another region can't be looked up".to_owned());
        }
        _ => return Err("it needs Consul, and this node has no --consul-address".to_owned()),
    })
}

fn answer(need: &Need, excerpt: &Excerpt) -> Value {
    match need {
        Need::Variable { .. } => excerpt.variables.first().map(variable).into(),
        Need::Variables { .. } => excerpt.variables.iter().map(variable).collect(),
        &Need::Service { provider, .. } => {
            let mut listings = Vec::from_iter(&excerpt.instances);
            listings.sort_by_key(|listing| (&listing.node_name, &listing.service.id));
            listings.into_iter().map(|listing| instance(listing, provider)).collect()
        }
        _ => excerpt.services.iter().map(|service| json!({ "Name": service.name, "Tags": service.tags })).collect(),
    }
}

fn variable(entry: &VariableEntry) -> Value {
    let mut variable = json!({
        "Namespace": entry.key.namespace,
        "Path": entry.key.path,
        "CreateIndex": entry.stamp.created,
        "CreateTime": entry.stamp.created_at.to_string(),
        "ModifyIndex": entry.stamp.modified,
        "ModifyTime": entry.stamp.modified_at.to_string(),
    });
    if let Some(items) = entry.items() {
        variable["Items"] = json!(items);
    }
    variable
}

/// It has the fields of both providers' instances, which differ only in what they call the node.
fn instance(listing: &Listing, provider: Provider) -> Value {
    let service = &listing.service;
    let mut tags = service.tags.clone();
    tags.sort();
    let status = match service.status() {
        CheckStatus::Pending => CheckStatus::Critical,
        status => status,
    };
    json!({
        "ID": service.id,
        "Name": service.name,
        "Address": service.address,
        "Port": service.port,
        "Tags": tags,
        "Status": status.to_string(),
        "ServiceMeta": service.meta,
        "Node": if provider == Provider::Nomad { listing.node.to_string() } else { listing.node_name.to_string() },
        "NodeID": listing.node.to_string(),
        "NodeAddress": listing.node_address,
        "NodeMeta": {},
        "Datacenter": listing.datacenter,
        "JobID": listing.job.id,
        "AllocID": listing.alloc.to_string(),
    })
}
