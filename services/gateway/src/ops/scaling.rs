//! Scaling policies, which are the `scaling` blocks of jobs that are not stopped.

use drover_model::job::Scaling;
use drover_model::{Excerpt, JobRecord, Name, scaling_policy_id};
use uuid::Uuid;

use crate::view::JobView;

#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub id: Uuid,
    pub job: &'a JobRecord,
    pub group: &'a Name,
    pub scaling: &'a Scaling,
}

impl<'a> Policy<'a> {
    pub fn all(excerpt: &'a Excerpt) -> impl Iterator<Item = Self> {
        JobView::all(excerpt).filter(|job| !job.record.is_stopped()).flat_map(Self::of)
    }

    pub fn of(JobView { record: job, spec, .. }: JobView<'a>) -> impl Iterator<Item = Self> {
        spec.groups.iter().filter_map(move |group| {
            let scaling = group.scaling.as_ref()?;
            Some(Self { id: scaling_policy_id(&job.key, &group.name), job, group: &group.name, scaling })
        })
    }
}
