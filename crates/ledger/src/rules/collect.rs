//! Deadlines, and the collection of finished work. Slots go only with their job, so finished work never looks unstarted.

use drover_model::{Effect, NodeStatus, Record, Retention, Timestamp};

use crate::indexes::{Deadline, Finished};
use crate::tx::Tx;

/// The most of each kind that one command deals with. The leader proposes another for the rest.
const MAX_PER_SWEEP: usize = 5_000;

impl Tx<'_> {
    pub(crate) fn sweep(&mut self, retention: Retention) {
        let due = self.indexes.deadlines.iter().take_while(|&&(time, _)| time <= self.now).take(MAX_PER_SWEEP);
        for entry @ (_, deadline) in due.copied().collect::<Vec<_>>() {
            // Acting on one deadline can settle another.
            if self.indexes.deadlines.contains(&entry) {
                self.meet(deadline);
            }
        }
        self.collect(self.now - retention.age, retention.count);
        self.drop_old_receipts(MAX_PER_SWEEP);
    }

    fn meet(&mut self, deadline: Deadline) {
        match deadline {
            Deadline::Drain(node) => self.expire_drain(node),
            Deadline::DownNode(node) => self.purge_node(node),
            Deadline::Migration(job) => self.unsettled.migrations.extend([job]),
            Deadline::Restart(job) => self.unsettled.jobs.extend([job]),
            Deadline::Trial(alloc) => self.judge_in_time(alloc),
            Deadline::Progress(deployment) => self.check_progress(deployment),
            Deadline::Lost(alloc) => self.stop_waiting(alloc),
        }
    }

    pub(crate) fn collect_now(&mut self) -> Effect {
        let down: Vec<_> = self.nodes().filter(|node| node.status == NodeStatus::Down).map(|node| node.id()).collect();
        for node in down {
            self.purge_node(node);
        }
        self.header_mut().collect_until = Some(self.now);
        self.collect(self.now, u64::MAX);
        Effect::Done
    }

    /// Collects what had finished by `until`, and the oldest of the rest if that leaves more than `keep`.
    fn collect(&mut self, until: Timestamp, keep: u64) {
        let until = until.max(self.header.collect_until.unwrap_or_default());
        for _ in 0..MAX_PER_SWEEP {
            let crowded = self.indexes.finished.len() as u64 > keep;
            match self.indexes.finished.first() {
                Some(&(time, finished)) if crowded || time <= until => self.discard(finished),
                _ => return self.header_mut().collect_until = None,
            }
        }
    }

    fn discard(&mut self, finished: Finished) {
        let record = match finished {
            Finished::Job(job) => {
                self.purge_job(job);
                // The version that a purge adds is nobody's doing here.
                return self.news.forget_version(job);
            }
            Finished::Alloc(id) => self.alloc(id).cloned().map(Record::Alloc),
            Finished::Eval(id) => self.eval(id).cloned().map(Record::Eval),
        };
        record.into_iter().for_each(|record| self.remove(record));
    }
}
