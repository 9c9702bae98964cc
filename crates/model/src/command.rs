//! Everything that can be asked of the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Acknowledgement, AllocId, AllocReport, Contents, DeploymentId, DispatchInput, Epoch, EvalId, Incarnation, Index,
    Job, JobKey, Name, NodeId, NodeInfo, Plan, Span, SpecId, Steer, Timestamp, VariableKey,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Operator(OperatorCommand),
    Plan(Plan),
    Node(NodeCommand),
    History(Acknowledgement),
    Leader(LeaderCommand),
}

/// What users ask for. The ledger remembers the results of these, so that a resend does nothing twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OperatorCommand {
    /// With `expect`, only if the job's version has that index. Zero means that the job must not exist.
    RegisterJob {
        job: Arc<Job>,
        expect: Option<Index>,
        #[serde(default, skip_serializing_if = "Terms::are_usual")]
        terms: Terms,
    },
    StopJob {
        job: JobKey,
        purge: bool,
        no_shutdown_delay: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        eval_priority: Option<u8>,
    },
    ScaleJob {
        job: JobKey,
        group: Name,
        count: u32,
        remove: Vec<Removal>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<Box<crate::ScalingNote>>,
    },
    /// Leaves a scaling event, and the count as it is.
    NoteScaling {
        job: JobKey,
        group: Name,
        note: Box<crate::ScalingNote>,
    },
    /// With `force_reschedule`, failed slots are tried again at once, whatever their policy says.
    EvaluateJob {
        job: JobKey,
        force_reschedule: bool,
    },
    /// Submits an earlier version again. With `expect`, only if that is the number of the current one.
    RevertJob {
        job: JobKey,
        version: u64,
        expect: Option<u64>,
    },
    LabelVersion {
        job: JobKey,
        version: u64,
        stable: bool,
    },
    /// It must be a deployment of `job`, by which the caller is judged.
    SteerDeployment {
        job: JobKey,
        id: DeploymentId,
        steer: Steer,
    },
    RestartJob {
        job: JobKey,
        terms: Box<crate::RestartTerms>,
    },
    /// What has been told to restart still does.
    CancelRestart {
        job: JobKey,
    },
    Dispatch {
        job: JobKey,
        input: DispatchInput,
    },
    ForceLaunch {
        job: JobKey,
    },
    /// Stops an allocation and has it replaced.
    StopAlloc {
        alloc: AllocId,
        no_shutdown_delay: bool,
    },
    /// Takes one instance of a service out of the catalogue, and leaves it running.
    Delist {
        namespace: Name,
        service: Name,
        instance: String,
    },
    /// Without a deadline it waits for ever. With a zero one it stops everything at once.
    Drain {
        node: NodeId,
        deadline: Option<Span>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ignore_system: bool,
        meta: BTreeMap<String, String>,
    },
    CancelDrain {
        node: NodeId,
        mark_eligible: bool,
    },
    SetEligible {
        node: NodeId,
        eligible: bool,
    },
    PurgeNode(NodeId),
    /// Has every job that runs there, or on every node, planned again.
    EvaluateNode(NodeId),
    /// They must all have ended.
    DeleteEvals(Vec<EvalId>),
    PutNodePool {
        name: Name,
        description: String,
        meta: BTreeMap<String, String>,
    },
    DeleteNodePool(Name),
    /// Changes nothing. It puts on the audit trail which keys of its meta the node is about to be asked to change.
    WitnessMeta {
        node: NodeId,
        keys: Vec<String>,
    },
    Access(crate::access::AccessCommand),
    PutNamespace {
        name: Name,
        description: String,
        meta: BTreeMap<String, String>,
    },
    DeleteNamespace(Name),
    /// Adds a gateway of another region.
    JoinRegion {
        name: Name,
        gateway: String,
    },
    ForgetRegion(Name),
    /// With `expect`, only if the configuration was last changed at that index.
    ConfigureScheduler {
        config: crate::SchedulerConfig,
        expect: Option<Index>,
    },
    /// Changes nothing, and only leaves its mark in the audit trail.
    Note(crate::Upkeep),
    /// With `expect`, only if the variable was last changed at that index. Zero means that it must not exist.
    PutVariable {
        key: VariableKey,
        contents: Contents,
        expect: Option<Index>,
    },
    DeleteVariable {
        key: VariableKey,
        expect: Option<Index>,
    },
    /// Changes nothing. It puts on the audit trail what is about to be asked of the allocation's node.
    Witness {
        alloc: AllocId,
        visit: Visit,
        /// Empty for all of them.
        task: Name,
    },
    /// Collects all finished work now.
    CollectGarbage,
}

/// How a job is to be registered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// A group that the job already has keeps its count.
    pub keep_counts: bool,
    /// For this one evaluation, in place of the job's.
    pub eval_priority: Option<u8>,
}

impl Terms {
    fn are_usual(&self) -> bool {
        *self == Self::default()
    }
}

/// What an operator does to a task that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visit {
    Exec,
    Signal,
    Restart,
}

/// Which slots a scale-down should take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Removal {
    Alloc(AllocId),
    Node(NodeId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeCommand {
    /// `reports` covers every allocation that the node has a record of and whose end is not yet committed, and the
    /// ledger takes any other for gone. An old registration that arrived late would do harm, so it is refused as
    /// [`Refusal::Overtaken`] if the node has registered since `after`: any index that it had heard of by then.
    Register {
        info: Arc<NodeInfo>,
        reports: Vec<AllocReport>,
        after: Index,
    },
    Report {
        node: NodeId,
        reports: Vec<AllocReport>,
    },
}

impl NodeCommand {
    pub fn node(&self) -> NodeId {
        match self {
            Self::Register { info, .. } => info.id,
            Self::Report { node, .. } => *node,
        }
    }
}

/// What the leader's timers propose. Each counts only in the term in which it was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LeaderCommand {
    /// The first command of a new cluster.
    Bootstrap(Epoch),
    MarkSilent(Vec<NodeId>),
    /// `tick` and `next` were worked out from the schedule in `spec`.
    Tick {
        job: Incarnation,
        spec: SpecId,
        tick: Timestamp,
        next: Option<Timestamp>,
    },
    /// Acts on the deadlines that have passed, and collects old finished work.
    Sweep(Retention),
}

/// How long finished jobs, allocations and evaluations stay in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub age: Span,
    /// Past this many records, the oldest go early.
    pub count: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Span::hours(1), count: 250_000 }
    }
}

impl From<OperatorCommand> for Command {
    fn from(command: OperatorCommand) -> Self {
        Self::Operator(command)
    }
}

impl From<NodeCommand> for Command {
    fn from(command: NodeCommand) -> Self {
        Self::Node(command)
    }
}

impl From<LeaderCommand> for Command {
    fn from(command: LeaderCommand) -> Self {
        Self::Leader(command)
    }
}
