//! Finds nodes for one group. They are scored once and kept in order, so a placement does not scan the fleet.

use std::cmp::Reverse;
use std::sync::Arc;

use drover_ledger::Ledger;
use drover_model::job::{Group, Operator};
use drover_model::{Algorithm, Allocation, Exclusion, NodeId, Placement};
use fastrand::Rng;

use crate::affinity::Liking;
use crate::balance::Balance;
use crate::evictions::Evictions;
use crate::fleet::{Fleet, Pool, Position};
use crate::ranking::{Entry, Judge, Ranking};
use crate::residents::{Resident, Residents};
use crate::score::{Candidate, score};
use crate::site::{Ask, Site};
use crate::victims::Harm;

pub(crate) struct Placer<'p, 'a> {
    pub view: &'a Ledger,
    pub fleet: &'p Fleet,
    pub sites: &'p mut [Site<'a>],
    pub residents: &'p mut Residents,
    pub rng: &'p mut Rng,
    pub pool: Arc<Pool>,
    pub group: &'p Group,
    pub ask: Ask<'p>,
    pub exclusion: Option<Exclusion>,
    pub balance: Balance<'p>,
    pub liking: Option<Liking>,
    pub algorithm: Algorithm,
    /// The highest priority that it may displace.
    pub reach: Option<u8>,
    pub evictions: &'p mut Evictions<'a>,
    pub search: Search,
}

/// What is built when it is first needed.
#[derive(Default)]
pub(crate) struct Search {
    ranking: Option<Ranking<()>>,
    /// The nodes that have room if something is displaced.
    pub by_harm: Option<Ranking<Reverse<Harm>>>,
    /// An offset and an odd multiplier, which shuffle the positions.
    shuffle: (u32, u32),
}

impl Placer<'_, '_> {
    /// The best node, though `avoid` only if no other will do. It preempts only if none has room.
    pub fn place(&mut self, index: u32, avoid: Option<NodeId>) -> Option<Placement> {
        let mut ranking = self.search.ranking.take().unwrap_or_else(|| self.rank());
        let best = self.best(&mut ranking, avoid, &mut |at| self.judge(at));
        self.search.ranking = Some(ranking);
        best.map(|at| self.take(index, at)).or_else(|| self.preempt(index, avoid))
    }

    /// On `home` if it can take the work, and otherwise anywhere.
    pub fn return_to(&mut self, index: u32, home: NodeId) -> Option<Placement> {
        match self.member(home).filter(|&at| self.is_open(at)) {
            Some(at) => Some(self.take(index, at)),
            None => self.place(index, None),
        }
    }

    /// As if `predecessor` had let go of its room. If there is no place, it keeps that.
    ///
    /// The successor takes the same node if it can, unless the group has a spread or an affinity and no disk to hand on:
    /// an update is the chance to meet those better.
    pub fn succeed(&mut self, index: u32, predecessor: &Allocation) -> Option<Placement> {
        let has_preferences = self.liking.is_some() || !self.balance.axes.is_empty();
        let goes_home = !has_preferences || self.group.ephemeral_disk.is_handed_on();
        self.without(predecessor, |placer| {
            let home = placer.member(predecessor.node).filter(|&at| placer.is_open(at));
            if let Some(home) = home.filter(|_| goes_home) {
                return Some(placer.take(index, home));
            }
            placer.reopen(predecessor.node);
            placer.place(index, None)
        })
    }

    /// Equal for placers that rank the nodes alike. `None` if the ranking has something of this job's own in it.
    pub fn likeness(&self) -> Option<u64> {
        let is_plain = self.liking.is_none() && self.balance.axes.is_empty() && self.balance.quotas.is_empty();
        let is_alone = self.residents.is_empty() && self.ask.yields_to.is_empty();
        (is_plain && is_alone && self.ask.hardware.is_none()).then(|| self.shape(None, self.reach))
    }

    /// The rule by which the job's own allocations keep the group off the node.
    pub fn excluded_by(&self, at: Position) -> Option<String> {
        if self.shares_host(at) {
            return Some(Operator::DistinctHosts.name().to_owned());
        }
        self.balance.quotas.used_up(&self.group.name, &self.fleet.nodes[at]).map(ToString::to_string)
    }

    fn without(
        &mut self,
        predecessor: &Allocation,
        place: impl FnOnce(&mut Self) -> Option<Placement>,
    ) -> Option<Placement> {
        let (view, home) = (self.view, self.fleet.position(predecessor.node));
        let resident = Resident::of(view, predecessor);
        home.into_iter().for_each(|home| self.sites[home].release(predecessor));
        self.residents.depart(self.fleet, predecessor);
        resident.iter().for_each(|resident| self.balance.count(view, resident, -1));
        // A successor does not give way to claims on the node where its slot already has room.
        let waived = Vec::from_iter(self.ask.yields_to.extract_if(.., |claim| claim.node == predecessor.node));
        let placement = place(self);
        self.ask.yields_to.extend(waived);
        placement.or_else(|| {
            home.into_iter().for_each(|home| self.sites[home].restore(predecessor));
            self.residents.stay(self.fleet, predecessor);
            resident.iter().for_each(|resident| self.balance.count(view, resident, 1));
            None
        })
    }

    /// Tells the rankings that an allocation has left `node`.
    fn reopen(&mut self, node: NodeId) {
        // Where a quota has been freed, they may have dropped any of the nodes that share the value.
        let are_kept = self.balance.quotas.is_empty();
        let (ranking, by_harm) = (self.search.ranking.take(), self.search.by_harm.take());
        self.search.ranking = ranking.filter(|_| are_kept).map(|ranking| self.reopened(ranking, node));
        self.search.by_harm = by_harm.filter(|_| are_kept).map(|ranking| self.reopened(ranking, node));
    }

    fn reopened<F: Ord + Copy + Default>(&self, mut ranking: Ranking<F>, node: NodeId) -> Ranking<F> {
        self.member(node).into_iter().for_each(|at| ranking.offer(&self.balance.axes, self.entry(at, F::default())));
        self.view.node(node).into_iter().for_each(|node| ranking.reconsider(&self.balance.axes, &node.info));
        ranking
    }

    pub fn best<F: Ord + Copy>(
        &self,
        ranking: &mut Ranking<F>,
        avoid: Option<NodeId>,
        judge: &mut Judge<'_, F>,
    ) -> Option<Position> {
        let axes = &self.balance.axes;
        let best = ranking.best(axes, judge)?;
        if Some(self.fleet.nodes[best].id) != avoid {
            return Some(best);
        }
        let other = ranking.best(axes, &mut |at| judge(at).filter(|_| at != best));
        judge(best).into_iter().for_each(|entry| ranking.offer(axes, entry));
        other.or(Some(best))
    }

    pub fn member(&self, node: NodeId) -> Option<Position> {
        self.fleet.position(node).filter(|at| self.pool.members.binary_search(at).is_ok())
    }

    fn shares_host(&self, at: Position) -> bool {
        self.exclusion
            .is_some_and(|rule| self.residents.at(at).any(|(other, _)| rule.separates(&self.group.name, other)))
    }

    pub fn is_excluded(&self, at: Position) -> bool {
        self.shares_host(at) || self.balance.quotas.used_up(&self.group.name, &self.fleet.nodes[at]).is_some()
    }

    fn is_open(&self, at: Position) -> bool {
        self.sites[at].lack(&self.fleet.nodes[at], &self.ask).is_none() && !self.is_excluded(at)
    }

    fn judge(&self, at: Position) -> Option<Entry<()>> {
        self.is_open(at).then(|| self.entry(at, ()))
    }

    pub fn entry<F>(&self, at: Position, first: F) -> Entry<F> {
        let peers = self.residents.at(at).find(|&(group, _)| *group == self.group.name).map_or(0, |(_, count)| count);
        let score = score(&Candidate {
            site: &self.sites[at],
            need: self.ask.resources_on(&self.fleet.nodes[at]),
            device_affinity: self.sites[at].device_affinity(&self.fleet.nodes[at], &self.ask),
            algorithm: self.algorithm,
            liking: self.liking.as_ref().map(|liking| liking[at]),
            peers,
            group_count: self.group.count,
        });
        let (offset, multiplier) = self.search.shuffle;
        Entry { first, score, tie: (at as u32).wrapping_add(offset).wrapping_mul(multiplier), at }
    }

    fn rank(&mut self) -> Ranking<()> {
        self.search.shuffle = (self.rng.u32(..), self.rng.u32(..) | 1);
        Ranking::new(&self.balance.axes, self.pool.members.iter().filter_map(|&at| self.judge(at)))
    }

    pub fn take(&mut self, index: u32, at: Position) -> Placement {
        let (node, canary) = (&self.fleet.nodes[at], Some(self.balance.cohort.canaries));
        self.residents.arrive(self.fleet, at, &self.balance.cohort);
        self.balance.count(self.view, &Resident { group: &self.group.name, node: node.id, canary }, 1);
        self.sites[at].take(index, node, &self.ask, self.rng)
    }
}
