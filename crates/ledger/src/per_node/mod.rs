//! Reconciliation for system and sysbatch jobs, whose groups have one slot on each node that they allow.
//!
//! It looks only at the nodes that changed since the job's last plan and at the slots that wait, unless a new version
//! is being brought in. So a fleet that grows node by node costs each such job time in proportion to the growth.

mod index;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::job::Group;
use drover_model::{
    AllocId, Allocation, Index, Name, Node, NodeId, Slot, SlotKey, SlotState, Tenancy, Timestamp, missing_driver,
    missing_volume,
};

pub(crate) use index::PerNodeIndex;

use crate::lookup::{UNRELEASED, places};
use crate::reconcile::Seat;
use crate::renewal::Renewal;
use crate::{Cohort, GroupWork, Ledger, Opening, RetireCause, Subject};

/// Why a node that is due an allocation can't have it yet, whatever room it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holdup {
    /// The group's last allocation there is stopping. Its end has the job planned again.
    PredecessorStopping,
    /// The group's last allocation there was given up for lost, and the node has not said that it is gone.
    PredecessorLost,
    /// Batch work was interrupted there, and the node takes no work.
    OutOfService,
}

/// The part of the fleet, and of a job's slots, in which there may be something to do.
struct Focus<'a> {
    nodes: Vec<&'a Node>,
    seats: Vec<Seat<'a>>,
}

impl Ledger {
    pub fn node_of_slot(&self, index: u32) -> Option<&Arc<Node>> {
        self.node(*self.indexes.per_node.nodes_by_slot_index.get(&index)?)
    }

    pub(crate) fn reconcile_per_node(
        &self,
        subject: Subject<'_>,
        now: Timestamp,
        allows: &dyn Fn(&str, NodeId) -> bool,
    ) -> BTreeMap<Cohort, GroupWork> {
        let focus = self.focus(subject);
        let mut groups: BTreeMap<&Name, Vec<Seat>> =
            subject.spec.groups.iter().map(|g| (&g.name, Vec::new())).collect();
        focus.seats.iter().for_each(|seat| groups.entry(&seat.slot.key.group).or_default().push(*seat));

        let is_on = |alloc: &&Allocation| subject.spec.group(&alloc.slot.group).is_some_and(|group| group.count > 0);
        let misfits = self.misfits(subject, focus.seats.iter().filter_map(|seat| seat.wanted).filter(is_on), allows);

        let mut cohorts = BTreeMap::new();
        for (name, seats) in groups {
            let (mut work, group) = (GroupWork::default(), subject.spec.group(name));
            if let Some(group) = group.filter(|group| group.count > 0) {
                self.review_seats(subject, group, &seats, &|node| allows(name, node), &misfits, &mut work);
                let seated: BTreeSet<_> = seats.iter().map(|seat| seat.slot.key.index).collect();
                let unseated = focus.nodes.iter().filter(|node| !seated.contains(&node.slot_index()));
                for node in unseated.filter(|node| can_host(node, group) && allows(name, node.id())) {
                    self.open_on(subject, group, node, Opening::default(), &mut work);
                }
            } else {
                let cause = if group.is_some() { RetireCause::CountIsZero } else { RetireCause::GroupRemoved };
                work.retire.extend(seats.iter().map(|seat| (seat.slot.key.index, cause)));
            }
            if let Some(group) = group {
                self.pace(subject, group, &seats, now, &mut work);
            }
            cohorts.insert(Cohort::members(name), work);
        }
        if self.is_homeless(subject, &cohorts) {
            for (cohort, work) in &mut cohorts {
                work.is_homeless = subject.spec.group(&cohort.group).is_some_and(|group| group.count > 0);
            }
        }
        cohorts
    }

    /// The nodes that reconciliation may ask about.
    pub(crate) fn nodes_in_question(&self, subject: Subject) -> BTreeSet<NodeId> {
        let Focus { nodes, seats } = self.focus(subject);
        let unsettled = seats.iter().filter(|seat| seat.wanted.is_none_or(|alloc| is_outdated(subject, alloc)));
        let theirs = unsettled.filter_map(|seat| self.node_of_slot(seat.slot.key.index)).map(|node| node.id());
        nodes.iter().filter(|node| node.takes_work()).map(|node| node.id()).chain(theirs).collect()
    }

    fn focus(&self, subject: Subject) -> Focus<'_> {
        let survey = subject.job.and_then(|job| self.job(job)?.survey.as_deref());
        let survey = survey.filter(|survey| Some(survey.version) == subject.version);
        let (index, since) = (&self.indexes.per_node, survey.map_or(Index(0), |survey| survey.through.next()));
        let changed = index.nodes_by_change.range((since, NodeId::MIN)..);
        let nodes: Vec<_> = changed.filter_map(|&(_, id)| self.node(id)).map(|node| &**node).collect();
        let Some(job) = subject.job else { return Focus { nodes, seats: Vec::new() } };

        if survey.is_some_and(|survey| !survey.has_outdated) {
            let groups = subject.spec.groups.iter();
            let near =
                groups.flat_map(|it| nodes.iter().flat_map(move |node| places(job, &it.name, node.slot_index())));
            let first = SlotKey::first_of(job);
            let open = index.open_slots.range(first..).take_while(|key| key.job == job).cloned();
            let keys: BTreeSet<_> = near.chain(open).collect();
            let seats = self.members(keys.iter().filter_map(|key| self.slot(key)));
            // An old allocation on a node that is back in service waits its turn, which depends on all the others.
            if !seats.iter().filter_map(|seat| seat.wanted).any(|alloc| is_outdated(subject, alloc)) {
                return Focus { nodes, seats };
            }
        }
        Focus { nodes, seats: self.members(self.slots(job)) }
    }

    fn members<'a>(&'a self, slots: impl Iterator<Item = &'a Arc<Slot>>) -> Vec<Seat<'a>> {
        slots.filter(|slot| slot.is_member()).map(|slot| self.seat_of(slot)).collect()
    }

    fn review_seats(
        &self,
        subject: Subject,
        group: &Group,
        seats: &[Seat],
        allows: &dyn Fn(NodeId) -> bool,
        misfits: &BTreeSet<AllocId>,
        work: &mut GroupWork,
    ) {
        // A version that is only previewed has not had its effect on the slots yet.
        let stored = subject.job.filter(|_| subject.version.is_none()).and_then(|job| self.current_spec(job));
        let renewal = stored.map(|stored| Renewal::of(stored, subject.spec, group));
        for &Seat { slot, wanted } in seats {
            let outdated = wanted.filter(|alloc| is_outdated(subject, alloc));
            let renewed = renewal.and_then(|renewal| renewal.state(slot));
            if outdated.is_none() && renewed.unwrap_or(slot.state).opens_at().is_none() {
                continue;
            }
            let index = slot.key.index;
            let is_owed = subject.spec.kind.runs_to_completion() && slot.latest().is_some() && renewed.is_none();
            match (self.node_of_slot(index).filter(|node| allows(node.id())), outdated) {
                // It has nowhere to move to. Its node waits for a place under the limit, as it would for a new job.
                (Some(node), Some(alloc)) if misfits.contains(&alloc.id) => {
                    work.retire.insert(index, RetireCause::NodeNotAllowed);
                    work.held_up.extend(can_host(node, group).then_some((index, Holdup::PredecessorStopping)));
                }
                (Some(node), Some(alloc)) if !self.is_left_unequipped(node, alloc, group) => {}
                (Some(node), None) if can_host(node, group) => {
                    self.open_on(subject, group, node, self.opening(slot), work)
                }
                (Some(_), None) if is_owed => work.held_up.extend([(index, Holdup::OutOfService)]),
                _ => work.retire.extend([(index, RetireCause::NodeNotAllowed)]),
            }
        }
        self.find_outdated(subject, seats, &BTreeSet::new(), work);
        // Where no successor can start, the old version runs on until the node changes.
        work.replace.retain(|&index, _| self.node_of_slot(index).is_some_and(|node| can_host(node, group)));
    }

    /// Whether it is the new version, and not a fault of the node, that asks for a driver or a volume that is missing.
    fn is_left_unequipped(&self, node: &Node, alloc: &Allocation, new: &Group) -> bool {
        let old = self.spec(alloc.spec).and_then(|spec| spec.group(&new.name));
        !is_equipped(node, new) && old.is_some_and(|old| is_equipped(node, old))
    }

    /// A node never runs two allocations of one such group.
    fn open_on(&self, subject: Subject, group: &Group, node: &Node, opening: Opening, work: &mut GroupWork) {
        let is_own = |it: &&Arc<Allocation>| Some(it.slot.job) == subject.job && it.slot.group == group.name;
        let mut own = self.node_allocs(node.id(), UNRELEASED).filter(is_own);
        let index = node.slot_index();
        match own.find(|alloc| alloc.tenancy == Tenancy::Holding).map(|alloc| alloc.is_live()) {
            Some(false) => work.held_up.extend([(index, Holdup::PredecessorLost)]),
            // A preview does not wait.
            Some(true) if subject.version.is_some() => work.held_up.extend([(index, Holdup::PredecessorStopping)]),
            _ => work.open.extend([(index, Opening { node: Some(node.id()), ..opening })]),
        }
    }

    /// Whether no group will have a slot on any node.
    fn is_homeless(&self, subject: Subject, cohorts: &BTreeMap<Cohort, GroupWork>) -> bool {
        let stays = |slot: &Arc<Slot>| {
            let work = cohorts.get(&Cohort::members(&slot.key.group));
            slot.state != SlotState::Retiring && work.is_some_and(|work| !work.retire.contains_key(&slot.key.index))
        };
        cohorts.values().all(|work| work.open.is_empty() && work.held_up.is_empty())
            && !subject.job.into_iter().flat_map(|job| self.slots(job)).any(stays)
    }
}

fn is_outdated(subject: Subject, alloc: &Allocation) -> bool {
    Some(alloc.version) != subject.version
}

/// Whether the group could start there now, constraints and room aside.
pub(crate) fn can_host(node: &Node, group: &Group) -> bool {
    node.takes_work() && is_equipped(node, group)
}

fn is_equipped(node: &Node, group: &Group) -> bool {
    missing_driver(group, &node.info).is_none() && missing_volume(group, &node.info).is_none()
}
