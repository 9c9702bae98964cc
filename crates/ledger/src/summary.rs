//! A job's counts. They are read off the indexes that listings use, so the two always agree.

use std::collections::BTreeMap;

use drover_model::job::Group;
use drover_model::{AllocStatus, ChildrenSummary, GroupSummary, JobKey, JobRecord, JobSummary, Name, SlotState};

use crate::Ledger;
use crate::lookup::ALL;

impl Ledger {
    pub(crate) fn summary(&self, job: &JobRecord) -> JobSummary {
        let mut groups = BTreeMap::<Name, GroupSummary>::new();
        if let Some(spec) = self.spec(job.version.spec) {
            let has_work = !job.is_stopped() && !job.is_parent(spec);
            for group in &spec.groups {
                groups.entry(group.name.clone()).or_default().queued = if has_work { self.size(job, group) } else { 0 };
            }
        }
        for slot in self.slots(job.incarnation).filter(|slot| !slot.canary) {
            let group = groups.entry(slot.key.group.clone()).or_default();
            match slot.state {
                SlotState::Vacant | SlotState::Retiring => continue,
                SlotState::Retrying { due, .. } if due <= self.time() => continue,
                SlotState::Retrying { .. } => group.delayed += 1,
                SlotState::Done => group.done += 1,
                SlotState::Exhausted => group.exhausted += 1,
                SlotState::Filled => {}
            }
            group.queued = group.queued.saturating_sub(1);
        }
        for alloc in self.job_allocs(job.incarnation, ALL) {
            let group = groups.entry(alloc.slot.group.clone()).or_default();
            *match alloc.status(job.kind) {
                AllocStatus::Pending => &mut group.starting,
                AllocStatus::Running => &mut group.running,
                AllocStatus::Unknown => &mut group.unknown,
                AllocStatus::Complete => &mut group.complete,
                AllocStatus::Failed => &mut group.failed,
                AllocStatus::Lost => &mut group.lost,
            } += 1;
        }
        JobSummary { groups, children: self.children_summary(&job.key) }
    }

    pub(crate) fn children_summary(&self, parent: &JobKey) -> ChildrenSummary {
        let children = self.indexes.children.get(parent).map(|children| ChildrenSummary {
            pending: (children.held.len() + children.pending.len()) as u64,
            running: children.running.len() as u64,
            dead: children.dead.len() as u64,
        });
        children.unwrap_or_default()
    }

    /// How many slots the group should have. A job that no node allows lacks one for each group.
    fn size(&self, job: &JobRecord, group: &Group) -> u64 {
        if job.kind.is_per_node() && self.slots(job.incarnation).any(|slot| slot.is_member()) {
            self.group_slots(job.incarnation, &group.name).filter(|slot| slot.is_member()).count() as u64
        } else {
            group.count.into()
        }
    }
}
