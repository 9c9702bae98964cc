//! Tells what happens in a run, a line for each thing that a user would notice.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};

use drover_client::lifecycle::Launch;
use drover_ledger::Applied;
use drover_model::{
    AllocId, Allocation, Change, Command, Deployment, DeploymentStatus, Effect, EvalStatus, Evaluation, Failure,
    JobRecord, JobStatus, NodeInfo, Outcome, PlanResult, Record, Reply, Slot, SlotState, StopReason, Timestamp,
};

use crate::check::Facts;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Silent,
    /// What a script shows.
    Outcomes,
    /// With IDs and plans, for finding out why a seed fails.
    Everything,
}

pub struct Narrator {
    detail: Detail,
    began: Timestamp,
    story: String,
    facts: Facts,
    /// How often each kind of thing happened.
    pub seen: BTreeMap<&'static str, u64>,
}

impl Narrator {
    pub fn new(detail: Detail, began: Timestamp) -> Self {
        Self { detail, began, story: String::new(), facts: Facts::default(), seen: BTreeMap::new() }
    }

    pub fn take_story(&mut self) -> String {
        std::mem::take(&mut self.story)
    }

    pub fn say(&mut self, now: Timestamp, kind: &'static str, what: Arguments) {
        *self.seen.entry(kind).or_default() += 1;
        let seconds = now.since(self.began).0 as f64 / 1e9;
        // Writing to a string can't fail.
        let _ = match self.detail {
            Detail::Silent => Ok(()),
            Detail::Outcomes => writeln!(self.story, "  {seconds:6.0}s  {what}"),
            Detail::Everything => writeln!(self.story, "{seconds:8.3}  {what}"),
        };
    }

    pub fn answer(&mut self, now: Timestamp, reply: &Reply) {
        if let Err(refusal) = &reply.result {
            self.say(now, "refusal", format_args!("refused: {refusal}"));
        }
    }

    pub fn started(&mut self, now: Timestamp, node: &NodeInfo, launch: &Launch) {
        let (it, job) = (&launch.assignment, &launch.assignment.job.id);
        let (kind, verb) = if launch.attempt.number > 1 { ("restart", "restarts") } else { ("start", "starts") };
        let kind = if kind == "start" && launch.spec.job.kind.is_per_node() { "start on each node" } else { kind };
        let release =
            launch.spec.job.groups[0].tasks[0].env.get("RELEASE").map(|release| format!(", release {release}"));
        let ports = (!it.ports.is_empty()).then(|| format!(", ports {:?}", it.ports));
        let canary = if it.canary { ", as a canary" } else { "" };
        let more = release.unwrap_or_default() + canary + &ports.unwrap_or_default() + &self.tag(it.id);
        self.say(now, kind, format_args!("{job}.{}[{}] {verb} on {}{more}", it.group, it.index, node.name));
    }

    pub fn commit(&mut self, now: Timestamp, command: &Command, applied: &Applied) {
        let kind = match applied.reply.result {
            Ok(Effect::Plan(PlanResult::Stale)) => "stale plan",
            Ok(Effect::Plan(PlanResult::Partial { .. })) => "partly refused plan",
            _ => "command",
        };
        *self.seen.entry(kind).or_default() += 1;
        if self.detail == Detail::Everything {
            let command: String = format!("{command:?}").chars().take(400).collect();
            self.say(now, "note", format_args!("  #{} {command} -> {:?}", applied.commit.index, applied.reply.result));
        }
        let mut facts = std::mem::take(&mut self.facts);
        for change in &applied.commit.changes {
            match change {
                Change::Put(Record::Alloc(alloc)) => self.alloc(now, alloc, &facts),
                Change::Put(Record::Slot(slot)) => self.slot(now, slot, &facts),
                Change::Put(Record::Deployment(deployment)) => self.deployment(now, deployment, &facts),
                Change::Put(Record::Eval(eval)) => self.eval(now, eval, &facts),
                Change::Put(Record::Job(job)) => self.job(now, job, &facts),
                Change::Put(Record::Node(node)) if facts.nodes.contains_key(&node.id()) => {
                    let event = node.events.last().map_or("", |event| event.message.trim_start_matches("Node "));
                    self.say(now, "node event", format_args!("{}: {event}", node.info.name));
                }
                Change::Remove(Record::Job(job)) => self.say(now, "collection", format_args!("{} is gone", job.key.id)),
                _ => {}
            }
            facts.note(change);
        }
        self.facts = facts;
    }

    fn alloc(&mut self, now: Timestamp, new: &Allocation, facts: &Facts) {
        let node = facts.nodes.get(&new.node).map_or("a purged node", |node| &node.info.name);
        let name = format!("{} on {node}{}", facts.name(&new.slot), self.tag(new.id));
        let Some(old) = facts.allocs.get(&new.id) else {
            if self.detail == Detail::Everything {
                self.say(now, "note", format_args!("{name} is placed"));
            }
            return;
        };
        if old.spec != new.spec {
            self.say(now, "update in place", format_args!("{name} is updated in place"));
        }
        let health = |alloc: &Allocation| alloc.trial.as_ref().and_then(|trial| trial.is_healthy());
        if let Some(healthy) = health(new).filter(|_| health(old) != health(new)) {
            let verdict = if healthy { "healthy" } else { "unhealthy" };
            self.say(now, verdict, format_args!("{name} is {verdict}"));
        }
        if let Some(outcome) = new.outcome.filter(|_| old.outcome.is_none()) {
            let kind = match outcome {
                Outcome::Succeeded => "success",
                Outcome::Failed(Failure::Timeout) => "timeout",
                Outcome::Failed(_) => "failure",
                Outcome::Interrupted => "interruption",
                Outcome::Lost => "loss",
                Outcome::Stopped => "stop",
            };
            self.say(now, kind, format_args!("{name} has ended: {outcome}"));
        } else if let Some(reason) = new.stop.filter(|_| old.stop.is_none()) {
            let kind = match reason {
                StopReason::Superseded => "reconciliation",
                StopReason::Preempted => "preemption",
                _ => "request to stop",
            };
            self.say(now, kind, format_args!("{name} must stop: {reason}"));
        } else if old.cut_off.is_some() != new.cut_off.is_some() {
            let state = if new.cut_off.is_some() { "is cut off" } else { "is back" };
            self.say(now, "disconnection", format_args!("{name} {state}"));
        }
    }

    fn deployment(&mut self, now: Timestamp, new: &Deployment, facts: &Facts) {
        let Some(old) = facts.deployments.get(&new.id) else { return };
        let name = format!("version {} of {}", new.version, new.key.id);
        for (group, _) in new.groups.iter().filter(|(group, it)| it.promoted && !old.groups[*group].promoted) {
            self.say(now, "promotion", format_args!("{name} is promoted in group {group}"));
        }
        if old.status != new.status {
            let kind = match (new.status, new.reverted_to) {
                (DeploymentStatus::Successful, _) => "successful deployment",
                (_, Some(_)) => "automatic revert",
                _ => "other turn of a deployment",
            };
            self.say(now, kind, format_args!("{name} is {}: {}", new.status.name(), new.description()));
        }
    }

    fn slot(&mut self, now: Timestamp, slot: &Slot, facts: &Facts) {
        let name = facts.name(&slot.key);
        match slot.state {
            state if facts.slots.get(&slot.key).is_some_and(|old| old.state == state) => {}
            SlotState::Retrying { delay, .. } => {
                self.say(now, "reschedule", format_args!("{name} is retried in {delay}"))
            }
            SlotState::Exhausted => self.say(now, "exhaustion", format_args!("{name} has no retry left")),
            _ => {}
        }
    }

    fn eval(&mut self, now: Timestamp, eval: &Evaluation, facts: &Facts) {
        let is_news = facts.open_evals.get(&eval.id).is_none_or(|old| old.unplaced != eval.unplaced);
        for unplaced in eval.unplaced.iter().filter(|_| is_news && eval.status == EvalStatus::Blocked) {
            let (count, why) = (unplaced.count, unplaced.reasons().join("; "));
            self.say(now, "block", format_args!("{}.{}: {count} blocked: {why}", eval.key.id, unplaced.group));
        }
    }

    fn job(&mut self, now: Timestamp, job: &JobRecord, facts: &Facts) {
        let before = facts.jobs.get(&job.incarnation).and_then(|old| old.restart.as_ref());
        if let Some(it) = job.restart.as_ref().filter(|it| !it.is_running() && before != Some(it)) {
            // Allocations' IDs would make a script's outcome depend on all that went before.
            let words = it.description();
            let words = words.split_once("allocation ").map_or(words.clone(), |(a, b)| a.to_owned() + &b[10..]);
            self.say(
                now,
                "end of a rolling restart",
                format_args!("the restart of {} is {}: {words}", job.key.id, it.status.name()),
            );
        }
        match (facts.jobs.get(&job.incarnation).map(|old| old.status), job.status) {
            (None, JobStatus::Held) => self.say(now, "held child", format_args!("{} waits its turn", job.key.id)),
            (None, _) if job.child.is_some() => {
                let at = Timestamp::from_unix_seconds(job.stamp.created_at.unix_seconds());
                self.say(now, "launch", format_args!("{} is launched at {at}", job.key.id));
            }
            (Some(old), JobStatus::Dead) if old != JobStatus::Dead => {
                self.say(now, "death", format_args!("{} is dead", job.key.id));
            }
            _ => {}
        }
    }

    fn tag(&self, id: AllocId) -> String {
        if self.detail == Detail::Everything { format!(" ({id:?})") } else { String::new() }
    }
}
