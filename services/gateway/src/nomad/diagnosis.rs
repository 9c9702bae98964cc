//! Routes of Drover's own: why a job is not running, and what waits for room.

use axum::response::Response;
use drover_model::{PortHolder, Resources, TakenPort};
use serde_json::{Value, json};

use super::call::Call;
use crate::error::Result;
use crate::ops;
use crate::view::{Amount, Asks, Example, Finding};

pub async fn why(call: Call) -> Result<Response> {
    let with_logs = call.params.flag("logs")?.unwrap_or(true);
    let (index, diagnosis) = call.gateway.explain_job(call.job_key(), with_logs, call.params.read_options()?).await?;
    let answer = json!({
        "Namespace": diagnosis.job.namespace,
        "JobID": diagnosis.job.id,
        "State": diagnosis.state,
        "Summary": diagnosis.summary,
        "Hindered": diagnosis.is_hindered(),
        "Findings": Value::from_iter(diagnosis.findings.iter().map(finding)),
        "OmittedFindings": diagnosis.omitted,
    });
    call.stored(index, &answer)
}

fn finding(finding: &Finding) -> Value {
    let example = |Example { alloc, job, node, node_name }: &Example| json!({ "AllocID": alloc, "JobID": job, "NodeID": node, "NodeName": node_name });
    json!({
        "Cause": finding.cause,
        "Message": finding.message,
        "Details": finding.details,
        "TaskGroup": finding.group,
        "Task": finding.task,
        "Allocations": finding.allocations,
        "Examples": Value::from_iter(finding.examples.iter().map(example)),
        "Since": finding.since.map(|time| time.to_string()),
        "Next": finding.next.map(|time| time.to_string()),
        "Failure": finding.failure.map(|failure| failure.to_string()),
        "Need": finding.unplaced.as_ref().map(|unplaced| resources(unplaced.need)),
        "Shortfall": finding.shortfall().map(resources),
        "ConstraintFiltered": finding.unplaced.as_ref().map(|unplaced| &unplaced.filtered),
        "PortHolders": Value::from_iter(finding.taken_ports.iter().map(port_holder)),
        "Stderr": finding.stderr,
    })
}

fn port_holder(TakenPort { port, node, holder, .. }: &TakenPort) -> Value {
    let (job, alloc) = match holder {
        PortHolder::Alloc { job, id, .. } => (Some(job), Some(id)),
        PortHolder::Node | PortHolder::Hidden => (None, None),
    };
    json!({
        "Port": port,
        "NodeName": node,
        "Reserved": *holder == PortHolder::Node,
        "Namespace": job.map(|job| &job.namespace),
        "JobID": job.map(|job| &job.id),
        "AllocID": alloc,
    })
}

pub async fn demand(call: Call) -> Result<Response> {
    let namespace = ops::namespace_or_all(&call.namespace);
    let (index, demand) = call.gateway.demand(namespace, call.params.read_options()?).await?;
    let classes = demand.classes.iter().map(|class| {
        json!({
            "NodePool": class.kind.pool,
            "NodeClass": class.kind.class,
            "Datacenter": class.kind.datacenter,
            "Asks": asks(&class.asks),
            "ExclusiveAllocations": class.exclusive,
            "ReadyNodes": class.ready_nodes,
            "NodeCapacity": amount(&class.node_capacity),
            "MinNewNodes": class.min_new_nodes,
        })
    });
    let unserved = demand.unserved.iter().map(|work| {
        json!({
            "Reason": work.reason,
            "Asks": asks(&work.asks),
            "Jobs": work.jobs,
            "Namespace": work.job.namespace,
            "JobID": work.job.id,
            "TaskGroup": work.group,
            "NodePool": work.pool,
            "NodeClass": work.class,
            "Datacenters": work.datacenters,
        })
    });
    let answer = json!({
        "All": asks(&demand.all),
        "Classes": Value::from_iter(classes),
        "Unserved": Value::from_iter(unserved),
        "OmittedAllocations": demand.omitted,
    });
    call.stored(index, &answer)
}

fn asks(asks: &Asks) -> Value {
    json!({ "Allocations": asks.allocations, "Total": amount(&asks.total), "Largest": amount(&asks.largest) })
}

fn amount(amount: &Amount) -> Value {
    let mut shown = resources(amount.resources);
    shown["Cores"] = json!(amount.cores);
    shown["Devices"] = json!(amount.devices);
    shown
}

fn resources(amount: Resources) -> Value {
    json!({ "CPU": amount.cpu_mhz, "MemoryMB": amount.memory_mb, "DiskMB": amount.disk_mb })
}
