//! A batch of plans against one view.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use drover_ledger::{Cohort, GroupWork, Ledger, Subject};
use drover_model::job::Group;
use drover_model::{
    Allocation, Exclusion, GroupPlan, Incarnation, Job, Name, NodeId, Plan, Resources, Rules, SlotKey, SlotState,
    StopReason, Timestamp,
};
use fastrand::Rng;

use crate::balance::Balance;
use crate::claims;
use crate::evictions::Evictions;
use crate::fleet::Fleet;
use crate::placer::{Placer, Search};
use crate::residents::Residents;
use crate::site::{Ask, Site};
use crate::turf::Turf;

pub struct Round<'a> {
    view: &'a Ledger,
    fleet: &'a mut Fleet,
    turf: &'a mut Turf,
    /// One for each node of the fleet.
    sites: Vec<Site<'a>>,
    pub(crate) evictions: Evictions<'a>,
    /// The last placer's, with its likeness. A stream of small jobs ranks the fleet once a round, and not once a job.
    last_search: Option<(u64, Search)>,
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
    pub(crate) fn new(view: &'a Ledger, fleet: &'a mut Fleet, turf: &'a mut Turf, now: Timestamp, seed: u64) -> Self {
        let hold = turf.survey(view, now);
        let sites = fleet.nodes.iter().map(move |node| Site::new(node, view.usage(node.id), hold(node.id))).collect();
        Self {
            view,
            fleet,
            turf,
            sites,
            evictions: Evictions::default(),
            last_search: None,
            now,
            rng: Rng::with_seed(seed),
        }
    }

    /// `None` if the job has no open evaluation: another scheduler got there first, or the job was stopped.
    pub fn plan(&mut self, job: Incarnation) -> Option<Plan> {
        let record = self.view.job(job)?;
        let (eval, subject) = (record.evals.iter().next()?, self.view.subject(record)?);
        // What the ledger has called due is due, even if this clock is behind the leader's.
        self.now = self.now.max(record.stamp.modified_at);
        let residents = Residents::for_plan(self.view, self.fleet, subject);
        let groups = self.draft(Draft { subject, residents, steps_left: Plan::MAX_STEPS }, &self.reconcile(subject));
        self.turf.note_use(groups.iter().flat_map(|group| &group.place).map(|placement| placement.node));
        Some(Plan { eval, job, revision: record.revision, seen: self.view.index(), groups })
    }

    pub(crate) fn reconcile(&self, subject: Subject) -> BTreeMap<Cohort, GroupWork> {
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
    pub(crate) fn foresee(&mut self, subject: Subject, work: &BTreeMap<Cohort, GroupWork>) -> Vec<GroupPlan> {
        let mut residents = Residents::of(self.view, self.fleet, subject.job);
        let is_retired = |key: &SlotKey| {
            self.view.slot(key).is_some_and(|slot| {
                let own = work.get(&Cohort { group: key.group.clone(), canaries: slot.canary });
                slot.state == SlotState::Retiring || own.is_some_and(|work| work.retire.contains_key(&key.index))
            })
        };
        let allocs = subject.job.into_iter().flat_map(|job| self.view.unreleased(job));
        for alloc in allocs.filter(|alloc| alloc.is_live() && is_retired(&alloc.slot)) {
            self.fleet.position(alloc.node).into_iter().for_each(|at| self.sites[at].release(alloc));
            residents.depart(self.fleet, alloc);
        }
        self.draft(Draft { subject, residents, steps_left: usize::MAX }, work)
    }

    fn draft(&mut self, mut draft: Draft, work: &BTreeMap<Cohort, GroupWork>) -> Vec<GroupPlan> {
        let subject = draft.subject;
        let mut plans = Vec::new();
        for (Cohort { group: name, canaries }, work) in work {
            let (retire, update) = (draft.afford(work.retire.keys()), draft.afford(work.update.iter()));
            let mut plan =
                GroupPlan { group: name.clone(), canaries: *canaries, retire, update, ..GroupPlan::default() };
            let spec = work.fallback.and_then(|it| self.view.spec(it.spec)).map_or(subject.spec, |spec| &**spec);
            if let Some(group) = spec.group(name).filter(|_| !work.open.is_empty()) {
                self.fill_openings(&mut draft, spec, group, work, &mut plan);
            }
            plans.push(plan);
        }
        if work.values().any(|work| !work.replace.is_empty()) {
            // Successors are placed by later plans, so the room that they are shown to have is not taken yet.
            let before = (self.sites.clone(), self.evictions.toll.clone());
            let mut stopping = on_their_way(self.view, subject.job);
            for (plan, work) in plans.iter_mut().zip(work.values()).filter(|(plan, _)| !plan.canaries) {
                let Some(group) = subject.spec.group(&plan.group) else { continue };
                self.replace(&mut draft, group, work, &stopping.remove(&group.name).unwrap_or_default(), plan);
            }
            (self.sites, self.evictions.toll) = before;
        }
        if subject.spec.kind.is_per_node() && draft.steps_left > 0 {
            for (plan, work) in plans.iter_mut().zip(work.values()).filter(|(_, work)| work.waiting() > 0) {
                let (view, Some(group)) = (self.view, subject.spec.group(&plan.group)) else { continue };
                plan.unplaced =
                    self.placer(&mut draft, subject.spec, group, false).explain_nodes(view, subject.job, work, plan);
            }
        }
        plans
    }

    fn fill_openings(&mut self, draft: &mut Draft, spec: &Job, group: &Group, work: &GroupWork, plan: &mut GroupPlan) {
        let (view, job, mut steps_left) = (self.view, draft.subject.job, draft.steps_left);
        let (subject, last_search) = (draft.subject, self.last_search.take());
        let mut placer = self.placer(draft, spec, group, plan.canaries);
        // After one placement the chosen node is still on top, and is judged again. A second would leave a peer's penalty.
        let is_single = work.open.len() == 1 && work.open.values().all(|it| it.node.is_none() && it.reserved.is_none());
        let likeness = placer.likeness().filter(|_| is_single && !group.ephemeral_disk.is_handed_on());
        placer.search = last_search.filter(|(of, _)| Some(*of) == likeness).map(|(_, it)| it).unwrap_or_default();
        let mut is_full = false;
        for (&index, opening) in &work.open {
            if steps_left == 0 {
                break;
            }
            let placement = match opening.reserved.and_then(|id| view.alloc(id)) {
                last if let Some(node) = opening.node => placer.place_on(index, node, last.map(|last| &**last)),
                Some(predecessor) => placer.succeed(index, predecessor),
                None if is_full => continue,
                None => match job.and_then(|job| node_of_disk(view, job, group, index)) {
                    Some(home) => placer.return_to(index, home),
                    None => placer.place(index, opening.avoid),
                },
            };
            is_full |= placement.is_none();
            steps_left = steps_left.saturating_sub(placement.as_ref().map_or(0, |it| 1 + it.displaces.len()));
            plan.place.extend(placement);
        }
        // Out of steps, it gives no account of the rest, so that the evaluation stays pending and another plan follows.
        let missed = (work.open.len() - plan.place.len()) as u32;
        plan.unplaced =
            (is_full && steps_left > 0 && !spec.kind.is_per_node()).then(|| placer.explain(job, missed, None));
        if let Some(unplaced) = plan.unplaced.as_mut().filter(|_| plan.place.is_empty()) {
            unplaced.claim = placer.stake(subject);
        }
        // Whatever was displaced may have left room on a node that the ranking had dropped.
        let has_displaced = plan.place.iter().any(|placement| !placement.displaces.is_empty());
        self.last_search = likeness.filter(|_| !has_displaced).map(|likeness| (likeness, placer.search));
        draft.steps_left = steps_left;
    }

    /// Stops an outdated allocation only if its successor would have a place. Otherwise the old version runs on.
    fn replace(
        &mut self,
        draft: &mut Draft,
        group: &Group,
        work: &GroupWork,
        stopping: &[&Allocation],
        plan: &mut GroupPlan,
    ) {
        let (view, mut steps_left) = (self.view, draft.steps_left);
        let Some(job) = draft.subject.job else { return };
        let spec = draft.subject.spec;
        let mut placer = self.placer(draft, spec, group, false);
        for predecessor in stopping {
            placer.take_over(predecessor.slot.index, predecessor);
        }
        let (mut missed, mut reuses) = (0, Resources::default());
        for &index in work.replace.keys() {
            let slot = view.seat(job, &Cohort::members(&group.name), index);
            let Some(outdated) = slot.and_then(|slot| view.alloc(slot.current)) else { continue };
            if steps_left == 0 {
                (missed, plan.unplaced) = (0, None);
                break;
            } else if placer.take_over(index, outdated).is_some() {
                plan.replace.push(index);
                steps_left -= 1;
            } else {
                (missed, reuses) = (missed + 1, reuses.most(outdated.resources));
            }
        }
        if missed > 0 && !spec.kind.is_per_node() {
            let unopened = plan.unplaced.as_ref().map_or(0, |unplaced| unplaced.count);
            plan.unplaced = Some(placer.explain(Some(job), missed + unopened, Some(reuses)));
        }
        draft.steps_left = steps_left;
    }

    fn placer<'p>(
        &'p mut self,
        draft: &'p mut Draft,
        spec: &'p Job,
        group: &'p Group,
        canaries: bool,
    ) -> Placer<'p, 'a> {
        self.last_search = None;
        let pool = self.fleet.pool(spec, group);
        Placer {
            balance: Balance::new(self.fleet, &pool, spec, group, canaries).counting(self.view, &draft.residents),
            liking: self.fleet.likings.of(&self.fleet.nodes, spec, group),
            algorithm: self.view.scheduler_config().algorithm,
            pool,
            view: self.view,
            fleet: self.fleet,
            sites: &mut self.sites,
            residents: &mut draft.residents,
            rng: &mut self.rng,
            group,
            ask: Ask { yields_to: claims::binding(self.view, draft.subject, group), ..Ask::of(group) },
            exclusion: Exclusion::of(spec, group),
            reach: self.view.reach_of(draft.subject.spec),
            evictions: &mut self.evictions,
            search: Search::default(),
        }
    }
}

/// Where a slot's sticky disk is. It counts for more than that the last allocation failed there.
fn node_of_disk(view: &Ledger, job: Incarnation, group: &Group, index: u32) -> Option<NodeId> {
    let slot = group.ephemeral_disk.is_handed_on().then(|| view.seat(job, &Cohort::members(&group.name), index))??;
    Some(view.alloc(slot.current)?.node)
}

impl Draft<'_> {
    /// As many of `indexes` as the plan still has steps for.
    fn afford<'i>(&mut self, indexes: impl Iterator<Item = &'i u32>) -> Vec<u32> {
        let taken: Vec<_> = indexes.take(self.steps_left).copied().collect();
        self.steps_left -= taken.len();
        taken
    }
}

/// By group, the allocations that an update is stopping. One that a canary has succeeded needs no other successor.
fn on_their_way(view: &Ledger, job: Option<Incarnation>) -> BTreeMap<&Name, Vec<&Allocation>> {
    let is_member = |alloc: &Allocation| view.slot(&alloc.slot).is_some_and(|slot| slot.is_member());
    let mut stopping = BTreeMap::<_, Vec<_>>::new();
    for alloc in job.into_iter().flat_map(|job| view.unreleased(job)) {
        if alloc.is_live() && alloc.stop == Some(StopReason::Updated) && is_member(alloc) {
            stopping.entry(&alloc.slot.group).or_default().push(&**alloc);
        }
    }
    stopping
}
