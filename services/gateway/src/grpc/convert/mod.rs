//! The model as `drover.v1` has it.

mod allocation;
mod catalogue;
mod deployment;
mod diagnosis;
mod evaluation;
pub mod history;
mod job;
mod node;
pub mod overview;
mod plan;
mod scheduler_config;

use std::collections::{BTreeMap, HashMap};

use drover_model::job::JobKind;
use drover_model::{Namespace, Resources, Span, Stamp, Timestamp};
use drover_proto::v1;

pub use self::allocation::{allocation, allocation_from};
pub use self::catalogue::{listing, service};
pub use self::deployment::deployment;
pub use self::diagnosis::{demand, diagnosis};
pub use self::evaluation::{eval_state, evaluation};
pub use self::job::{job, job_change, job_notice, job_version};
pub use self::node::node;
pub use self::plan::{diff, group_plans};
pub use self::scheduler_config::{asked_scheduler_config, scheduler_config};
use crate::error::{Error, Result};

pub fn or_empty(id: Option<impl ToString>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

pub fn time(time: Timestamp) -> prost_types::Timestamp {
    std::time::SystemTime::from(time).into()
}

/// `field` is what a refusal calls it.
pub fn span(given: prost_types::Duration, field: &str) -> Result<Span> {
    // prost-types overflows as it describes the most negative one.
    let span =
        Some(given.normalized()).filter(|it| it.seconds >= 0).and_then(|it| std::time::Duration::try_from(it).ok());
    span.map(Span::from).ok_or_else(|| Error::invalid(format!("{field} is negative")))
}

fn duration(span: Span) -> prost_types::Duration {
    let span = std::time::Duration::from(span);
    prost_types::Duration { seconds: span.as_secs().cast_signed(), nanos: span.subsec_nanos().cast_signed() }
}

fn map<V: Clone>(map: &BTreeMap<impl ToString, V>) -> HashMap<String, V> {
    map.iter().map(|(key, value)| (key.to_string(), value.clone())).collect()
}

fn resources(Resources { cpu_mhz, memory_mb, disk_mb }: Resources) -> Option<v1::Resources> {
    Some(v1::Resources { cpu_mhz, memory_mb, disk_mb })
}

pub fn stamp(stamp: Stamp) -> Option<v1::Stamp> {
    Some(v1::Stamp {
        create_index: stamp.created.0,
        create_time: Some(time(stamp.created_at)),
        modify_index: stamp.modified.0,
        modify_time: Some(time(stamp.modified_at)),
    })
}

fn job_type(kind: JobKind) -> v1::JobType {
    match kind {
        JobKind::Service => v1::JobType::Service,
        JobKind::Batch => v1::JobType::Batch,
        JobKind::System => v1::JobType::System,
        JobKind::Sysbatch => v1::JobType::Sysbatch,
    }
}

pub fn namespace(namespace: &Namespace) -> v1::Namespace {
    v1::Namespace {
        name: namespace.name.to_string(),
        description: namespace.description.clone(),
        meta: map(&namespace.meta),
        stamp: stamp(namespace.stamp),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_may_be_as_long_as_it_likes_and_never_negative() {
        let of = |seconds, nanos| span(prost_types::Duration { seconds, nanos }, "wait").ok();
        assert_eq!([of(i64::MIN, 0), of(i64::MIN, i32::MIN), of(0, -1)], [None; 3]);
        assert_eq!(of(2, -1_000_000_000), Some(Span::seconds(1)));
        assert!(of(i64::MAX, i32::MAX) > Some(Span::hours(1_000_000)));
    }
}
