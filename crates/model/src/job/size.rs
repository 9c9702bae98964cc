//! The limits on a job as a whole that depend on its counts, and so hold for a scale too.

use super::{Constraint, Group, Job, Operator};

const MAX_ALLOCATIONS: u64 = 250_000;
const MAX_GROUPS_PER_NODE: usize = (MAX_ALLOCATIONS / LARGE_FLEET) as usize;
/// Spreads and `distinct_*` constraints, each counted for every group that it applies to, times the job's allocations.
const MAX_TALLIES: u64 = 20_000_000;
/// Rules, each counted for every node that its group could be on. The leader tries them for each plan.
const MAX_TRIALS: u64 = 10_000_000;
const MAX_INPUT_BYTES: u64 = 256 << 20;
/// The allocations that a group which runs on each node is taken to have.
const LARGE_FLEET: u64 = 10_000;

impl Job {
    /// Whether one of its groups may have this count.
    pub fn check_count(&self, count: u32) -> Result<(), String> {
        if count > Group::MAX_COUNT {
            Err(format!("count {count} is above the limit of {}", Group::MAX_COUNT))
        } else if self.kind.is_per_node() && count > 1 {
            Err(format!("a {} job runs once on each node, so count can't be {count}", self.kind.name()))
        } else {
            Ok(())
        }
    }

    /// Every replica takes time and memory for each allocation that a job asks for, whether or not it finds a place.
    pub fn check_size(&self) -> Result<(), String> {
        self.groups.iter().try_for_each(|group| self.check_count(group.count))?;
        let (total, groups) = (self.groups.iter().map(|group| u64::from(group.count)).sum::<u64>(), self.groups.len());
        let allocations = self.likely_allocations();
        let tallying: usize = self.groups.iter().map(|group| self.rules_that_tally(group)).sum();
        if total > MAX_ALLOCATIONS {
            Err(format!("the counts of its groups come to {total}, which is above the limit of {MAX_ALLOCATIONS}"))
        } else if self.kind.is_per_node() && groups > MAX_GROUPS_PER_NODE {
            Err(format!("a {} job may have {MAX_GROUPS_PER_NODE} groups, and this has {groups}", self.kind.name()))
        } else if allocations.saturating_mul(tallying as u64) > MAX_TALLIES {
            let rules = "spreads and distinct_* constraints";
            Err(format!("the {rules} of all its groups, times its allocations, are above the limit of {MAX_TALLIES}"))
        } else if self.groups.iter().map(|group| self.trials_of(group)).sum::<u64>() > MAX_TRIALS {
            let rules = "constraints, affinities and datacenters";
            Err(format!("the {rules} of its groups, times their allocations, are above the limit of {MAX_TRIALS}"))
        } else {
            Ok(())
        }
    }

    /// Every assignment of a child carries what it was dispatched with.
    pub fn check_input_size(&self, bytes: usize) -> Result<(), String> {
        if self.likely_allocations().saturating_mul(bytes as u64) > MAX_INPUT_BYTES {
            let limit = MAX_INPUT_BYTES >> 20;
            return Err(format!("takes at most {limit} MiB of payload and meta, counted for each of its allocations"));
        }
        Ok(())
    }

    fn likely_allocations(&self) -> u64 {
        self.groups.iter().map(|group| self.likely_count(group)).sum()
    }

    fn likely_count(&self, group: &Group) -> u64 {
        if self.kind.is_per_node() { LARGE_FLEET } else { group.count.into() }
    }

    fn trials_of(&self, group: &Group) -> u64 {
        (crate::comparisons(self, group).count() + self.datacenters.len()) as u64
            * self.likely_count(group).min(LARGE_FLEET)
    }

    /// Each looks at all of the job's allocations whenever the group is planned.
    fn rules_that_tally(&self, group: &Group) -> usize {
        let is_distinct =
            |it: &&Constraint| matches!(it.operator, Operator::DistinctHosts | Operator::DistinctProperty);
        crate::constraints(self, group).filter(is_distinct).count() + self.spreads.len() + group.spreads.len()
    }
}
