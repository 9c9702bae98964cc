//! The way in for commands: their index, their time, and the receipts that make a resend harmless.

use std::sync::Arc;

use drover_model::{
    AllocId, Command, Commit, Effect, LeaderCommand, NodeCommand, NodeId, OperatorCommand, Receipt, Record, Refusal,
    Reply, RequestId, Span, Timestamp,
};

use crate::tx::Tx;
use crate::{Findings, Ledger};

/// How long the result of an operator's request is remembered.
pub const RECEIPT_WINDOW: Span = Span::minutes(5);
/// Past this many, the oldest receipts go early.
const MAX_RECEIPTS: usize = 1_000_000;
/// More than the one that a command adds, so that a backlog clears.
const RECEIPTS_DROPPED_PER_COMMAND: usize = 4;

#[derive(Clone, Debug)]
pub struct Order {
    pub request: RequestId,
    /// A hash of the command as its caller encoded it.
    pub digest: u64,
    pub command: Command,
    pub findings: Findings,
}

#[derive(Debug)]
pub struct Applied {
    pub reply: Reply,
    pub commit: Commit,
    /// The assignments that were made or changed, which their nodes must be told of.
    pub reassigned: Vec<(NodeId, AllocId)>,
}

impl Ledger {
    /// Whether an operator's request has been answered already.
    pub fn has_answered(&self, request: RequestId) -> bool {
        self.tables.receipts.contains_key(&request)
    }

    /// `now` is the leader's time, as it was replicated with the command.
    pub fn apply(&mut self, order: Order, now: Timestamp) -> Applied {
        self.header.cursor.index = self.index().next();
        self.header.time = self.time().max(now);
        let mut tx = Tx::new(self, order.request);
        let reply = tx.answer(order);
        tx.settle();
        tx.drop_old_receipts(RECEIPTS_DROPPED_PER_COMMAND);
        let (index, reassigned) = (tx.index(), std::mem::take(&mut tx.reassigned));
        Applied { reply, commit: Commit { index, changes: tx.into_changes() }, reassigned }
    }
}

impl Tx<'_> {
    /// Only operators' commands need receipts: plans are fenced, and reports are numbered.
    fn answer(&mut self, Order { request, digest, command, findings }: Order) -> Reply {
        let result = match command {
            Command::Operator(command) => return self.answer_once(request, digest, command, &findings),
            Command::Plan(plan) => Ok(Effect::Plan(self.apply_plan(&plan, &findings))),
            Command::Node(NodeCommand::Register { info, reports, after }) => self.register_node(info, reports, after),
            Command::Node(NodeCommand::Report { node, reports }) => self.report(node, reports),
            Command::History(acknowledgement) => Ok(self.acknowledge(acknowledgement)),
            Command::Leader(command) => Ok(self.lead(command, &findings)),
        };
        Reply { cursor: self.cursor(), result }
    }

    fn answer_once(&mut self, request: RequestId, digest: u64, command: OperatorCommand, findings: &Findings) -> Reply {
        match self.tables.receipts.get(&request) {
            Some(receipt) if receipt.digest == digest => receipt.reply.clone(),
            Some(_) => {
                let refusal = Refusal::Conflict("this request ID was already used for a different request".to_owned());
                Reply { cursor: self.cursor(), result: Err(refusal) }
            }
            None => {
                let deed = self.begin_deed(&command, &findings.actor);
                self.news.spec_bytes = findings.spec_bytes;
                let reply = Reply { result: self.operate(command, findings), cursor: self.cursor() };
                self.note_deed(deed, &reply.result);
                self.put(Record::Receipt(Arc::new(Receipt { request, digest, at: self.now, reply: reply.clone() })));
                reply
            }
        }
    }

    fn operate(&mut self, command: OperatorCommand, findings: &Findings) -> Result<Effect, Refusal> {
        self.check_not_rejected(&command)?;
        match command {
            OperatorCommand::RegisterJob { job, expect, terms } => {
                let job = if terms.keep_counts { self.with_present_counts(job)? } else { job };
                self.register_job(job, expect, findings.next_tick).map(|it| self.prioritize(it, terms.eval_priority))
            }
            OperatorCommand::StopJob { job, purge, no_shutdown_delay, eval_priority } => {
                self.stop_job(&job, purge, no_shutdown_delay).map(|it| self.prioritize(it, eval_priority))
            }
            OperatorCommand::ScaleJob { job, group, count, remove, note } => match note {
                Some(note) => self.scale_with_note(&job, group, Some(count), &remove, *note),
                None => self.scale_job(&job, &group, count, &remove),
            },
            OperatorCommand::NoteScaling { job, group, note } => self.scale_with_note(&job, group, None, &[], *note),
            OperatorCommand::EvaluateJob { job, force_reschedule } => self.evaluate_job(&job, force_reschedule),
            OperatorCommand::RevertJob { job, version, expect } => {
                self.revert_job(&job, version, expect, findings.next_tick)
            }
            OperatorCommand::LabelVersion { job, version, stable } => self.label_version(&job, version, stable),
            OperatorCommand::SteerDeployment { job, id, steer } => self.steer(&job, id, steer),
            OperatorCommand::RestartJob { job, terms } => self.start_restart(&job, *terms),
            OperatorCommand::CancelRestart { job } => self.cancel_restart_on_request(&job),
            OperatorCommand::Dispatch { job, input } => self.dispatch(&job, input),
            OperatorCommand::ForceLaunch { job } => self.force_launch(&job),
            OperatorCommand::StopAlloc { alloc, no_shutdown_delay } => self.stop_on_request(alloc, no_shutdown_delay),
            OperatorCommand::Delist { namespace, service, instance } => self.delist(&namespace, &service, instance),
            OperatorCommand::Drain { node, deadline, ignore_system, meta } => {
                self.start_drain(node, deadline, ignore_system, meta)
            }
            OperatorCommand::CancelDrain { node, mark_eligible } => self.cancel_drain(node, mark_eligible),
            OperatorCommand::SetEligible { node, eligible } => self.set_eligible(node, eligible),
            OperatorCommand::PurgeNode(node) => self.purge_on_request(node),
            OperatorCommand::EvaluateNode(node) => self.evaluate_node(node),
            OperatorCommand::DeleteEvals(ids) => self.delete_evals(ids),
            OperatorCommand::PutNodePool { name, description, meta } => self.put_pool(name, description, meta),
            OperatorCommand::DeleteNodePool(name) => self.delete_pool(&name),
            OperatorCommand::Access(command) => self.change_access(command),
            OperatorCommand::PutNamespace { name, description, meta } => {
                Ok(self.put_namespace(name, description, meta))
            }
            OperatorCommand::JoinRegion { name, gateway } => self.join_region(name, gateway),
            OperatorCommand::ForgetRegion(name) => self.forget_region(&name),
            OperatorCommand::ConfigureScheduler { config, expect } => self.configure_scheduler(config, expect),
            OperatorCommand::Note(_) => Ok(Effect::Done),
            OperatorCommand::DeleteNamespace(name) => self.delete_namespace(&name),
            OperatorCommand::PutVariable { key, contents, expect } => self.put_variable(key, contents, expect),
            OperatorCommand::DeleteVariable { key, expect } => self.delete_variable(&key, expect),
            OperatorCommand::Witness { .. } | OperatorCommand::WitnessMeta { .. } => Ok(Effect::Done),
            OperatorCommand::CollectGarbage => Ok(self.collect_now()),
        }
    }

    fn lead(&mut self, command: LeaderCommand, findings: &Findings) -> Effect {
        match command {
            LeaderCommand::Bootstrap(epoch) => self.bootstrap(epoch),
            LeaderCommand::MarkSilent(nodes) => nodes.into_iter().for_each(|node| self.mark_silent(node, findings.at)),
            LeaderCommand::Tick { job, spec, tick, next } => self.tick(job, spec, tick, next),
            LeaderCommand::Sweep(retention) => self.sweep(retention),
        }
        Effect::Done
    }

    pub(crate) fn drop_old_receipts(&mut self, limit: usize) {
        for _ in 0..limit {
            let crowded = self.indexes.receipts.len() > MAX_RECEIPTS;
            let oldest = self.indexes.receipts.first().filter(|(at, _)| crowded || *at + RECEIPT_WINDOW <= self.now);
            let Some(receipt) = oldest.and_then(|(_, request)| self.tables.receipts.get(request)) else { return };
            self.remove(Record::Receipt(receipt.clone()));
        }
    }
}
