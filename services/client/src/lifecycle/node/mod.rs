//! All the allocations of one node, and what it makes of the cluster's assignments.

mod retention;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use drover_model::{
    AllocId, AllocReport, Assignment, Assignments, Cursor, Epoch, Failure, Progress, Span, Spec, Timestamp,
};
use fastrand::Rng;

use super::allocation::SpecKey;
use super::cause::Cause;
use super::session::Session;
use super::{Allocation, AttemptId, Effect, Entry, Event, Finished, Kill, MessageId, Observation, Ready, View};

/// The most allocations in one report. A registration has them all.
pub(super) const MAX_REPORTS: usize = 256;
/// How long a sticky disk waits to be taken over. The ledger by default remembers its allocation for as long.
const STICKY_DISK_KEPT: Span = Span::hours(1);

/// The circumstances in which a client starts.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub now: Timestamp,
    /// Must differ from start to start.
    pub seed: u64,
    /// The machine has restarted since the entries were stored.
    pub rebooted: bool,
    /// How many finished allocations to remember, and to keep the directories of.
    pub keep_finished: usize,
}

#[derive(Debug)]
pub struct Node {
    live: BTreeMap<AllocId, Live>,
    finished: BTreeMap<AllocId, Finished>,
    /// The specifications that are stored.
    specs: BTreeMap<SpecKey, Arc<Spec>>,
    unsaved: BTreeSet<AllocId>,
    session: Session,
    saved_silence: Option<Timestamp>,
    keep_finished: usize,
    /// Finished allocations that have lost their directories, and are forgotten as soon as that is safe.
    unwanted: BTreeSet<AllocId>,
    rng: Rng,
    ready: Ready,
}

#[derive(Debug)]
struct Live {
    alloc: Allocation,
    spec: Arc<Spec>,
    /// The sequence number that the ledger is known to have.
    committed: u64,
}

impl Node {
    pub fn handle(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Assigned(set) => self.assigned(&set, now),
            Event::Observed(attempt, seen) => self.observed(attempt, seen, now),
            Event::Asked(id, request) => self.alter(id, |alloc, effects| alloc.ask(request, now, effects)),
            Event::Dismantled(id) => self.alter(id, |alloc, _| alloc.dismantled()),
            Event::Redescribed => self.session.register_again(),
            Event::Collect(which) => self.collect(which, now),
            Event::Heartbeat { register, interval } => self.session.heartbeat(register, interval, now),
            Event::Committed(message, cursor) => self.committed(message, cursor, now),
            Event::Refused(message) => self.session.refused(message),
            Event::Overtaken(message, index) => self.session.overtaken(message, index),
        }
    }

    /// What to store and do. Ask after a batch of events, after resuming, and at [`Self::next_wake`].
    pub fn ready(&mut self, now: Timestamp) -> Ready {
        self.settle(now);
        self.forget_oldest(now);
        if self.session.resend_at().is_none_or(|at| now >= at) {
            let reports = self.uncommitted();
            self.ready.effects.extend(self.session.send(reports, now));
        }
        for id in mem::take(&mut self.unsaved) {
            self.ready.entries.push(self.entry(id));
        }
        let silent_from = self.session.silent_from();
        if self.saved_silence != Some(silent_from) && self.live.values().any(|live| live.alloc.minds_silence()) {
            self.saved_silence = Some(silent_from);
            self.ready.entries.push(Entry::SilentFrom(silent_from));
        }
        mem::take(&mut self.ready)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        let silent_from = self.session.silent_from();
        self.live.values().filter_map(|live| live.alloc.next_wake(silent_from)).chain(self.session.resend_at()).min()
    }

    /// Every allocation that the node remembers, finished or not.
    pub fn allocations(&self) -> impl Iterator<Item = AllocId> {
        self.live.keys().chain(self.finished.keys()).copied()
    }

    /// The attempts that may have processes, and how each is stopped.
    pub fn attempts(&self) -> impl Iterator<Item = (AttemptId, &Kill)> {
        self.live.values().flat_map(|live| live.alloc.attempts())
    }

    pub fn view(&self, alloc: AllocId) -> Option<View> {
        self.live.get(&alloc).map(|live| live.alloc.view(&live.spec))
    }

    pub fn live_allocations(&self) -> usize {
        self.live.len()
    }

    fn assigned(&mut self, set: &Assignments, now: Timestamp) {
        if !self.session.admit(set.cursor) {
            return;
        }
        let epoch = set.cursor.epoch;
        for spec in &set.specs {
            self.specs.entry((epoch, spec.id)).or_insert_with(|| {
                self.ready.entries.push(Entry::Spec(epoch, spec.clone()));
                spec.clone()
            });
        }
        for assignment in &set.allocs {
            self.assign(assignment, epoch, now);
        }
        if set.complete {
            let named: BTreeSet<_> = set.allocs.iter().map(|assignment| assignment.id).collect();
            for (id, live) in &mut self.live {
                if (live.alloc.epoch() == epoch || set.evicted.contains(id)) && !named.contains(id) {
                    live.alloc.stop(Cause::Unassigned);
                    self.unsaved.insert(*id);
                }
            }
        }
    }

    fn assign(&mut self, assignment: &Assignment, epoch: Epoch, now: Timestamp) {
        let (id, spec) = (assignment.id, self.specs.get(&(epoch, assignment.spec)));
        if let Some(finished) = self.finished.get_mut(&id) {
            // A ledger restored from a backup has to be told again.
            if finished.committed.take_if(|cursor| cursor.epoch != epoch).is_none() {
                return;
            }
        } else if let Some(live) = self.live.get_mut(&id) {
            if live.alloc.knows(assignment, epoch) {
                return;
            }
            let restart = live.alloc.new_restart(assignment);
            live.alloc.reassign(assignment, epoch, spec.map(Arc::as_ref));
            restart.into_iter().for_each(|request| live.alloc.ask(request, now, &mut self.ready.effects));
            live.spec = self.specs[&live.alloc.spec()].clone();
        } else if let Some(spec) = spec
            && let Some(alloc) = Allocation::new(assignment, epoch, spec, now)
        {
            // That it has been received is not worth a write to the ledger: news of its start follows at once.
            self.live.insert(id, Live { committed: alloc.sequence(), alloc, spec: spec.clone() });
        } else {
            let progress = assignment.stop.map_or(Progress::Failed(Failure::StartError), |_| Progress::Halted);
            let report = AllocReport { id, sequence: 1, progress, services: None, tasks: Vec::new() };
            self.finished.insert(id, Finished { report, committed: None, wanted_until: None });
        }
        self.unsaved.insert(id);
    }

    fn observed(&mut self, attempt: AttemptId, seen: Observation, now: Timestamp) {
        let Some(live) = self.live.get_mut(&attempt.alloc).filter(|live| live.alloc.awaits(attempt)) else { return };
        if matches!(seen, Observation::Ended(_)) {
            self.ready.effects.push(Effect::Release(attempt));
        }
        live.alloc.observe(attempt, seen, now, &mut self.rng);
        self.unsaved.insert(attempt.alloc);
    }

    fn alter(&mut self, id: AllocId, change: impl FnOnce(&mut Allocation, &mut Vec<Effect>)) {
        let Some(Live { alloc, .. }) = self.live.get_mut(&id) else { return };
        let before = alloc.sequence();
        change(alloc, &mut self.ready.effects);
        self.unsaved.extend((alloc.sequence() != before).then_some(id));
    }

    fn committed(&mut self, message: MessageId, cursor: Cursor, now: Timestamp) {
        for (id, sequence) in self.session.committed(message, cursor, now, &mut self.ready.effects) {
            if let Some(live) = self.live.get_mut(&id) {
                live.committed = sequence;
            } else if let Some(finished) = self.finished.get_mut(&id)
                && finished.report.sequence == sequence
            {
                finished.committed = Some(cursor);
                self.unsaved.insert(id);
            }
        }
    }

    /// Advances each allocation that has had news, or whose time has come.
    fn settle(&mut self, now: Timestamp) {
        let silent_from = self.session.silent_from();
        self.live.retain(|&id, Live { alloc, spec, .. }| {
            if !self.unsaved.contains(&id) && alloc.next_wake(silent_from).is_none_or(|at| at > now) {
                return true;
            }
            self.unsaved.insert(id);
            alloc.settle(spec, silent_from, now, &mut self.ready.effects);
            let ended = alloc.progress().has_ended();
            if ended {
                let wanted_until = alloc.leaves_disk(spec).then(|| now + STICKY_DISK_KEPT);
                self.finished.insert(id, Finished { report: alloc.report(), committed: None, wanted_until });
            }
            !ended
        });
    }

    /// Ends come first, since other work may be waiting for their room.
    fn uncommitted(&self) -> Vec<AllocReport> {
        let registering = self.session.cursor().is_none();
        let ends = self.finished.values().filter(|finished| finished.committed.is_none());
        let live = self.live.values().filter(|live| registering || live.alloc.sequence() > live.committed);
        let reports = ends.map(|finished| finished.report.clone()).chain(live.map(|live| live.alloc.report()));
        reports.take(if registering { usize::MAX } else { MAX_REPORTS }).collect()
    }
}
