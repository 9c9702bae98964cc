//! `all_at_once`. A write can't be taken back, so such a job's plan is first gone through without any.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Name, NodeId, Plan};

use super::plan::cohort_of;
use crate::separation::Separation;
use crate::tx::Tx;
use crate::{Cohort, Findings, GroupWork, Usage};

impl Tx<'_> {
    pub(super) fn would_apply_whole(
        &self,
        plan: &Plan,
        work: &BTreeMap<Cohort, GroupWork>,
        findings: &Findings,
    ) -> bool {
        let mut usages = BTreeMap::<NodeId, Usage>::new();
        let mut placed = Vec::<(&Name, NodeId)>::new();
        let mut cohorts = BTreeSet::new();
        plan.groups.iter().filter(|steps| steps.steps() > 0).all(|steps| {
            let Some(work) = work.get(&cohort_of(steps)).filter(|_| cohorts.insert(cohort_of(steps))) else {
                return false;
            };
            let is_called_for = each_once(steps.retire.iter(), |index| work.retire.contains_key(index))
                && each_once(steps.update.iter(), |index| work.update.contains(index))
                && each_once(steps.replace.iter(), |index| work.replace.contains_key(index))
                && each_once(steps.place.iter().map(|step| &step.index), |index| work.open.contains_key(index));
            let Some(context) = self.context(plan, steps, work, findings).filter(|_| is_called_for) else {
                return false;
            };
            let Some(group) = context.spec.group(&steps.group) else { return steps.place.is_empty() };
            let mut separation = Separation::of(self, plan.job, &context.spec, group);
            placed.iter().for_each(|&(group, node)| separation.add(self, group, node));
            steps.place.iter().all(|placement| {
                let (node, opening) = (placement.node, work.open.get(&placement.index).copied().unwrap_or_default());
                let usage = usages.entry(node).or_insert_with(|| self.usage(node).clone());
                let fits =
                    self.admit(&context, group, placement, opening, usage).is_some() && separation.allows(self, node);
                usage.take(self.charge(group, node), placement);
                if let Some(last) = opening.reserved.and_then(|id| self.alloc(id)) {
                    let usage = usages.entry(last.node).or_insert_with(|| self.usage(last.node).clone());
                    usage.release(last);
                }
                separation.add(self, &steps.group, node);
                placed.push((&steps.group, node));
                fits
            })
        })
    }
}

fn each_once<'a>(mut indexes: impl Iterator<Item = &'a u32>, is_called_for: impl Fn(&u32) -> bool) -> bool {
    let mut seen = BTreeSet::new();
    indexes.all(|index| is_called_for(index) && seen.insert(index))
}
