//! Routes for nodes.

use axum::response::Response;
use drover_model::{Effect, Index, NodeId, OperatorCommand, Query, Span};
use serde_json::json;

use super::body::Fields;
use super::call::Call;
use super::shapes::{self, Items};
use crate::error::{Error, Result};
use crate::ops::{self, Purpose, Stored};
use crate::view::{self, AllocView};

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Nodes { prefix: call.prefix() };
    call.answer(query, |call, excerpt| {
        let (resources, os) = (call.params.is_set("resources")?, call.params.is_set("os")?);
        // Never by name: Nomad's CLI drops an odd last character, and would drain `web1` when told `web10`.
        let ids = NodeId::with_prefix(call.params.text("prefix"));
        let nodes = excerpt.nodes.iter().filter(|node| ids.as_ref().is_some_and(|ids| ids.contains(&node.id())));
        call.list(nodes, |page| call.json(&Vec::from_iter(page.iter().map(|it| shapes::node_stub(it, resources, os)))))
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    let id = call.gateway.find_node(&call.id, call.purpose()?).await?;
    let query = Query::Node { id, with_allocs: false };
    call.answer(query, move |call, excerpt| call.json(&shapes::node(view::only_node(excerpt, id)?))).await
}

pub async fn allocations(call: Call) -> Result<Response> {
    let id = call.gateway.find_node(&call.id, call.purpose()?).await?;
    call.answer(Query::Node { id, with_allocs: true }, |call, excerpt| {
        call.list(AllocView::all(excerpt), |page| {
            call.json(&Items(page.iter().map(|&view| shapes::allocation(view, shapes::job_of(view)))))
        })
    })
    .await
}

pub async fn drain(call: Call) -> Result<Response> {
    change(call, drain_command).await
}

fn drain_command(node: NodeId, fields: &mut Fields) -> Result<OperatorCommand> {
    let mark_eligible = fields.take_or_default("MarkEligible")?;
    let Some(mut spec) = fields.take::<Fields>("DrainSpec")? else {
        // Nomad's CLI sends the drain's own meta back.
        fields.discard(&["Meta"]);
        return Ok(OperatorCommand::CancelDrain { node, mark_eligible });
    };
    // Zero is no deadline, and a negative one has already passed.
    let deadline = match spec.take_or_default::<i64>("Deadline")? {
        0 => None,
        nanoseconds => Some(ops::drain_deadline(Span(nanoseconds.try_into().unwrap_or(0)))?),
    };
    let ignore_system = spec.take_or_default("IgnoreSystemJobs")?;
    spec.finish()?;
    Ok(OperatorCommand::Drain { node, deadline, ignore_system, meta: fields.take_or_default("Meta")? })
}

pub async fn set_eligibility(call: Call) -> Result<Response> {
    change(call, |node, fields| match fields.require::<String>("Eligibility")?.as_str() {
        "eligible" => Ok(OperatorCommand::SetEligible { node, eligible: true }),
        "ineligible" => Ok(OperatorCommand::SetEligible { node, eligible: false }),
        other => Err(Error::invalid(format!("Eligibility must be eligible or ineligible, not {other:?}"))),
    })
    .await
}

pub async fn evaluate(call: Call) -> Result<Response> {
    change(call, |node, _| Ok(OperatorCommand::EvaluateNode(node))).await
}

pub async fn purge(call: Call) -> Result<Response> {
    change(call, |node, _| Ok(OperatorCommand::PurgeNode(node))).await
}

async fn change(mut call: Call, command: fn(NodeId, &mut Fields) -> Result<OperatorCommand>) -> Result<Response> {
    let mut fields = call.fields()?;
    let node = call.gateway.find_node(&call.id, Purpose::Change).await?;
    fields.confirm("NodeID", &[&call.id, &node.to_string()])?;
    let command = command(node, &mut fields)?;
    fields.finish()?;
    let is_drain = matches!(command, OperatorCommand::Drain { .. });
    let Stored { index, effect } = call.order(command).await?;
    let (evals, created) =
        if let Effect::Evaluations(evals) = effect { (Some(evals), index) } else { (None, Index(0)) };
    // Nomad's CLI waits past the header's index for a drain to end, and that of an empty node ends as it begins.
    let watch_from = Index(index.0.saturating_sub(is_drain.into()));
    call.stored(
        watch_from,
        &json!({ "EvalIDs": evals, "EvalCreateIndex": created, "NodeModifyIndex": index, "Index": index }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_can_wait_for_ever_wait_a_while_be_forced_or_be_canceled() {
        let node = NodeId::MIN;
        let command = |body: &str| drain_command(node, &mut Fields::parse(body.as_bytes()).unwrap());
        let drain = |deadline| Ok(OperatorCommand::Drain { node, deadline, ignore_system: false, meta: [].into() });
        assert_eq!(command(r#"{"DrainSpec": {}}"#), drain(None));
        assert_eq!(command(r#"{"DrainSpec": {"Deadline": 1000000000}}"#), drain(Some(Span::seconds(1))));
        assert_eq!(command(r#"{"DrainSpec": {"Deadline": -1}}"#), drain(Some(Span::ZERO)));
        let sparing = command(r#"{"DrainSpec": {"IgnoreSystemJobs": true}}"#);
        assert!(matches!(sparing, Ok(OperatorCommand::Drain { ignore_system: true, .. })));
        let cancel = OperatorCommand::CancelDrain { node, mark_eligible: true };
        assert_eq!(command(r#"{"DrainSpec": null, "MarkEligible": true}"#), Ok(cancel));
        assert!(command(r#"{"DrainSpec": {"Dedline": 5}}"#).is_err());
    }
}
