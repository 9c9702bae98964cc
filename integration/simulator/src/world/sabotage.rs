//! A scheduler that is wrong on purpose. The ledger must keep every promise all the same.

use drover_model::{Placement, Plan, Span, Unplaced};

use super::World;

/// Work that a scheduler wrongly calls blocked waits for the broker to try it anyway.
const LONGEST_HARM: Span = Span::seconds(65);

impl World {
    pub(super) fn perhaps_spoil(&mut self, mut plan: Plan) -> Plan {
        if !self.weather.wrong_plans || plan.groups.is_empty() || !self.one_in(3) {
            return plan;
        }
        self.checker.disturbed_until(self.now + LONGEST_HARM);
        let node = self.machines[self.rng.usize(..self.machines.len())].info.id;
        let (index, group) = (self.rng.u32(..6), self.rng.usize(..plan.groups.len()));
        let steps = &mut plan.groups[group];
        match self.rng.u32(..12) {
            0 => steps.place.iter_mut().for_each(|placement| placement.node = node),
            1 => steps.place.iter_mut().for_each(|placement| placement.ports.fill(20_001)),
            2 => steps.place.extend(steps.place.first().cloned()),
            3 => {
                let ports = steps.place.first().map(|placement| placement.ports.clone()).unwrap_or_default();
                let hardware = steps.place.first().and_then(|placement| placement.hardware.clone());
                steps.place.extend((0..=index).map(|index| Placement {
                    index,
                    node,
                    ports: ports.clone(),
                    hardware: hardware.clone(),
                    displaces: Vec::new(),
                }));
            }
            4 => steps.retire = vec![index],
            5 => steps.replace.extend(0..=index),
            6 => steps.update.append(&mut steps.replace),
            7 => steps.replace.append(&mut steps.update),
            8 => (steps.place, steps.unplaced) = (Vec::new(), Some(Unplaced::default())),
            9 => plan.groups.clear(),
            10 => {
                // It names for eviction whatever runs on the node, or anywhere.
                let (facts, anywhere) = (self.checker.facts(), index == 0);
                for placement in &mut steps.place {
                    let named = facts.allocs.values().filter(|alloc| anywhere || alloc.node == node);
                    (placement.node, placement.displaces) = (node, named.map(|alloc| alloc.id).collect());
                }
            }
            _ => {
                // It forges the fence, and claims to have seen everything.
                plan.seen = self.state.ledger.index();
                plan.revision = self.state.ledger.job(plan.job).map_or(plan.revision, |job| job.revision);
            }
        }
        plan
    }
}
