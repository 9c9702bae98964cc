//! Where each kind of record stands in a listing, in Nomad's order, and what a filter sees of it.

use std::sync::Arc;

use drover_model::{Deployment, Evaluation, Listing, Name, Node};
use serde_json::{Value, json};

use super::StubParts;
use crate::nomad::listing::{Listed, Position};
use crate::view::{AllocView, JobView};

/// A token may list a job that it may not read. Its filter must then not see the rest, or it could guess at that.
pub struct ListedJob<'a> {
    pub job: JobView<'a>,
    pub may_read_jobs_in: &'a dyn Fn(&Name) -> bool,
}

impl Listed for ListedJob<'_> {
    fn position(&self, by_prefix: bool) -> Position<'_> {
        let key = &self.job.record.key;
        if by_prefix { Position::named(&key.id, &key.namespace) } else { Position::named(&key.namespace, &key.id) }
    }

    fn brief(&self) -> Value {
        let mut brief = json!(super::job_stub(self.job, false));
        brief["Meta"] = json!(self.job.meta());
        brief
    }

    fn whole(&self) -> Value {
        let record = self.job.record;
        if (self.may_read_jobs_in)(&record.key.namespace) { super::job(self.job, &record.version) } else { Value::Null }
    }
}

impl Listed for AllocView<'_> {
    fn position(&self, by_prefix: bool) -> Position<'_> {
        Position::by_age(self.alloc.stamp.created, self.alloc.id.0, by_prefix)
    }

    fn brief(&self) -> Value {
        json!(super::allocation::stub(*self, StubParts::USUAL))
    }

    fn whole(&self) -> Value {
        json!(super::allocation(*self, super::job_of(*self)))
    }
}

impl Listed for &Arc<Evaluation> {
    fn position(&self, by_prefix: bool) -> Position<'_> {
        Position::by_age(self.stamp.created, self.id.0, by_prefix)
    }

    fn brief(&self) -> Value {
        json!(super::evaluation(self))
    }

    /// What an answer leaves out unless it is set.
    fn whole(&self) -> Value {
        json!({ "WaitUntil": null })
    }
}

impl Listed for &Arc<Deployment> {
    fn position(&self, by_prefix: bool) -> Position<'_> {
        Position::by_age(self.stamp.created, self.id.0, by_prefix)
    }

    fn brief(&self) -> Value {
        super::deployment(self)
    }
}

impl Listed for &Arc<Node> {
    fn position(&self, _: bool) -> Position<'_> {
        Position::Id(self.id().0)
    }

    fn brief(&self) -> Value {
        json!(super::node_stub(self, false, false))
    }

    fn whole(&self) -> Value {
        super::node(self)
    }
}

impl Listed for Listing {
    fn position(&self, _: bool) -> Position<'_> {
        Position::named(&self.job.namespace, &self.service.id)
    }

    fn brief(&self) -> Value {
        super::registration(self)
    }
}

#[cfg(test)]
mod tests {
    use drover_model::GroupSummary;

    use super::*;
    use crate::filter::Filter;
    use crate::sample;

    #[test]
    fn a_filter_sees_inside_a_job_only_for_those_who_may_read_it() {
        let excerpt = sample::job_excerpt(sample::job(1), GroupSummary::default());
        let passes = |may_read: bool, text: &str| {
            let job = JobView::all(&excerpt).next().unwrap();
            ListedJob { job, may_read_jobs_in: &move |_| may_read }.passes(Filter::parse(text).unwrap().as_ref()).ok()
        };
        let (right, wrong) = ("TaskGroups.0.Tasks.0.Name == t", "TaskGroups.0.Tasks.0.Name == u");
        assert_eq!([passes(true, right), passes(true, wrong)], [Some(true), Some(false)]);
        assert_eq!([passes(false, right), passes(false, wrong), passes(false, "ID == web")], [None, None, Some(true)]);
    }
}
