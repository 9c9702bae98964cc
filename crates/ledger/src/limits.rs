//! The limits on what one command may bring. They follow from the command alone, so the leader checks them as it vets.

use std::collections::BTreeMap;

use drover_model::access::{AccessCommand, MAX_POLICY_BYTES, TokenKind};
use drover_model::{
    AllocReport, Contents, DeviceGroup, Name, NodeInfo, NodePool, OperatorCommand, Plan, Preemption, Refusal,
    RestartMethod, Span, Steer, TaskState,
};

const MAX_PAYLOAD_BYTES: usize = 16 << 10;
const MAX_META_BYTES: usize = 64 << 10;
/// A job's record holds many.
const MAX_SCALING_META_BYTES: usize = 2 << 10;
const MAX_NODE_ATTRIBUTE_BYTES: usize = 256 << 10;
const MAX_CORES: usize = 1024;
const MAX_NAME_BYTES: usize = 128;
const MAX_TEXT_BYTES: usize = 1024;
const MAX_POLICIES_OF_TOKEN: usize = 256;
const MAX_LIFETIME: Span = Span::hours(24 * 365 * 100);

/// Each counts as a step, but the last placement may go past the limit on those.
pub(crate) fn check_displacements(plan: &Plan) -> Result<(), Refusal> {
    let counts = || plan.groups.iter().flat_map(|steps| &steps.place).map(|placement| placement.displaces.len());
    at_most("allocations displaced by one", counts().max().unwrap_or(0), Preemption::MAX_DISPLACED)?;
    at_most("allocations displaced by a plan", counts().sum(), Plan::MAX_STEPS + Preemption::MAX_DISPLACED)
}

pub(crate) fn check_operator_limits(command: &OperatorCommand) -> Result<(), Refusal> {
    match command {
        OperatorCommand::Dispatch { input, .. } => {
            at_most("bytes of payload", input.payload.len(), MAX_PAYLOAD_BYTES)?;
            let token = input.idempotency_token.as_deref().unwrap_or_default();
            at_most("bytes in the idempotency token", token.len(), MAX_TEXT_BYTES)?;
            at_most("bytes of meta", size(&input.meta), MAX_META_BYTES)
        }
        OperatorCommand::Delist { namespace, service, instance } => {
            at_most("bytes in the instance's names", namespace.len() + service.len() + instance.len(), MAX_TEXT_BYTES)
        }
        OperatorCommand::ScaleJob { note: Some(note), .. } | OperatorCommand::NoteScaling { note, .. } => {
            at_most("bytes of message", note.message.len(), MAX_TEXT_BYTES)?;
            at_most("bytes of meta", note.meta.len(), MAX_SCALING_META_BYTES)
        }
        OperatorCommand::DeleteEvals(ids) => at_most("evaluations", ids.len(), Plan::MAX_STEPS),
        OperatorCommand::Access(command) => check_access(command),
        OperatorCommand::PutVariable { contents: Contents::Open(_), .. } => Err(crate::variables::not_sealed()),
        OperatorCommand::SteerDeployment { steer: Steer::Promote(groups), .. } => {
            at_most("bytes of group names", groups.iter().map(|name| name.len() + 1).sum(), MAX_META_BYTES)
        }
        OperatorCommand::SteerDeployment { steer: Steer::Judge { healthy, unhealthy }, .. } => {
            at_most("allocations", healthy.len() + unhealthy.len(), Plan::MAX_STEPS)
        }
        OperatorCommand::RestartJob { terms, .. } => {
            let tasks = if let RestartMethod::Tasks(names) = &terms.method { &names[..] } else { &[] };
            let bytes = terms.groups.iter().chain(tasks).map(|name| name.len() + 1).sum();
            at_most("bytes of group and task names", bytes, MAX_TEXT_BYTES)
        }
        OperatorCommand::JoinRegion { name, gateway } => {
            at_most("bytes in the region's name and address", name.len() + gateway.len(), MAX_TEXT_BYTES)
        }
        OperatorCommand::Drain { meta, .. } => at_most("bytes of meta", size(meta), MAX_META_BYTES),
        OperatorCommand::WitnessMeta { keys, .. } => {
            at_most("bytes of keys", keys.iter().map(String::len).sum(), NodeInfo::MAX_META_BYTES)
        }
        OperatorCommand::PutNodePool { name, description, meta } => {
            NodePool::check_name(name).map_err(Refusal::Invalid)?;
            at_most("bytes of description", description.len(), MAX_TEXT_BYTES)?;
            at_most("bytes of meta", size(meta), MAX_META_BYTES)
        }
        OperatorCommand::DeleteNodePool(name) => NodePool::check_name(name).map_err(Refusal::Invalid),
        OperatorCommand::PutNamespace { name, description, meta } => {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                return Err(Refusal::Invalid(format!("namespace {name:?} must be letters, digits and dashes")));
            }
            at_most("bytes in the namespace's name", name.len(), MAX_NAME_BYTES)?;
            at_most("bytes of description", description.len(), MAX_TEXT_BYTES)?;
            at_most("bytes of meta", size(meta), MAX_META_BYTES)
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_node(info: &NodeInfo) -> Result<(), Refusal> {
    if info.name.is_empty() || info.datacenter.is_empty() {
        return Err(Refusal::Invalid("a node needs a name and a datacenter".to_owned()));
    }
    for (what, name) in [("name", &info.name), ("datacenter", &info.datacenter), ("class", &info.class)] {
        at_most(&format!("bytes in the node's {what}"), name.len(), MAX_NAME_BYTES)?;
    }
    at_most("reservable cores", info.cores.len(), MAX_CORES)?;
    at_most("devices", info.devices.iter().map(|group| group.ids.len()).sum(), DeviceGroup::MAX_INSTANCES)?;
    at_most("bytes that describe the node's devices", info.devices.iter().map(device_bytes).sum(), MAX_META_BYTES)?;
    NodePool::check_joinable(&info.pool).map_err(Refusal::Invalid)?;
    let volumes = info.host_volumes.iter().map(|(name, volume)| name.len() + volume.path.len());
    at_most("bytes in the names and paths of host volumes", volumes.sum(), MAX_META_BYTES)?;
    at_most("bytes of node attributes", size(&info.attributes), MAX_NODE_ATTRIBUTE_BYTES)?;
    let modes = info.network_modes.iter().map(|(mode, health)| mode.len() + health.description.len());
    let networks = modes.chain(info.host_networks.keys().map(String::len));
    at_most("bytes that describe the node's networks", networks.sum(), MAX_META_BYTES)?;
    at_most("bytes of node meta", size(&info.meta), NodeInfo::MAX_META_BYTES)
}

fn device_bytes(DeviceGroup { name, ids, attributes, variable, paths }: &DeviceGroup) -> usize {
    let names = ids.iter().chain([name]).map(Name::len);
    size(attributes) + names.chain(paths.iter().chain(variable).map(String::len)).sum::<usize>()
}

pub(crate) fn check_reports(reports: &[AllocReport]) -> Result<(), Refusal> {
    let mut tasks = reports.iter().flat_map(|report| &report.tasks);
    tasks.try_for_each(|task| at_most("events of a task", task.events.len(), TaskState::MAX_EVENTS))
}

fn check_access(command: &AccessCommand) -> Result<(), Refusal> {
    match command {
        AccessCommand::CreateToken { name, kind, lifetime, .. } => {
            if lifetime.is_some_and(|lifetime| lifetime == Span::ZERO || lifetime > MAX_LIFETIME) {
                return Err(Refusal::Invalid("a token's lifetime is above zero, and at most a century".to_owned()));
            }
            check_token(name, kind)
        }
        AccessCommand::UpdateToken { name, kind, .. } => check_token(name, kind),
        AccessCommand::PutPolicy(policy) => {
            check_policy_name(&policy.name)?;
            at_most("bytes of description", policy.description.len(), MAX_TEXT_BYTES)?;
            at_most("bytes of rules", policy.text.len(), MAX_POLICY_BYTES)?;
            let Some(bound) = &policy.workload else { return Ok(()) };
            let mut names = [&bound.job.namespace, &bound.job.id].into_iter().chain(&bound.group).chain(&bound.task);
            names.try_for_each(|name| at_most("bytes in a name", name.len(), MAX_TEXT_BYTES))
        }
        AccessCommand::Bootstrap { .. }
        | AccessCommand::DeleteToken(_)
        | AccessCommand::RevokeJoinToken(_)
        | AccessCommand::DeletePolicy(_) => Ok(()),
    }
}

fn check_token(name: &str, kind: &TokenKind) -> Result<(), Refusal> {
    at_most("bytes in the token's name", name.len(), MAX_TEXT_BYTES)?;
    let TokenKind::Client(policies) = kind else { return Ok(()) };
    if policies.is_empty() {
        return Err(Refusal::Invalid("a client token needs at least one policy".to_owned()));
    }
    at_most("policies of a token", policies.len(), MAX_POLICIES_OF_TOKEN)?;
    policies.iter().try_for_each(|name| check_policy_name(name))
}

fn check_policy_name(name: &str) -> Result<(), Refusal> {
    at_most("bytes in a policy's name", name.len(), MAX_NAME_BYTES)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Refusal::Invalid(format!("policy {name:?} must be letters, digits and dashes")));
    }
    Ok(())
}

fn size(map: &BTreeMap<String, String>) -> usize {
    map.iter().map(|(key, value)| key.len() + value.len()).sum()
}

pub(crate) fn at_most(what: &str, count: usize, limit: usize) -> Result<(), Refusal> {
    if count > limit { Err(Refusal::Invalid(format!("{count} {what} is above the limit of {limit}"))) } else { Ok(()) }
}
