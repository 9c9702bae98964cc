//! What nodes say, and what operators say about them.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    AllocId, AllocReport, Allocation, Effect, Growth, Index, Node, NodeId, NodeInfo, NodeStatus, Outcome, Progress,
    Record, Refusal, StopReason, Tenancy,
};

use super::slots::Exit;
use crate::lookup::UNRELEASED;
use crate::tx::Tx;

impl Tx<'_> {
    /// A node says what it runs in the same command that lets it take more.
    pub(crate) fn register_node(
        &mut self,
        info: Arc<NodeInfo>,
        reports: Vec<AllocReport>,
        after: Index,
    ) -> Result<Effect, Refusal> {
        let id = info.id;
        if self.node(id).map_or(self.header.last_node_purge, |node| node.registered) > after {
            return Err(Refusal::Overtaken);
        }
        self.provide_pool(&info.pool)?;
        let is_stray = |report: &&AllocReport| {
            let known =
                self.alloc(report.id).is_some_and(|alloc| alloc.node == id && alloc.tenancy == Tenancy::Holding);
            !report.progress.has_ended() && !known
        };
        let strays: BTreeSet<_> = reports.iter().filter(is_stray).map(|report| report.id).collect();
        self.mark_ready(info, strays);

        let mentioned: BTreeSet<_> = reports.iter().map(|report| report.id).collect();
        reports.into_iter().for_each(|report| self.take_report(id, report));
        for alloc in self.holders(id) {
            // Copied only now, since settling one allocation can change another.
            let Some(alloc) = self.copy_alloc(alloc) else { continue };
            match (mentioned.contains(&alloc.id), alloc.is_live()) {
                (false, false) => self.release(alloc.id),
                (false, true) if alloc.reported > 0 => self.lose(alloc, Exit::Confirmed),
                (_, true) if alloc.cut_off.is_some() => self.reconnect(alloc),
                _ => {}
            }
        }
        Ok(Effect::Done)
    }

    fn mark_ready(&mut self, info: Arc<NodeInfo>, strays: BTreeSet<AllocId>) {
        let (registered, now) = (self.index(), self.now);
        let old = self.require_node(info.id).ok();
        let event = match (&old, strays.len()) {
            (_, 0) if info.disk_nearly_full => "Node's disk is nearly full: it gets no new work".to_owned(),
            (Some(old), 0) if old.info.disk_nearly_full => "Node's disk has room again".to_owned(),
            (None, 0) => "Node registered".to_owned(),
            (Some(_), 0) => "Node registered again".to_owned(),
            (_, count) => {
                format!("Node runs {count} allocations unknown to the cluster: it gets no work until they end")
            }
        };
        let status = NodeStatus::Ready;
        let node = match old {
            Some(old) => {
                let status_since = if old.status == status { old.status_since } else { now };
                Node { info, registered, status, status_since, strays, ..old }
            }
            None => {
                let (events, stamp) = (Vec::new(), self.stamp());
                let (status_since, eligible, drain, moved_index) = (now, true, None, None);
                self.with_own_slot_index(Node {
                    info,
                    registered,
                    status,
                    status_since,
                    eligible,
                    strays,
                    drain,
                    events,
                    moved_index,
                    stamp,
                })
            }
        };
        self.put_node(node, event);
    }

    pub(crate) fn report(&mut self, id: NodeId, reports: Vec<AllocReport>) -> Result<Effect, Refusal> {
        let node = self.node(id).ok_or_else(|| Refusal::NotFound(format!("node {id}")))?;
        if let Some(other) = reports.iter().filter_map(|report| self.alloc(report.id)).find(|alloc| alloc.node != id) {
            return Err(Refusal::Forbidden(format!("allocation {} is on another node", other.id)));
        }
        let ended = reports.iter().filter(|report| report.progress.has_ended()).map(|report| report.id);
        let ended_strays: BTreeSet<_> = ended.filter(|id| node.strays.contains(id)).collect();
        if !ended_strays.is_empty() {
            let node = Node { strays: &node.strays - &ended_strays, ..Node::clone(node) };
            self.put_node(node, format!("{} allocations unknown to the cluster have ended", ended_strays.len()));
        }
        reports.into_iter().for_each(|report| self.take_report(id, report));
        Ok(Effect::Done)
    }

    fn take_report(&mut self, node: NodeId, report: AllocReport) {
        let is_news = |alloc: &Allocation| {
            alloc.node == node && alloc.tenancy == Tenancy::Holding && report.sequence > alloc.reported
        };
        let Some(mut alloc) = self.copy_alloc(report.id).filter(is_news) else { return };
        let restarts = |alloc: &Allocation| alloc.tasks.iter().map(|task| task.restarts).fold(0, u64::saturating_add);
        let restarts_before = restarts(&alloc);
        (alloc.reported, alloc.tasks) = (report.sequence, report.tasks);
        let unbroken_since = alloc.running_since.filter(|_| restarts(&alloc) == restarts_before);
        alloc.running_since = (report.progress == Progress::Running).then(|| unbroken_since.unwrap_or(self.now));
        self.take_services(&mut alloc, report.services);

        let has_restarted = restarts(&alloc) != restarts_before;
        self.examine(&mut alloc, has_restarted);

        let outcome = match (report.progress, alloc.stop) {
            (Progress::Starting | Progress::Running, _) => return self.put_alloc(alloc),
            (Progress::Succeeded, _) => Outcome::Succeeded,
            (Progress::Failed(failure), _) => Outcome::Failed(failure),
            // With no request to stop, the node ended it for reasons of its own.
            (Progress::Halted, None | Some(StopReason::Drained | StopReason::Preempted)) => Outcome::Interrupted,
            (Progress::Halted, Some(_)) => Outcome::Stopped,
        };
        if alloc.is_live() {
            self.end(alloc, outcome, Exit::Confirmed);
        } else {
            // It stays lost. Its tasks' own ends are on record now, and its resources are free.
            self.note_room(node, Growth::Freed);
            self.put_alloc(Allocation { tenancy: Tenancy::Released, ..alloc });
        }
    }

    pub(crate) fn set_eligible(&mut self, id: NodeId, eligible: bool) -> Result<Effect, Refusal> {
        let node = self.require_node(id)?;
        if eligible && node.is_draining() {
            return Err(Refusal::Conflict(format!("node {} is being drained: cancel the drain first", node.info.name)));
        }
        if node.eligible != eligible {
            let event = if eligible { "Node marked as eligible" } else { "Node marked as ineligible" };
            self.put_node(Node { eligible, ..node }, event);
        }
        Ok(Effect::Done)
    }

    /// Declares that nothing runs on the node any more.
    pub(crate) fn purge_node(&mut self, id: NodeId) {
        for alloc in self.holders(id) {
            match self.copy_alloc(alloc) {
                Some(alloc) if alloc.is_live() => self.lose(alloc, Exit::Confirmed),
                _ => self.release(alloc),
            }
        }
        if let Some(node) = self.node(id).cloned() {
            self.header_mut().last_node_purge = self.index();
            self.note_room(id, Growth::None);
            let slot_index = node.slot_index();
            self.remove(Record::Node(node));
            self.follow_node(slot_index);
        }
    }

    pub(crate) fn purge_on_request(&mut self, id: NodeId) -> Result<Effect, Refusal> {
        self.require_node(id)?;
        self.purge_node(id);
        Ok(Effect::Done)
    }

    /// The allocations that may have processes on the node.
    pub(crate) fn holders(&self, node: NodeId) -> Vec<AllocId> {
        let holding = self.node_allocs(node, UNRELEASED).filter(|alloc| alloc.tenancy == Tenancy::Holding);
        holding.map(|alloc| alloc.id).collect()
    }
}
