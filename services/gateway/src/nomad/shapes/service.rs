use drover_model::Listing;
use serde_json::{Value, json};

use crate::view::AllocView;

pub fn registration(Listing { service, job, alloc, node, datacenter, created, modified, .. }: &Listing) -> Value {
    json!({
        "ID": service.id, "ServiceName": service.name, "Tags": service.tags,
        "Address": service.address, "Port": service.port,
        "Namespace": job.namespace, "JobID": job.id, "AllocID": alloc, "NodeID": node, "Datacenter": datacenter,
        "CreateIndex": created, "ModifyIndex": modified,
    })
}

/// What the catalogue has of an allocation.
pub fn listings(AllocView { alloc, job, node }: AllocView<'_>) -> impl Iterator<Item = Listing> {
    alloc.listed().filter_map(move |instance| Some(Listing::new(instance, alloc, &job.record.key, node?)))
}
