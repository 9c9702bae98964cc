//! What a job's slots need in order to match its specification: everything but where new allocations go.
//!
//! The planner calls this to learn what to do, and the ledger calls it again to see that a plan does nothing else.
//! That is how "a change disturbs only the allocations that it must" holds against any scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::job::{Group, replacement_cause};
use drover_model::{
    AllocId, Allocation, Incarnation, Job, JobRecord, JobStatus, Name, NodeId, Release, Scope, Slot, SlotKey,
    SlotState, Tenancy, Timestamp,
};

use crate::renewal::Renewal;
use crate::{Holdup, Ledger};

/// A job as it should be.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Whose slots these are. `None` for a job that does not exist yet.
    pub job: Option<Incarnation>,
    pub spec: &'a Job,
    /// `None` for a version that is only being previewed.
    pub version: Option<u64>,
}

/// A group's members, or its canaries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cohort {
    pub group: Name,
    pub canaries: bool,
}

impl Cohort {
    pub fn members(group: &Name) -> Self {
        Self { group: group.clone(), canaries: false }
    }

    pub fn canaries(group: &Name) -> Self {
        Self { group: group.clone(), canaries: true }
    }
}

#[derive(Debug, Default)]
pub struct GroupWork {
    pub retire: BTreeMap<u32, RetireCause>,
    pub update: BTreeSet<u32>,
    pub replace: BTreeMap<u32, ReplaceCause>,
    /// To be replaced when the deployment gets that far.
    pub deferred: BTreeMap<u32, ReplaceCause>,
    pub open: BTreeMap<u32, Opening>,
    /// What the openings are filled with, if not the subject.
    pub fallback: Option<Release>,
    /// What the deployment has to do in this group, if it did not know yet.
    pub scope: Option<Scope>,
    /// When the next reschedule delay or stagger runs out.
    pub next_due: Option<Timestamp>,
    /// The slots of nodes that need an allocation, and are not open.
    pub held_up: BTreeMap<u32, Holdup>,
    /// Its job is to run on each node, and none will do.
    pub is_homeless: bool,
}

impl GroupWork {
    /// How many allocations are unplaced, if this is what a plan leaves.
    pub fn waiting(&self) -> u32 {
        let held_up = self.held_up.values().filter(|&&holdup| holdup != Holdup::PredecessorStopping);
        (self.open.len() + self.replace.len() + held_up.count()) as u32 + u32::from(self.is_homeless)
    }
}

/// In the order in which a scale-down takes slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetireCause {
    GroupRemoved,
    CountIsZero,
    BeyondDenseIndexes,
    NodeNotAllowed,
    NodeDraining,
    NoAllocation,
    NotRunning,
    HighestIndex,
    CanaryWithdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplaceCause {
    NodeNotAllowed,
    /// The part of the job file that changed.
    Changed(&'static str),
}

/// A slot that needs an allocation now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening {
    /// Where its last allocation failed.
    pub avoid: Option<NodeId>,
    /// Its last allocation, if that one's room is kept for it.
    pub reserved: Option<AllocId>,
    /// The only node that will do, if the slot is a node's.
    pub node: Option<NodeId>,
}

/// A slot, and its allocation if that runs and is meant to.
#[derive(Clone, Copy)]
pub(crate) struct Seat<'a> {
    pub slot: &'a Slot,
    pub wanted: Option<&'a Allocation>,
}

impl Ledger {
    /// `None` if the job is to have no allocations of its own at present.
    pub fn subject<'a>(&'a self, job: &JobRecord) -> Option<Subject<'a>> {
        let spec = self.spec(job.version.spec)?;
        let runs = !job.is_stopped() && !job.is_parent(spec) && job.status != JobStatus::Held;
        runs.then_some(Subject { job: Some(job.incarnation), spec, version: Some(job.version.number) })
    }

    /// `allows` says whether a group's rules allow a node. It is asked only about allocations of older versions: a
    /// change on a node never displaces the work that is there.
    pub fn reconcile(
        &self,
        subject: Subject<'_>,
        now: Timestamp,
        allows: &dyn Fn(&str, NodeId) -> bool,
    ) -> BTreeMap<Cohort, GroupWork> {
        if subject.spec.kind.is_per_node() {
            return self.reconcile_per_node(subject, now, allows);
        }
        let mut seats: BTreeMap<&Name, Vec<Seat>> = subject.spec.groups.iter().map(|g| (&g.name, Vec::new())).collect();
        let mut canaries: BTreeMap<&Name, Vec<Seat>> = BTreeMap::new();
        for slot in subject.job.into_iter().flat_map(|job| self.slots(job)) {
            let members = seats.entry(&slot.key.group).or_default();
            let is_canary = slot.canary && slot.state != SlotState::Retiring;
            if is_canary { canaries.entry(&slot.key.group).or_default() } else { members }.push(self.seat_of(slot));
        }
        let wanted = || seats.values().flatten().filter_map(|seat| seat.wanted);

        let unwelcome = self.misfits(subject, wanted(), allows);
        let mut work: BTreeMap<Name, GroupWork> = BTreeMap::new();
        for (&name, seats) in &seats {
            let retire = self.surplus(subject.spec.group(name), seats, &unwelcome);
            work.insert(name.clone(), GroupWork { retire, ..GroupWork::default() });
        }

        // Retiring one of two allocations that share a node may leave the other welcome there after all.
        let stays = |key: &SlotKey| work.get(&key.group).is_some_and(|work| !work.retire.contains_key(&key.index));
        let staying: Vec<_> = wanted().filter(|alloc| stays(&alloc.slot)).collect();
        let wanted_canaries = canaries.values().flatten().filter_map(|seat| seat.wanted);
        let mut unwelcome = self.misfits(subject, staying.iter().copied(), allows);
        if !canaries.is_empty() {
            let all = self.misfits(subject, staying.into_iter().chain(wanted_canaries.clone()), allows);
            unwelcome.extend(wanted_canaries.map(|alloc| alloc.id).filter(|id| all.contains(id)));
        }
        let mut cohorts = BTreeMap::new();
        for ((name, mut work), seats) in work.into_iter().zip(seats.values()) {
            let mut wanted_canaries = 0;
            if let Some(group) = subject.spec.group(&name) {
                self.find_outdated(subject, seats, &unwelcome, &mut work);
                self.find_openings(subject, group, seats, now, &mut work);
                wanted_canaries = self.pace(subject, group, seats, now, &mut work);
            }
            let present = canaries.get(&name).map_or(&[][..], Vec::as_slice);
            if wanted_canaries > 0 || !present.is_empty() {
                let mut own = GroupWork::default();
                self.find_outdated(subject, present, &unwelcome, &mut own);
                let members =
                    seats.iter().filter(|it| it.slot.is_member() && !work.retire.contains_key(&it.slot.key.index));
                self.staff_canaries(subject, wanted_canaries, members, present, now, &mut own);
                cohorts.insert(Cohort::canaries(&name), own);
            }
            cohorts.insert(Cohort::members(&name), work);
        }
        cohorts
    }

    pub(crate) fn seat_of<'a>(&'a self, slot: &'a Slot) -> Seat<'a> {
        let current = self.alloc(slot.current).filter(|_| slot.state == SlotState::Filled);
        Seat { slot, wanted: current.map(|alloc| &**alloc).filter(|alloc| alloc.is_wanted()) }
    }

    fn surplus(
        &self,
        group: Option<&Group>,
        seats: &[Seat],
        unwelcome: &BTreeSet<AllocId>,
    ) -> BTreeMap<u32, RetireCause> {
        let active = seats.iter().filter(|seat| seat.slot.state != SlotState::Retiring);
        let indexes = active.clone().map(|seat| seat.slot.key.index);
        let Some(group) = group else { return indexes.map(|index| (index, RetireCause::GroupRemoved)).collect() };
        if group.dense_indexes {
            return indexes.filter(|&i| i >= group.count).map(|i| (i, RetireCause::BeyondDenseIndexes)).collect();
        }
        let surplus = indexes.count().saturating_sub(group.count as usize);
        if surplus == 0 {
            return BTreeMap::new();
        }
        let mut order: Vec<_> = active.map(|seat| (self.rank(seat, unwelcome), Reverse(seat.slot.key.index))).collect();
        order.sort_unstable();
        order.into_iter().take(surplus).map(|(cause, Reverse(index))| (index, cause)).collect()
    }

    fn rank(&self, seat: &Seat, unwelcome: &BTreeSet<AllocId>) -> RetireCause {
        match seat.wanted {
            Some(alloc) if unwelcome.contains(&alloc.id) => RetireCause::NodeNotAllowed,
            Some(alloc) if self.is_draining(alloc.node) => RetireCause::NodeDraining,
            Some(alloc) if alloc.running_since.is_none() || alloc.cut_off.is_some() => RetireCause::NotRunning,
            Some(_) => RetireCause::HighestIndex,
            None if seat.slot.state == SlotState::Done => RetireCause::HighestIndex,
            None => RetireCause::NoAllocation,
        }
    }

    pub(crate) fn find_outdated(
        &self,
        subject: Subject,
        seats: &[Seat],
        unwelcome: &BTreeSet<AllocId>,
        work: &mut GroupWork,
    ) {
        let mut causes = BTreeMap::new();
        for alloc in seats.iter().filter_map(|seat| seat.wanted) {
            let SlotKey { group, index, .. } = &alloc.slot;
            if Some(alloc.version) == subject.version || work.retire.contains_key(index) {
                continue;
            }
            let changed = *causes
                .entry(alloc.spec)
                .or_insert_with(|| self.spec(alloc.spec).and_then(|old| replacement_cause(old, subject.spec, group)));
            let misfit = unwelcome.contains(&alloc.id).then_some(ReplaceCause::NodeNotAllowed);
            if let Some(cause) = changed.map(ReplaceCause::Changed).or(misfit) {
                work.replace.insert(*index, cause);
            } else {
                work.update.insert(*index);
            }
        }
    }

    fn find_openings(&self, subject: Subject, group: &Group, seats: &[Seat], now: Timestamp, work: &mut GroupWork) {
        // A version that is only previewed has not had its effect on the slots yet.
        let stored = subject.job.filter(|_| subject.version.is_none()).and_then(|job| self.current_spec(job));
        let renewal = stored.map(|stored| Renewal::of(stored, subject.spec, group));
        let (mut kept, mut leaving) = (BTreeSet::new(), BTreeSet::new());
        for &Seat { slot, .. } in seats {
            let index = slot.key.index;
            if slot.state == SlotState::Retiring || work.retire.contains_key(&index) {
                leaving.insert(index);
                continue;
            }
            kept.insert(index);
            self.note_opening(slot, renewal.and_then(|renewal| renewal.state(slot)).unwrap_or(slot.state), now, work);
        }
        // Growth takes the lowest free indexes. One whose last holder is still stopping is waited for, not skipped.
        let growth =
            (0..=u32::MAX).filter(|i| !kept.contains(i)).take((group.count as usize).saturating_sub(kept.len()));
        work.open.extend(growth.filter(|i| !leaving.contains(i)).map(|index| (index, Opening::default())));
    }

    pub(crate) fn note_opening(&self, slot: &Slot, state: SlotState, now: Timestamp, work: &mut GroupWork) {
        match state.opens_at() {
            Some(due) if due > now => work.next_due = Some(work.next_due.map_or(due, |next| next.min(due))),
            Some(_) => work.open.extend([(slot.key.index, self.opening(slot))]),
            None => {}
        }
    }

    pub(crate) fn opening(&self, slot: &Slot) -> Opening {
        Opening {
            avoid: if let SlotState::Retrying { node, .. } = slot.state { Some(node) } else { None },
            reserved: self.alloc(slot.current).filter(|last| last.tenancy == Tenancy::Reserved).map(|last| last.id),
            node: None,
        }
    }
}
