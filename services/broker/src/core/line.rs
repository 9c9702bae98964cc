//! The blocked jobs of one namespace that wait for one shape of work, and the room that is offered to them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use drover_model::{Dimension, Incarnation, Index, Lack, NodeId, Resources, Unplaced};

/// Priority, then age.
pub(super) type Rank = (Reverse<u8>, Index, Incarnation);

#[derive(Default)]
pub(super) struct Offer {
    pub free: Resources,
    /// When it last grew in any way, when by a change of the node itself, and when because something was freed.
    pub grew: Index,
    pub opened: Index,
    pub freed: Index,
    /// To jobs that have been woken, and not yet planned.
    pub promised: Resources,
    /// Since something was last freed, a job has been woken to make a claim. So that costs one plan for each event.
    pub was_staked: bool,
    /// The shapes that are [tried singly](Line::singly), of which a job is being tried for this room.
    pub trying: BTreeSet<u64>,
}

impl Offer {
    pub fn left(&self) -> Resources {
        self.free - self.promised
    }
}

/// Why a job is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Start,
    /// The room is too little, but may be enough with that of work which it can displace.
    Preempt,
    /// It does not fit, and may claim a node before smaller work takes the room.
    Claim,
    /// Its claim may no longer be of use.
    Review,
}

#[derive(Default)]
pub(super) struct Line {
    pub wakes_on: Resources,
    /// At this index no node could take this shape.
    pub tried: Index,
    /// The job that found so, if it gave way to a claim: those before it might not have had to.
    yielder: Option<Rank>,
    /// The nodes that it was allowed on then, if they were few.
    only_on: Option<Vec<NodeId>>,
    fits_an_empty_node: bool,
    pub preempts: bool,
    /// It lacks something of which the broker does not know how much is free, so its jobs are woken one after another.
    pub singly: bool,
    /// The latest room that one of its jobs was woken for.
    pub served: Index,
    /// One of its jobs lately found no node to claim.
    pub cannot_claim: bool,
    pub asleep: BTreeSet<Rank>,
    /// Its jobs, asleep or woken, and how many claims they hold.
    pub members: usize,
    pub claimants: usize,
}

impl Line {
    /// Takes what one job's plan found as the answer for the line, where it is that.
    pub fn learn(&mut self, rank: Rank, planned: Index, unplaced: &Unplaced) {
        let yielded = unplaced.exhausted.contains_key(&Lack::Claimed);
        let speaks_for_all = !yielded || self.asleep.first().is_none_or(|&first| rank <= first);
        if (speaks_for_all && self.tried <= planned) || self.yielder.is_some_and(|yielder| rank < yielder) {
            (self.tried, self.yielder) = (planned, yielded.then_some(rank));
            (self.wakes_on, self.only_on) = (unplaced.wakes_on, unplaced.only_on.clone());
            self.fits_an_empty_node = unplaced.largest.covers(unplaced.need);
            self.preempts = unplaced.preempts;
            self.singly =
                unplaced.exhausted.keys().any(|lack| matches!(lack, Lack::Cores { .. } | Lack::Device { .. }));
        }
    }

    /// What its first job could do about this room.
    pub fn errand(&self, node: NodeId, offer: &Offer) -> Option<Errand> {
        let is_allowed = || self.only_on.as_ref().is_none_or(|nodes| nodes.binary_search(&node).is_ok());
        let is_untried = || self.tried < offer.opened || (self.tried < offer.grew && is_allowed());
        if offer.left().covers(self.wakes_on) {
            return is_untried().then_some(Errand::Start);
        }
        // Nothing here says how many could start, so they try one at a time.
        if self.preempts && self.asleep.len() == self.members && is_untried() {
            return Some(Errand::Preempt);
        }
        let may_claim = self.fits_an_empty_node && !self.cannot_claim && self.claimants == 0 && !offer.was_staked;
        let is_any_left =
            || Dimension::ALL.into_iter().all(|it| offer.left().get(it) > 0 || self.wakes_on.get(it) == 0);
        (may_claim && is_any_left() && self.tried.max(self.served) < offer.freed && is_allowed())
            .then_some(Errand::Claim)
    }
}
