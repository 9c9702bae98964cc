use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    DeploymentId, Dimension, EvalId, EvalStatus, Evaluation, Index, Lack, Name, Resources, Timestamp, Unplaced,
};
use serde::Serialize;

use super::resources::Flat;
use super::{Items, OrEmpty, Pairs, Text, unless_empty};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shape<'a, Failed, Queued> {
    #[serde(rename = "ID")]
    id: EvalId,
    namespace: &'a str,
    #[serde(rename = "JobID")]
    job_id: &'a str,
    r#type: &'static str,
    priority: u8,
    triggered_by: &'static str,
    status: &'static str,
    status_description: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_until: Option<Text<Timestamp>>,
    #[serde(rename = "DeploymentID")]
    deployment_id: OrEmpty<DeploymentId>,
    previous_eval: OrEmpty<EvalId>,
    blocked_eval: OrEmpty<EvalId>,
    #[serde(rename = "FailedTGAllocs")]
    failed: Failed,
    queued_allocations: Queued,
    snapshot_index: Index,
    create_index: Index,
    modify_index: Index,
    create_time: Timestamp,
    modify_time: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Metric<'a> {
    nodes_evaluated: u32,
    nodes_in_pool: u32,
    nodes_available: &'a BTreeMap<Name, u32>,
    nodes_filtered: u32,
    constraint_filtered: Option<&'a BTreeMap<String, u32>>,
    class_filtered: Option<&'a BTreeMap<Name, u32>>,
    nodes_exhausted: u32,
    dimension_exhausted: Option<BTreeMap<String, u32>>,
    class_exhausted: Option<&'a BTreeMap<Name, u32>>,
    resources_exhausted: Option<BTreeMap<&'a str, Flat<'a>>>,
    /// How many more failed alike.
    coalesced_failures: u32,
}

pub fn evaluations<'a>(evals: &'a [&Arc<Evaluation>]) -> impl Serialize + 'a {
    Items(evals.iter().map(|eval| evaluation(eval)))
}

pub fn evaluation(eval: &Evaluation) -> impl Serialize {
    Shape {
        id: eval.id,
        namespace: &eval.key.namespace,
        job_id: &eval.key.id,
        r#type: eval.kind.name(),
        priority: eval.priority,
        triggered_by: eval.trigger.name(),
        status: eval.status.name(),
        status_description: match eval.status {
            EvalStatus::Delayed(_) => "waits out a reschedule delay",
            EvalStatus::Blocked => "waits for room",
            EvalStatus::Pending | EvalStatus::Complete | EvalStatus::Canceled => "",
        },
        wait_until: if let EvalStatus::Delayed(due) = eval.status { Some(Text(due)) } else { None },
        deployment_id: OrEmpty(eval.deployment),
        previous_eval: OrEmpty(eval.previous),
        blocked_eval: OrEmpty(eval.blocked),
        failed: failed_groups(eval.unplaced.iter()),
        queued_allocations: Pairs(eval.unplaced.iter().map(|unplaced| (&unplaced.group, unplaced.count))),
        snapshot_index: eval.planned,
        create_index: eval.stamp.created,
        modify_index: eval.stamp.modified,
        create_time: eval.stamp.created_at,
        modify_time: eval.stamp.modified_at,
    }
}

/// `FailedTGAllocs`.
pub fn failed_groups<'a>(groups: impl Iterator<Item = &'a Unplaced>) -> Option<BTreeMap<&'a Name, Metric<'a>>> {
    let metrics: BTreeMap<_, _> = groups.map(|unplaced| (&unplaced.group, metric(unplaced))).collect();
    (!metrics.is_empty()).then_some(metrics)
}

fn metric(unplaced: &Unplaced) -> Metric<'_> {
    let nodes = unplaced.available.values().sum();
    let exhausted = unless_empty(&unplaced.exhausted);
    let lacking = |dimension| match unplaced.exhausted.contains_key(&Lack::Resource(dimension)) {
        true => unplaced.need.get(dimension),
        false => 0,
    };
    let [cpu_mhz, memory_mb, disk_mb] = Dimension::ALL.map(lacking);
    let lacked = Resources { cpu_mhz, memory_mb, disk_mb };
    Metric {
        nodes_evaluated: nodes,
        nodes_in_pool: nodes,
        nodes_available: &unplaced.available,
        nodes_filtered: unplaced.filtered.values().sum(),
        constraint_filtered: unless_empty(&unplaced.filtered),
        class_filtered: unless_empty(&unplaced.filtered_by_class),
        nodes_exhausted: unplaced.exhausted.values().sum(),
        dimension_exhausted: exhausted.map(|all| all.iter().map(|(lack, &nodes)| (lack.to_string(), nodes)).collect()),
        class_exhausted: unless_empty(&unplaced.exhausted_by_class),
        resources_exhausted: exhausted.map(|_| [(unplaced.group.as_str(), lacked.into())].into()),
        coalesced_failures: unplaced.count.saturating_sub(1),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sample;

    #[test]
    fn unplaced_work_is_told_in_the_figures_that_autoscalers_read() {
        let eval = serde_json::to_value(evaluation(&sample::blocked_eval())).unwrap();
        assert_eq!(eval["QueuedAllocations"], json!({ "g": 3 }));
        let failed = &eval["FailedTGAllocs"]["g"];
        assert_eq!([&failed["NodesEvaluated"], &failed["NodesExhausted"], &failed["CoalescedFailures"]], [4, 4, 2]);
        assert_eq!(failed["DimensionExhausted"], json!({ "memory": 4 }));
        assert_eq!(failed["ResourcesExhausted"]["g"]["MemoryMB"], 9000);
        assert!(failed["ConstraintFiltered"].is_null());
    }
}
