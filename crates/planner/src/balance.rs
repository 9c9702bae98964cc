//! The rules that count a job's allocations by the properties of their nodes: `distinct_property` and `spread`.

use drover_ledger::{Cohort, Ledger};
use drover_model::job::Group;
use drover_model::{Job, Quotas};

use crate::fleet::{Fleet, Pool};
use crate::residents::{Resident, Residents};
use crate::spread::Axis;

pub(crate) struct Balance<'p> {
    /// A spread counts only these. Canaries are spread among themselves, since they take the members' place.
    pub cohort: Cohort,
    pub quotas: Quotas<'p>,
    /// The narrowest first.
    pub axes: Vec<Axis<'p>>,
}

impl<'p> Balance<'p> {
    /// With nothing counted.
    pub fn new(fleet: &Fleet, pool: &Pool, spec: &'p Job, group: &'p Group, canaries: bool) -> Self {
        let mut axes: Vec<_> = spec.spreads.iter().chain(&group.spreads).map(|it| Axis::new(it, fleet, pool)).collect();
        axes.sort_by_key(Axis::width);
        Self { cohort: Cohort { group: group.name.clone(), canaries }, quotas: Quotas::new(spec, [group]), axes }
    }

    pub fn counting(mut self, view: &Ledger, residents: &Residents) -> Self {
        if !self.is_idle() {
            residents.all(view).for_each(|resident| self.count(view, &resident, 1));
        }
        self
    }

    pub fn is_idle(&self) -> bool {
        self.quotas.is_empty() && self.axes.is_empty()
    }

    pub fn count(&mut self, view: &Ledger, resident: &Resident, change: i32) {
        if !self.is_idle()
            && let Some(node) = view.node(resident.node)
        {
            self.quotas.count(resident.group, &node.info, change);
            if *resident.group == self.cohort.group && resident.canary == Some(self.cohort.canaries) {
                self.axes.iter_mut().for_each(|axis| axis.count(axis.share_of(&node.info), change));
            }
        }
    }
}
