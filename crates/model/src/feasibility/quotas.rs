//! `distinct_property`: how many of a job's allocations may share one value of a node's property.

use std::collections::BTreeMap;

use crate::job::{Constraint, Group, Job, Operator};
use crate::{Name, NodeInfo};

/// The limits, and how much of each is used. The caller says which allocations count.
#[derive(Debug)]
pub struct Quotas<'a>(Vec<Quota<'a>>);

#[derive(Debug)]
struct Quota<'a> {
    rule: &'a Constraint,
    /// `None` for a rule of the job, which counts all of its groups together.
    group: Option<&'a Name>,
    limit: u32,
    used: BTreeMap<String, u32>,
}

impl Quota<'_> {
    fn covers(&self, group: &str) -> bool {
        self.group.is_none_or(|own| own == group)
    }
}

impl<'a> Quotas<'a> {
    /// The job's own, and those of `groups`, with nothing used.
    pub fn new(job: &'a Job, groups: impl IntoIterator<Item = &'a Group>) -> Self {
        let of_groups = groups.into_iter().flat_map(|it| it.constraints.iter().map(|rule| (rule, Some(&it.name))));
        let rules = job.constraints.iter().map(|rule| (rule, None)).chain(of_groups);
        let quotas = rules.filter(|(rule, _)| rule.operator == Operator::DistinctProperty).map(|(rule, group)| Quota {
            rule,
            group,
            limit: rule.value.parse().unwrap_or(1),
            used: BTreeMap::new(),
        });
        Self(quotas.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts `change` more allocations of `group` on `node`.
    pub fn count(&mut self, group: &str, node: &NodeInfo, change: i32) {
        for quota in self.0.iter_mut().filter(|quota| quota.covers(group)) {
            if let Some(value) = node.property(&quota.rule.attribute) {
                let used = quota.used.entry(value.into_owned()).or_default();
                *used = used.saturating_add_signed(change);
            }
        }
    }

    /// The first rule that has no room for another allocation of `group` on `node`.
    pub fn used_up(&self, group: &str, node: &NodeInfo) -> Option<&'a Constraint> {
        let is_used_up = |quota: &&Quota| {
            let value = node.property(&quota.rule.attribute);
            value.is_some_and(|value| quota.used.get(&*value).is_some_and(|&used| used >= quota.limit))
        };
        self.0.iter().filter(|quota| quota.covers(group)).find(is_used_up).map(|quota| quota.rule)
    }
}
