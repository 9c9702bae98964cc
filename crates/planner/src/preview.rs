//! What submitting a job would do, by the same code that would do it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_ledger::{GroupWork, Ledger, ReplaceCause, RetireCause, Subject};
use drover_model::{
    AllocFate, Fate, GroupPlan, GroupPreview, Job, Preview, Slot, SlotState, Spec, Timestamp, index_gaps,
};

use crate::Planner;

/// A periodic or parameterized job is previewed as one of its children would be.
pub fn preview(view: &Ledger, job: &Job, now: Timestamp) -> Preview {
    let record = view.job_named(&job.key());
    let stored = record.map(|record| record.version.spec);
    let current = stored.and_then(|id| Some(Arc::new(Spec { id, job: view.spec(id)?.clone() })));
    let spec_id = current.as_ref().filter(|current| *current.job == *job).map(|current| current.id);
    let subject = Subject { job: record.map(|record| record.incarnation), spec: job, spec_id };

    let mut planner = Planner::default();
    let mut round = planner.round(view, now, 0);
    let work = round.reconcile(subject);
    let plans = round.foresee(subject, &work);
    Preview {
        current,
        version_index: record.map(|record| record.version.index).unwrap_or_default(),
        groups: plans.into_iter().zip(work.values()).map(|(plan, work)| describe(view, subject, plan, work)).collect(),
    }
}

fn describe(view: &Ledger, subject: Subject, plan: GroupPlan, work: &GroupWork) -> GroupPreview {
    let slots = subject.job.into_iter().flat_map(|job| view.slots(job));
    let slots: Vec<_> =
        slots.filter(|slot| slot.key.group == plan.group && slot.state != SlotState::Retiring).collect();
    let kept = slots.iter().map(|slot| slot.key.index).filter(|index| !work.retire.contains_key(index));
    let count = subject.spec.group(&plan.group).map_or(0, |group| group.count);
    let has_room: BTreeSet<_> = plan.replace.iter().copied().collect();
    GroupPreview {
        allocs: slots.iter().filter_map(|slot| fate(view, slot, work, has_room.contains(&slot.key.index))).collect(),
        create: work.open.len() as u32,
        gaps: index_gaps(&kept.collect(), count),
        unplaced: plan.unplaced,
        group: plan.group,
    }
}

fn fate(view: &Ledger, slot: &Slot, work: &GroupWork, has_room: bool) -> Option<AllocFate> {
    let alloc = view.alloc(slot.current).filter(|alloc| alloc.is_wanted())?;
    let index = slot.key.index;
    let (fate, why) = if let Some(&cause) = work.retire.get(&index) {
        (Fate::Stop, why_retired(cause).to_owned())
    } else if let Some(&cause) = work.replace.get(&index) {
        let why = match cause {
            ReplaceCause::NodeNotAllowed => why_retired(RetireCause::NodeNotAllowed).to_owned(),
            ReplaceCause::Changed(part) => format!("{part} changed"),
        };
        (Fate::Replace, if has_room { why } else { format!("{why}; it runs on until its successor has a place") })
    } else if work.update.contains(&index) {
        (Fate::UpdateInPlace, "nothing that its tasks can see changed".to_owned())
    } else {
        (Fate::Keep, "it is up to date".to_owned())
    };
    let node_name = view.node(alloc.node).map(|node| node.info.name.clone()).unwrap_or_default();
    Some(AllocFate { alloc: alloc.id, index, node: alloc.node, node_name, fate, why })
}

fn why_retired(cause: RetireCause) -> &'static str {
    match cause {
        RetireCause::GroupRemoved => "its group was removed",
        RetireCause::BeyondDenseIndexes => "dense_indexes keeps only the indexes below count",
        RetireCause::NodeNotAllowed => "the job no longer allows its node",
        RetireCause::NodeDraining => "count is lower, and its node is being drained",
        RetireCause::NoAllocation | RetireCause::NotRunning => "count is lower, and it is not running",
        RetireCause::HighestIndex => "count is lower, and it has the highest index",
    }
}
