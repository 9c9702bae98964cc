//! Matches blocked jobs with room that appears, and wakes only as many as could use it.
//!
//! Jobs wait in one line for each shape of work. When one of them is tried and stays blocked, that is the answer for
//! its whole line, until newer room appears. So the cost of an event follows the number of shapes, not of jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use drover_model::{Evaluation, Growth, Incarnation, Index, NodeId, Resources, Room};

/// Priority, then age.
type Rank = (Reverse<u8>, Index, Incarnation);

#[derive(Default)]
pub(super) struct Waitlist {
    jobs: BTreeMap<Incarnation, Waiter>,
    lines: BTreeMap<u64, Line>,
    rooms: BTreeMap<NodeId, Offer>,
    by_growth: BTreeSet<(Index, NodeId)>,
    /// Nodes whose room some line may not have been offered yet.
    unmatched: BTreeSet<NodeId>,
}

struct Waiter {
    rank: Rank,
    /// How many allocations it lacks, by shape.
    lacks: BTreeMap<u64, u32>,
    woken: Option<Promise>,
}

#[derive(Clone, Copy)]
struct Promise {
    node: NodeId,
    amount: Resources,
    index: Index,
}

#[derive(Default)]
struct Line {
    wakes_on: Resources,
    /// At this index no node could take this shape.
    tried: Index,
    /// The nodes that it was allowed on then, if they were few.
    only_on: Option<Vec<NodeId>>,
    asleep: BTreeSet<Rank>,
    /// Asleep or woken.
    members: usize,
}

impl Line {
    fn could_use(&self, node: NodeId, offer: &Offer) -> bool {
        let is_allowed = || self.only_on.as_ref().is_none_or(|nodes| nodes.binary_search(&node).is_ok());
        let is_untried = self.tried < offer.opened || (self.tried < offer.grew && is_allowed());
        is_untried && (offer.free - offer.promised).covers(self.wakes_on)
    }
}

#[derive(Default)]
struct Offer {
    free: Resources,
    /// When it last grew in any way, and when by a change of the node itself.
    grew: Index,
    opened: Index,
    /// To jobs that have been woken, and not yet planned.
    promised: Resources,
}

impl Waitlist {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// The index of the room that the job was woken for, if it was.
    pub fn woken_at(&self, job: Incarnation) -> Option<Index> {
        Some(self.jobs.get(&job)?.woken?.index)
    }

    pub fn add(&mut self, eval: &Evaluation) {
        self.remove(eval.job);
        let rank = (Reverse(eval.priority), eval.stamp.created, eval.job);
        let mut lacks = BTreeMap::<u64, u32>::new();
        for unplaced in &eval.unplaced {
            let line = self.lines.entry(unplaced.shape).or_default();
            if line.tried <= eval.planned {
                (line.tried, line.wakes_on, line.only_on) = (eval.planned, unplaced.wakes_on, unplaced.only_on.clone());
            }
            line.members += usize::from(line.asleep.insert(rank));
            *lacks.entry(unplaced.shape).or_default() += unplaced.count;
        }
        self.jobs.insert(eval.job, Waiter { rank, lacks, woken: None });
        // Room that appeared while it was being planned.
        self.unmatched.extend(self.by_growth.range((eval.planned.next(), NodeId::MIN)..).map(|&(_, node)| node));
    }

    pub fn remove(&mut self, job: Incarnation) {
        let Some(waiter) = self.jobs.remove(&job) else { return };
        for shape in waiter.lacks.keys() {
            let Some(line) = self.lines.get_mut(shape) else { continue };
            line.asleep.remove(&waiter.rank);
            line.members -= 1;
            if line.members == 0 {
                self.lines.remove(shape);
            }
        }
        // Whatever it did not use passes to the next in line.
        if let Some(Promise { node, amount, .. }) = waiter.woken {
            self.rooms.entry(node).and_modify(|offer| offer.promised = offer.promised - amount);
            self.unmatched.insert(node);
        }
    }

    pub fn observe_room(&mut self, index: Index, room: &Room) {
        let mut offer = self.rooms.remove(&room.node).unwrap_or_default();
        self.by_growth.remove(&(offer.grew, room.node));
        let Some(free) = room.free else { return };
        offer.free = free;
        if room.growth == Growth::Opened {
            offer.opened = index;
        }
        if room.growth != Growth::None {
            offer.grew = index;
            self.unmatched.insert(room.node);
        }
        self.by_growth.insert((offer.grew, room.node));
        self.rooms.insert(room.node, offer);
    }

    pub fn take_all_room_for_new(&mut self, index: Index) {
        self.rooms.values_mut().for_each(|offer| (offer.grew, offer.opened) = (index, index));
        self.by_growth = self.rooms.keys().map(|&node| (index, node)).collect();
        self.unmatched.extend(self.rooms.keys());
    }

    /// The jobs that should be planned now.
    pub fn wake(&mut self) -> Vec<Incarnation> {
        let mut woken = Vec::new();
        for node in take(&mut self.unmatched) {
            woken.extend(std::iter::from_fn(|| self.wake_one(node)));
        }
        woken
    }

    fn wake_one(&mut self, node: NodeId) -> Option<Incarnation> {
        let offer = self.rooms.get_mut(&node)?;
        let left = offer.free - offer.promised;
        let hopeful = self.lines.iter().filter(|(_, line)| line.could_use(node, offer));
        let heads = hopeful.filter_map(|(&shape, line)| Some((*line.asleep.first()?, shape, line.wakes_on)));
        let (rank @ (_, _, job), shape, each) = heads.min_by_key(|&(rank, ..)| rank)?;

        let waiter = self.jobs.get_mut(&job)?;
        let amount = each.times(left.how_many(each).min(waiter.lacks.get(&shape).map_or(1, |&count| count.into())));
        offer.promised = offer.promised + amount;
        waiter.woken = Some(Promise { node, amount, index: offer.grew });
        for shape in waiter.lacks.keys() {
            if let Some(line) = self.lines.get_mut(shape) {
                line.asleep.remove(&rank);
            }
        }
        Some(job)
    }
}
