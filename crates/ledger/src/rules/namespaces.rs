//! Namespaces, and the birth of a cluster, which makes the default one.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{DEFAULT_NAMESPACE, Effect, Epoch, JobStatus, Name, Namespace, Record, Refusal};

use crate::tx::Tx;

impl Tx<'_> {
    pub(crate) fn bootstrap(&mut self, epoch: Epoch) {
        if self.cursor().epoch == Epoch::default() {
            let header = self.header_mut();
            header.cursor.epoch = epoch;
            // Not this build's own: later builds replay the same log, so only a command may raise it.
            header.cluster_version = 1;
            self.put_namespace(DEFAULT_NAMESPACE.into(), "Default shared namespace".to_owned(), BTreeMap::new());
        }
    }

    pub(crate) fn put_namespace(&mut self, name: Name, description: String, meta: BTreeMap<String, String>) -> Effect {
        let mut stamp = self.tables.namespaces.get(&name).map_or(self.stamp(), |old| old.stamp);
        stamp.touch(self.index(), self.now);
        self.put(Record::Namespace(Arc::new(Namespace { name, description, meta, stamp })));
        Effect::Done
    }

    pub(crate) fn require_namespace(&self, name: &str) -> Result<&Arc<Namespace>, Refusal> {
        self.tables.namespaces.get(name).ok_or_else(|| Refusal::NotFound(format!("namespace {name:?}")))
    }

    /// Its finished jobs go with it.
    pub(crate) fn delete_namespace(&mut self, name: &Name) -> Result<Effect, Refusal> {
        if name == DEFAULT_NAMESPACE {
            return Err(Refusal::Invalid("the default namespace can't be deleted".to_owned()));
        }
        let namespace = self.require_namespace(name)?.clone();
        let jobs: Vec<_> = self.jobs_in(Some(name), "").cloned().collect();
        if let Some(job) = jobs.iter().find(|job| job.status != JobStatus::Dead) {
            return Err(Refusal::Conflict(format!("{} has not ended: stop it first", job.key)));
        }
        if let Some(variable) = self.variables_in(name, "").next() {
            return Err(Refusal::Conflict(format!("{} would be lost: purge it first", variable.key)));
        }
        jobs.iter().for_each(|job| self.purge_job(job.incarnation));
        self.remove(Record::Namespace(namespace));
        Ok(Effect::Done)
    }
}
