//! Whether a node can take one placement.

use drover_model::job::Group;
use drover_model::{AllocId, NodeId, Placement, Resources, missing_driver, missing_volume};

use super::plan::Context;
use crate::tx::Tx;
use crate::{Opening, Usage};

impl Tx<'_> {
    /// `None` if it can't, and otherwise the allocations that must exit first. `usage` is that of the node.
    pub(super) fn admit(
        &self,
        context: &Context,
        group: &Group,
        placement: &Placement,
        opening: Opening,
        usage: &Usage,
    ) -> Option<Vec<AllocId>> {
        let node = self.node(placement.node).filter(|node| opening.node.is_none_or(|only| only == node.id()))?;
        let was_judged = node.registered <= context.findings.at;
        let is_allowed = was_judged
            && if context.placing == context.current {
                context.findings.allows(&group.name, node.id())
            } else {
                context.findings.fallback_allows(&group.name, node.id())
            };
        if !node.takes_work() || !is_allowed || missing_driver(group, &node.info).is_some() {
            return None;
        }
        if missing_volume(group, &node.info).is_some() || context.findings.wrong_devices.contains(&node.id()) {
            return None;
        }
        let fits = |usage: &Usage| usage.admits(&node.info, group, placement);
        let last = opening.reserved.and_then(|id| self.alloc(id)).filter(|last| last.node == node.id());
        if last.is_none() && placement.displaces.is_empty() {
            return fits(usage).then(Vec::new);
        }
        let mut usage = usage.clone();
        last.into_iter().for_each(|last| usage.release(last));
        self.must_displace(context.job, placement, usage, fits)
    }

    /// What an allocation of the group holds on the node.
    pub(super) fn charge(&self, group: &Group, node: NodeId) -> Resources {
        self.node(node).map_or(group.resources(), |node| group.resources_on(&node.info))
    }
}
