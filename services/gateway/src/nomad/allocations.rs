//! Routes for allocations and evaluations.

use axum::response::Response;
use drover_model::access::Need;
use drover_model::{Excerpt, OperatorCommand, Query};
use serde_json::json;

use super::call::Call;
use super::listing::sift;
use super::shapes::{self, OrEmpty, StubParts};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::ops::{self, Purpose};
use crate::view::{self, AllocView};

impl Call {
    pub fn list_allocs<'a>(&self, all: impl Iterator<Item = AllocView<'a>>, parts: StubParts) -> Result<Response> {
        self.list(all, |page| self.json(&shapes::alloc_stubs(&page, parts)))
    }

    pub fn list_evals(&self, excerpt: &Excerpt) -> Result<Response> {
        self.list(&excerpt.evals, |page| self.json(&shapes::evaluations(&page)))
    }
}

pub async fn list(call: Call) -> Result<Response> {
    let query = Query::Allocs { namespace: ops::namespace_or_all(&call.namespace), prefix: call.prefix() };
    call.answer(query, |call, excerpt| {
        let (resources, task_states) = (call.params.is_set("resources")?, call.params.flag("task_states")?);
        let parts = StubParts { resources, task_states: task_states.unwrap_or(true), ..StubParts::USUAL };
        call.list_allocs(AllocView::all(excerpt), parts)
    })
    .await
}

pub async fn get(call: Call) -> Result<Response> {
    let id = call.gateway.find_alloc(&call.id, call.purpose()?).await?;
    call.answer(Query::Alloc(id), move |call, excerpt| {
        let view = AllocView::only(excerpt, id)?;
        call.json(&shapes::allocation(view, shapes::job_of(view)))
    })
    .await
}

pub async fn stop(mut call: Call) -> Result<Response> {
    call.fields()?.finish()?;
    let id = call.gateway.find_alloc(&call.id, Purpose::Change).await?;
    let no_shutdown_delay = call.params.is_set("no_shutdown_delay")?;
    let stored = call.order(OperatorCommand::StopAlloc { alloc: id, no_shutdown_delay }).await?;
    call.stored(stored.index, &json!({ "EvalID": OrEmpty(stored.eval()), "Index": stored.index }))
}

fn evaluations_asked_for(call: &Call) -> Result<Query> {
    const STATUSES: [&str; 5] = ["pending", "blocked", "complete", "failed", "canceled"];
    let status = call.params.optional("status");
    if status.is_some_and(|status| !STATUSES.contains(&status)) {
        return Err(Error::invalid(format!("status must be one of {}", STATUSES.join(", "))));
    }
    Ok(Query::Evals {
        namespace: ops::namespace_or_all(&call.namespace),
        prefix: call.prefix(),
        job: call.params.optional("job").map(Into::into),
        status: status.map(Into::into),
    })
}

pub async fn list_evaluations(call: Call) -> Result<Response> {
    let query = evaluations_asked_for(&call)?;
    call.answer(query, Call::list_evals).await
}

pub async fn count_evaluations(call: Call) -> Result<Response> {
    if call.selection.is_paged() {
        return Err(Error::invalid("a count has no pages: leave out per_page, next_token and reverse"));
    }
    let query = evaluations_asked_for(&call)?;
    call.answer(query, |call, excerpt| {
        let count = sift(excerpt.evals.iter(), call.selection.filter.as_ref())?.len();
        call.json(&json!({ "Count": count, "Index": excerpt.index }))
    })
    .await
}

pub async fn delete_evaluations(mut call: Call) -> Result<Response> {
    call.gateway.require(&Need::Management)?;
    let mut fields = call.fields()?;
    let (ids, filter) = (fields.take_or_default::<Vec<_>>("EvalIDs")?, fields.take_or_default::<String>("Filter")?);
    fields.finish()?;
    let ids = match (ids.is_empty(), Filter::parse(&filter)?) {
        (false, None) => ids,
        (true, Some(filter)) => {
            let all = call.gateway.read(evaluations_asked_for(&call)?, ops::at_once(false)).await?;
            let chosen =
                move |all: &Excerpt| Ok(sift(all.evals.iter(), Some(&filter))?.iter().map(|it| it.id).collect());
            ops::translate_filtered(all, chosen).await?
        }
        _ => return Err(Error::invalid("name the evaluations by either EvalIDs or Filter")),
    };
    let count = ids.len();
    let index = call.order(OperatorCommand::DeleteEvals(ids)).await?.index;
    call.stored(index, &json!({ "Count": count, "Index": index }))
}

pub async fn get_evaluation(call: Call) -> Result<Response> {
    let id = call.gateway.find_eval(&call.id, call.purpose()?).await?;
    let query = Query::Eval { id, with_allocs: false };
    call.answer(query, move |call, excerpt| call.json(&shapes::evaluation(view::only_eval(excerpt, id)?))).await
}

pub async fn of_evaluation(call: Call) -> Result<Response> {
    let id = call.gateway.find_eval(&call.id, call.purpose()?).await?;
    call.answer(Query::Eval { id, with_allocs: true }, |call, excerpt| {
        call.list_allocs(AllocView::all(excerpt), StubParts::USUAL)
    })
    .await
}
