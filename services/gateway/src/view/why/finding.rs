//! One cause of a job's being as it is, and the gathering of like ones.

use std::collections::BTreeMap;

use drover_model::{AllocId, Failure, Name, NodeId, Resources, TakenPort, Timestamp, Unplaced};
use serde::Serialize;

const MAX_EXAMPLES: usize = 3;
/// Messages can differ by a path or a port. Past this many for one cause and task, they count as one.
const MAX_WORDINGS: usize = 3;

/// Gravest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Stopped,
    NoNodes,
    Constraint,
    NoRoom,
    PortTaken,
    Unplanned,
    ChildrenFailed,
    OutOfRetries,
    Rescheduling,
    StartError,
    RestartLoop,
    Check,
    NodeLost,
    NodeDisconnected,
    NodeDraining,
    Displaced,
    Dependency,
    Artifact,
    Image,
    Prestart,
    DeploymentFailed,
    DeploymentPaused,
    AwaitsPromotion,
    Held,
    Overlap,
    Stopping,
    Preempting,
    Starting,
    Deploying,
    Idle,
    #[default]
    Running,
    Succeeded,
}

impl Cause {
    pub fn hinders(self) -> bool {
        self < Self::Deploying
    }

    pub fn says(self, message: impl Into<String>) -> Finding {
        Finding { cause: self, message: message.into(), ..Finding::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    pub cause: Cause,
    /// It holds nothing that differs between allocations with the same trouble. That goes in `details`.
    pub message: String,
    pub details: Vec<String>,
    pub group: Name,
    pub task: Name,
    pub allocations: u64,
    /// The details and times are those of the first.
    pub examples: Vec<Example>,
    pub since: Option<Timestamp>,
    pub next: Option<Timestamp>,
    pub failure: Option<Failure>,
    pub unplaced: Option<Box<Unplaced>>,
    pub taken_ports: Vec<TakenPort>,
    pub stderr: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    pub alloc: AllocId,
    pub job: Name,
    pub node: NodeId,
    pub node_name: Name,
}

impl Finding {
    #[must_use]
    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }

    pub fn shortfall(&self) -> Option<Resources> {
        let unplaced = self.unplaced.as_ref().filter(|unplaced| !unplaced.exhausted.is_empty())?;
        Some(unplaced.need - unplaced.most_free)
    }

    /// The allocation whose task ran, and may have said what went wrong.
    pub fn witness(&self) -> Option<AllocId> {
        let ran = match self.failure {
            Some(failure) => !matches!(failure, Failure::StartError | Failure::Aborted),
            None => self.cause == Cause::Check,
        };
        self.examples.first().filter(|_| ran && !self.task.is_empty()).map(|example| example.alloc)
    }
}

#[derive(Default)]
pub(super) struct Findings(BTreeMap<(Cause, Name, Name), Vec<Finding>>);

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        const VARIES: &str = "The particulars differ from one allocation to another.";
        let wordings = self.0.entry((finding.cause, finding.group.clone(), finding.task.clone())).or_default();
        let same = wordings.iter().position(|known| known.message == finding.message);
        let Some(like) = wordings.get_mut(same.unwrap_or(MAX_WORDINGS - 1)) else { return wordings.push(finding) };
        like.allocations += finding.allocations;
        let room = MAX_EXAMPLES.saturating_sub(like.examples.len());
        like.examples.extend(finding.examples.into_iter().take(room));
        if same.is_none() && like.details.last().is_none_or(|last| last != VARIES) {
            like.details.push(VARIES.to_owned());
        }
    }

    pub fn gravest_first(self) -> Vec<Finding> {
        self.0.into_values().flatten().collect()
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        findings.into_iter().for_each(|finding| self.add(finding));
    }
}
