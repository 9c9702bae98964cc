//! The records themselves. The maps are persistent, so a snapshot takes its frozen view by cloning them.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Chronicle, Deployment, DeploymentId, EvalId, Evaluation, Incarnation, Index, JobRecord, Name,
    Namespace, Node, NodeId, Receipt, Record, RequestId, SharedAccount, Slot, SlotKey, Spec, SpecId, Variable,
    VariableKey,
};
use imbl::OrdMap;

use crate::access::AccessTables;

#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub namespaces: OrdMap<Name, Arc<Namespace>>,
    pub access: AccessTables,
    pub regions: OrdMap<Name, Arc<drover_model::Region>>,
    pub scheduler_config: Option<Arc<drover_model::SchedulerConfig>>,
    pub variables: OrdMap<VariableKey, Arc<Variable>>,
    pub pools: OrdMap<Name, Arc<drover_model::NodePool>>,
    pub nodes: OrdMap<NodeId, Arc<Node>>,
    pub specs: OrdMap<SpecId, Arc<Spec>>,
    pub jobs: OrdMap<Incarnation, Arc<JobRecord>>,
    pub slots: OrdMap<SlotKey, Arc<Slot>>,
    pub allocs: OrdMap<AllocId, Arc<Allocation>>,
    pub chronicles: OrdMap<Index, Arc<Chronicle>>,
    pub evals: OrdMap<EvalId, Arc<Evaluation>>,
    pub deployments: OrdMap<DeploymentId, Arc<Deployment>>,
    pub receipts: OrdMap<RequestId, Arc<Receipt>>,
    account: SharedAccount,
}

impl Tables {
    /// Returns the record that was there.
    pub fn put(&mut self, record: &Record) -> Option<Record> {
        match record.clone() {
            Record::Namespace(new) => self.namespaces.insert(new.name.clone(), new).map(Record::Namespace),
            Record::Access(new) => self.access.put(new).map(Record::Access),
            Record::Region(new) => self.regions.insert(new.name.clone(), new).map(Record::Region),
            Record::SchedulerConfig(new) => self.scheduler_config.replace(new).map(Record::SchedulerConfig),
            Record::Variable(new) => self.variables.insert(new.key.clone(), new).map(Record::Variable),
            Record::NodePool(new) => self.pools.insert(new.name.clone(), new).map(Record::NodePool),
            Record::Node(new) => self.nodes.insert(new.id(), new).map(Record::Node),
            Record::Spec(new) => self.specs.insert(new.id, new).map(Record::Spec),
            Record::Job(new) => self.jobs.insert(new.incarnation, new).map(Record::Job),
            Record::Slot(new) => self.slots.insert(new.key.clone(), new).map(Record::Slot),
            Record::Alloc(new) => self.allocs.insert(new.id, new).map(Record::Alloc),
            Record::Chronicle(new) => self.chronicles.insert(new.cursor.index, new).map(Record::Chronicle),
            Record::Eval(new) => self.evals.insert(new.id, self.account.share(new)).map(Record::Eval),
            Record::Deployment(new) => self.deployments.insert(new.id, new).map(Record::Deployment),
            Record::Receipt(new) => self.receipts.insert(new.request, new).map(Record::Receipt),
        }
    }

    /// Returns the record that was there.
    pub fn remove(&mut self, record: &Record) -> Option<Record> {
        match record {
            Record::Namespace(old) => self.namespaces.remove(&old.name).map(Record::Namespace),
            Record::Access(old) => self.access.remove(old).map(Record::Access),
            Record::Region(old) => self.regions.remove(&old.name).map(Record::Region),
            Record::SchedulerConfig(_) => self.scheduler_config.take().map(Record::SchedulerConfig),
            Record::Variable(old) => self.variables.remove(&old.key).map(Record::Variable),
            Record::NodePool(old) => self.pools.remove(&old.name).map(Record::NodePool),
            Record::Node(old) => self.nodes.remove(&old.id()).map(Record::Node),
            Record::Spec(old) => self.specs.remove(&old.id).map(Record::Spec),
            Record::Job(old) => self.jobs.remove(&old.incarnation).map(Record::Job),
            Record::Slot(old) => self.slots.remove(&old.key).map(Record::Slot),
            Record::Alloc(old) => self.allocs.remove(&old.id).map(Record::Alloc),
            Record::Chronicle(old) => self.chronicles.remove(&old.cursor.index).map(Record::Chronicle),
            Record::Eval(old) => self.evals.remove(&old.id).map(Record::Eval),
            Record::Deployment(old) => self.deployments.remove(&old.id).map(Record::Deployment),
            Record::Receipt(old) => self.receipts.remove(&old.request).map(Record::Receipt),
        }
    }

    /// Every record, each after those that it points at.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let Self {
            namespaces,
            access,
            regions,
            scheduler_config,
            variables,
            pools,
            nodes,
            specs,
            jobs,
            slots,
            allocs,
            chronicles,
            evals,
            deployments,
            receipts,
            account: _,
        } = self;
        (namespaces.values().cloned().map(Record::Namespace))
            .chain(access.records().map(Record::Access))
            .chain(regions.values().cloned().map(Record::Region))
            .chain(scheduler_config.clone().map(Record::SchedulerConfig))
            .chain(variables.values().cloned().map(Record::Variable))
            .chain(pools.values().cloned().map(Record::NodePool))
            .chain(nodes.values().cloned().map(Record::Node))
            .chain(specs.values().cloned().map(Record::Spec))
            .chain(jobs.values().cloned().map(Record::Job))
            .chain(deployments.values().cloned().map(Record::Deployment))
            .chain(allocs.values().cloned().map(Record::Alloc))
            .chain(slots.values().cloned().map(Record::Slot))
            .chain(chronicles.values().cloned().map(Record::Chronicle))
            .chain(evals.values().cloned().map(Record::Eval))
            .chain(receipts.values().cloned().map(Record::Receipt))
    }
}
