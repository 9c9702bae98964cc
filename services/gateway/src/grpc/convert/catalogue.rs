use drover_model::{CheckResult, CheckStatus, Listing, Registry, ServiceInstance, ServiceSummary};
use drover_proto::v1;

use super::{map, or_empty, time};

pub fn service(summary: &ServiceSummary) -> v1::Service {
    v1::Service {
        namespace: summary.namespace.to_string(),
        name: summary.name.to_string(),
        tags: summary.tags.iter().cloned().collect(),
        instances: summary.instances,
        healthy: summary.healthy,
    }
}

pub fn listing(listing: &Listing) -> v1::ServiceListing {
    v1::ServiceListing {
        instance: Some(instance(&listing.service)),
        namespace: listing.job.namespace.to_string(),
        job_id: listing.job.id.to_string(),
        allocation_id: listing.alloc.to_string(),
        node_id: listing.node.to_string(),
        node_name: listing.node_name.to_string(),
        datacenter: listing.datacenter.to_string(),
    }
}

pub fn instance(instance: &ServiceInstance) -> v1::ServiceInstance {
    v1::ServiceInstance {
        id: instance.id.clone(),
        name: instance.name.to_string(),
        task: or_empty(instance.task.as_ref()),
        address: instance.address.clone(),
        port: instance.port.into(),
        tags: instance.tags.clone(),
        meta: map(&instance.meta),
        status: status(instance.status()).into(),
        checks: instance.checks.iter().map(check).collect(),
        in_consul: instance.registry == Registry::Consul,
    }
}

fn check(check: &CheckResult) -> v1::Check {
    v1::Check {
        name: check.name.clone(),
        status: status(check.status).into(),
        change_time: Some(time(check.since)),
        output: check.output.clone(),
    }
}

fn status(status: CheckStatus) -> v1::CheckStatus {
    match status {
        CheckStatus::Passing => v1::CheckStatus::Passing,
        CheckStatus::Warning => v1::CheckStatus::Warning,
        CheckStatus::Pending => v1::CheckStatus::Pending,
        CheckStatus::Critical => v1::CheckStatus::Critical,
    }
}
