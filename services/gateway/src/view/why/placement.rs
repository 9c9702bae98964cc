//! Work that has no node yet.

use drover_model::{
    Absence, Circumstances, EvalStatus, Evaluation, JobKey, Lack, PortHolder, Span, TakenPort, Timestamp, Unplaced,
};

use super::{Cause, Finding, counted};
use crate::view::JobView;

/// A plan takes milliseconds. After this long, its absence needs explaining.
const PLAN_OVERDUE: Span = Span::seconds(3);
const MAX_DATACENTERS_NAMED: usize = 10;

pub(super) fn of_job(job: JobView, now: Timestamp) -> Vec<Finding> {
    let open = |id| job.excerpt.evals.iter().find(|eval| Some(eval.id) == id);
    let evals = job.record.evals;
    let mut found = Vec::new();
    if let Some(blocked) = open(evals.blocked) {
        found.extend(blocked.unplaced.iter().map(|work| unplaced(job, blocked, work)));
    }
    let due = |eval: &Evaluation| match eval.status {
        EvalStatus::Delayed(due) => (due <= now).then_some(due),
        _ => Some(eval.stamp.created_at),
    };
    let since = [evals.pending, evals.delayed].into_iter().filter_map(|id| due(open(id)?)).min();
    found.extend(since.map(|since| unplanned(job.circumstances(), since, now)));
    if job.wanted() == 0 {
        found.push(Cause::Idle.says("the count of each of its groups is 0"));
    }
    found
}

fn unplanned(around: &Circumstances, since: Timestamp, now: Timestamp) -> Finding {
    let finding = if now.since(since) < PLAN_OVERDUE {
        Cause::Unplanned.says("a scheduler is about to plan it")
    } else if now.since(around.last_planned) < PLAN_OVERDUE {
        let finding = Cause::Unplanned.says("it waits its turn for a scheduler");
        finding.detail("The schedulers are at work on other jobs, which go by priority and then by age.")
    } else {
        let finding = Cause::Unplanned.says("no scheduler has picked it up");
        finding.detail("Nor are other jobs being planned. A broker and a scheduler must be running, and reach state.")
    };
    Finding { since: Some(since), ..finding }
}

fn unplaced(job: JobView, blocked: &Evaluation, work: &Unplaced) -> Finding {
    let around = job.circumstances();
    let is_port = |lack: &Lack| matches!(lack, Lack::StaticPort { .. } | Lack::DynamicPorts);
    let (cause, anywhere, on_its_node) = if work.available.is_empty() {
        (Cause::NoNodes, "there is no node to run on", "its node is out of service")
    } else if work.exhausted.is_empty() {
        (Cause::Constraint, "every node is ruled out", "its node can't take it yet")
    } else if work.exhausted.keys().any(is_port) {
        (Cause::PortTaken, "no node has both the room and the ports", "its node lacks the room or the ports")
    } else {
        (Cause::NoRoom, "no node has room", "its node has no room")
    };
    let has_own_nodes = job.excerpt.slots.iter().any(|slot| slot.key.group == work.group && slot.key.is_for_node());
    let mut finding = cause.says(if has_own_nodes { on_its_node } else { anywhere });
    finding.details = work.reasons();
    finding.unplaced = Some(Box::new(work.clone()));
    finding.details.extend(shortfall(work));
    finding.taken_ports = around.taken_ports.iter().filter(|taken| taken.group == work.group).cloned().collect();
    finding.details.extend(finding.taken_ports.iter().map(|taken| holder(&job.record.key, taken)));
    finding.details.extend(around.absent_nodes.iter().map(|(&absence, &nodes)| absent(absence, nodes)));
    if work.available.is_empty() {
        finding.details.extend(elsewhere(job));
    }
    Finding {
        group: work.group.clone(),
        allocations: work.count.into(),
        since: Some(blocked.stamp.created_at),
        ..finding
    }
}

fn shortfall(work: &Unplaced) -> impl Iterator<Item = String> {
    let short = work.need - work.most_free;
    work.exhausted.keys().filter_map(move |lack| match *lack {
        Lack::Resource(it) if short.get(it) > 0 => {
            Some(format!("the node with the most {} free is {} {} short", it.name(), short.get(it), it.unit()))
        }
        _ => None,
    })
}

fn holder(asker: &JobKey, TakenPort { port, node, holder, .. }: &TakenPort) -> String {
    let place = node.as_ref().map_or("one node".to_owned(), |name| format!("node {name:?}"));
    match holder {
        PortHolder::Node => format!("{place} reserves port {port} for itself"),
        PortHolder::Hidden => format!("on {place}, port {port} is held by a job that this token may not see"),
        PortHolder::Alloc { job, id, leaving } => {
            let whose = if job == asker { "this same job".to_owned() } else { job.to_string() };
            let until = if *leaving { ", until its node confirms that it has exited" } else { "" };
            format!("on {place}, port {port} is held by allocation {} of {whose}{until}", id.short())
        }
    }
}

fn absent(absence: Absence, nodes: u32) -> String {
    let state = match absence {
        Absence::Down => "down",
        Absence::Disconnected => "disconnected",
        Absence::Draining => "draining",
        Absence::Ineligible => "ineligible",
        Absence::RunsStrays => "running work that the cluster has no record of",
    };
    format!("{} {state}", counted(nodes, "node of its datacenters is", "nodes of its datacenters are"))
}

fn elsewhere(job: JobView) -> Option<String> {
    let others = job.circumstances().nodes_elsewhere.iter().take(MAX_DATACENTERS_NAMED);
    let others = Vec::from_iter(others.map(|(name, &nodes)| format!("{name} has {}", counted(nodes, "node", "nodes"))));
    let asked = job.spec.datacenters.join(", ");
    (!others.is_empty()).then(|| format!("it asks for {asked}, while {}", others.join(" and ")))
}
