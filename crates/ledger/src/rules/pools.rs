//! Node pools. The built-in ones have no record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{Effect, JobStatus, Name, NodePool, Record, Refusal};

use crate::Ledger;
use crate::limits::at_most;
use crate::tx::Tx;

const MAX_POOLS: usize = 1024;

impl Ledger {
    pub(crate) fn pools_starting(&self, prefix: &str) -> Vec<Arc<NodePool>> {
        let all = NodePool::built_in().map(Arc::new).into_iter().chain(self.tables.pools.values().cloned());
        let mut pools: Vec<_> = all.filter(|pool| pool.name.starts_with(prefix)).collect();
        pools.sort_by(|a, b| a.name.cmp(&b.name));
        pools
    }

    pub(crate) fn require_pool(&self, name: &str) -> Result<(), Refusal> {
        let exists = NodePool::is_built_in(name) || self.tables.pools.contains_key(name);
        exists.then_some(()).ok_or_else(|| Refusal::NotFound(format!("node pool {name:?}")))
    }
}

impl Tx<'_> {
    pub(crate) fn put_pool(
        &mut self,
        name: Name,
        description: String,
        meta: BTreeMap<String, String>,
    ) -> Result<Effect, Refusal> {
        check_not_built_in(&name)?;
        let old = self.tables.pools.get(&name).map(|old| old.stamp);
        at_most("node pools", self.tables.pools.len() + usize::from(old.is_none()), MAX_POOLS)?;
        let mut stamp = old.unwrap_or(self.stamp());
        stamp.touch(self.index(), self.now);
        self.put(Record::NodePool(Arc::new(NodePool { name, description, meta, stamp })));
        Ok(Effect::Done)
    }

    /// Makes the pool that a node names, if there is none.
    pub(crate) fn provide_pool(&mut self, name: &Name) -> Result<(), Refusal> {
        self.require_pool(name).or_else(|_| self.put_pool(name.clone(), String::new(), BTreeMap::new()).map(drop))
    }

    pub(crate) fn delete_pool(&mut self, name: &Name) -> Result<Effect, Refusal> {
        check_not_built_in(name)?;
        self.require_pool(name)?;
        let in_use = |by: String| Err(Refusal::Conflict(format!("node pool {name:?} is in use: {by}")));
        if let Some(node) = self.nodes().find(|node| node.info.pool == *name) {
            return in_use(format!("node {} is in it", node.info.name));
        }
        let specs = self.tables.specs.values().filter(|spec| spec.job.pool() == name.as_str());
        for key in specs.map(|spec| spec.job.key()).collect::<BTreeSet<_>>() {
            // A child's ID starts with its parent's.
            let mut jobs = self.jobs_in(Some(&key.namespace), &key.id).filter(|job| job.status != JobStatus::Dead);
            if let Some(job) = jobs.find(|job| self.spec(job.version.spec).is_some_and(|it| it.pool() == name.as_str()))
            {
                return in_use(format!("{} has not ended", job.key));
            }
        }
        self.tables.pools.get(name).cloned().into_iter().for_each(|pool| self.remove(Record::NodePool(pool)));
        Ok(Effect::Done)
    }
}

fn check_not_built_in(name: &str) -> Result<(), Refusal> {
    if NodePool::is_built_in(name) {
        return Err(Refusal::Invalid(format!("node pool {name:?} is built in, and can't be changed or deleted")));
    }
    Ok(())
}
