//! The reschedule budget. It lives in the slot, so nothing that happens to an allocation or an evaluation can lose it.

use std::sync::Arc;

use drover_model::job::{DelayFunction, ReschedulePolicy};
use drover_model::{Incarnation, Job, Name, NodeId, Release, Retry, Slot, SlotState, Span, Timestamp};

use crate::tx::Tx;

/// Beside those that still count against the limit: enough to work out the next delay, and to show a pattern.
const RETRIES_KEPT: usize = 5;

impl Tx<'_> {
    pub(crate) fn after_failure(&self, slot: &Slot, node: NodeId, policy: &ReschedulePolicy) -> SlotState {
        let spent = slot.retries.iter().filter(|retry| counts(retry, policy, self.now)).count();
        if !policy.unlimited && spent >= policy.attempts as usize {
            return SlotState::Exhausted;
        }
        let delay = next_delay(policy, &slot.retries, self.now);
        SlotState::Retrying { node, delay, due: self.now + delay }
    }

    /// Only a version's first plan finds that a group stays on `fallback`. Members that failed before that plan were
    /// judged by the new version's policy.
    pub(crate) fn judge_failures_by(&mut self, fallback: Release, job: Incarnation, group: &Name) {
        let policy_of = |spec: Option<&Arc<Job>>| Some(spec?.group(group)?.reschedule);
        let Some(policy) = policy_of(self.spec(fallback.spec)) else { return };
        if policy_of(self.current_spec(job)) == Some(policy) {
            return;
        }
        let members = Vec::from_iter(self.group_slots(job, group).filter(|slot| slot.is_member()).cloned());
        for slot in members {
            let node = match slot.state {
                // One with no delay was forced.
                SlotState::Retrying { node, delay, .. } if delay > Span::ZERO => node,
                SlotState::Exhausted => self.last_node(&slot),
                _ => continue,
            };
            self.put_slot(Slot { state: self.after_failure(&slot, node, &policy), ..Slot::clone(&slot) });
        }
    }

    /// No node at all, if the allocation has been collected.
    fn last_node(&self, slot: &Slot) -> NodeId {
        self.alloc(slot.current).map(|last| last.node).unwrap_or_default()
    }

    /// The slot's retry record once an allocation is placed in it now.
    pub(crate) fn retries_once_refilled(&self, slot: &Slot, policy: &ReschedulePolicy) -> Vec<Retry> {
        let mut retries = slot.retries.to_vec();
        if let SlotState::Retrying { node, delay, .. } = slot.state {
            retries.push(Retry { at: self.now, failed: slot.current, node, delay });
            let counting = retries.iter().filter(|retry| counts(retry, policy, self.now)).count();
            let kept = counting.min(policy.attempts as usize).max(RETRIES_KEPT);
            retries.drain(..retries.len().saturating_sub(kept));
        }
        retries
    }

    /// Makes every failed slot due now. Returns whether there was one.
    pub(crate) fn force_reschedule(&mut self, job: Incarnation) -> bool {
        let mut failed = self.copy_slots(job);
        failed.retain(|slot| matches!(slot.state, SlotState::Exhausted | SlotState::Retrying { .. }));
        for slot in &failed {
            let state = SlotState::Retrying { node: self.last_node(slot), delay: Span::ZERO, due: self.now };
            self.put_slot(Slot { state, ..slot.clone() });
        }
        !failed.is_empty()
    }
}

fn counts(retry: &Retry, policy: &ReschedulePolicy, now: Timestamp) -> bool {
    !policy.unlimited && now.since(retry.at) < policy.interval
}

fn next_delay(policy: &ReschedulePolicy, retries: &[Retry], now: Timestamp) -> Span {
    let Some((last, earlier)) = retries.split_last() else { return policy.delay };
    let grown = match policy.delay_function {
        DelayFunction::Constant => return policy.delay,
        DelayFunction::Exponential => last.delay.times(2),
        // A delay that is shorter than the one before it began a new series.
        DelayFunction::Fibonacci => match earlier.last().filter(|before| before.delay <= last.delay) {
            Some(before) => before.delay + last.delay,
            None => policy.delay,
        },
    };
    if policy.max_delay == Span::ZERO || grown <= policy.max_delay {
        grown.max(policy.delay)
    } else if now.since(last.at) > policy.max_delay {
        // It lasted longer than the longest delay, so this is a new trouble.
        policy.delay
    } else {
        policy.max_delay
    }
}

#[cfg(test)]
mod tests {
    use drover_model::AllocId;

    use super::*;

    /// The delays, in seconds, after allocations that last this many seconds each.
    fn delays(delay_function: DelayFunction, lives: &[u64]) -> Vec<u64> {
        let (delay, max_delay) = (Span::seconds(5), Span::seconds(30));
        let policy =
            ReschedulePolicy { attempts: 0, interval: Span::ZERO, unlimited: true, delay, delay_function, max_delay };
        let (mut retries, mut now) = (Vec::new(), Timestamp(0));
        for &life in lives {
            now = now + Span::seconds(life);
            let delay = next_delay(&policy, &retries, now);
            now = now + delay;
            retries.push(Retry { at: now, failed: AllocId::MIN, node: NodeId::MIN, delay });
        }
        retries.iter().map(|retry| retry.delay.0 / Span::seconds(1).0).collect()
    }

    #[test]
    fn delays_grow_to_their_ceiling_and_start_over_after_a_long_life() {
        let lives = [1, 1, 1, 1, 1, 1, 1, 60, 1, 1];
        assert_eq!(delays(DelayFunction::Constant, &lives), [5; 10]);
        assert_eq!(delays(DelayFunction::Exponential, &lives), [5, 10, 20, 30, 30, 30, 30, 5, 10, 20]);
        assert_eq!(delays(DelayFunction::Fibonacci, &lives), [5, 5, 10, 15, 25, 30, 30, 5, 5, 10]);
    }
}
