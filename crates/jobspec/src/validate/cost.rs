//! What a job's placement rules cost as a whole. A rule of the job is worked through for each of its groups, in a
//! scheduler and in the leader, where writes wait meanwhile. So limits on single blocks would multiply.

use std::collections::BTreeMap;

use drover_model::job::{Constraint, Operator};
use drover_model::{Check, Job, comparisons};
use regex::RegexBuilder;

use crate::limits::{MAX_COMPILED_REGEXP_BYTES, MAX_RULE_BYTES, MIN_RULE_BYTES};

pub(super) fn check(job: &Job) -> Result<(), String> {
    if !text_is_affordable(job) {
        let (rules, limit) = ("constraints, affinities, spreads and datacenters", MAX_RULE_BYTES >> 20);
        Err(format!("the {rules} of all the groups come to more than the limit of {limit} MiB"))
    } else if !regexps_are_affordable(job) {
        let limit = MAX_COMPILED_REGEXP_BYTES >> 20;
        Err(format!("the regular expressions of all the groups compile to more than the limit of {limit} MiB"))
    } else {
        Ok(())
    }
}

fn text_is_affordable(job: &Job) -> bool {
    let mut lengths = job.groups.iter().flat_map(|group| {
        let spreads = job.spreads.iter().chain(&group.spreads);
        let of_spreads = spreads.flat_map(|it| it.targets.iter().map(|target| &target.value).chain([&it.attribute]));
        let compared = comparisons(job, group).map(|rule| rule.attribute.len() + rule.value.len());
        compared.chain(of_spreads.chain(&job.datacenters).map(String::len))
    });
    lengths.try_fold(MAX_RULE_BYTES, |left, length| left.checked_sub(length.max(MIN_RULE_BYTES))).is_some()
}

fn regexps_are_affordable(job: &Job) -> bool {
    // The library tells only whether one fits a size. One that fits none is refused where it stands.
    let size = |pattern: &str| {
        let fits = |&size: &usize| {
            RegexBuilder::new(pattern).size_limit(size).nest_limit(Check::MAX_REGEX_NESTING).build().is_ok()
        };
        [16 << 10, 256 << 10, 1 << 20].into_iter().find(fits).unwrap_or(Check::MAX_REGEX_BYTES)
    };
    let (mut sizes, mut total) = (BTreeMap::new(), 0);
    job.groups.iter().flat_map(|group| comparisons(job, group)).all(|Constraint { operator, value, .. }| {
        if *operator == Operator::Regexp {
            // One that is a node's own is compiled anew for every node.
            total += *sizes
                .entry(value)
                .or_insert_with(|| if value.starts_with("${") { Check::MAX_REGEX_BYTES } else { size(value) });
        }
        total <= MAX_COMPILED_REGEXP_BYTES
    })
}
