//! Finds nodes for one group. They are scored once and kept in a heap, so a placement does not scan the fleet.

use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use drover_ledger::Ledger;
use drover_model::job::Group;
use drover_model::{Allocation, Exclusion, Incarnation, Name, NodeId, Placement, Tenancy};
use fastrand::Rng;

use crate::fleet::{Fleet, Pool, Position};
use crate::score::{Candidate, score};
use crate::site::{Ask, Site};

/// How many allocations of each of one job's groups are on each node.
#[derive(Clone, Default)]
pub(crate) struct Residents(BTreeMap<Position, BTreeMap<Name, u32>>);

impl Residents {
    pub fn of(view: &Ledger, fleet: &Fleet, job: Option<Incarnation>) -> Self {
        let mut residents = Self::default();
        for alloc in job.into_iter().flat_map(|job| view.unreleased(job)).filter(|a| a.tenancy == Tenancy::Holding) {
            fleet.position(alloc.node).into_iter().for_each(|at| *residents.count(at, &alloc.slot.group) += 1);
        }
        residents
    }

    pub fn count(&mut self, at: Position, group: &Name) -> &mut u32 {
        self.0.entry(at).or_default().entry(group.clone()).or_default()
    }

    fn at(&self, at: Position) -> impl Iterator<Item = (&Name, u32)> {
        self.0.get(&at).into_iter().flatten().map(|(group, &count)| (group, count)).filter(|&(_, count)| count > 0)
    }
}

pub(crate) struct Placer<'p, 'a> {
    pub fleet: &'p Fleet,
    pub sites: &'p mut [Site<'a>],
    pub residents: &'p mut Residents,
    pub rng: &'p mut Rng,
    pub pool: Arc<Pool>,
    pub group: &'p Group,
    pub ask: Ask<'p>,
    pub exclusion: Option<Exclusion>,
    /// Built when it is first needed. Equal scores are told apart by a number that differs between schedulers.
    pub ranking: Option<BinaryHeap<(i32, u32, Position)>>,
}

impl Placer<'_, '_> {
    /// The best node, though `avoid` only if no other will do.
    pub fn place(&mut self, index: u32, avoid: Option<NodeId>) -> Option<Placement> {
        let mut ranking = self.ranking.take().unwrap_or_else(|| self.rank());
        let mut best = self.pop_open(&mut ranking);
        if let Some(avoided) = best.filter(|&(_, _, at)| Some(self.fleet.nodes[at].id) == avoid)
            && let Some(other) = self.pop_open(&mut ranking)
        {
            ranking.push(avoided);
            best = Some(other);
        }
        let placement = best.map(|(_, tie, at)| {
            let placement = self.take(index, at);
            ranking.push((self.score(at), tie, at));
            placement
        });
        self.ranking = Some(ranking);
        placement
    }

    /// On `home` if it can take the work, and otherwise anywhere.
    pub fn return_to(&mut self, index: u32, home: NodeId) -> Option<Placement> {
        match self.fleet.position(home).filter(|&at| self.pool.members.binary_search(&at).is_ok() && self.is_open(at)) {
            Some(at) => Some(self.take(index, at)),
            None => self.place(index, None),
        }
    }

    /// As if `predecessor` had let go of its room, and on its node if possible. If there is no place, it keeps its room.
    pub fn succeed(&mut self, index: u32, predecessor: &Allocation) -> Option<Placement> {
        let Some(home) = self.fleet.position(predecessor.node) else { return self.place(index, None) };
        let resident = u32::from(predecessor.tenancy == Tenancy::Holding);
        self.sites[home].release(predecessor);
        *self.residents.count(home, &self.group.name) -= resident;
        if self.pool.members.binary_search(&home).is_ok() && self.is_open(home) {
            return Some(self.take(index, home));
        }
        self.place(index, None).or_else(|| {
            self.sites[home].add(predecessor.resources, &predecessor.ports);
            *self.residents.count(home, &self.group.name) += resident;
            None
        })
    }

    /// Whether `distinct_hosts` keeps the group off the node.
    pub fn is_excluded(&self, at: Position) -> bool {
        self.exclusion
            .is_some_and(|rule| self.residents.at(at).any(|(other, _)| rule.separates(&self.group.name, other)))
    }

    fn is_open(&self, at: Position) -> bool {
        self.sites[at].lack(&self.fleet.nodes[at], &self.ask).is_none() && !self.is_excluded(at)
    }

    fn score(&self, at: Position) -> i32 {
        let peers = self.residents.at(at).find(|&(group, _)| *group == self.group.name).map_or(0, |(_, count)| count);
        score(&Candidate { site: &self.sites[at], need: self.ask.resources, peers, group_count: self.group.count })
    }

    fn rank(&mut self) -> BinaryHeap<(i32, u32, Position)> {
        // An odd multiplier shuffles the positions.
        let (offset, multiplier) = (self.rng.u32(..), self.rng.u32(..) | 1);
        let open = self.pool.members.iter().copied().filter(|&at| self.is_open(at));
        open.map(|at| (self.score(at), (at as u32).wrapping_add(offset).wrapping_mul(multiplier), at)).collect()
    }

    /// Nodes that have filled up since they were ranked are dropped on the way.
    fn pop_open(&self, ranking: &mut BinaryHeap<(i32, u32, Position)>) -> Option<(i32, u32, Position)> {
        std::iter::from_fn(|| ranking.pop()).find(|&(_, _, at)| self.is_open(at))
    }

    fn take(&mut self, index: u32, at: Position) -> Placement {
        let node = &self.fleet.nodes[at];
        *self.residents.count(at, &self.group.name) += 1;
        Placement { index, node: node.id, ports: self.sites[at].take(node, &self.ask, self.rng) }
    }
}
