//! What a new version of a job makes of the slots that earlier ones left.

use drover_model::job::{Group, replacement_cause};
use drover_model::{Job, Slot, SlotState};

#[derive(Clone, Copy)]
pub(crate) struct Renewal {
    different_work: bool,
    different_policy: bool,
}

impl Renewal {
    pub fn of(old: &Job, new: &Job, group: &Group) -> Self {
        Self {
            different_work: replacement_cause(old, new, &group.name).is_some(),
            different_policy: old.group(&group.name).is_none_or(|old| old.reschedule != group.reschedule),
        }
    }

    /// The slot's new state, with no retries on record, or `None` if it stays as it is.
    ///
    /// Any new version gives exhausted slots another chance. Finished work runs again only if it is different work.
    pub fn state(self, slot: &Slot) -> Option<SlotState> {
        let forgets_failures = self.different_work || self.different_policy;
        match slot.state {
            SlotState::Exhausted => Some(SlotState::Vacant),
            SlotState::Done if self.different_work => Some(SlotState::Vacant),
            SlotState::Retrying { .. } if forgets_failures => Some(SlotState::Vacant),
            state => (forgets_failures && !slot.retries.is_empty()).then_some(state),
        }
    }
}
