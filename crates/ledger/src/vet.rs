//! What the leader works out before it proposes a command: limits, and whatever needs a regular expression or a time
//! zone. Those could differ between builds, so their results are replicated and `apply` never repeats them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::access::AccessCommand;
use drover_model::codec;
use drover_model::job::{Group, Schedule};
use drover_model::{
    Command, Index, Job, Name, NodeCommand, NodeId, NodeInfo, OperatorCommand, Placement, Plan, Refusal, Revision,
    Rules, Timestamp, Wants, effort_of_rules,
};
use serde::{Deserialize, Serialize};

use crate::Ledger;
use crate::limits::{at_most, check_displacements, check_node, check_operator_limits, check_reports};
use crate::lookup::LIVE;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The index of the ledger that these were drawn from.
    pub at: Index,
    /// For a plan: the job's revision then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// For a plan: by group, the nodes that its rules don't allow, among those that the plan names and those that
    /// reconciliation asks about.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disallowed: BTreeMap<Name, BTreeSet<NodeId>>,
    /// The same by the rules of a fallback, for the nodes that the plan places it on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disallowed_to_fallback: BTreeMap<Name, BTreeSet<NodeId>>,
    /// For a plan: the nodes where it hands out a device that does not meet the constraints of its block.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub wrong_devices: BTreeSet<NodeId>,
    /// For a periodic job: its first tick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_tick: Option<Timestamp>,
    /// For a command that brings a specification: its encoded size.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub spec_bytes: u64,
    /// For an operator's command: who gave it, as the gateway said.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub actor: String,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Findings {
    pub(crate) fn allows(&self, group: &str, node: NodeId) -> bool {
        self.disallowed.get(group).is_none_or(|nodes| !nodes.contains(&node))
    }

    pub(crate) fn fallback_allows(&self, group: &str, node: NodeId) -> bool {
        self.disallowed_to_fallback.get(group).is_none_or(|nodes| !nodes.contains(&node))
    }
}

/// Findings that lack only whether some nodes meet some rules. That needs no ledger, and can take seconds.
pub struct Vetting {
    findings: Findings,
    questions: Vec<Question>,
    handouts: Vec<Handout>,
}

/// The devices that a plan gives to one group's allocations.
struct Handout {
    spec: Arc<Job>,
    group: Name,
    given: Vec<(Placement, Option<Arc<NodeInfo>>)>,
}

struct Question {
    spec: Arc<Job>,
    group: Name,
    is_fallback: bool,
    /// `None` for one that has been purged.
    nodes: Vec<(NodeId, Option<Arc<NodeInfo>>)>,
}

impl Vetting {
    fn new(findings: Findings) -> Self {
        Self { findings, questions: Vec::new(), handouts: Vec::new() }
    }

    /// As [`effort_of_rules`] counts it.
    pub fn effort(&self) -> usize {
        let of = |it: &Question| Some(effort_of_rules(&it.spec, it.spec.group(&it.group)?, it.nodes.len()));
        let of_devices = |it: &Handout| Some(effort_of_rules(&it.spec, it.spec.group(&it.group)?, it.given.len()));
        self.questions.iter().filter_map(of).chain(self.handouts.iter().filter_map(of_devices)).sum()
    }

    pub fn finish(self) -> Findings {
        let Self { mut findings, questions, handouts } = self;
        for Handout { spec, group, given } in handouts {
            let Some(wants) = spec.group(&group).and_then(Wants::of) else { continue };
            let wrong = given.iter().filter(|(step, node)| {
                !step.hardware.as_deref().zip(node.as_ref()).is_some_and(|(given, node)| wants.are_met_by(given, node))
            });
            findings.wrong_devices.extend(wrong.map(|(step, _)| step.node));
        }
        for Question { spec, group, is_fallback, mut nodes } in questions {
            let Some(rules) = spec.group(&group).map(|group| Rules::new(&spec, group)) else { continue };
            nodes.retain(|(_, info)| !info.as_ref().is_some_and(|info| rules.allow(info)));
            if !nodes.is_empty() {
                let out = if is_fallback { &mut findings.disallowed_to_fallback } else { &mut findings.disallowed };
                out.entry(group.clone()).or_default().extend(nodes.into_iter().map(|(id, _)| id));
            }
        }
        findings
    }
}

impl Ledger {
    /// A refusal here follows from the command alone, so it needs no place in the log.
    pub fn vet(&self, command: &Command, now: Timestamp) -> Result<Findings, Refusal> {
        self.begin_vetting(command, now).map(Vetting::finish)
    }

    pub fn begin_vetting(&self, command: &Command, now: Timestamp) -> Result<Vetting, Refusal> {
        let mut findings = Findings { at: self.index(), spec_bytes: self.spec_bytes(command), ..Findings::default() };
        match command {
            Command::Operator(OperatorCommand::RegisterJob { job, .. }) => {
                job.check_size().map_err(Refusal::Invalid)?;
                findings.next_tick = first_tick(job, now.max(self.time()))?;
            }
            // Anyone may send this, so one that is bound to fail is kept out of the log.
            Command::Operator(OperatorCommand::Access(AccessCommand::Bootstrap { digest, reset })) => {
                self.earlier_bootstrap(digest, *reset)?;
            }
            Command::Operator(OperatorCommand::RevertJob { job, version, .. }) => {
                let kept = self.job_named(job).and_then(|job| job.versions().find(|kept| kept.number == *version));
                if let Some(spec) = kept.and_then(|kept| self.spec(kept.spec)) {
                    findings.next_tick = first_tick(spec, now.max(self.time()))?;
                }
            }
            Command::Operator(command) => check_operator_limits(command)?,
            Command::Plan(plan) => {
                at_most("steps in a plan", plan.steps(), Plan::MAX_STEPS)?;
                check_displacements(plan)?;
                return Ok(self.ask_about_nodes(plan, findings));
            }
            Command::Node(NodeCommand::Register { info, reports, .. }) => {
                check_node(info)?;
                check_reports(reports)?;
            }
            Command::Node(NodeCommand::Report { reports, .. }) => check_reports(reports)?,
            Command::History(_) | Command::Leader(_) => {}
        }
        Ok(Vetting::new(findings))
    }

    /// A stop or a revert brings none: its version shares a specification that the ledger already holds.
    fn spec_bytes(&self, command: &Command) -> u64 {
        let spec = match command {
            Command::Operator(OperatorCommand::RegisterJob { job, .. }) => Some(job),
            Command::Operator(OperatorCommand::ScaleJob { job, .. }) => {
                self.job_named(job).and_then(|job| self.spec(job.version.spec))
            }
            _ => None,
        };
        spec.map_or(0, codec::size) as u64
    }

    fn ask_about_nodes(&self, plan: &Plan, findings: Findings) -> Vetting {
        let job = self.job(plan.job).filter(|job| job.revision == plan.revision);
        let Some((job, spec)) = job.and_then(|job| Some((job, self.spec(job.version.spec)?))) else {
            return Vetting::new(findings);
        };
        let (mut questions, mut handouts) = (Vec::new(), Vec::new());
        let info = |id| self.node(id).map(|node| node.info.clone());
        let mut ask = |spec: &Arc<Job>, group: &Name, is_fallback, nodes: BTreeSet<NodeId>| {
            let nodes = Vec::from_iter(nodes.into_iter().map(|id| (id, info(id))));
            if !nodes.is_empty() {
                questions.push(Question { spec: spec.clone(), group: group.clone(), is_fallback, nodes });
            }
        };
        let mut asked = BTreeMap::<&Name, BTreeSet<NodeId>>::new();
        if job.kind.is_per_node() {
            let nodes = self.subject(job).map(|subject| self.nodes_in_question(subject)).unwrap_or_default();
            asked.extend(spec.groups.iter().map(|group| (&group.name, nodes.clone())));
        } else {
            for alloc in self.job_allocs(plan.job, LIVE).filter(|alloc| alloc.version != job.version.number) {
                asked.entry(&alloc.slot.group).or_default().insert(alloc.node);
            }
        }
        for steps in &plan.groups {
            let nodes = steps.place.iter().map(|placement| placement.node);
            let fallback =
                self.fallback(plan.job, &steps.group).filter(|_| !steps.canaries).and_then(|it| self.spec(it.spec));
            let placing = fallback.unwrap_or(spec);
            if !steps.place.is_empty() && placing.group(&steps.group).is_some_and(Group::asks_for_hardware) {
                let given = steps.place.iter().map(|step| (step.clone(), info(step.node))).collect();
                handouts.push(Handout { spec: placing.clone(), group: steps.group.clone(), given });
            }
            match fallback {
                Some(old) => ask(old, &steps.group, true, nodes.collect()),
                None => asked.entry(&steps.group).or_default().extend(nodes),
            }
        }
        asked.into_iter().for_each(|(name, nodes)| ask(spec, name, false, nodes));
        Vetting { findings: Findings { revision: Some(job.revision), ..findings }, questions, handouts }
    }
}

fn first_tick(job: &Job, now: Timestamp) -> Result<Option<Timestamp>, Refusal> {
    let Some(periodic) = job.periodic.as_ref().filter(|periodic| periodic.enabled) else { return Ok(None) };
    Ok(Schedule::new(periodic).map_err(Refusal::Invalid)?.next_after(now))
}
