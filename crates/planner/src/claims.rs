//! Keeps small work from starving large work. A job that is tried again and still does not fit claims one node, on
//! which the room that is freed then gathers for it.

use std::cmp::{Ordering, Reverse};

use drover_ledger::{Ledger, Subject};
use drover_model::job::Group;
use drover_model::{Allocation, Claim, Dimension, Evaluation, Lack, StopReason};

use crate::fleet::Position;
use crate::placer::Placer;
use crate::site::Site;
use crate::turf::Hold;

/// Of the nodes that a group may use, one in this many can be claimed at a time, and always one.
const NODES_FOR_EACH_CLAIM: usize = 4;
const MAX_CLAIMS: usize = 32;
/// A plan reads the allocations of this many of the emptiest nodes, and of as many others.
const NODES_SURVEYED: usize = 8;

/// The claims that a group must give way to: those of work that is larger in some way, and goes before it.
pub(crate) fn binding(view: &Ledger, subject: Subject, group: &Group) -> Vec<Claim> {
    let goes_first = |other: &Evaluation, claim: &Claim| match other.priority.cmp(&subject.spec.priority) {
        Ordering::Equal => {
            let own = blocked(view, subject);
            // Another namespace made its claim in its turn. Where both have claimed a node, age decides.
            let has_its_turn = other.key.namespace != subject.spec.namespace
                && !own.is_some_and(|own| own.claims().any(|it| it.node == claim.node));
            has_its_turn || own.is_none_or(|own| other.stamp.created < own.stamp.created)
        }
        order => order.is_gt(),
    };
    let binds = |(other, claim): &(&Evaluation, Claim)| !group.size().covers(claim.size) && goes_first(other, claim);
    // Work that is for one node has nowhere else to go, and does not keep coming.
    of_others(view, subject)
        .filter(|it| !subject.spec.kind.is_per_node() && binds(it))
        .map(|(_, claim)| claim)
        .collect()
}

fn blocked<'a>(view: &'a Ledger, subject: Subject) -> Option<&'a Evaluation> {
    view.eval(view.job(subject.job?)?.evals.blocked?).map(|eval| &**eval)
}

fn of_others<'a>(view: &'a Ledger, subject: Subject) -> impl Iterator<Item = (&'a Evaluation, Claim)> + use<'a> {
    let job = subject.job;
    let others = view.claimants().filter(move |eval| Some(eval.job) != job);
    others.flat_map(|eval| eval.claims().map(move |claim| (&**eval, claim)))
}

impl Placer<'_, '_> {
    /// For a group that has found no node. A job's first plan claims nothing: it has not been passed over yet.
    pub fn stake(&mut self, subject: Subject) -> Option<Claim> {
        let own = blocked(self.view, subject)?;
        let claim = |at: Position| Claim { node: self.fleet.nodes[at].id, size: self.ask.size };

        // Moving would give up what has gathered.
        let held =
            own.unplaced.iter().filter(|it| it.group == self.group.name).find_map(|it| self.member(it.claim?.node));
        if let Some(at) = held.filter(|&at| self.could_gather(at)) {
            return Some(claim(at));
        }
        let rivals = of_others(self.view, subject).filter(|(other, _)| other.priority >= own.priority);
        let taken: Vec<_> = rivals.filter_map(|(_, claim)| self.member(claim.node)).collect();
        if taken.len() >= (self.pool.members.len() / NODES_FOR_EACH_CLAIM).clamp(1, MAX_CLAIMS) {
            return None;
        }
        let is_large_enough = |at: &Position| self.sites[*at].capacity.covers(self.ask.resources);
        let mut open: Vec<_> = self.pool.members.iter().copied().filter(is_large_enough).collect();
        open.retain(|at| !taken.contains(at));
        if open.len() > NODES_SURVEYED {
            open.select_nth_unstable_by_key(NODES_SURVEYED, |&at| Reverse(self.share_free(at)));
        }
        let surveyed = NODES_SURVEYED.min(open.len());
        let (emptiest, rest) = open.split_at_mut(surveyed);
        emptiest.sort_by_key(|&at| Reverse(self.share_free(at)));
        let others = self.rng.choose_multiple(rest.iter(), NODES_SURVEYED);
        emptiest.iter().chain(others).copied().find(|&at| self.could_gather(at)).map(claim)
    }

    /// How much of what the group needs is free there, in thousandths, by the resource that is shortest.
    fn share_free(&self, at: Position) -> u64 {
        let (free, need) = (self.sites[at].free(), self.ask.resources);
        let shares = Dimension::ALL.map(|it| free.get(it).saturating_mul(1000).checked_div(need.get(it)));
        shares.into_iter().flatten().min().unwrap_or(0)
    }

    /// Whether the group would fit once the work that ends by itself has, and some of that is smaller. If none is,
    /// the first to end makes room, and nothing need be kept idle.
    fn could_gather(&self, at: Position) -> bool {
        let (view, node) = (self.view, &self.fleet.nodes[at]);
        let mut site = Site::new(node, view.usage(node.id), Hold::Own);
        let lack = site.lack_of_room(node, &self.ask);
        if self.is_excluded(at) || matches!(lack, Some(Lack::StaticPort { .. } | Lack::DynamicPorts)) {
            return false;
        }
        let (need, units) = (self.ask.resources_on(node), self.ask.size.cores + self.ask.size.devices);
        let mut is_any_smaller = false;
        for alloc in view.tenants(node.id).filter(|alloc| will_end(view, alloc)) {
            is_any_smaller |= !alloc.resources.covers(need) || (alloc.units().count() as u64) < units;
            site.release(alloc);
        }
        is_any_smaller && site.lack_of_room(node, &self.ask).is_none()
    }
}

/// One that is updated leaves its room to its successor.
fn will_end(view: &Ledger, alloc: &Allocation) -> bool {
    alloc.stop.is_some_and(|why| why != StopReason::Updated)
        || view.job(alloc.slot.job).is_some_and(|job| job.kind.runs_to_completion())
}
