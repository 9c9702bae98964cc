//! Where an allocation is, for the operations that go to its node.

use drover_model::access::{Capability, Need, Sight, Subject};
use drover_model::job::{Group, Task};
use drover_model::{AllocId, Excerpt, OperatorCommand, Query, Visit};
use drover_proto::internal::open_response::Wanted;

use super::tunnel::Tunnel;
use super::{Gateway, Purpose, at_once};
use crate::error::{Error, Kind, Result};
use crate::view::{self, AllocView};

pub(super) struct Site {
    id: AllocId,
    excerpt: Excerpt,
}

impl Gateway {
    /// Puts the whole ID in place of the start of one, as the node needs it.
    pub(super) async fn locate(&self, alloc: &mut String, purpose: Purpose) -> Result<Site> {
        let id = self.find_alloc(alloc, purpose).await?;
        let site = Site { id, excerpt: self.read_with(Sight::TO_ACT, Query::Alloc(id), at_once(false)).await? };
        *alloc = site.view()?.alloc.id.to_string();
        Ok(site)
    }

    pub(super) async fn visit(&self, site: &Site, wanted: Wanted) -> Result<Tunnel> {
        let view = site.view()?;
        self.require(&need(&wanted, Some(view)))?;
        if let Some((visit, task)) = intervention(&wanted) {
            let witness = OperatorCommand::Witness { alloc: site.id, visit, task: task.into() };
            self.order(drover_serve::new_request_id(), witness).await?;
        }
        let purged = || Error::not_found(format_args!("the node of allocation {}", site.id.short()));
        self.open_tunnel(view.alloc.node, &view.node.ok_or_else(purged)?.name, wanted).await
    }

    pub(super) async fn visit_node(&self, node: &str, purpose: Purpose, wanted: Wanted) -> Result<Tunnel> {
        self.require(&need(&wanted, None))?;
        let id = self.find_node(node, purpose).await?;
        let excerpt = self.read(Query::Node { id, with_allocs: false }, at_once(false)).await?;
        let name = &view::only_node(&excerpt, id)?.info.name;
        if let Wanted::ApplyMeta(change) = &wanted {
            let mut keys: Vec<_> = change.set.keys().chain(&change.unset).cloned().collect();
            keys.sort();
            self.order(drover_serve::new_request_id(), OperatorCommand::WitnessMeta { node: id, keys }).await?;
        }
        self.open_tunnel(id, name, wanted).await
    }
}

/// What goes on the audit trail before it is done. A command's words are left out, since they may hold a secret.
fn intervention(wanted: &Wanted) -> Option<(Visit, &str)> {
    match wanted {
        Wanted::Exec(start) => Some((Visit::Exec, &start.task)),
        Wanted::Signal(request) => Some((Visit::Signal, &request.task)),
        Wanted::Restart(request) => Some((Visit::Restart, &request.task)),
        _ => None,
    }
}

/// What it takes to ask this about an allocation, or else about a whole node.
fn need(wanted: &Wanted, of: Option<AllocView>) -> Need {
    let here = |it| of.map_or(Need::Management, |view| Need::within(Some(&view.job.record.key.namespace), it));
    match wanted {
        Wanted::Log(_) => here(Capability::ReadLogs),
        Wanted::List(_) | Wanted::Stat(_) | Wanted::Read(_) => here(Capability::ReadFs),
        Wanted::Signal(_) | Wanted::Restart(_) => here(Capability::AllocLifecycle),
        Wanted::AllocationUsage(_) => here(Capability::ReadJob),
        Wanted::Exec(start) => {
            let task = of.and_then(|view| view.group()?.task(&start.task));
            let is_isolated = task.is_some_and(|task| ["exec", "docker"].contains(&task.driver.as_str()));
            let on_host = (!is_isolated).then_some(Capability::AllocNodeExec);
            Need::All(std::iter::once(Capability::AllocExec).chain(on_host).map(here).collect())
        }
        Wanted::Collect(_) if of.is_some() => here(Capability::SubmitJob),
        Wanted::Collect(_) | Wanted::ApplyMeta(_) => Need::of(Subject::Node, Capability::Write),
        Wanted::NodeUsage(_) | Wanted::ReadMeta(_) => Need::of(Subject::Node, Capability::Read),
        Wanted::SendDisk(_) | Wanted::ReceiveDisk(_) => Need::Management,
    }
}

impl Site {
    pub fn view(&self) -> Result<AllocView<'_>> {
        AllocView::only(&self.excerpt, self.id)
    }

    pub fn group(&self) -> Result<&Group> {
        self.view()?.group().ok_or_else(|| Error::not_found("the allocation's group"))
    }

    pub fn require_live(&self) -> Result<()> {
        let ended = |outcome| Kind::Conflict.because(format!("allocation {} has ended: {outcome}", self.id.short()));
        self.view()?.alloc.outcome.map(ended).map_or(Ok(()), Err)
    }

    /// No name stands for the group's only task.
    pub fn task(&self, wanted: &str) -> Result<&Task> {
        let group @ Group { name, tasks, .. } = self.group()?;
        let names = || tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>().join(", ");
        match (&tasks[..], group.task(wanted)) {
            (_, Some(task)) => Ok(task),
            ([only], None) if wanted.is_empty() => Ok(only),
            _ if wanted.is_empty() => Err(Error::invalid(format!("name a task of group {name:?}: {}", names()))),
            _ => Err(Kind::NotFound.because(format!("group {name:?} has no task {wanted:?}, only {}", names()))),
        }
    }

    /// No name stands for all of them.
    pub fn check_task(&self, wanted: &str) -> Result<()> {
        if wanted.is_empty() { Ok(()) } else { self.task(wanted).map(drop) }
    }
}
