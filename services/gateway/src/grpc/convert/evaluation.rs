use drover_model::{Dimension, EvalStatus, Evaluation, Lack, Trigger, Unplaced};
use drover_proto::v1::{self, EvaluationState, ShortageKind};

use super::{job_type, map, or_empty, resources, stamp, time};

pub fn evaluation(eval: &Evaluation) -> v1::Evaluation {
    v1::Evaluation {
        id: eval.id.to_string(),
        namespace: eval.key.namespace.to_string(),
        job_id: eval.key.id.to_string(),
        job_type: job_type(eval.kind).into(),
        priority: eval.priority.into(),
        trigger: trigger(eval.trigger).into(),
        state: eval_state(eval.status).into(),
        due_time: if let EvalStatus::Delayed(due) = eval.status { Some(time(due)) } else { None },
        deployment_id: or_empty(eval.deployment),
        previous_evaluation_id: or_empty(eval.previous),
        blocked_evaluation_id: or_empty(eval.blocked),
        unplaced: eval.unplaced.iter().map(unplaced).collect(),
        stamp: stamp(eval.stamp),
    }
}

pub fn eval_state(status: EvalStatus) -> EvaluationState {
    match status {
        EvalStatus::Pending => EvaluationState::Pending,
        EvalStatus::Delayed(_) => EvaluationState::Delayed,
        EvalStatus::Blocked => EvaluationState::Blocked,
        EvalStatus::Complete => EvaluationState::Complete,
        EvalStatus::Canceled => EvaluationState::Canceled,
    }
}

fn trigger(trigger: Trigger) -> v1::Trigger {
    match trigger {
        Trigger::JobRegistered => v1::Trigger::JobRegistered,
        Trigger::JobStopped => v1::Trigger::JobStopped,
        Trigger::JobScaled => v1::Trigger::JobScaled,
        Trigger::PeriodicLaunch => v1::Trigger::PeriodicLaunch,
        Trigger::NodeChanged => v1::Trigger::NodeChanged,
        Trigger::NodeDrained => v1::Trigger::NodeDrained,
        Trigger::AllocFailed => v1::Trigger::AllocationFailed,
        Trigger::AllocStopped => v1::Trigger::AllocationStopped,
        Trigger::Preempted => v1::Trigger::Preempted,
        Trigger::DeploymentMoved => v1::Trigger::DeploymentMoved,
        Trigger::QueuedAllocs => v1::Trigger::UnplacedWork,
    }
}

pub fn unplaced(unplaced: &Unplaced) -> v1::Unplaced {
    v1::Unplaced {
        group: unplaced.group.to_string(),
        count: unplaced.count,
        reasons: unplaced.reasons(),
        need: resources(unplaced.need),
        nodes_by_datacenter: map(&unplaced.available),
        filtered_by_constraint: map(&unplaced.filtered),
        filtered_by_class: map(&unplaced.filtered_by_class),
        shortages: unplaced.exhausted.iter().map(|(lack, &nodes)| shortage(lack, nodes)).collect(),
        exhausted_by_class: map(&unplaced.exhausted_by_class),
        largest: resources(unplaced.largest),
        most_free: resources(unplaced.most_free),
        claimed_node_id: or_empty(unplaced.claim.map(|claim| claim.node)),
    }
}

fn shortage(lack: &Lack, nodes: u32) -> v1::Shortage {
    let of = |kind: ShortageKind| v1::Shortage { kind: kind.into(), nodes, ..Default::default() };
    match lack {
        Lack::Resource(Dimension::Cpu) => of(ShortageKind::Cpu),
        Lack::Resource(Dimension::Memory) => of(ShortageKind::Memory),
        Lack::Resource(Dimension::Disk) => of(ShortageKind::Disk),
        Lack::StaticPort { label, port } => {
            v1::Shortage { port_label: label.to_string(), port: (*port).into(), ..of(ShortageKind::StaticPort) }
        }
        Lack::DynamicPorts => of(ShortageKind::DynamicPorts),
        Lack::Claimed => of(ShortageKind::Claimed),
        Lack::Cores { count } => v1::Shortage { count: *count, ..of(ShortageKind::Cores) },
        Lack::Device { name, count } => {
            v1::Shortage { device: name.to_string(), count: (*count).into(), ..of(ShortageKind::Device) }
        }
    }
}
