//! What the audit trail says of each operator's command. It names things, and never holds their contents.

use serde::{Deserialize, Serialize};

use crate::{AllocId, JobKey, Name, NodeId, OperatorCommand, RequestId, Steer, Visit};

/// A command that the ledger carried out or refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deed {
    /// Who gave it, as the gateway knew them. Empty if the cluster does not ask.
    pub actor: String,
    pub request: RequestId,
    /// Such as `job.stop`. Users' queries rely on these names.
    pub action: Name,
    /// Empty for what concerns the whole cluster.
    pub namespace: Name,
    /// For a launch, the child.
    pub job: Name,
    pub parent: Name,
    pub alloc: Option<AllocId>,
    pub node: Option<NodeId>,
    pub node_name: Name,
    /// Whatever else there is to say, for people.
    pub detail: String,
    pub refusal: Option<String>,
}

/// What operators do to the replicas and to the ledger as a whole, which no command can.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Upkeep {
    AddedReplica(Name),
    RemovedReplica(Name),
    /// From a snapshot that was taken at this index.
    Restored(crate::Index),
}

impl Deed {
    fn called(action: &'static str) -> Self {
        Self { action: Name::new_static(action), ..Self::default() }
    }

    fn in_namespace(self, namespace: &Name) -> Self {
        Self { namespace: namespace.clone(), ..self }
    }

    fn on_job(self, job: &JobKey) -> Self {
        Self { job: job.id.clone(), ..self.in_namespace(&job.namespace) }
    }

    fn on_node(self, node: NodeId) -> Self {
        Self { node: Some(node), ..self }
    }

    fn saying(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

impl OperatorCommand {
    /// As much as the command itself tells. The ledger adds the rest.
    pub fn deed(&self) -> Deed {
        match self {
            Self::RegisterJob { job, .. } => Deed::called("job.run").on_job(&job.key()),
            Self::StopJob { job, purge: false, .. } => Deed::called("job.stop").on_job(job),
            Self::StopJob { job, purge: true, .. } => Deed::called("job.purge").on_job(job),
            Self::ScaleJob { job, group, count, note, .. } => {
                let why = note.as_ref().filter(|it| !it.message.is_empty()).map(|it| format!(": {}", it.message));
                Deed::called("job.scale")
                    .on_job(job)
                    .saying(format!("group {group} to {count}{}", why.unwrap_or_default()))
            }
            Self::NoteScaling { job, group, .. } => {
                Deed::called("job.scaling-note").on_job(job).saying(format!("group {group}"))
            }
            Self::EvaluateJob { job, force_reschedule: false } => Deed::called("job.evaluate").on_job(job),
            Self::EvaluateJob { job, force_reschedule: true } => Deed::called("job.reschedule").on_job(job),
            Self::RevertJob { job, version, .. } => {
                Deed::called("job.revert").on_job(job).saying(format!("to version {version}"))
            }
            Self::LabelVersion { job, version, stable } => {
                let label = if *stable { "stable" } else { "unstable" };
                Deed::called("job.label").on_job(job).saying(format!("version {version} as {label}"))
            }
            Self::SteerDeployment { job, id, steer } => {
                let action = match steer {
                    Steer::Promote(_) => "deployment.promote",
                    Steer::Pause => "deployment.pause",
                    Steer::Resume => "deployment.resume",
                    Steer::Fail => "deployment.fail",
                    Steer::Judge { .. } => "deployment.judge",
                };
                Deed::called(action).on_job(job).saying(id.to_string())
            }
            Self::RestartJob { job, .. } => Deed::called("job.restart").on_job(job),
            Self::CancelRestart { job } => Deed::called("job.cancel-restart").on_job(job),
            Self::Dispatch { job, .. } => Deed::called("job.dispatch").on_job(job),
            Self::ForceLaunch { job } => Deed::called("job.launch").on_job(job),
            Self::StopAlloc { alloc, .. } => Deed { alloc: Some(*alloc), ..Deed::called("allocation.stop") },
            Self::Delist { namespace, service, instance } => {
                Deed::called("service.delete").in_namespace(namespace).saying(format!("{instance} of {service}"))
            }
            Self::Drain { node, deadline, ignore_system, .. } => {
                let deadline = deadline.map_or_else(|| "no deadline".to_owned(), |span| format!("deadline {span}"));
                Deed::called("node.drain")
                    .on_node(*node)
                    .saying(deadline + if *ignore_system { ", sparing system jobs" } else { "" })
            }
            Self::CancelDrain { node, .. } => Deed::called("node.cancel-drain").on_node(*node),
            Self::SetEligible { node, eligible: true } => Deed::called("node.enable").on_node(*node),
            Self::SetEligible { node, eligible: false } => Deed::called("node.disable").on_node(*node),
            Self::PurgeNode(node) => Deed::called("node.purge").on_node(*node),
            Self::EvaluateNode(node) => Deed::called("node.evaluate").on_node(*node),
            Self::DeleteEvals(ids) => Deed::called("evaluation.delete").saying(format!("{} of them", ids.len())),
            Self::WitnessMeta { node, keys } => Deed::called("node.meta").on_node(*node).saying(keys.join(", ")),
            Self::PutNodePool { name, .. } => Deed::called("node-pool.apply").saying(name.as_str()),
            Self::DeleteNodePool(name) => Deed::called("node-pool.delete").saying(name.as_str()),
            Self::Access(command) => Deed::called("access.change").saying(command.to_string()),
            Self::PutVariable { key, .. } => {
                Deed::called("variable.put").in_namespace(&key.namespace).saying(&*key.path)
            }
            Self::DeleteVariable { key, .. } => {
                Deed::called("variable.delete").in_namespace(&key.namespace).saying(&*key.path)
            }
            Self::PutNamespace { name, .. } => Deed::called("namespace.apply").in_namespace(name),
            Self::JoinRegion { name, gateway } => Deed::called("region.join").saying(format!("{name} at {gateway}")),
            Self::ForgetRegion(name) => Deed::called("region.forget").saying(name.as_str()),
            Self::ConfigureScheduler { config, .. } => Deed::called("scheduler.configure").saying(config.to_string()),
            Self::Note(Upkeep::AddedReplica(name)) => Deed::called("replica.add").saying(name.as_str()),
            Self::Note(Upkeep::RemovedReplica(name)) => Deed::called("replica.remove").saying(name.as_str()),
            Self::Note(Upkeep::Restored(index)) => Deed::called("snapshot.restore").saying(format!("of index {index}")),
            Self::DeleteNamespace(name) => Deed::called("namespace.delete").in_namespace(name),
            Self::Witness { alloc, visit, task } => {
                let action = match visit {
                    Visit::Exec => "allocation.exec",
                    Visit::Signal => "allocation.signal",
                    Visit::Restart => "allocation.restart",
                };
                Deed { alloc: Some(*alloc), ..Deed::called(action).saying(task.as_str()) }
            }
            Self::CollectGarbage => Deed::called("system.gc"),
        }
    }
}
