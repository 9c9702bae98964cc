//! What each node is to run.

use std::sync::Arc;

use drover_model::{AllocId, Allocation, Assignment, Assignments, NodeId, Tenancy};

use crate::Ledger;
use crate::lookup::UNRELEASED;

impl Ledger {
    /// Every allocation that may have processes on the node, or is to have.
    pub fn assignments(&self, node: NodeId) -> Assignments {
        let evicted = self.node(node).into_iter().flat_map(|node| node.evicted_strays()).collect();
        Assignments {
            complete: true,
            evicted,
            ..self.assignments_of(self.node_allocs(node, UNRELEASED).map(|alloc| alloc.id))
        }
    }

    pub fn assignments_of(&self, ids: impl IntoIterator<Item = AllocId>) -> Assignments {
        let assign = |alloc: &Arc<Allocation>| {
            let job =
                self.job(alloc.slot.job).filter(|_| alloc.tenancy == Tenancy::Holding && !alloc.is_held_back())?;
            Some(Assignment {
                id: alloc.id,
                job: job.key.clone(),
                child: job.child.clone(),
                group: alloc.slot.group.clone(),
                index: alloc.slot.shown_index(),
                spec: alloc.spec,
                ports: alloc.ports.clone(),
                hardware: alloc.hardware.clone(),
                canary: alloc.is_canary(),
                stop: alloc.stop,
                no_shutdown_delay: alloc.no_shutdown_delay,
                restart: job.restart.as_ref().and_then(|restart| restart.order_for(alloc.id)),
                predecessors: self.disk_predecessors(alloc),
            })
        };
        let allocs: Vec<_> = ids.into_iter().filter_map(|id| self.alloc(id).and_then(assign)).collect();
        let specs = self.specs_named(allocs.iter().map(|alloc| alloc.spec)).into_values().collect();
        Assignments { cursor: self.cursor(), complete: false, allocs, specs, evicted: Vec::new() }
    }
}
