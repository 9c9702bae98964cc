//! Matches blocked jobs with room that appears, and wakes only as many as could use it: by priority, then a turn for
//! each namespace, then age.
//!
//! Jobs wait in one line for each namespace and shape of work. When one of them is tried and stays blocked, that is the
//! answer for its whole line, until newer room appears. So the cost of an event follows the number of lines, not of jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use drover_model::{Evaluation, Growth, Incarnation, Index, Name, NodeId, Resources, Room};

use super::line::{Errand, Line, Offer, Rank};

#[derive(Default)]
pub(super) struct Waitlist {
    jobs: BTreeMap<Incarnation, Waiter>,
    lines: BTreeMap<(Name, u64), Line>,
    rooms: BTreeMap<NodeId, Offer>,
    by_growth: BTreeSet<(Index, NodeId)>,
    /// Nodes whose room some line may not have been offered yet.
    unmatched: BTreeSet<NodeId>,
    /// When each namespace last had a job woken to start, counted in wake-ups.
    turns: BTreeMap<Name, u64>,
    last_turn: u64,
    claims: BTreeSet<(NodeId, Incarnation)>,
    /// Those that have been woken since [`Waitlist::wake`] last said so.
    woken: Vec<Incarnation>,
}

struct Waiter {
    rank: Rank,
    namespace: Name,
    lacks: Vec<Lacking>,
    woken: Option<Promise>,
}

/// The allocations of one shape that a job lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Lacking {
    shape: u64,
    count: u32,
    claim: Option<NodeId>,
}

#[derive(Clone, Copy)]
struct Promise {
    errand: Errand,
    node: NodeId,
    /// The shape that it is tried for, if that is tried singly.
    single: Option<u64>,
    amount: Resources,
    index: Index,
}

impl Waitlist {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// The index of the room that the job was woken for, if it was.
    pub fn woken_at(&self, job: Incarnation) -> Option<Index> {
        Some(self.jobs.get(&job)?.woken?.index)
    }

    /// In place of what the job waited for before.
    pub fn add(&mut self, eval: &Evaluation) {
        let (job, namespace) = (eval.job, eval.key.namespace.clone());
        let lacks = eval.unplaced.iter();
        let lacks: Vec<_> =
            lacks.map(|it| Lacking { shape: it.shape, count: it.count, claim: it.claim.map(|it| it.node) }).collect();
        let old = self.take_out(job, &lacks);
        let was_in_vain =
            old.is_some_and(|old| old.woken.is_some_and(|it| it.errand == Errand::Claim) && old.lacks == lacks);

        let rank = (Reverse(eval.priority), eval.stamp.created, job);
        for unplaced in eval.unplaced.iter() {
            let line = self.lines.entry((namespace.clone(), unplaced.shape)).or_default();
            line.learn(rank, eval.planned, unplaced);
            line.members += usize::from(line.asleep.insert(rank));
            line.claimants += usize::from(unplaced.claim.is_some());
            line.cannot_claim |= was_in_vain;
            self.claims.extend(unplaced.claim.map(|claim| (claim.node, job)));
        }
        self.jobs.insert(job, Waiter { rank, namespace, lacks, woken: None });
        // Room that appeared while it was being planned.
        self.unmatched.extend(self.by_growth.range((eval.planned.next(), NodeId::MIN)..).map(|&(_, node)| node));
    }

    pub fn remove(&mut self, job: Incarnation) {
        self.take_out(job, &[]);
    }

    /// `next` is what it will wait for instead.
    fn take_out(&mut self, job: Incarnation, next: &[Lacking]) -> Option<Waiter> {
        let waiter = self.jobs.remove(&job)?;
        for (at, &Lacking { shape, claim, .. }) in waiter.lacks.iter().enumerate() {
            let key = (waiter.namespace.clone(), shape);
            let Some(line) = self.lines.get_mut(&key) else { continue };
            line.asleep.remove(&waiter.rank);
            // A job is in a line once, however many of its groups have that shape.
            line.members -= usize::from(waiter.lacks[at + 1..].iter().all(|it| it.shape != shape));
            line.claimants -= usize::from(claim.is_some());
            // The next of the line has not been told of any room that appeared while this one was awake.
            if line.preempts && waiter.woken.is_some() && next.is_empty() && !line.asleep.is_empty() {
                let untried = self.by_growth.range((line.tried.next(), NodeId::MIN)..);
                self.unmatched.extend(untried.map(|&(_, node)| node));
            }
            if line.members == 0 {
                self.lines.remove(&key);
            }
            let Some(node) = claim else { continue };
            self.claims.remove(&(node, job));
            // Only so many nodes can be claimed at once.
            if next.iter().all(|it| it.claim != claim) {
                self.lines.values_mut().for_each(|line| line.cannot_claim = false);
            }
        }
        // Whatever it did not use passes to the next in line.
        if let Some(Promise { node, amount, single, .. }) = waiter.woken {
            self.rooms.entry(node).and_modify(|offer| {
                offer.promised = offer.promised - amount;
                offer.trying.retain(|&shape| Some(shape) != single);
            });
            self.unmatched.insert(node);
        }
        Some(waiter)
    }

    pub fn observe_room(&mut self, index: Index, room: &Room) {
        let mut offer = self.rooms.remove(&room.node).unwrap_or_default();
        self.by_growth.remove(&(offer.grew, room.node));
        let Some(free) = room.free else { return self.review_claims(index, Some(room.node)) };
        offer.free = free;
        match room.growth {
            Growth::None => {}
            Growth::Freed => (offer.freed, offer.was_staked) = (index, false),
            Growth::Opened => offer.opened = index,
        }
        if room.growth != Growth::None {
            offer.grew = index;
            self.unmatched.insert(room.node);
        }
        self.by_growth.insert((offer.grew, room.node));
        self.rooms.insert(room.node, offer);
    }

    /// Doubts all that plans have found.
    pub fn take_all_room_for_new(&mut self, index: Index) {
        self.rooms.values_mut().for_each(|offer| (offer.grew, offer.opened, offer.was_staked) = (index, index, true));
        self.by_growth = self.rooms.keys().map(|&node| (index, node)).collect();
        self.unmatched.extend(self.rooms.keys());
        self.lines.values_mut().for_each(|line| line.cannot_claim = false);
        self.review_claims(index, None);
        let waiting: BTreeSet<_> = self.lines.keys().map(|(namespace, _)| namespace).collect();
        self.turns.retain(|namespace, _| waiting.contains(namespace));
    }

    /// The jobs that should be planned now.
    pub fn wake(&mut self) -> Vec<Incarnation> {
        for node in take(&mut self.unmatched) {
            while self.wake_one(node).is_some() {}
        }
        take(&mut self.woken)
    }

    fn wake_one(&mut self, node: NodeId) -> Option<()> {
        let offer = self.rooms.get_mut(&node)?;
        let idle = self.lines.iter_mut().filter(|((_, shape), _)| !offer.trying.contains(shape));
        let heads = idle.filter_map(|(key, line)| {
            let (errand, (priority, age, job)) = (line.errand(node, offer)?, *line.asleep.first()?);
            Some(((priority, self.turns.get(&key.0).copied(), age, job), errand, key, line))
        });
        let ((.., job), errand, (namespace, shape), line) = heads.min_by_key(|&(order, ..)| order)?;
        // Its plan might take the room from those before it. They hand the node on when they have been planned.
        if errand == Errand::Claim && offer.promised != Resources::default() {
            return None;
        }

        let lacks = self.jobs.get(&job)?.lacks.iter().filter(|it| it.shape == *shape);
        let count = offer.left().how_many(line.wakes_on).min(lacks.map(|it| u64::from(it.count)).sum());
        // Smaller work waits for the claim to be made, or the preemption to be tried.
        let amount = if errand == Errand::Start { line.wakes_on.times(count) } else { offer.left() };
        offer.promised = offer.promised + amount;
        offer.was_staked |= errand == Errand::Claim;
        let single = line.singly.then_some(*shape);
        offer.trying.extend(single);
        line.served = line.served.max(offer.grew);
        if errand == Errand::Start {
            self.last_turn += 1;
            self.turns.insert(namespace.clone(), self.last_turn);
        }
        let index = offer.grew;
        self.rouse(job, Promise { errand, node, single, amount, index });
        Some(())
    }

    /// Has those that claim this node, or any, planned again.
    fn review_claims(&mut self, index: Index, only: Option<NodeId>) {
        let claims = self.claims.iter().filter(|&&(node, _)| only.is_none_or(|only| only == node));
        for (node, job) in Vec::from_iter(claims.copied()) {
            self.rouse(
                job,
                Promise { errand: Errand::Review, node, single: None, amount: Resources::default(), index },
            );
        }
    }

    fn rouse(&mut self, job: Incarnation, promise: Promise) {
        let Some(waiter) = self.jobs.get_mut(&job).filter(|waiter| waiter.woken.is_none()) else { return };
        waiter.woken = Some(promise);
        for lacking in &waiter.lacks {
            if let Some(line) = self.lines.get_mut(&(waiter.namespace.clone(), lacking.shape)) {
                line.asleep.remove(&waiter.rank);
            }
        }
        self.woken.push(job);
    }
}
