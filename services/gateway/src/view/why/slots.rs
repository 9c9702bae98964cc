//! Work that has, or has had, an allocation.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_model::job::Group;
use drover_model::{Allocation, CutOff, Outcome, Slot, SlotState, StopReason, Timestamp};

use super::{Cause, Example, Finding, counted, tasks};
use crate::view::JobView;

pub(super) fn of_job(job: JobView, now: Timestamp) -> Vec<Finding> {
    let allocs = BTreeMap::from_iter(job.excerpt.allocs.iter().map(|alloc| (alloc.id, &**alloc)));
    let mut slots = Vec::from_iter(job.excerpt.slots.iter().map(|slot| (slot, allocs.get(&slot.current).copied())));
    // The first of like findings gives the details, so the freshest goes first.
    slots.sort_by_key(|(_, alloc)| Reverse(alloc.map(|alloc| alloc.stamp.modified)));
    let mut found = Vec::new();
    for (slot, alloc) in slots {
        let about = |alloc, finding| Finding { group: slot.key.group.clone(), ..about_one(job, alloc, finding) };
        found.extend(of_slot(job, slot, alloc, now).into_iter().map(|finding| about(alloc, finding)));
        if let Some(earlier) = slot.overlap.and_then(|id| allocs.get(&id).copied()).filter(|it| it.is_live()) {
            found.extend(earlier.cut_off.map(|cut_off| about(Some(earlier), disconnected(cut_off))));
        }
        // Work that is rescheduled again and again is running at some of the moments when one asks.
        let is_new =
            |alloc: &&Allocation| alloc.is_wanted() && now.since(alloc.stamp.created_at) < tasks::SETTLED_AFTER;
        let replaced = alloc.filter(is_new).and_then(|alloc| allocs.get(&alloc.retries.last()?.failed).copied());
        if replaced.is_some_and(|it| it.next == Some(slot.current)) {
            found.push(about(replaced, failed(Cause::Rescheduling, replaced, "and has just been replaced")));
        }
    }
    found
}

pub(super) fn of_finished(job: JobView<'_>) -> impl Iterator<Item = Finding> {
    let last_tries = job.excerpt.allocs.iter().filter(move |alloc| alloc.next.is_none() && !job.record.is_stopped());
    last_tries.filter_map(move |alloc| {
        let finding = match alloc.outcome? {
            Outcome::Succeeded => succeeded(),
            Outcome::Failed(_) if job.summary().groups.get(&alloc.slot.group)?.exhausted > 0 => {
                failed(Cause::OutOfRetries, Some(alloc), "and was not rescheduled")
            }
            _ => return None,
        };
        Some(Finding { group: alloc.slot.group.clone(), ..about_one(job, Some(alloc), finding) })
    })
}

fn about_one(job: JobView, alloc: Option<&Allocation>, finding: Finding) -> Finding {
    let example = alloc.map(|alloc| Example {
        alloc: alloc.id,
        job: job.record.key.id.clone(),
        node: alloc.node,
        node_name: job.excerpt.referenced.nodes.get(&alloc.node).map(|node| node.name.clone()).unwrap_or_default(),
    });
    Finding { allocations: 1, examples: Vec::from_iter(example), ..finding }
}

/// `alloc` is the slot's latest, unless that has been collected.
fn of_slot(job: JobView, slot: &Slot, alloc: Option<&Allocation>, now: Timestamp) -> Vec<Finding> {
    match slot.state {
        SlotState::Filled | SlotState::Retiring => {
            alloc.filter(|alloc| alloc.is_live()).map(|alloc| of_live(job, alloc, now)).unwrap_or_default()
        }
        SlotState::Vacant => Vec::from_iter(alloc.and_then(displaced)),
        SlotState::Retrying { due, .. } if due <= now => {
            vec![failed(Cause::Rescheduling, alloc, "and is to be replaced")]
        }
        SlotState::Retrying { due, delay, .. } => {
            let finding = failed(Cause::Rescheduling, alloc, "and waits out its reschedule delay");
            let hint = format!("The delay is {delay}. `drover job eval -force-reschedule` cuts it short.");
            vec![Finding { next: Some(due), ..finding.detail(hint) }]
        }
        SlotState::Exhausted => {
            let finding = failed(Cause::OutOfRetries, alloc, "and is out of retries");
            vec![finding.detail(retry_limit(job.spec.group(&slot.key.group)))]
        }
        SlotState::Done => vec![succeeded()],
    }
}

fn of_live(job: JobView, alloc: &Allocation, now: Timestamp) -> Vec<Finding> {
    if let Some(cut_off) = alloc.cut_off {
        return vec![disconnected(cut_off)];
    } else if let Some(reason) = alloc.stop {
        let cause = if reason == StopReason::Drained { Cause::NodeDraining } else { Cause::Stopping };
        return vec![cause.says(format!("asked to stop because {reason}, and not yet exited"))];
    } else if alloc.is_held_back() {
        let finding = Cause::Preempting.says("placed, and waiting for the work that it preempts to exit");
        let finding = finding.detail(format!(
            "It takes the room of {}.",
            counted(alloc.awaits().len() as u64, "allocation", "allocations")
        ));
        return vec![Finding { since: Some(alloc.stamp.created_at), ..finding }];
    }
    let spec = job.excerpt.referenced.specs.get(&alloc.spec).map_or(job.spec, |spec| &spec.job);
    let mut found = spec.group(&alloc.slot.group).map(|group| tasks::of_alloc(alloc, group, now)).unwrap_or_default();
    if let Some(&deadline) = job.circumstances().drains.get(&alloc.node) {
        found.push(Finding { next: deadline, ..Cause::NodeDraining.says("on a node that is being drained") });
    }
    if found.is_empty() {
        found.push(match alloc.running_since {
            Some(since) => Finding { since: Some(since), ..Cause::Running.says("running") },
            None if alloc.reported == 0 => {
                let finding = Cause::Starting.says("placed, and not yet taken up by the node");
                Finding { since: Some(alloc.stamp.created_at), ..finding }
            }
            None => Finding { since: Some(alloc.stamp.created_at), ..Cause::Starting.says("starting") },
        });
    }
    found
}

fn disconnected(CutOff { since, lost_at }: CutOff) -> Finding {
    let hint = match lost_at {
        Some(_) => "It may still be running. It counts as lost when its disconnect block's lost_after has passed.",
        None => "It may still be running, and with replace = false only its node or `drover alloc stop` ends the wait.",
    };
    let finding = Cause::NodeDisconnected.says("on a node that has gone silent").detail(hint);
    Finding { since: Some(since), next: lost_at, ..finding }
}

/// Why a slot is empty again. What keeps it so is a finding of its own.
fn displaced(alloc: &Allocation) -> Option<Finding> {
    let finding = match (alloc.outcome?, alloc.stop) {
        (Outcome::Lost, _) => Cause::NodeLost.says("lost with its node, and to be replaced"),
        (_, Some(StopReason::Drained)) => Cause::NodeDraining.says("stopped by a drain, and to be replaced"),
        (Outcome::Stopped | Outcome::Interrupted, Some(reason)) => {
            Cause::Displaced.says(format!("stopped because {reason}, and to be replaced"))
        }
        (Outcome::Interrupted, None) => Cause::Displaced.says("interrupted, and to be replaced"),
        _ => return None,
    };
    Some(Finding { since: Some(alloc.stamp.modified_at), ..finding })
}

fn succeeded() -> Finding {
    Cause::Succeeded.says("succeeded")
}

fn failed(cause: Cause, alloc: Option<&Allocation>, sequel: &str) -> Finding {
    let Some((alloc, Some(Outcome::Failed(failure)))) = alloc.map(|alloc| (alloc, alloc.outcome)) else {
        return cause.says(format!("failed, {sequel}")).detail("`drover history allocs` has how.");
    };
    let culprit = alloc.tasks.iter().find(|task| task.failed);
    let who = culprit.map(|task| format!("task {:?} ", task.name)).unwrap_or_default();
    Finding {
        task: culprit.map(|task| task.name.clone()).unwrap_or_default(),
        details: culprit.map(tasks::last_words).unwrap_or_default(),
        since: culprit.and_then(|task| task.finished_at).or(Some(alloc.stamp.modified_at)),
        failure: Some(failure),
        ..cause.says(format!("{who}failed ({failure}), {sequel}"))
    }
}

fn retry_limit(group: Option<&Group>) -> String {
    let policy = group.map(|group| group.reschedule).filter(|policy| policy.attempts > 0);
    let limit = policy.map_or("no attempts".to_owned(), |it| format!("attempts = {} in {}", it.attempts, it.interval));
    format!("Its reschedule policy allows {limit}. A new version or `drover job eval -force-reschedule` tries again.")
}
