//! Everything that is derived from the records. Each entry follows from one record alone, so none can drift.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::access::{Access, Digest, TokenKind};
use drover_model::{
    AllocId, Allocation, Chronicle, Deployment, DeploymentId, EvalId, Evaluation, Incarnation, Index, JobKey,
    JobRecord, JobStatus, KeyId, Node, NodeId, NodeStatus, Record, RequestId, Span, SpecId, Tenancy, Timestamp,
    Variable,
};

use crate::Usage;
use crate::backlog::BacklogIndex;
use crate::catalogue::Catalogue;
use crate::changed::Changed;
use crate::per_node::PerNodeIndex;

/// A node that stays down this long is purged, which frees what its lost allocations hold.
const DOWN_NODE_KEPT: Span = Span::hours(24);

#[derive(Default)]
pub(crate) struct Indexes {
    /// The jobs that users see.
    pub jobs_by_key: BTreeMap<JobKey, Incarnation>,
    /// By the parent's name, not its incarnation: children outlive a purged parent and count for its successor.
    pub children: BTreeMap<JobKey, Children>,
    pub dispatch_tokens: BTreeMap<(JobKey, String), Incarnation>,
    pub token_digests: BTreeMap<Digest, drover_model::TokenId>,
    /// Of the tokens that are dropped once they have expired.
    pub token_expiries: BTreeSet<(Timestamp, drover_model::TokenId)>,
    pub workload_policies: BTreeSet<(JobKey, drover_model::Name)>,
    pub job_allocs: BTreeSet<(Incarnation, Standing, AllocId)>,
    pub node_allocs: BTreeSet<(NodeId, Standing, AllocId)>,
    pub usage: BTreeMap<NodeId, Usage>,
    /// The live allocations that wait for others to exit.
    pub preemptors: BTreeSet<(NodeId, AllocId)>,
    pub spec_priorities: BTreeSet<(u8, SpecId)>,
    pub catalogue: Catalogue,
    pub per_node: PerNodeIndex,
    pub job_evals: BTreeSet<(Incarnation, EvalId)>,
    pub open_evals: BTreeSet<EvalId>,
    pub backlog: BacklogIndex,
    pub claimants: BTreeSet<EvalId>,
    pub variables: VariableTotals,
    /// How many versions, allocations and chronicles point at each specification.
    pub spec_users: BTreeMap<SpecId, u64>,
    pub outbox_weight: u64,
    pub deadlines: BTreeSet<(Timestamp, Deadline)>,
    pub ticks: BTreeSet<(Timestamp, Incarnation)>,
    pub finished: BTreeSet<(Timestamp, Finished)>,
    pub receipts: BTreeSet<(Timestamp, RequestId)>,
    pub changed: Changed,
}

#[derive(Default)]
pub(crate) struct VariableTotals {
    pub bytes: usize,
    /// How many variables each key has sealed.
    pub keys: BTreeMap<KeyId, usize>,
}

impl VariableTotals {
    fn edit(&mut self, edit: Edit, Variable { sealed, .. }: &Variable) {
        let step = if edit == Edit::Add { usize::saturating_add } else { usize::saturating_sub };
        self.bytes = step(self.bytes, sealed.bytes.len());
        let count = step(self.keys.remove(&sealed.key).unwrap_or(0), 1);
        self.keys.extend((count > 0).then_some((sealed.key, count)));
    }
}

#[derive(Default)]
pub(crate) struct Children {
    pub held: BTreeSet<Incarnation>,
    pub pending: BTreeSet<Incarnation>,
    pub running: BTreeSet<Incarnation>,
    pub dead: BTreeSet<Incarnation>,
    /// Purged, so in no listing, but their tasks have not ended.
    pub leaving: BTreeSet<Incarnation>,
    pub changed: Index,
}

impl Children {
    /// Those that have been let start and have not ended.
    pub fn active(&self) -> usize {
        self.pending.len() + self.running.len() + self.leaving.len()
    }

    fn is_empty(&self) -> bool {
        self.active() + self.held.len() + self.dead.len() == 0
    }
}

/// In the order that an allocation passes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Live,
    /// It has an outcome, and its resources are not free yet.
    Lingering,
    Released,
}

impl Standing {
    fn of(alloc: &Allocation) -> Self {
        match alloc.tenancy {
            Tenancy::Released => Self::Released,
            _ if alloc.is_live() => Self::Live,
            _ => Self::Lingering,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deadline {
    Drain(NodeId),
    DownNode(NodeId),
    Migration(Incarnation),
    Restart(Incarnation),
    Lost(AllocId),
    Trial(AllocId),
    Progress(DeploymentId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Finished {
    Job(Incarnation),
    Alloc(AllocId),
    Eval(EvalId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edit {
    Add,
    Drop,
}

impl Edit {
    pub fn set<T: Ord>(self, set: &mut BTreeSet<T>, entry: T) {
        match self {
            Self::Add => set.insert(entry),
            Self::Drop => set.remove(&entry),
        };
    }

    pub fn map<K: Ord, V>(self, map: &mut BTreeMap<K, V>, key: K, value: V) {
        match self {
            Self::Add => map.insert(key, value),
            Self::Drop => map.remove(&key),
        };
    }
}

impl Indexes {
    pub fn starting_at(at: Index) -> Self {
        Self { changed: Changed::starting_at(at), catalogue: Catalogue::starting_at(at), ..Self::default() }
    }

    pub fn update(&mut self, old: Option<&Record>, new: Option<&Record>, at: Index) {
        if !matches!((old, new), (Some(Record::Alloc(old)), Some(Record::Alloc(new))) if is_indexed_alike(old, new)) {
            old.into_iter().for_each(|old| self.edit(Edit::Drop, old, at));
            new.into_iter().for_each(|new| self.edit(Edit::Add, new, at));
        }
        self.catalogue.update(old.and_then(as_alloc), new.and_then(as_alloc), at);
        if let Some(record) = new.or(old) {
            self.changed.note(record, if new.is_some() { Edit::Add } else { Edit::Drop }, at);
        }
    }

    fn edit(&mut self, edit: Edit, record: &Record, at: Index) {
        self.per_node.edit(edit, record);
        match record {
            Record::Namespace(_)
            | Record::NodePool(_)
            | Record::Region(_)
            | Record::SchedulerConfig(_)
            | Record::Slot(_) => {}
            Record::Spec(spec) => edit.set(&mut self.spec_priorities, (spec.job.priority, spec.id)),
            Record::Access(record) => self.edit_access(edit, record),
            Record::Variable(variable) => self.variables.edit(edit, variable),
            Record::Node(node) => self.edit_node(edit, node),
            Record::Job(job) => self.edit_job(edit, job, at),
            Record::Alloc(alloc) => self.edit_alloc(edit, alloc),
            Record::Chronicle(chronicle) => self.edit_chronicle(edit, chronicle),
            Record::Eval(eval) => self.edit_eval(edit, eval),
            Record::Deployment(deployment) => self.edit_deployment(edit, deployment),
            Record::Receipt(receipt) => edit.set(&mut self.receipts, (receipt.at, receipt.request)),
        }
    }

    fn edit_access(&mut self, edit: Edit, record: &Access) {
        match record {
            Access::Token(token) => {
                edit.map(&mut self.token_digests, token.digest, token.id);
                if let Some(end) = token.expires_at.filter(|_| token.kind != TokenKind::Join { chosen: true }) {
                    edit.set(&mut self.token_expiries, (end, token.id));
                }
            }
            Access::Policy(policy) => {
                if let Some(bound) = &policy.workload {
                    edit.set(&mut self.workload_policies, (bound.job.clone(), policy.name.clone()));
                }
            }
            Access::Bootstrapped(_) => {}
        }
    }

    fn edit_node(&mut self, edit: Edit, node: &Node) {
        if let Some(deadline) = node.active_drain().filter(|drain| !drain.expired).and_then(|drain| drain.deadline) {
            edit.set(&mut self.deadlines, (deadline, Deadline::Drain(node.id())));
        }
        if node.status == NodeStatus::Down {
            edit.set(&mut self.deadlines, (node.status_since + DOWN_NODE_KEPT, Deadline::DownNode(node.id())));
        }
    }

    fn edit_job(&mut self, edit: Edit, job: &JobRecord, at: Index) {
        let id = job.incarnation;
        job.versions().for_each(|version| self.edit_spec_users(edit, version.spec));
        if let Some(parent) = job.parent() {
            self.edit_child(edit, parent, job, at);
        }
        if let Some(time) = job.migration.and_then(|migration| migration.next_step) {
            edit.set(&mut self.deadlines, (time, Deadline::Migration(id)));
        }
        if let Some(time) = job.restart.as_ref().and_then(|restart| restart.next_step) {
            edit.set(&mut self.deadlines, (time, Deadline::Restart(id)));
        }
        if job.purged {
            return;
        }
        edit.map(&mut self.jobs_by_key, job.key.clone(), id);
        if let Some(tick) = job.next_tick {
            edit.set(&mut self.ticks, (tick, id));
        }
        // A service whose slots all failed stays, for a forced reschedule or a new version to revive.
        if job.status == JobStatus::Dead && (job.is_stopped() || job.kind.runs_to_completion()) {
            edit.set(&mut self.finished, (job.stamp.modified_at, Finished::Job(id)));
        }
    }

    fn edit_child(&mut self, edit: Edit, parent: JobKey, job: &JobRecord, at: Index) {
        let token = job.child.as_ref().and_then(|child| child.input()?.idempotency_token.clone());
        if let Some(token) = token.filter(|_| !job.purged) {
            edit.map(&mut self.dispatch_tokens, (parent.clone(), token), job.incarnation);
        }
        if job.purged && job.status == JobStatus::Dead {
            return;
        }
        let children = self.children.entry(parent.clone()).or_default();
        children.changed = at;
        let set = match job.status {
            _ if job.purged => &mut children.leaving,
            JobStatus::Held => &mut children.held,
            JobStatus::Pending => &mut children.pending,
            JobStatus::Running => &mut children.running,
            JobStatus::Dead => &mut children.dead,
        };
        edit.set(set, job.incarnation);
        if children.is_empty() {
            self.children.remove(&parent);
        }
    }

    fn edit_alloc(&mut self, edit: Edit, alloc: &Allocation) {
        let standing = Standing::of(alloc);
        edit.set(&mut self.job_allocs, (alloc.slot.job, standing, alloc.id));
        edit.set(&mut self.node_allocs, (alloc.node, standing, alloc.id));
        self.edit_spec_users(edit, alloc.spec);
        if standing == Standing::Released {
            return edit.set(&mut self.finished, (alloc.stamp.modified_at, Finished::Alloc(alloc.id)));
        }
        if let Some(time) = alloc.cut_off.and_then(|cut_off| cut_off.lost_at) {
            edit.set(&mut self.deadlines, (time, Deadline::Lost(alloc.id)));
        }
        if alloc.is_live() && !alloc.awaits().is_empty() {
            edit.set(&mut self.preemptors, (alloc.node, alloc.id));
        }
        if let Some(time) = verdict_due(alloc) {
            edit.set(&mut self.deadlines, (time, Deadline::Trial(alloc.id)));
        }
        let usage = self.usage.entry(alloc.node).or_default();
        match edit {
            Edit::Add => usage.hold(alloc),
            Edit::Drop => usage.release(alloc),
        }
        if *usage == Usage::default() {
            self.usage.remove(&alloc.node);
        }
    }

    fn edit_eval(&mut self, edit: Edit, eval: &Evaluation) {
        edit.set(&mut self.job_evals, (eval.job, eval.id));
        match edit {
            Edit::Add => self.backlog.add(eval),
            Edit::Drop => self.backlog.remove(eval),
        }
        if eval.claims().next().is_some() {
            edit.set(&mut self.claimants, eval.id);
        }
        if eval.status.is_open() {
            edit.set(&mut self.open_evals, eval.id);
        } else {
            edit.set(&mut self.finished, (eval.stamp.modified_at, Finished::Eval(eval.id)));
        }
    }

    fn edit_chronicle(&mut self, edit: Edit, chronicle: &Chronicle) {
        chronicle.specs().for_each(|spec| self.edit_spec_users(edit, spec));
        self.outbox_weight = match edit {
            Edit::Add => self.outbox_weight.saturating_add(chronicle.weight),
            Edit::Drop => self.outbox_weight.saturating_sub(chronicle.weight),
        };
    }

    fn edit_deployment(&mut self, edit: Edit, deployment: &Deployment) {
        deployment.fallback_specs().for_each(|spec| self.edit_spec_users(edit, spec));
        if let Some(time) = deployment.deadline() {
            edit.set(&mut self.deadlines, (time, Deadline::Progress(deployment.id)));
        }
    }

    fn edit_spec_users(&mut self, edit: Edit, spec: SpecId) {
        let users = self.spec_users.entry(spec).or_default();
        *users = if edit == Edit::Add { *users + 1 } else { users.saturating_sub(1) };
        if *users == 0 {
            self.spec_users.remove(&spec);
        }
    }
}

fn as_alloc(record: &Record) -> Option<&Allocation> {
    if let Record::Alloc(alloc) = record { Some(alloc) } else { None }
}

/// Most updates of an allocation are reports of progress, which move it in no index.
fn is_indexed_alike(old: &Allocation, new: &Allocation) -> bool {
    let indexed = |alloc: &Allocation| (alloc.spec, alloc.cut_off, verdict_due(alloc), alloc.awaits().is_empty());
    old.is_live() && new.is_live() && indexed(old) == indexed(new)
}

fn verdict_due(alloc: &Allocation) -> Option<Timestamp> {
    alloc.trial.as_ref()?.due().filter(|_| alloc.is_wanted())
}
