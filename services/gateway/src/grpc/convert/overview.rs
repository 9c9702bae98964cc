use drover_model::{
    AllocStatus, Condition, Excerpt, JobFound, JobsFound, Node, NodeStanding, NodesFound, QueueDepth, Tenant, Trouble,
};
use drover_proto::v1;

use super::{resources, time};
use crate::view::JobView;

pub const STANDINGS: [(NodeStanding, v1::NodeStanding); 5] = [
    (NodeStanding::Down, v1::NodeStanding::Down),
    (NodeStanding::Disconnected, v1::NodeStanding::Disconnected),
    (NodeStanding::Draining, v1::NodeStanding::Draining),
    (NodeStanding::Ineligible, v1::NodeStanding::Ineligible),
    (NodeStanding::Ready, v1::NodeStanding::Ready),
];

pub fn jobs(found: &JobsFound, excerpt: &Excerpt) -> v1::SearchJobsResponse {
    let job = |it: &JobFound| {
        Some(v1::FoundJob {
            job: Some(super::job(JobView::all(excerpt).find(|view| view.record.incarnation == it.job)?)),
            trouble: trouble(it.trouble),
            troubled_children: it.troubled_children,
        })
    };
    let count = |condition| found.conditions.get(&condition).copied().unwrap_or(0);
    let QueueDepth { ready, ready_since, delayed, blocked, held, brokers, schedulers } = found.queue;
    v1::SearchJobsResponse {
        jobs: found.page.iter().filter_map(job).collect(),
        troubled: count(Condition::Troubled),
        active: count(Condition::Active),
        ended: count(Condition::Ended),
        queue: Some(v1::Queue {
            ready,
            ready_time: ready_since.map(time),
            delayed,
            blocked,
            held,
            brokers,
            schedulers,
        }),
    }
}

pub fn nodes(found: &NodesFound, excerpt: &Excerpt) -> v1::SearchNodesResponse {
    let node = |node: &Node| {
        let (whole, tenants) = (super::node(node, excerpt.usage.get(&node.id())), found.tenants.get(&node.id()));
        v1::FoundNode {
            node: Some(v1::Node { attributes: [].into(), meta: [].into(), events: Vec::new(), ..whole }),
            standing: standing(node.standing()),
            allocations: tenants.map_or(0, |tenants| tenants.count),
            tenants: tenants.iter().flat_map(|tenants| &tenants.listed).map(tenant).collect(),
            used: found.used_by.get(&node.id()).copied().and_then(resources),
        }
    };
    let counts = found.standings.iter().map(|(&it, &nodes)| v1::NodeCount { standing: standing(it), nodes });
    v1::SearchNodesResponse {
        nodes: excerpt.nodes.iter().map(|it| node(it)).collect(),
        counts: counts.collect(),
        allocations: found.allocations,
        capacity: resources(found.capacity),
        allocated: resources(found.allocated),
        fullness: found.fullness.into(),
        used: resources(found.used),
        measured_nodes: found.measured,
    }
}

fn standing(standing: NodeStanding) -> i32 {
    STANDINGS.iter().find(|&&(it, _)| it == standing).map_or(0, |&(_, value)| value.into())
}

fn tenant(tenant: &Tenant) -> v1::Tenant {
    v1::Tenant {
        allocation_id: tenant.alloc.to_string(),
        namespace: tenant.job.namespace.to_string(),
        job_id: tenant.job.id.to_string(),
        group: tenant.group.to_string(),
        resources: resources(tenant.resources),
        running: tenant.status == AllocStatus::Running,
        trouble: trouble(tenant.trouble),
    }
}

fn trouble(trouble: Option<Trouble>) -> i32 {
    i32::from(match trouble {
        None => v1::Trouble::Unspecified,
        Some(Trouble::OutOfRetries) => v1::Trouble::OutOfRetries,
        Some(Trouble::RestartLoop) => v1::Trouble::RestartLoop,
        Some(Trouble::Rescheduling) => v1::Trouble::Rescheduling,
        Some(Trouble::FailingCheck) => v1::Trouble::FailingCheck,
        Some(Trouble::DeploymentFailed) => v1::Trouble::DeploymentFailed,
        Some(Trouble::NodeSilent) => v1::Trouble::NodeSilent,
        Some(Trouble::Unplaced) => v1::Trouble::Unplaced,
        Some(Trouble::SlowToStart) => v1::Trouble::SlowToStart,
        Some(Trouble::DeploymentPaused) => v1::Trouble::DeploymentPaused,
        Some(Trouble::AwaitsPromotion) => v1::Trouble::AwaitsPromotion,
    })
}
