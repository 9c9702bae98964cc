//! The operations on jobs that take more than one command or one read.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_jobspec::Diff;
use drover_model::access::Capability::{ReadJob, SubmitJob};
use drover_model::access::{Need, Sight};
use drover_model::job::Schedule;
use drover_model::{
    Job, JobKey, JobParts, Name, Node, OperatorCommand, Preview, Query, Removal, ScalingNote, Timestamp,
};

use super::{Gateway, Purpose, at_once};
use crate::error::{Error, Kind, Result};
use crate::view::JobView;

/// Each may cost a read.
const MAX_REMOVALS: usize = 1000;

/// What submitting a job would do.
pub struct Planned {
    pub key: JobKey,
    pub preview: Preview,
    pub diff: Diff,
    pub next_launch: Option<Timestamp>,
    pub warnings: Vec<String>,
}

/// What a caller says that a scale-down should remove.
pub enum Named {
    Alloc(String),
    Node(String),
    Either(String),
}

impl Gateway {
    pub async fn plan_job(&self, job: Job, mut warnings: Vec<String>) -> Result<Planned> {
        self.admit(|| job.need()).await?;
        let pools = self.read_unchecked(Query::NodePools { prefix: job.pool().into() }, at_once(false)).await?;
        crate::view::only_pool(&pools, job.pool())?;
        let turn = self.turns.previews.take().await?;
        let mut preview = self.link.preview(&job).await?;
        drop(turn);
        for group in &mut preview.groups {
            group.victims.retain(|victim| self.require(&Need::within(Some(&victim.job.namespace), ReadJob)).is_ok());
        }
        warnings.extend(self.fleet_warnings(&job).await?);
        self.work_on_job(false, move || Planned {
            key: job.key(),
            diff: drover_jobspec::diff(preview.current.as_ref().map(|spec| &*spec.job), &job),
            next_launch: first_launch(&job),
            preview,
            warnings,
        })
        .await
    }

    /// What is doubtful in a valid job, given the nodes that there are.
    pub async fn fleet_warnings(&self, job: &Job) -> Result<Vec<String>> {
        self.require(&Need::Any([SubmitJob, ReadJob].map(|it| Need::within(Some(&job.namespace), it)).into()))?;
        let nodes = self.read_unchecked(Query::Nodes { prefix: Name::default() }, at_once(true)).await?.nodes;
        let pools = self.read_unchecked(Query::NodePools { prefix: job.pool().into() }, at_once(true)).await?;
        let mut warnings = missing_drivers(job, &nodes);
        warnings.extend(crate::view::only_pool(&pools, job.pool()).err().map(|missing| missing.message));
        Ok(warnings)
    }

    /// `group` may be empty if the job has only one.
    pub async fn scale_command(
        &self,
        job: JobKey,
        group: &str,
        count: u32,
        names: &[Named],
        note: Option<Box<ScalingNote>>,
    ) -> Result<OperatorCommand> {
        if names.len() > MAX_REMOVALS {
            return Err(Error::invalid(format!("at most {MAX_REMOVALS} allocations or nodes can be named at once")));
        }
        let group = self.group_to_scale(&job, group).await?;
        let mut remove = Vec::new();
        for name in names {
            remove.push(self.find_removal(name).await?);
        }
        Ok(OperatorCommand::ScaleJob { job, group, count, remove, note })
    }

    /// The one that is `named`, or else the job's only one.
    pub async fn group_to_scale(&self, key: &JobKey, named: &str) -> Result<Name> {
        if !named.is_empty() {
            return Ok(named.into());
        }
        let excerpt = self
            .read_with(Sight::OF_SCALING, Query::Job { key: key.clone(), with: JobParts::NONE }, at_once(false))
            .await?;
        match &JobView::only(&excerpt, key)?.spec.groups[..] {
            [only] => Ok(only.name.clone()),
            groups => {
                let names: Vec<_> = groups.iter().map(|group| group.name.as_str()).collect();
                Err(Error::invalid(format!("name a group of {key}: {}", names.join(", "))))
            }
        }
    }

    async fn find_removal(&self, name: &Named) -> Result<Removal> {
        let text = match name {
            Named::Alloc(text) => return self.find_alloc(text, Purpose::Change).await.map(Removal::Alloc),
            Named::Node(text) => return self.find_node(text, Purpose::Change).await.map(Removal::Node),
            Named::Either(text) => text,
        };
        if let Ok(id) = text.parse() {
            let is_node =
                !self.read_unchecked(Query::Node { id, with_allocs: false }, at_once(false)).await?.nodes.is_empty();
            return Ok(if is_node { Removal::Node(id) } else { Removal::Alloc(drover_model::AllocId(id.0)) });
        }
        // A caller that may not read nodes can still name an allocation.
        let node = self.find_node(text, Purpose::Change).await;
        let node = node.map_err(|error| if error.kind == Kind::Forbidden { Error::not_found("node") } else { error });
        match (self.find_alloc(text, Purpose::Change).await, node) {
            (Ok(_), Ok(_)) => Err(Error::invalid(format!("{text:?} names both an allocation and a node"))),
            (_, Err(error)) | (Err(error), _) if ![Kind::NotFound, Kind::Invalid].contains(&error.kind) => Err(error),
            (Ok(alloc), Err(_)) => Ok(Removal::Alloc(alloc)),
            (Err(_), Ok(node)) => Ok(Removal::Node(node)),
            (Err(error), Err(_)) | (Err(_), Err(error)) if error.kind == Kind::Invalid => Err(error),
            (Err(_), Err(_)) => Err(Error::not_found(format_args!("allocation or node {text:?}"))),
        }
    }
}

fn first_launch(job: &Job) -> Option<Timestamp> {
    let periodic = job.periodic.as_ref().filter(|periodic| periodic.enabled)?;
    Schedule::new(periodic).ok()?.next_after(drover_serve::now())
}

fn missing_drivers(job: &Job, nodes: &[Arc<Node>]) -> Vec<String> {
    let drivers: BTreeSet<_> = job.groups.iter().flat_map(|group| &group.tasks).map(|task| &task.driver).collect();
    let has = |node: &Node, name: &str| node.info.drivers.get(name).is_some_and(|driver| driver.healthy);
    let missing = drivers.into_iter().filter(|name| !nodes.iter().any(|node| has(node, name)));
    missing.map(|name| format!("no node has a driver {name:?}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample;

    #[test]
    fn a_driver_that_no_node_has_is_warned_of() {
        assert!(missing_drivers(&sample::job(1), &[Arc::new(sample::node(1, "n"))]).is_empty());
        assert_eq!(missing_drivers(&sample::job(1), &[]), [r#"no node has a driver "raw_exec""#]);
    }
}
