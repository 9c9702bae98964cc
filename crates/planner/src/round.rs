//! A batch of plans against one view.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use drover_ledger::{GroupWork, Ledger, Subject};
use drover_model::job::Group;
use drover_model::{
    Allocation, Exclusion, GroupPlan, Incarnation, Name, NodeId, Plan, Resources, Rules, SlotKey, SlotState,
    StopReason, Timestamp,
};
use fastrand::Rng;

use crate::fleet::Fleet;
use crate::placer::{Placer, Residents};
use crate::site::{Ask, Site};

pub struct Round<'a> {
    view: &'a Ledger,
    fleet: &'a mut Fleet,
    /// One for each node of the fleet.
    sites: Vec<Site<'a>>,
    now: Timestamp,
    rng: Rng,
}

/// One job's plan in the making.
struct Draft<'s> {
    subject: Subject<'s>,
    residents: Residents,
    steps_left: usize,
}

impl<'a> Round<'a> {
    pub(crate) fn new(view: &'a Ledger, fleet: &'a mut Fleet, now: Timestamp, seed: u64) -> Self {
        let sites = fleet.nodes.iter().map(|node| Site::new(node, view.usage(node.id))).collect();
        Self { view, fleet, sites, now, rng: Rng::with_seed(seed) }
    }

    /// `None` if the job has no open evaluation: another scheduler got there first, or the job was stopped.
    pub fn plan(&mut self, job: Incarnation) -> Option<Plan> {
        let record = self.view.job(job)?;
        let (eval, subject) = (record.evals.iter().next()?, self.view.subject(record)?);
        // What the ledger has called due is due, even if this clock is behind the leader's.
        self.now = self.now.max(record.stamp.modified_at);
        let residents = Residents::of(self.view, self.fleet, subject.job);
        let groups = self.draft(Draft { subject, residents, steps_left: Plan::MAX_STEPS }, &self.reconcile(subject));
        Some(Plan { eval, job, revision: record.revision, seen: self.view.index(), groups })
    }

    pub(crate) fn reconcile(&self, subject: Subject) -> BTreeMap<Name, GroupWork> {
        // Most plans have no allocation of an older version to ask about, and so compile no rules.
        let rules: Vec<_> = subject.spec.groups.iter().map(|group| (group, OnceCell::new())).collect();
        let allows = |name: &str, node: NodeId| {
            let found = rules.iter().find(|(group, _)| group.name == name);
            found.is_none_or(|(group, rules)| {
                let rules = rules.get_or_init(|| Rules::new(subject.spec, group));
                self.view.node(node).is_some_and(|node| rules.allow(&node.info))
            })
        };
        self.view.reconcile(subject, self.now, &allows)
    }

    /// One plan for all of the work, as if the allocations that are leaving had exited, as they soon would.
    pub(crate) fn foresee(&mut self, subject: Subject, work: &BTreeMap<Name, GroupWork>) -> Vec<GroupPlan> {
        let mut residents = Residents::of(self.view, self.fleet, subject.job);
        let is_retired = |key: &SlotKey| {
            work.get(&key.group).is_some_and(|work| work.retire.contains_key(&key.index))
                || self.view.slot(key).is_some_and(|slot| slot.state == SlotState::Retiring)
        };
        let allocs = subject.job.into_iter().flat_map(|job| self.view.unreleased(job));
        for alloc in allocs.filter(|alloc| alloc.is_live() && is_retired(&alloc.slot)) {
            if let Some(at) = self.fleet.position(alloc.node) {
                self.sites[at].release(alloc);
                *residents.count(at, &alloc.slot.group) -= 1;
            }
        }
        self.draft(Draft { subject, residents, steps_left: usize::MAX }, work)
    }

    fn draft(&mut self, mut draft: Draft, work: &BTreeMap<Name, GroupWork>) -> Vec<GroupPlan> {
        let subject = draft.subject;
        let mut plans = Vec::new();
        for (name, work) in work {
            let (retire, update) = (draft.afford(work.retire.keys()), draft.afford(work.update.iter()));
            let mut plan = GroupPlan { group: name.clone(), retire, update, ..GroupPlan::default() };
            if let Some(group) = subject.spec.group(name).filter(|_| !work.open.is_empty()) {
                self.fill_openings(&mut draft, group, work, &mut plan);
            }
            plans.push(plan);
        }
        if work.values().any(|work| !work.replace.is_empty()) {
            // Successors are placed by later plans, so the room that they are shown to have is not taken yet.
            let sites = self.sites.clone();
            for (plan, work) in plans.iter_mut().zip(work.values()) {
                subject.spec.group(&plan.group).into_iter().for_each(|g| self.replace(&mut draft, g, work, plan));
            }
            self.sites = sites;
        }
        plans
    }

    fn fill_openings(&mut self, draft: &mut Draft, group: &Group, work: &GroupWork, plan: &mut GroupPlan) {
        let (view, job, mut steps_left) = (self.view, draft.subject.job, draft.steps_left);
        let mut placer = self.placer(draft, group);
        let mut is_full = false;
        for (&index, opening) in &work.open {
            if steps_left == 0 {
                break;
            }
            let placement = match opening.reserved.and_then(|id| view.alloc(id)) {
                Some(predecessor) => placer.succeed(index, predecessor),
                None if is_full => continue,
                None => match job.and_then(|job| node_of_disk(view, job, group, index)) {
                    Some(home) => placer.return_to(index, home),
                    None => placer.place(index, opening.avoid),
                },
            };
            is_full |= placement.is_none();
            steps_left -= usize::from(placement.is_some());
            plan.place.extend(placement);
        }
        // Out of steps, it gives no account of the rest, so that the evaluation stays pending and another plan follows.
        let missed = (work.open.len() - plan.place.len()) as u32;
        plan.unplaced = (is_full && steps_left > 0).then(|| placer.explain(job, missed, None));
        draft.steps_left = steps_left;
    }

    /// Stops an outdated allocation only if its successor would have a place. Otherwise the old version runs on.
    fn replace(&mut self, draft: &mut Draft, group: &Group, work: &GroupWork, plan: &mut GroupPlan) {
        let (view, mut steps_left) = (self.view, draft.steps_left);
        let Some(job) = draft.subject.job else { return };
        let mut placer = self.placer(draft, group);
        let is_on_its_way = |alloc: &&Allocation| alloc.is_live() && alloc.stop == Some(StopReason::Updated);
        for stopping in view.unreleased(job).map(|alloc| &**alloc).filter(is_on_its_way) {
            if stopping.slot.group == group.name {
                placer.succeed(stopping.slot.index, stopping);
            }
        }
        let (mut missed, mut reuses) = (0, Resources::default());
        for &index in work.replace.keys() {
            let slot = view.slot(&SlotKey { job, group: group.name.clone(), index });
            let Some(outdated) = slot.and_then(|slot| view.alloc(slot.current)) else { continue };
            if steps_left == 0 {
                (missed, plan.unplaced) = (0, None);
                break;
            } else if placer.succeed(index, outdated).is_some() {
                plan.replace.push(index);
                steps_left -= 1;
            } else {
                (missed, reuses) = (missed + 1, reuses.most(outdated.resources));
            }
        }
        if missed > 0 {
            let unopened = plan.unplaced.as_ref().map_or(0, |unplaced| unplaced.count);
            plan.unplaced = Some(placer.explain(Some(job), missed + unopened, Some(reuses)));
        }
        draft.steps_left = steps_left;
    }

    fn placer<'p>(&'p mut self, draft: &'p mut Draft, group: &'p Group) -> Placer<'p, 'a> {
        Placer {
            pool: self.fleet.pool(draft.subject.spec, group),
            fleet: self.fleet,
            sites: &mut self.sites,
            residents: &mut draft.residents,
            rng: &mut self.rng,
            group,
            ask: Ask::of(group),
            exclusion: Exclusion::of(draft.subject.spec, group),
            ranking: None,
        }
    }
}

/// Where a slot's sticky disk is. It counts for more than that the last allocation failed there.
fn node_of_disk(view: &Ledger, job: Incarnation, group: &Group, index: u32) -> Option<NodeId> {
    let key = group.ephemeral_disk.is_handed_on().then(|| SlotKey { job, group: group.name.clone(), index })?;
    Some(view.alloc(view.slot(&key)?.current)?.node)
}

impl Draft<'_> {
    /// As many of `indexes` as the plan still has steps for.
    fn afford<'i>(&mut self, indexes: impl Iterator<Item = &'i u32>) -> Vec<u32> {
        let taken: Vec<_> = indexes.take(self.steps_left).copied().collect();
        self.steps_left -= taken.len();
        taken
    }
}
