//! Nothing acknowledged is lost or done twice, no exit status is lost, and no node is overcommitted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_client::lifecycle::Launch;
use drover_ledger::{Applied, Order};
use drover_model::job::Port;
use drover_model::{
    AllocId, Allocation, Change, Command, Failure, NodeInfo, NodeStatus, OperatorCommand, Outcome, Record, Reply,
    RequestId, SlotKey, Tenancy,
};

use super::Step;
use super::facts::{allows, has_room, is_rack_full, keeps_apart};
use super::preemption::staying;
use super::processes::Processes;

#[derive(Default)]
pub struct Survive {
    replies: BTreeMap<RequestId, Reply>,
    slots: BTreeMap<AllocId, SlotKey>,
    /// Allocations that may run beside another of their slot, since their job or an operator chose that risk.
    excused: BTreeSet<AllocId>,
}

impl Survive {
    pub(super) fn check(&mut self, step: &Step, order: &Order, applied: &Applied, truth: &Processes) -> Result<()> {
        self.check_once(order, applied)?;
        self.note_excuses(step, truth);
        for alloc in step.placed() {
            self.slots.insert(alloc.id, alloc.slot.clone());
            check_placement(step, alloc)?;
        }
        for alloc in step.newly(|alloc| alloc.tenancy != Tenancy::Holding) {
            let is_purged = !step.after.nodes.contains_key(&alloc.node);
            let runs = truth.of(alloc.id).is_some_and(|history| history.is_running());
            ensure!(is_purged || !runs, "the room of {:?} was freed while it runs", alloc.id);
        }
        for alloc in step.ended() {
            let history = truth.of(alloc.id);
            let is_batch = step.before.jobs[&alloc.slot.job].kind.runs_to_completion();
            let succeeded = is_batch && history.is_some_and(|history| history.succeeded());
            let is_true = match alloc.outcome {
                Some(Outcome::Succeeded) => is_batch && history.is_some_and(|history| history.may_have_succeeded()),
                Some(Outcome::Failed(failure)) => {
                    // Time can run out before a task that was to start over has done so.
                    let is_void = failure == Failure::Timeout && truth.has_had_a_turn(alloc.id);
                    (!succeeded || is_void) && history.is_none_or(|history| history.shows(failure, truth.now))
                }
                Some(Outcome::Lost) => {
                    step.before.nodes[&alloc.node].status != NodeStatus::Ready || !is_ready(step, alloc)
                }
                _ => !succeeded,
            };
            ensure!(is_true, "{:?} is recorded as {:?}, which is not what happened", alloc.id, alloc.outcome);
        }
        for (old, new) in &step.allocs {
            ensure!(
                old.is_none_or(|old| old.outcome.is_none() || old.outcome == new.outcome),
                "{:?} ended twice",
                new.id
            );
            ensure!(
                old.is_none_or(|old| old.stop.is_none() || old.stop == new.stop),
                "a stop of {:?} was taken back",
                new.id
            );
        }
        Ok(())
    }

    /// A request that is sent again gets its first answer, and a refusal changes nothing.
    fn check_once(&mut self, order: &Order, applied: &Applied) -> Result<()> {
        let is_receipt =
            |change: &Change| matches!(change, Change::Put(Record::Receipt(_)) | Change::Remove(Record::Receipt(_)));
        let changed_nothing = applied.commit.changes.iter().all(is_receipt);
        // The audit trail has refusals too, and making room for one may free a specification.
        let is_audit = |change: &Change| {
            matches!(change, Change::Put(Record::Chronicle(_)) | Change::Remove(Record::Chronicle(_) | Record::Spec(_)))
        };
        let is_harmless = applied.commit.changes.iter().all(|change| is_receipt(change) || is_audit(change));
        ensure!(applied.reply.result.is_ok() || is_harmless, "a refused command changed the ledger");
        if let Command::Operator(_) = order.command
            && let Some(first) = self.replies.insert(order.request, applied.reply.clone())
        {
            ensure!(first == applied.reply && changed_nothing, "request {:?} was carried out twice", order.request);
        }
        Ok(())
    }

    fn note_excuses(&mut self, step: &Step, truth: &Processes) {
        let is_vouched_for = matches!(
            step.command,
            Command::Operator(OperatorCommand::StopAlloc { .. } | OperatorCommand::PurgeNode(_))
        );
        for &(old, alloc) in &step.allocs {
            let job = step.after.jobs.get(&alloc.slot.job);
            let current = job.and_then(|job| step.after.spec(job.incarnation).group(&alloc.slot.group));
            let group = current.unwrap_or_else(|| step.before.group(old.unwrap_or(alloc)));
            let is_lost = alloc.outcome == Some(Outcome::Lost);
            let risks_two =
                group.disconnect.replace && (group.disconnect.stop_on_client_after.is_none() || truth.are_timers_upset);
            let is_out_of_reach = (is_lost || alloc.cut_off.is_some()) && risks_two;
            // Both ends of a move that starts first: if it is abandoned, either may be the one that is left stopping.
            let is_live =
                |id: Option<AllocId>| id.and_then(|id| step.after.allocs.get(&id)).is_some_and(|a| a.is_live());
            let moves_first =
                group.migrate.start_first && alloc.is_live() && (alloc.next.is_some() || is_live(alloc.previous));
            // What was started in place of an allocation that is cut off shares its risk.
            let stands_in = step.after.allocs_of(alloc.slot.job).any(|a| a.slot == alloc.slot && a.cut_off.is_some());
            if is_out_of_reach || (stands_in && risks_two) || (is_lost && is_vouched_for) || moves_first {
                self.excused.insert(alloc.id);
            }
        }
    }

    /// The same promise, for what really runs.
    pub fn check_start(&self, node: &NodeInfo, launch: &Launch, truth: &Processes) -> Result<()> {
        let here: Vec<_> =
            truth.running().map(|(_, history)| history).filter(|history| history.node == node.id).collect();
        ensure!(
            has_room(node, here.iter().map(|history| history.group())),
            "{} runs more than it has room for",
            node.name
        );
        ensure!(
            are_distinct(here.iter().flat_map(|h| &h.launch.assignment.ports)),
            "two tasks on {} share a port",
            node.name
        );
        let given = here.iter().filter_map(|history| history.launch.assignment.hardware.as_ref());
        let units = Vec::from_iter(given.flat_map(|hardware| hardware.units()));
        ensure!(BTreeSet::from_iter(&units).len() == units.len(), "two tasks on {} share a core or device", node.name);

        let id = launch.attempt.alloc;
        let mut twins = truth.running().filter(|&(other, _)| other != id && self.slots[&other] == self.slots[&id]);
        let twin = twins.find(|(other, _)| !self.excused.contains(other) && !self.excused.contains(&id));
        ensure!(twin.is_none(), "{id:?} started while {:?} of the same slot runs", twin.map(|(other, _)| other));
        Ok(())
    }
}

fn is_ready(step: &Step, alloc: &Allocation) -> bool {
    step.after.nodes.get(&alloc.node).is_some_and(|node| node.status == NodeStatus::Ready)
}

fn check_placement(step: &Step, alloc: &Allocation) -> Result<()> {
    let (facts, name) = (step.after, step.after.name(&alloc.slot));
    let (node, spec, group) = (&step.before.nodes[&alloc.node], &*facts.specs[&alloc.spec], facts.group(alloc));
    ensure!(facts.has_work(&facts.jobs[&alloc.slot.job]), "{name} was placed for a job that has no work");
    ensure!(spec == step.before.next_spec(&alloc.slot) || alloc.is_canary(), "{name} was placed at the wrong version");
    ensure!(node.status == NodeStatus::Ready && node.eligible, "{name} was placed on a node that takes no work");
    ensure!(allows(spec, &node.info), "{name} was placed on a node that its job rules out");

    // That nothing starts before what it displaces has exited is checked on the processes.
    let staying = staying(step, alloc.node);
    // An earlier preemptor that still waits never runs beside what it waits for, so either side may be left out.
    let awaited = BTreeSet::from_iter(staying.iter().flat_map(|holder| holder.awaits()));
    let now = |holder: &Allocation| !step.before.allocs.contains_key(&holder.id) || holder.awaits().is_empty();
    let later = |holder: &Allocation| !awaited.contains(&holder.id);
    for runs in [&now as &dyn Fn(&Allocation) -> bool, &later] {
        let holders = staying.iter().filter(|holder| runs(holder)).map(|holder| facts.group(holder));
        ensure!(has_room(&node.info, holders), "{name} overcommits {}", node.info.name);
    }
    // Two of the others may share something, if one waits for the other to exit.
    let others = || staying.iter().filter(|other| other.id != alloc.id);
    let ports = BTreeSet::from_iter(others().flat_map(|other| &other.ports));
    ensure!(are_distinct(ports.into_iter().chain(&alloc.ports)), "{name} got a port that is held");
    let mut units = BTreeSet::from_iter(others().flat_map(|other| other.units()));
    ensure!(alloc.units().all(|unit| units.insert(unit)), "{name} got a core or device that is held");
    let wanted: u64 = group.tasks.iter().map(|task| task.whole_units()).sum();
    ensure!(alloc.units().count() as u64 == wanted, "{name} did not get the cores and devices that it asks for");
    let asked: Vec<_> = group.networks.iter().flat_map(|network| &network.ports).collect();
    let suits =
        |(ask, port): (&&Port, &u16)| ask.fixed.map_or(node.info.dynamic_ports.contains(port), |fixed| fixed == *port);
    ensure!(
        asked.len() == alloc.ports.len() && asked.iter().zip(&alloc.ports).all(suits),
        "{name} got the wrong ports"
    );

    let is_rival = |other: &&Allocation| {
        other.id != alloc.id && other.slot.job == alloc.slot.job && other.tenancy == Tenancy::Holding
    };
    // A plan goes by group, members first. What it placed later at another version came by that version's rules.
    let turn = |alloc: &Allocation| (alloc.slot.group.clone(), facts.is_canary(&alloc.slot));
    let came_later = |other: &Allocation| {
        other.version != alloc.version && turn(other) > turn(alloc) && !step.before.allocs.contains_key(&other.id)
    };
    let mut rivals = facts.holding(alloc.node).filter(is_rival).filter(|other| !came_later(other));
    ensure!(!rivals.any(|other| keeps_apart(spec, &group.name, &other.slot.group)), "{name} breaks distinct_hosts");
    let others = facts.allocs_of(alloc.slot.job).filter(|it| it.id != alloc.id && it.is_live() && !came_later(it));
    ensure!(!is_rack_full(facts, spec, &group.name, alloc.node, others), "{name} breaks distinct_property");
    Ok(())
}

fn are_distinct<'a>(mut ports: impl Iterator<Item = &'a u16>) -> bool {
    let mut seen = BTreeSet::new();
    ports.all(|port| seen.insert(port))
}
