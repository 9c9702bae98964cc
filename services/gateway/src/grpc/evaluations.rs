//! `EvaluationService`.

use drover_model::{EvalId, EvalStatus, Name, Query, Timestamp};
use drover_proto::v1::evaluation_service_server::EvaluationService;
use drover_proto::v1::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::{Request, Response, Status};

use super::{Answer, Api, Stream, convert, paging};
use crate::filter::Filter;
use crate::nomad::sift;
use crate::ops::{self, Purpose};
use crate::view;

#[tonic::async_trait]
impl EvaluationService for Api {
    async fn get_evaluation(&self, request: Request<GetEvaluationRequest>) -> Answer<GetEvaluationResponse> {
        let GetEvaluationRequest { evaluation_id, stale } = request.into_inner();
        let id = self.0.find_eval(&evaluation_id, Purpose::Read { stale }).await?;
        self.answer(Query::Eval { id, with_allocs: false }, stale, move |excerpt| {
            Ok(GetEvaluationResponse { evaluation: Some(convert::evaluation(view::only_eval(excerpt, id)?)) })
        })
        .await
    }

    async fn list_evaluations(&self, request: Request<ListEvaluationsRequest>) -> Answer<ListEvaluationsResponse> {
        let ListEvaluationsRequest { namespace, prefix, job_id, state, page_size, page_token, stale, filter } =
            request.into_inner();
        let filter = Filter::parse(&filter)?;
        let state = EvaluationState::try_from(state).map_err(|_| Status::invalid_argument("unknown state"))?;
        let after = paging::after::<EvalId>(&page_token)?;
        let query = Query::Evals {
            namespace: ops::namespace_or_all(&namespace),
            prefix: prefix.into(),
            job: (!job_id.is_empty()).then(|| job_id.into()),
            status: status(state).map(|status| Name::new_static(status.name())),
        };
        self.list(query, stale, filter.is_some(), move |excerpt| {
            let in_state = |status| state == EvaluationState::Unspecified || convert::eval_state(status) == state;
            let found = excerpt.evals.iter().filter(|eval| Some(eval.id) > after && in_state(eval.status));
            let mut found = sift(found, filter.as_ref())?;
            found.sort_unstable_by_key(|eval| eval.id);
            let found = found.into_iter().map(|eval| convert::evaluation(eval));
            let (evaluations, next_page_token) = paging::page(found, page_size, |eval| eval.id.clone());
            Ok(ListEvaluationsResponse { evaluations, next_page_token })
        })
        .await
    }

    type WatchEvaluationStream = Stream<WatchEvaluationResponse>;

    async fn watch_evaluation(&self, request: Request<WatchEvaluationRequest>) -> Answer<Self::WatchEvaluationStream> {
        let id = self.0.find_eval(&request.into_inner().evaluation_id, Purpose::READ).await?;
        let excerpts = self.0.clone().watch(Query::Eval { id, with_allocs: false });
        let updates = stream::try_unfold((excerpts, true), move |(mut excerpts, open)| async move {
            let next = if open { excerpts.try_next().await? } else { None };
            let Some(excerpt) = next else { return Ok(None) };
            let eval = view::only_eval(&excerpt, id)?;
            let update = WatchEvaluationResponse { evaluation: Some(convert::evaluation(eval)) };
            Ok(Some((update, (excerpts, eval.status.is_open()))))
        });
        Ok(Response::new(updates.boxed()))
    }
}

fn status(state: EvaluationState) -> Option<EvalStatus> {
    match state {
        EvaluationState::Unspecified => None,
        EvaluationState::Pending => Some(EvalStatus::Pending),
        EvaluationState::Delayed => Some(EvalStatus::Delayed(Timestamp::default())),
        EvaluationState::Blocked => Some(EvalStatus::Blocked),
        EvaluationState::Complete => Some(EvalStatus::Complete),
        EvaluationState::Canceled => Some(EvalStatus::Canceled),
    }
}
