//! Where each kind of record stands in a listing, in Nomad's order, and what a filter sees of it.

use std::sync::Arc;

use drover_model::{Deployment, Evaluation, Listing, Node};
use serde_json::{Value, json};

use super::StubParts;
use crate::nomad::listing::{Listed, Position};
use crate::view::{AllocView, JobView};

impl Listed for JobView<'_> {
    fn position(&self, by_prefix: bool) -> Position<'_> {
        let key = &self.record.key;
        if by_prefix { Position::named(&key.id, &key.namespace) } else { Position::named(&key.namespace, &key.id) }
    }

    fn brief(&self) -> Value {
        let mut brief = json!(super::job_stub(*self, false));
        brief["Meta"] = json!(self.meta());
        brief
    }

    fn whole(&self) -> Value {
        super::job(*self, &self.record.version)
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
        json!(super::allocation(*self, &super::job_of(*self)))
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
