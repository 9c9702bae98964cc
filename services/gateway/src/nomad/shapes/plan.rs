use drover_jobspec::Diff;
use drover_model::{Fate, GroupPreview, Victim};
use serde_json::{Map, Value, json};

use super::evaluation::failed_groups;
use super::{Text, warnings};
use crate::ops::Planned;
use crate::view::count;

pub fn plan(planned: &Planned, with_diff: bool) -> Value {
    let groups = &planned.preview.groups;
    let updates = groups.iter().map(|group| (group.group.to_string(), desired_updates(group)));
    let victims: Vec<_> = groups.iter().flat_map(|group| &group.victims).map(victim).collect();
    json!({
        "Diff": with_diff.then(|| annotated(&planned.diff, groups)),
        "Annotations": { "DesiredTGUpdates": Map::from_iter(updates), "PreemptedAllocs": (!victims.is_empty()).then_some(victims) },
        "FailedTGAllocs": failed_groups(groups.iter().filter_map(|group| group.unplaced.as_ref())),
        "CreatedEvals": null,
        "NextPeriodicLaunch": planned.next_launch.map(Text),
        "JobModifyIndex": planned.preview.version_index,
        "Index": planned.preview.version_index,
        "Warnings": warnings(&planned.warnings),
    })
}

fn victim(victim: &Victim) -> Value {
    json!({
        "ID": victim.alloc,
        "Namespace": victim.job.namespace,
        "JobID": victim.job.id,
        "JobType": victim.kind.name(),
        "TaskGroup": victim.group,
        "NodeID": victim.node,
        "NodeName": victim.node_name,
    })
}

fn desired_updates(group: &GroupPreview) -> Value {
    json!({
        "Place": group.create,
        "Ignore": count(group, Fate::Keep),
        "InPlaceUpdate": count(group, Fate::UpdateInPlace),
        "DestructiveUpdate": count(group, Fate::Replace),
        "Stop": count(group, Fate::Stop),
        "Migrate": 0,
        "Canary": group.canaries,
        "Preemptions": group.evictions,
    })
}

/// The same counts again, on each group of the diff and in the words that Nomad's CLI prints.
fn annotated(diff: &Diff, groups: &[GroupPreview]) -> Value {
    let mut diff = diff.to_nomad_json();
    for shape in diff["TaskGroups"].as_array_mut().into_iter().flatten() {
        let Some(group) = groups.iter().find(|group| shape["Name"] == *group.group) else { continue };
        let counts = [
            ("create", group.create),
            ("canary", group.canaries),
            ("ignore", count(group, Fate::Keep)),
            ("in-place update", count(group, Fate::UpdateInPlace)),
            ("create/destroy update", count(group, Fate::Replace)),
            ("destroy", count(group, Fate::Stop)),
        ];
        shape["Updates"] = counts.into_iter().filter(|&(_, count)| count > 0).collect();
        shape["Fields"].as_array_mut().into_iter().flatten().for_each(annotate_count);
    }
    diff
}

fn annotate_count(field: &mut Value) {
    let count = |side: &str| field[side].as_str().and_then(|count| count.parse::<u32>().ok()).unwrap_or(0);
    if field["Name"] == "Count" && count("New") != count("Old") {
        field["Annotations"] = json!([if count("New") > count("Old") { "forces create" } else { "forces destroy" }]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample;

    #[test]
    fn a_new_count_says_what_it_forces() {
        let annotations = |old, new| {
            let mut diff = drover_jobspec::diff(Some(&sample::job(old)), &sample::job(new)).to_nomad_json();
            let field = &mut diff["TaskGroups"][0]["Fields"][0];
            annotate_count(field);
            field["Annotations"].take()
        };
        assert_eq!([annotations(9, 10), annotations(1, 0)], [json!(["forces create"]), json!(["forces destroy"])]);
    }
}
