//! The loop: lease, catch up, plan, propose.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use drover_link::{Backoff, ReadOptions, StateLink};
use drover_model::{Command, Effect, Incarnation, Index, NodeId, Plan, PlanResult, Query, Reply};
use drover_planner::Planner;
use drover_proto::internal::{Lease, Release};
use drover_serve::now;

use crate::brokers::Brokers;
use crate::cache::Cache;
use crate::metrics::Metrics;

/// A submission takes no further plan past this, so that the first jobs of a burst don't wait for the last.
const STEPS_PER_SUBMISSION: usize = 4096;
/// After this many plans, a job that is still unfinished goes back to the broker, behind whatever is more urgent.
const PLANS_PER_LEASE: u32 = 4;
/// A lease from another epoch may name an index that never comes.
const MAX_CATCH_UP: Duration = Duration::from_secs(5);

pub struct Worker {
    link: StateLink,
    cache: Cache,
    planner: Planner,
    metrics: Metrics,
}

/// The cache can't catch up, or plans don't reach the leader.
struct OutOfTouch;

struct Attempt {
    lease: Lease,
    plans: u32,
}

impl Attempt {
    fn release(&self, planned: Index) -> Release {
        Release { job: self.lease.job, token: self.lease.token, planned: Some(planned.0) }
    }
}

impl Worker {
    pub fn new(link: StateLink, metrics: Metrics) -> Self {
        Self { cache: Cache::new(&link), link, planner: Planner::default(), metrics }
    }

    pub async fn run(mut self, mut brokers: Brokers) -> Infallible {
        // Leases taken while the cache loads would only keep the work from others.
        self.cache.reach(Index::default()).await;
        let mut releases = Vec::new();
        loop {
            let leases = self.cache.follow_during(brokers.exchange(releases)).await;
            releases = match self.work_through(leases).await {
                Ok(releases) => releases,
                Err(OutOfTouch) => {
                    // If it asked for more it would be given the same work again, ahead of those who can do it.
                    brokers.hang_up();
                    self.regain_touch().await;
                    Vec::new()
                }
            };
        }
    }

    /// Only a leader that has a majority answers a read, so any will do.
    async fn regain_touch(&mut self) {
        let mut backoff = Backoff::default();
        while self.cache.follow_during(self.link.read(Query::SchedulerConfig, ReadOptions::default())).await.is_err() {
            backoff.wait().await;
        }
        self.cache.reach(Index::default()).await;
        tracing::info!("the leader answers, so this scheduler takes work again");
    }

    async fn work_through(&mut self, leases: Vec<Lease>) -> Result<Vec<Release>, OutOfTouch> {
        let mut needed = Index(leases.iter().map(|lease| lease.index).max().unwrap_or_default());
        let mut waiting: VecDeque<_> = leases.into_iter().map(|lease| Attempt { lease, plans: 0 }).collect();
        let mut releases = Vec::new();
        let mut submitted = None;
        // Each submission must be in the cache before the next plan, of this batch or another, or its room looks free.
        loop {
            self.catch_up(needed).await?;
            self.note_rivals(submitted.take());
            if waiting.is_empty() {
                return Ok(releases);
            }
            let seen = self.cache.ledger().index();
            let (attempts, plans) = self.plan_some(&mut waiting, &mut releases);
            let placements = plans.iter().flat_map(|plan| &plan.groups).flat_map(|group| &group.place);
            submitted = Some(placements.map(|placement| placement.node).collect());
            let commands = plans.into_iter().map(Command::Plan).collect();
            let replies = self.cache.follow_during(self.link.propose_all(commands)).await.map_err(|error| {
                tracing::warn!("can't submit {} plans: {error}", attempts.len());
                OutOfTouch
            })?;
            for (attempt, reply) in attempts.into_iter().zip(replies) {
                needed = needed.max(reply.cursor.index);
                if self.is_settled(reply) || attempt.plans >= PLANS_PER_LEASE {
                    releases.push(attempt.release(seen));
                } else {
                    waiting.push_back(attempt);
                }
            }
        }
    }

    /// `submitted` has the node of each placement that this scheduler has just proposed, if it was not idle.
    fn note_rivals(&mut self, submitted: Option<Vec<NodeId>>) {
        let mut placements = self.cache.take_placements();
        for &node in submitted.iter().flatten() {
            placements.entry(node).and_modify(|count| *count = count.saturating_sub(1));
        }
        placements.retain(|_, count| *count > 0);
        if submitted.is_some() && !placements.is_empty() {
            self.planner.note_rival(now());
        }
        placements.into_keys().for_each(|node| self.planner.cede(node));
    }

    async fn catch_up(&mut self, index: Index) -> Result<(), OutOfTouch> {
        tokio::time::timeout(MAX_CATCH_UP, self.cache.reach(index)).await.map_err(|_| {
            tracing::warn!("the cache has not reached index {index}");
            OutOfTouch
        })
    }

    /// Plans jobs from the front of `waiting`. Those that turn out to need no plan are released.
    fn plan_some(&mut self, waiting: &mut VecDeque<Attempt>, releases: &mut Vec<Release>) -> (Vec<Attempt>, Vec<Plan>) {
        let _timer = self.metrics.planning.start_timer();
        let view = self.cache.ledger();
        let mut round = self.planner.round(view, now(), fastrand::u64(..));
        let (mut attempts, mut plans, mut steps) = (Vec::new(), Vec::new(), 0);
        while steps < STEPS_PER_SUBMISSION
            && let Some(attempt) = waiting.pop_front()
        {
            let Some(plan) = round.plan(Incarnation(attempt.lease.job)) else {
                releases.push(attempt.release(view.index()));
                continue;
            };
            if let Some(eval) = view.eval(plan.eval) {
                tracing::debug!(request = %eval.request, eval = %eval.id, steps = plan.steps(), "planned {}", eval.key);
            }
            steps += plan.steps();
            plans.push(plan);
            attempts.push(Attempt { plans: attempt.plans + 1, ..attempt });
        }
        (attempts, plans)
    }

    fn is_settled(&self, reply: Reply) -> bool {
        match reply.result {
            Ok(Effect::Plan(result)) => {
                self.metrics.count(result);
                result == PlanResult::Settled
            }
            other => {
                tracing::error!("the ledger answered a plan with {other:?}");
                false
            }
        }
    }
}
