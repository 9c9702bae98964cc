//! Which nodes have gone silent. Heartbeats bypass Raft, so each leader starts this afresh.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{NodeId, Span, Timestamp};

/// A silence is a mass silence from this many nodes, if they are also more than a third of the fleet.
const MASS_SILENCE_NODES: usize = 4;
/// In a mass silence, one node in this many is given up for each `mass_silence_pace`, and at least one.
const MASS_SILENCE_SHARE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LivenessSettings {
    /// How often nodes send a heartbeat.
    pub interval: Span,
    /// How long after its last one a node is silent.
    pub ttl: Span,
    pub mass_silence_pace: Span,
}

impl Default for LivenessSettings {
    fn default() -> Self {
        Self { interval: Span::seconds(5), ttl: Span::seconds(20), mass_silence_pace: Span::seconds(10) }
    }
}

/// Times are those of any clock that does not step.
#[derive(Debug)]
pub struct Liveness {
    settings: LivenessSettings,
    heard: BTreeMap<NodeId, Timestamp>,
    /// Named as silent, though the ledger may still have them as ready.
    given_up: BTreeSet<NodeId>,
    checked: Timestamp,
    paced_until: Timestamp,
}

impl Liveness {
    /// Every ready node starts with a full period.
    pub fn new(settings: LivenessSettings, ready: impl IntoIterator<Item = NodeId>, now: Timestamp) -> Self {
        let heard = ready.into_iter().map(|node| (node, now)).collect();
        Self { settings, heard, given_up: BTreeSet::new(), checked: now, paced_until: now }
    }

    pub fn registered(&mut self, node: NodeId, now: Timestamp) {
        self.given_up.remove(&node);
        self.heard.insert(node, now);
    }

    /// A ready node sent a heartbeat. It is too late for one that has been given up, which must register: the node would
    /// otherwise let its tasks run on, while the ledger counted down to their replacement.
    #[must_use]
    pub fn is_in_time(&mut self, node: NodeId, now: Timestamp) -> bool {
        self.heard.insert(node, now);
        !self.given_up.contains(&node)
    }

    /// The ledger no longer has the node as ready.
    pub fn forget(&mut self, node: NodeId) {
        self.heard.remove(&node);
        self.given_up.remove(&node);
    }

    /// The nodes to give up now. They are named again on later calls until they are forgotten or heard.
    ///
    /// Call this several times an `interval`. A longer gap means that the leader itself was stalled, which says nothing
    /// about the nodes, so they get that time back.
    pub fn silent(&mut self, now: Timestamp) -> Vec<NodeId> {
        let silent = self.choose_silent(now);
        self.given_up.extend(&silent);
        silent
    }

    fn choose_silent(&mut self, now: Timestamp) -> Vec<NodeId> {
        let gap = now.since(std::mem::replace(&mut self.checked, now));
        if gap > self.settings.interval {
            self.heard.values_mut().for_each(|heard| *heard = now.min(*heard + gap));
        }
        let quiet_for = |span| self.heard.iter().filter(move |&(_, &heard)| now.since(heard) >= span);
        let silent = quiet_for(self.settings.ttl).map(|(&node, _)| node);

        // When many go quiet together, the network is likelier at fault than they are, and their work runs on.
        let quiet = quiet_for(Span(self.settings.ttl.0 / 2)).count();
        if quiet < MASS_SILENCE_NODES || quiet * 3 <= self.heard.len() {
            return silent.collect();
        }
        let allowance = if now < self.paced_until { 0 } else { self.heard.len().div_ceil(MASS_SILENCE_SHARE) };
        let silent: Vec<_> = silent.take(allowance).collect();
        if !silent.is_empty() {
            self.paced_until = now + self.settings.mass_silence_pace;
        }
        silent
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    /// The second at which each node is given up, when only those from `first_alive` on send heartbeats.
    fn given_up(fleet: u128, first_alive: u128, seconds: impl Iterator<Item = u64>) -> Vec<u64> {
        let node = |n| NodeId(Uuid::from_u128(n));
        let mut liveness = Liveness::new(LivenessSettings::default(), (0..fleet).map(node), Timestamp(0));
        let mut times = Vec::new();
        for second in seconds {
            let now = Timestamp::from_unix_seconds(second);
            (first_alive..fleet).for_each(|n| assert!(liveness.is_in_time(node(n), now)));
            for silent in liveness.silent(now) {
                liveness.forget(silent);
                times.push(second);
            }
        }
        times
    }

    #[test]
    fn a_few_silent_nodes_are_given_up_together_after_a_full_period() {
        assert_eq!(given_up(10, 3, 0..60), [20, 20, 20]);
    }

    #[test]
    fn a_mass_silence_is_paced() {
        assert_eq!(given_up(30, 10, 0..45).len(), 10, "a third is not yet a mass silence");
        assert_eq!(given_up(30, 20, 0..45), [20, 30, 40]);
    }

    #[test]
    fn a_heartbeat_does_not_save_a_node_that_is_being_given_up_and_a_registration_does() {
        let (node, at) = (NodeId::MAX, Timestamp::from_unix_seconds);
        let mut liveness = Liveness::new(LivenessSettings::default(), [node], at(0));
        assert_eq!((0..=20).flat_map(|second| liveness.silent(at(second))).count(), 1);
        assert!(!liveness.is_in_time(node, at(21)));
        liveness.registered(node, at(21));
        assert!(liveness.is_in_time(node, at(22)));
    }

    #[test]
    fn a_stalled_leader_does_not_blame_the_nodes() {
        assert_eq!(given_up(1, 1, (0..=5).chain(65..100)), [80]);
    }
}
