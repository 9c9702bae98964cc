//! What submitting a job would do, by the same code that would do it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_ledger::{GroupWork, Ledger, ReplaceCause, RetireCause, Subject};
use drover_model::job::Group;
use drover_model::{
    AllocFate, Fate, GroupPlan, GroupPreview, Job, Name, Preview, Slot, SlotState, Spec, Timestamp, Victim,
    effort_of_rules, index_gaps,
};

use crate::Planner;
use crate::victims::Tenant;

/// What a preview's time grows with: rules that are tried on a node, and allocations that are placed or judged.
pub fn preview_effort(view: &Ledger, job: &Job) -> usize {
    /// Scoring a node, or choosing one, takes about as long as this many rules.
    const PLACEMENT: usize = 16;
    let nodes = view.nodes().len();
    let allocations = |job: &Job, group: &Group| if job.kind.is_per_node() { nodes } else { group.count as usize };
    let of_group = |group: &Group| effort_of_rules(job, group, nodes) + (nodes + allocations(job, group)) * PLACEMENT;
    let stored = view.job_named(&job.key()).and_then(|record| view.spec(record.version.spec));
    let present = stored.into_iter().flat_map(|it| it.groups.iter().map(|group| allocations(it, group) * PLACEMENT));
    job.groups.iter().map(of_group).chain(present).sum()
}

/// A periodic or parameterized job is previewed as one of its children would be.
pub fn preview(view: &Ledger, job: &Job, now: Timestamp) -> Preview {
    let record = view.job_named(&job.key());
    let stored = record.map(|record| record.version.spec);
    let current = stored.and_then(|id| Some(Arc::new(Spec { id, job: view.spec(id)?.clone() })));
    let is_unchanged = current.as_ref().is_some_and(|current| *current.job == *job);
    let version = record.filter(|record| is_unchanged && !record.is_stopped()).map(|record| record.version.number);
    let subject = Subject { job: record.map(|record| record.incarnation), spec: job, version };

    let mut planner = Planner::default();
    let mut round = planner.round(view, now, 0);
    let mut work = round.reconcile(subject);
    // What waits only for its turn is shown as if that had come.
    for work in work.values_mut().filter(|work| work.fallback.is_none()) {
        work.replace.append(&mut work.deferred);
    }
    let mut groups = Vec::<GroupPreview>::new();
    for (plan, work) in round.foresee(subject, &work).into_iter().zip(work.values()) {
        match groups.last_mut().filter(|_| plan.canaries) {
            Some(own) => {
                let is_canary = |slot: &&Arc<Slot>| slot.canary && slot.state != SlotState::Retiring;
                let present = slots(view, subject, &plan.group).filter(is_canary);
                own.allocs.extend(present.filter_map(|slot| fate(view, subject, slot, work, true)));
                (own.canaries, own.unplaced) = (work.open.len() as u32, own.unplaced.take().or(plan.unplaced));
            }
            None => groups.push(describe(view, subject, plan, work)),
        }
    }
    for (name, tenant) in &round.evictions.foreseen {
        if let Some(group) = groups.iter_mut().find(|group| group.group == *name) {
            group.evictions += 1;
            group.victims.extend(victim(view, tenant));
        }
    }
    Preview { current, version_index: record.map(|record| record.version.index).unwrap_or_default(), groups }
}

fn victim(view: &Ledger, &Tenant { alloc, priority, .. }: &Tenant) -> Option<Victim> {
    let (job, node) = (view.job(alloc.slot.job)?, view.node(alloc.node)?);
    Some(Victim {
        alloc: alloc.id,
        job: job.key.clone(),
        kind: job.kind,
        priority,
        group: alloc.slot.group.clone(),
        node: alloc.node,
        node_name: node.info.name.clone(),
    })
}

fn slots<'a>(view: &'a Ledger, subject: Subject, group: &'a Name) -> impl Iterator<Item = &'a Arc<Slot>> + use<'a> {
    subject.job.into_iter().flat_map(|job| view.group_slots(job, group))
}

fn describe(view: &Ledger, subject: Subject, plan: GroupPlan, work: &GroupWork) -> GroupPreview {
    let slots: Vec<_> = slots(view, subject, &plan.group).filter(|slot| slot.is_member()).collect();
    let kept = slots.iter().map(|slot| slot.key.index).filter(|index| !work.retire.contains_key(index));
    let count = subject.spec.group(&plan.group).map_or(0, |group| group.count);
    let has_room: BTreeSet<_> = plan.replace.iter().copied().collect();
    GroupPreview {
        allocs: slots
            .iter()
            .filter_map(|slot| fate(view, subject, slot, work, has_room.contains(&slot.key.index)))
            .collect(),
        create: work.open.len() as u32,
        canaries: 0,
        evictions: 0,
        victims: Vec::new(),
        gaps: index_gaps(&kept.collect(), count),
        unplaced: plan.unplaced,
        group: plan.group,
    }
}

fn fate(view: &Ledger, subject: Subject, slot: &Slot, work: &GroupWork, has_room: bool) -> Option<AllocFate> {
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
    } else if work.deferred.contains_key(&index) {
        (Fate::Keep, "it is replaced once the canaries are promoted".to_owned())
    } else if work.update.contains(&index) {
        (Fate::UpdateInPlace, "nothing that its tasks can see changed".to_owned())
    } else if Some(alloc.version) != subject.version {
        (Fate::Keep, "it is replaced once its node takes work".to_owned())
    } else {
        (Fate::Keep, "it is up to date".to_owned())
    };
    let node_name = view.node(alloc.node).map(|node| node.info.name.clone()).unwrap_or_default();
    Some(AllocFate { alloc: alloc.id, index: slot.key.shown_index(), node: alloc.node, node_name, fate, why })
}

fn why_retired(cause: RetireCause) -> &'static str {
    match cause {
        RetireCause::GroupRemoved => "its group was removed",
        RetireCause::CountIsZero => "count is 0",
        RetireCause::BeyondDenseIndexes => "dense_indexes keeps only the indexes below count",
        RetireCause::NodeNotAllowed => "the job no longer allows its node",
        RetireCause::NodeDraining => "count is lower, and its node is being drained",
        RetireCause::NoAllocation | RetireCause::NotRunning => "count is lower, and it is not running",
        RetireCause::CanaryWithdrawn => "it is a canary of another version",
        RetireCause::HighestIndex => "count is lower, and it has the highest index",
    }
}
