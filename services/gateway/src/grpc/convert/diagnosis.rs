use drover_model::{PortHolder, TakenPort};
use drover_proto::v1;

use super::allocation::failure;
use super::evaluation::unplaced;
use super::job::job_state;
use super::{or_empty, resources, time};
use crate::view::{Asks, Cause, Demand, Diagnosis, Example, Finding};

pub fn diagnosis(diagnosis: Diagnosis) -> v1::ExplainJobResponse {
    v1::ExplainJobResponse {
        hindered: diagnosis.is_hindered(),
        namespace: diagnosis.job.namespace.into(),
        job_id: diagnosis.job.id.into(),
        state: job_state(diagnosis.state).into(),
        summary: diagnosis.summary,
        findings: diagnosis.findings.into_iter().map(finding).collect(),
        omitted_findings: diagnosis.omitted as u32,
    }
}

fn finding(finding: Finding) -> v1::Finding {
    let example = |Example { alloc, job, node, node_name }| v1::FindingExample {
        allocation_id: alloc.to_string(),
        job_id: job.into(),
        node_id: node.to_string(),
        node_name: node_name.into(),
    };
    v1::Finding {
        shortfall: finding.shortfall().and_then(resources),
        cause: cause(finding.cause).into(),
        message: finding.message,
        details: finding.details,
        group: finding.group.into(),
        task: finding.task.into(),
        allocations: finding.allocations,
        examples: finding.examples.into_iter().map(example).collect(),
        since_time: finding.since.map(time),
        next_time: finding.next.map(time),
        failure: finding.failure.map(failure),
        unplaced: finding.unplaced.as_deref().map(unplaced),
        port_holders: finding.taken_ports.into_iter().map(port_holder).collect(),
        stderr: finding.stderr,
    }
}

fn port_holder(TakenPort { port, node, holder, .. }: TakenPort) -> v1::PortHolder {
    let place = v1::PortHolder { port: port.into(), node_name: or_empty(node), ..Default::default() };
    match holder {
        PortHolder::Hidden => place,
        PortHolder::Node => v1::PortHolder { reserved: true, ..place },
        PortHolder::Alloc { job, id, .. } => v1::PortHolder {
            namespace: job.namespace.into(),
            job_id: job.id.into(),
            allocation_id: id.to_string(),
            ..place
        },
    }
}

fn cause(cause: Cause) -> v1::Cause {
    match cause {
        Cause::Stopped => v1::Cause::Stopped,
        Cause::NoNodes => v1::Cause::NoNodes,
        Cause::Constraint => v1::Cause::Constraint,
        Cause::NoRoom => v1::Cause::NoRoom,
        Cause::PortTaken => v1::Cause::PortTaken,
        Cause::Unplanned => v1::Cause::Unplanned,
        Cause::ChildrenFailed => v1::Cause::ChildrenFailed,
        Cause::OutOfRetries => v1::Cause::OutOfRetries,
        Cause::Rescheduling => v1::Cause::Rescheduling,
        Cause::StartError => v1::Cause::StartError,
        Cause::RestartLoop => v1::Cause::RestartLoop,
        Cause::Check => v1::Cause::Check,
        Cause::NodeLost => v1::Cause::NodeLost,
        Cause::NodeDisconnected => v1::Cause::NodeDisconnected,
        Cause::NodeDraining => v1::Cause::NodeDraining,
        Cause::Displaced => v1::Cause::Displaced,
        Cause::Dependency => v1::Cause::Dependency,
        Cause::Artifact => v1::Cause::Artifact,
        Cause::Image => v1::Cause::Image,
        Cause::Preempting => v1::Cause::Preempting,
        Cause::Prestart => v1::Cause::Prestart,
        Cause::DeploymentFailed => v1::Cause::DeploymentFailed,
        Cause::DeploymentPaused => v1::Cause::DeploymentPaused,
        Cause::AwaitsPromotion => v1::Cause::AwaitsPromotion,
        Cause::Held => v1::Cause::Held,
        Cause::Overlap => v1::Cause::Overlap,
        Cause::Stopping => v1::Cause::Stopping,
        Cause::Starting => v1::Cause::Starting,
        Cause::Deploying => v1::Cause::Deploying,
        Cause::Idle => v1::Cause::Idle,
        Cause::Running => v1::Cause::Running,
        Cause::Succeeded => v1::Cause::Succeeded,
    }
}

pub fn demand(demand: Demand) -> v1::GetDemandResponse {
    let classes = demand.classes.into_iter().map(|class| v1::ClassDemand {
        node_pool: class.kind.pool,
        node_class: class.kind.class.into(),
        datacenter: class.kind.datacenter.into(),
        asks: asks(class.asks),
        exclusive_allocations: class.exclusive,
        ready_nodes: class.ready_nodes,
        node_capacity: resources(class.node_capacity.resources),
        node_cores: class.node_capacity.cores,
        node_devices: class.node_capacity.devices.into_iter().collect(),
        min_new_nodes: class.min_new_nodes,
    });
    let unserved = demand.unserved.into_iter().map(|work| v1::UnservedDemand {
        reason: work.reason,
        asks: asks(work.asks),
        jobs: work.jobs,
        namespace: work.job.namespace.into(),
        job_id: work.job.id.into(),
        group: work.group.into(),
        node_pool: work.pool,
        node_class: work.class,
        datacenters: work.datacenters,
    });
    v1::GetDemandResponse {
        all: asks(demand.all),
        classes: classes.collect(),
        unserved: unserved.collect(),
        omitted_allocations: demand.omitted,
    }
}

fn asks(Asks { allocations, total, largest }: Asks) -> Option<v1::Asks> {
    Some(v1::Asks {
        allocations,
        total: resources(total.resources),
        largest: resources(largest.resources),
        total_cores: total.cores,
        largest_cores: largest.cores,
        total_devices: total.devices.into_iter().collect(),
        largest_devices: largest.devices.into_iter().collect(),
    })
}
