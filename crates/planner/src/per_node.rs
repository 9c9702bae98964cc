//! Placing system and sysbatch jobs. The ledger names each slot's node, so all that is left to find is room there.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_ledger::{Cohort, GroupWork, Holdup, Ledger};
use drover_model::{Allocation, GroupPlan, Incarnation, NodeId, Placement, Resources, Unplaced};

use crate::explain::count_filtered;
use crate::fleet::{FEW_NODES, Pool};
use crate::placer::{Placer, Search};

impl Placer<'_, '_> {
    /// On this node or not at all, by the same rules as anywhere else.
    pub fn place_on(&mut self, index: u32, node: NodeId, predecessor: Option<&Allocation>) -> Option<Placement> {
        self.confined([node], Unplaced::default(), |placer| match predecessor {
            Some(predecessor) => placer.succeed(index, predecessor),
            None => placer.place(index, None),
        })
    }

    /// As [`Placer::succeed`], though a node's slot stays on its node.
    pub fn take_over(&mut self, index: u32, predecessor: &Allocation) -> Option<Placement> {
        if predecessor.slot.is_for_node() {
            self.place_on(index, predecessor.node, Some(predecessor))
        } else {
            self.succeed(index, predecessor)
        }
    }

    /// Why `plan` leaves some of `work` waiting. A node that the job rules out is no part of that, unless all are.
    pub fn explain_nodes(
        &mut self,
        view: &Ledger,
        job: Option<Incarnation>,
        work: &GroupWork,
        plan: &GroupPlan,
    ) -> Option<Unplaced> {
        let count = work.waiting() - (plan.place.len() + plan.replace.len()) as u32;
        if count == 0 {
            return None;
        } else if work.is_homeless {
            return Some(self.explain(job, count, Some(Resources::default())));
        }
        let served: BTreeSet<_> =
            plan.place.iter().map(|step| step.index).chain(plan.replace.iter().copied()).collect();
        let full: Vec<_> = work.open.keys().chain(work.replace.keys()).filter(|it| !served.contains(it)).collect();
        let outdated = full.iter().filter_map(|&&index| view.seat(job?, &Cohort::members(&plan.group), index));
        let outdated = outdated.filter_map(|slot| view.alloc(slot.current)).filter(|alloc| alloc.is_live());
        let reuses = outdated.fold(Resources::default(), |most, alloc| most.most(alloc.resources));
        let full: BTreeSet<_> = full.iter().filter_map(|&&index| view.node_of_slot(index)).map(|it| it.id()).collect();

        let mut account = Unplaced { available: self.pool.account.available.clone(), ..Unplaced::default() };
        let mut awaited = full.clone();
        for (node, holdup) in work.held_up.iter().filter_map(|(&index, it)| Some((view.node_of_slot(index)?, it))) {
            let rule = match holdup {
                Holdup::PredecessorStopping => continue,
                Holdup::PredecessorLost => "a lost allocation that has not exited",
                Holdup::OutOfService => "being out of service",
            };
            *account.available.entry(node.info.datacenter.clone()).or_default() += u32::from(!node.is_available());
            count_filtered(&mut account, &node.info, rule.into());
            awaited.insert(node.id());
        }
        account.only_on = (awaited.len() <= FEW_NODES).then(|| awaited.into_iter().collect());
        Some(self.confined(full, account, |placer| placer.explain(job, count, Some(reuses))))
    }

    /// Acts as if the group allowed no nodes but these, which are in order.
    fn confined<T>(
        &mut self,
        nodes: impl IntoIterator<Item = NodeId>,
        account: Unplaced,
        act: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let positions = nodes.into_iter().filter_map(|node| self.fleet.position(node));
        let members = positions.filter(|at| self.pool.members.binary_search(at).is_ok()).collect();
        let part = Arc::new(Pool { key: self.pool.key, members, account });
        let whole = std::mem::replace(&mut self.pool, part);
        let result = act(self);
        (self.pool, self.search) = (whole, Search::default());
        result
    }
}
