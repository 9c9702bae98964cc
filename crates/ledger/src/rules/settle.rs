//! The end of every command: whatever follows from its writes is brought into line, in the same command.

use std::mem::take;

use drover_model::{Change, Incarnation, JobRecord, JobStatus, Node, NodeId, NodeStatus, Record};

use crate::lookup::{ALL, LIVE};
use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn settle(&mut self) {
        while let Some(deployment) = self.unsettled.deployments.pop_first() {
            self.review(deployment);
        }
        let restarts: Vec<_> = self.unsettled.jobs.iter().copied().filter(|&job| self.is_restarting(job)).collect();
        restarts.into_iter().for_each(|job| self.advance_restart(job));
        // After restarts, so that a drain counts what they have just taken down.
        let mut migrations = take(&mut self.unsettled.migrations);
        migrations.extend(self.unsettled.jobs.iter().filter(|&&job| self.is_migrating(job)));
        migrations.into_iter().for_each(|job| self.migrate(job));
        self.unsettled.nodes.keys().copied().collect::<Vec<_>>().into_iter().for_each(|node| self.settle_node(node));

        // A child's end may let another start, whose status then needs settling in turn.
        while !self.unsettled.jobs.is_empty() || !self.unsettled.parents.is_empty() {
            take(&mut self.unsettled.jobs).into_iter().for_each(|job| self.settle_job(job));
            take(&mut self.unsettled.parents).iter().for_each(|parent| self.admit_children(parent));
        }
        take(&mut self.unsettled.nodes)
            .into_iter()
            .for_each(|(node, growth)| self.emit(Change::Room(self.room(node, growth))));
        self.chronicle();
        for id in take(&mut self.unsettled.specs) {
            if let Some(unused) = self.tables.specs.get(&id).filter(|_| !self.indexes.spec_users.contains_key(&id)) {
                self.remove(Record::Spec(unused.clone()));
            }
        }
    }

    fn settle_job(&mut self, id: Incarnation) {
        let Some(job) = self.job(id).cloned() else { return };
        let status = self.status_of(&job);
        if status != job.status {
            self.unsettled.parents.extend(job.parent());
            self.edit_job(id, |job| job.status = status);
            if status == JobStatus::Dead {
                self.note_finished_job(id);
            }
        } else if job.purged && self.unreleased(id).next().is_none() {
            let allocs: Vec<_> = self.job_allocs(id, ALL).cloned().collect();
            allocs.into_iter().for_each(|alloc| self.remove(Record::Alloc(alloc)));
            job.versions().for_each(|&version| self.forget_version(version));
            self.remove(Record::Job(job));
        }
    }

    fn status_of(&self, job: &JobRecord) -> JobStatus {
        let is_parent = self.spec(job.version.spec).is_some_and(|spec| job.is_parent(spec));
        if self.job_allocs(job.incarnation, LIVE).next().is_some() {
            JobStatus::Running
        } else if job.is_stopped() {
            JobStatus::Dead
        } else if is_parent {
            JobStatus::Running
        } else if job.status == JobStatus::Held {
            JobStatus::Held
        } else if job.evals.iter().next().is_some() {
            JobStatus::Pending
        } else {
            JobStatus::Dead
        }
    }

    fn settle_node(&mut self, id: NodeId) {
        self.drain_system_jobs_if_last(id);
        self.start_preemptors(id);
        self.finish_drain_if_empty(id);
        if let Some(node) = self.node(id).filter(|node| node.status == NodeStatus::Disconnected)
            && self.node_allocs(id, LIVE).next().is_none()
        {
            let down = Node { status: NodeStatus::Down, status_since: self.now, ..Node::clone(node) };
            self.put_node(down, "Node is down");
        }
    }
}
