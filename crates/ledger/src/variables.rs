//! Variables: how they are written, and who may read them. The ledger can't open them.

use std::sync::Arc;

use drover_model::access::Capability;
use drover_model::{
    Contents, Effect, Index, KeyId, Name, NodeId, Query, Record, Refusal, TaskRef, Tenancy, Variable, VariableEntry,
    VariableKey,
};

use crate::Ledger;
use crate::tx::Tx;

const MAX_VARIABLES: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 256 << 20;

impl Ledger {
    /// The one place that decides which variables a task sees: until ACLs are bootstrapped, all of its namespace.
    fn may_read<'a>(&'a self, reader: Option<&'a TaskRef>) -> impl Fn(&VariableKey) -> bool {
        let task = reader.and_then(|reader| {
            let alloc = self.alloc(reader.alloc)?;
            let (job, group) = (self.job(alloc.slot.job)?, &alloc.slot.group);
            let job = job.parent().unwrap_or_else(|| job.key.clone());
            let own = ["nomad/jobs", &job.id, group, &reader.task];
            let own_paths = Vec::from_iter((1..=own.len()).map(|parts| own[..parts].join("/")));
            Some((self.workload_rules(&job, group, &reader.task), job.namespace, own_paths))
        });
        move |VariableKey { namespace, path }| {
            let Some((rules, home, own_paths)) = &task else { return reader.is_none() };
            if self.tables.access.bootstrapped.is_none() {
                return namespace == home;
            }
            let is_own = namespace == home && own_paths.iter().any(|own| path == own);
            rules.allows_variable(namespace, path, Capability::Read)
                || (is_own && !rules.denies_variable(namespace, path))
        }
    }

    /// A node reads variables only for a task that it holds. Other queries pass.
    pub fn admit_node_read(&self, node: NodeId, query: &Query) -> Result<(), Refusal> {
        let (Query::Variable { reader, .. } | Query::Variables { reader, .. }) = query else { return Ok(()) };
        let holds = |reader: &&TaskRef| {
            let alloc = self.alloc(reader.alloc).filter(|it| it.node == node && it.tenancy == Tenancy::Holding);
            let group = alloc.and_then(|alloc| self.own_group(alloc));
            group.is_some_and(|group| group.tasks.iter().any(|task| task.name == reader.task))
        };
        let Some(reader) = reader.as_ref().filter(holds) else {
            return Err(Refusal::Forbidden("a node reads variables only for a task that it holds".to_owned()));
        };
        match query {
            Query::Variable { key, .. } if !self.may_read(Some(reader))(key) => {
                Err(Refusal::Forbidden(format!("this task may not read {key}")))
            }
            _ => Ok(()),
        }
    }

    /// The keys that some variable is sealed with.
    pub fn sealing_keys(&self) -> impl Iterator<Item = KeyId> {
        self.indexes.variables.keys.keys().copied()
    }

    pub(crate) fn read_variable(&self, key: &VariableKey, reader: Option<&TaskRef>) -> Option<VariableEntry> {
        let variable = self.tables.variables.get(key).filter(|_| self.may_read(reader)(key))?;
        let contents = Some(Contents::Sealed(variable.sealed.clone()));
        Some(VariableEntry { key: key.clone(), stamp: variable.stamp, contents })
    }

    pub(crate) fn list_variables(
        &self,
        namespace: Option<&Name>,
        prefix: &str,
        reader: Option<&TaskRef>,
    ) -> Vec<VariableEntry> {
        let namespaces = self.tables.namespaces.keys().filter(|name| namespace.is_none_or(|only| only == *name));
        let found = namespaces.flat_map(|namespace| self.variables_in(namespace, prefix));
        let may_read = self.may_read(reader);
        let shown = found.filter(|variable| may_read(&variable.key));
        shown.map(|it| VariableEntry { key: it.key.clone(), stamp: it.stamp, contents: None }).collect()
    }

    pub(crate) fn variables_in(&self, namespace: &Name, prefix: &str) -> impl Iterator<Item = &Arc<Variable>> {
        let from = self.tables.variables.range(VariableKey::new(namespace.clone(), prefix)..);
        from.take_while(move |(key, _)| key.namespace == *namespace && key.path.starts_with(prefix)).map(|(_, it)| it)
    }
}

impl Tx<'_> {
    pub(crate) fn put_variable(
        &mut self,
        key: VariableKey,
        contents: Contents,
        expect: Option<Index>,
    ) -> Result<Effect, Refusal> {
        let Contents::Sealed(sealed) = contents else { return Err(not_sealed()) };
        self.require_namespace(&key.namespace)?;
        let old = self.variable_at(&key, expect)?;
        let bytes = self.indexes.variables.bytes.saturating_sub(old.as_ref().map_or(0, |old| old.sealed.bytes.len()));
        if old.is_none() && self.tables.variables.len() >= MAX_VARIABLES {
            return Err(Refusal::Conflict(format!("the cluster has its limit of {MAX_VARIABLES} variables")));
        } else if bytes + sealed.bytes.len() > MAX_TOTAL_BYTES {
            return Err(Refusal::Conflict(format!("variables may take {} MiB in all", MAX_TOTAL_BYTES >> 20)));
        }
        let mut stamp = old.map_or(self.stamp(), |old| old.stamp);
        stamp.touch(self.index(), self.now);
        self.put(Record::Variable(Arc::new(Variable { key, sealed, stamp })));
        Ok(Effect::Variable(stamp))
    }

    /// To delete one that is not there is no mistake.
    pub(crate) fn delete_variable(&mut self, key: &VariableKey, expect: Option<Index>) -> Result<Effect, Refusal> {
        self.require_namespace(&key.namespace)?;
        if let Some(old) = self.variable_at(key, expect)? {
            self.remove(Record::Variable(old));
        }
        Ok(Effect::Done)
    }

    fn variable_at(&self, key: &VariableKey, expect: Option<Index>) -> Result<Option<Arc<Variable>>, Refusal> {
        let found = self.tables.variables.get(key).cloned();
        let actual = found.as_ref().map_or(Index(0), |variable| variable.stamp.modified);
        match expect {
            Some(expected) if expected != actual => Err(Refusal::VariableChanged { expected, actual }),
            _ => Ok(found),
        }
    }
}

pub(crate) fn not_sealed() -> Refusal {
    Refusal::Invalid("a variable must be sealed before it enters the log".to_owned())
}
