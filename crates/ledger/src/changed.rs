//! When each part of the ledger last changed, for blocking queries. `apply` never reads this: after a restore it is only an
//! upper bound, and differs between replicas.

use std::collections::BTreeMap;

use drover_model::{Incarnation, Index, NodeId, Record};

use crate::indexes::Edit;

#[derive(Default)]
pub(crate) struct Changed {
    pub namespaces: Index,
    pub access: Index,
    pub regions: Index,
    pub variables: Index,
    pub pools: Index,
    pub nodes: Index,
    pub jobs: Index,
    pub allocs: Index,
    pub evals: Index,
    pub deployments: Index,
    /// Anything of the job: its record, slots, allocations or evaluations.
    pub job: BTreeMap<Incarnation, Index>,
    /// The node's record or its allocations.
    pub node: BTreeMap<NodeId, Index>,
}

impl Changed {
    pub fn starting_at(at: Index) -> Self {
        let changed = Self { namespaces: at, nodes: at, jobs: at, allocs: at, evals: at, ..Self::default() };
        Self { access: at, regions: at, pools: at, variables: at, deployments: at, ..changed }
    }

    pub fn note(&mut self, record: &Record, edit: Edit, at: Index) {
        match record {
            Record::Spec(_) | Record::Receipt(_) | Record::SchedulerConfig(_) => {}
            Record::Namespace(_) => self.namespaces = at,
            Record::Access(_) => self.access = at,
            Record::Region(_) => self.regions = at,
            Record::Variable(_) => self.variables = at,
            Record::NodePool(_) => self.pools = at,
            Record::Node(node) => {
                self.nodes = at;
                edit.map(&mut self.node, node.id(), at);
            }
            Record::Job(job) => {
                self.jobs = at;
                edit.map(&mut self.job, job.incarnation, at);
            }
            Record::Chronicle(_) => {}
            Record::Slot(slot) => self.note_within(slot.key.job, at),
            Record::Alloc(alloc) => {
                self.allocs = at;
                self.note_within(alloc.slot.job, at);
                self.node.entry(alloc.node).and_modify(|changed| *changed = at);
            }
            Record::Deployment(deployment) => {
                self.deployments = at;
                self.note_within(deployment.job, at);
            }
            Record::Eval(eval) => {
                self.evals = at;
                self.note_within(eval.job, at);
            }
        }
    }

    fn note_within(&mut self, job: Incarnation, at: Index) {
        self.job.entry(job).and_modify(|changed| *changed = at);
    }
}
