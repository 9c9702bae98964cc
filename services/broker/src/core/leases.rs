//! The ready queue: priority, then a turn for each namespace, then age. A job has one lease at a time.
//!
//! Only the change stream takes work off the queue. Work that is released and still there is delivered again.
//! `queue/queue.lua` has the same rules for Redis, and a test holds the two together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use drover_model::{Incarnation, Index, Name, Span, Timestamp};

use super::{Edit, Lease, Release, Work};

/// How long released work rests, which is normally time enough to hear that its evaluation has ended. It doubles.
pub(crate) const FIRST_REST: Span = Span::millis(100);
pub(crate) const LONGEST_REST: Span = Span::seconds(2);

/// One priority's ready work, by namespace.
type Level = BTreeMap<Name, BTreeSet<(Index, Incarnation)>>;

pub struct LeaseQueue {
    lease_time: Span,
    work: BTreeMap<Incarnation, Entry>,
    ready: BTreeMap<Reverse<u8>, Level>,
    last_served: Name,
    /// Jobs that can't be leased now. A lease outlasts its work.
    holds: BTreeMap<Incarnation, Hold>,
    expiries: BTreeSet<(Timestamp, Incarnation)>,
    last_token: u64,
}

struct Entry {
    work: Work,
    next_rest: Span,
}

#[derive(Clone, Copy)]
struct Hold {
    until: Timestamp,
    /// Without one, the job is resting.
    token: Option<u64>,
}

impl LeaseQueue {
    pub fn new(lease_time: Span) -> Self {
        Self {
            lease_time,
            work: BTreeMap::new(),
            ready: BTreeMap::new(),
            last_served: Name::default(),
            holds: BTreeMap::new(),
            expiries: BTreeSet::new(),
            last_token: 0,
        }
    }

    /// Forgets all work. Leases stand.
    pub fn clear(&mut self) {
        self.work.keys().copied().collect::<Vec<_>>().into_iter().for_each(|job| self.withdraw(job));
    }

    pub fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Withdraw(job) => self.withdraw(job),
            Edit::Offer(work) => {
                let job = work.job;
                self.withdraw(job);
                self.work.insert(job, Entry { work, next_rest: FIRST_REST });
                self.make_ready(job);
            }
        }
    }

    /// Times are those of any clock that does not step.
    pub fn lease(&mut self, capacity: usize, now: Timestamp) -> Vec<Lease> {
        while let Some(&(_, job)) = self.expiries.first().filter(|&&(until, _)| until <= now) {
            self.end_hold(job);
            self.make_ready(job);
        }
        let mut leases = Vec::new();
        while leases.len() < capacity
            && let Some(Work { job, index, namespace, .. }) = self.next_ready().cloned()
        {
            self.make_unready(job);
            self.last_served = namespace;
            self.last_token += 1;
            self.hold(job, Hold { until: now + self.lease_time, token: Some(self.last_token) });
            leases.push(Lease { job, token: self.last_token, index });
        }
        leases
    }

    /// A release of a lease that has run out is ignored.
    pub fn release(&mut self, Release { job, token, planned }: Release, now: Timestamp) {
        if self.holds.get(&job).is_none_or(|hold| hold.token != Some(token)) {
            return;
        }
        self.end_hold(job);
        match self.work.get_mut(&job).filter(|entry| Some(entry.work.index) <= planned) {
            Some(entry) => {
                let until = now + entry.next_rest;
                entry.next_rest = entry.next_rest.times(2).min(LONGEST_REST);
                self.hold(job, Hold { until, token: None });
            }
            None => self.make_ready(job),
        }
    }

    /// When a lease or a rest next runs out.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.expiries.first().map(|&(until, _)| until)
    }

    fn next_ready(&self) -> Option<&Work> {
        let level = self.ready.values().next()?;
        let later = level.range::<Name, _>((Bound::Excluded(&self.last_served), Bound::Unbounded));
        let (_, job) = later.chain(level).next()?.1.first()?;
        self.work.get(job).map(|entry| &entry.work)
    }

    fn withdraw(&mut self, job: Incarnation) {
        self.make_unready(job);
        self.work.remove(&job);
        if self.holds.get(&job).is_some_and(|hold| hold.token.is_none()) {
            self.end_hold(job);
        }
    }

    fn make_ready(&mut self, job: Incarnation) {
        if let Some(Entry { work, .. }) = self.work.get(&job).filter(|_| !self.holds.contains_key(&job)) {
            let level = self.ready.entry(Reverse(work.priority)).or_default();
            level.entry(work.namespace.clone()).or_default().insert((work.since, job));
        }
    }

    fn make_unready(&mut self, job: Incarnation) {
        let Some(Entry { work, .. }) = self.work.get(&job) else { return };
        let Some(level) = self.ready.get_mut(&Reverse(work.priority)) else { return };
        if level.get_mut(&work.namespace).is_some_and(|line| line.remove(&(work.since, job)) && line.is_empty()) {
            level.remove(&work.namespace);
        }
        if level.is_empty() {
            self.ready.remove(&Reverse(work.priority));
        }
    }

    fn hold(&mut self, job: Incarnation, hold: Hold) {
        self.holds.insert(job, hold);
        self.expiries.insert((hold.until, job));
    }

    fn end_hold(&mut self, job: Incarnation) {
        if let Some(hold) = self.holds.remove(&job) {
            self.expiries.remove(&(hold.until, job));
        }
    }
}
