use std::cmp::Reverse;

use drover_model::{ScalingEvent, ScalingNote};
use serde_json::{Value, json};

use crate::ops::scaling::Policy;
use crate::view::JobView;

pub fn policy_stub(Policy { id, job, group, scaling }: Policy) -> Value {
    json!({
        "ID": id,
        "Type": "horizontal",
        "Enabled": scaling.enabled,
        "Target": { "Namespace": job.key.namespace, "Job": job.key.id, "Group": group },
        "CreateIndex": job.stamp.created,
        "ModifyIndex": job.version.index,
    })
}

pub fn policy(policy: Policy) -> Value {
    let (mut whole, scaling) = (policy_stub(policy), policy.scaling);
    whole["Min"] = scaling.min.into();
    whole["Max"] = scaling.max.into();
    whole["Policy"] = json!(super::unless_empty(&scaling.policy));
    whole
}

/// Those that came with a note, and each other kept version that changed the group's count. Newest first.
pub fn scaling_events(job: JobView, group: &str) -> Value {
    let noted = job.record.scalings.iter().flat_map(|events| events.iter()).filter(|event| event.group == group);
    let mut events = Vec::from_iter(noted.cloned());
    let counts =
        Vec::from_iter(job.versions().map(|kept| (kept.version, kept.job.spec.group(group).map(|it| it.count))));
    for pair in counts.windows(2) {
        if let [(version, Some(count)), (_, Some(previous))] = *pair
            && count != previous
            && !events.iter().any(|event| event.index == version.index)
        {
            let note = ScalingNote { message: format!("version {}", version.number), ..ScalingNote::default() };
            let (index, at) = (version.index, version.submitted_at);
            events.push(ScalingEvent {
                group: group.into(),
                count: Some(count),
                previous,
                note,
                eval: None,
                index,
                at,
            });
        }
    }
    events.sort_by_key(|event| Reverse(event.index));
    events.iter().map(event).collect()
}

fn event(event: &ScalingEvent) -> Value {
    json!({
        "Count": event.count,
        "PreviousCount": event.previous,
        "Error": event.note.is_error,
        "Message": event.note.message,
        "Meta": serde_json::from_str::<Value>(&event.note.meta).ok(),
        "EvalID": event.eval,
        "Time": event.at,
        "CreateIndex": event.index,
    })
}
