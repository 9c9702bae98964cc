//! `OverviewService`.

use std::collections::BTreeMap;

use drover_model::job::JobKind;
use drover_model::{AllocStatus, Condition, Excerpt, JobKey, JobParts, JobsSought, Kin, Outcome, Query};
use drover_proto::v1::overview_service_server::OverviewService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::convert::overview::{self as convert, STANDINGS};
use super::{Answer, Api, paging};
use crate::error::{Error, Result};
use crate::ops::{self, Window};
use crate::view::{AllocView, JobView};

const MAX_ATTEMPTS_OF_SLOT: usize = 20;
const KINDS: [(JobKind, JobType); 4] = [
    (JobKind::Service, JobType::Service),
    (JobKind::Batch, JobType::Batch),
    (JobKind::System, JobType::System),
    (JobKind::Sysbatch, JobType::Sysbatch),
];
const CONDITIONS: [(Condition, JobCondition); 3] = [
    (Condition::Troubled, JobCondition::Troubled),
    (Condition::Active, JobCondition::Active),
    (Condition::Ended, JobCondition::Ended),
];

#[tonic::async_trait]
impl OverviewService for Api {
    async fn search_jobs(&self, request: Request<SearchJobsRequest>) -> Answer<SearchJobsResponse> {
        let SearchJobsRequest { namespace, text, r#type, condition, with_children, parent_id, skip, page_size } =
            request.into_inner();
        let sought = JobsSought {
            namespaces: self.0.namespaces_to_scan(ops::namespace_or_all(&namespace)).await?,
            kin: match with_children {
                _ if !parent_id.is_empty() => Kin::ChildrenOf(parent_id.into()),
                true => Kin::All,
                false => Kin::Elders,
            },
            kind: chosen("type", r#type, &KINDS)?,
            condition: chosen("condition", condition, &CONDITIONS)?,
        };
        let (found, excerpt) = self.0.search_jobs(sought, Window { text, skip, size: page_size }).await?;
        Ok(Response::new(convert::jobs(&found, &excerpt)))
    }

    async fn search_nodes(&self, request: Request<SearchNodesRequest>) -> Answer<SearchNodesResponse> {
        let SearchNodesRequest { text, standing, skip, page_size } = request.into_inner();
        let standing = chosen("standing", standing, &STANDINGS)?;
        let (found, excerpt) = self.0.search_nodes(standing, Window { text, skip, size: page_size }).await?;
        Ok(Response::new(convert::nodes(&found, &excerpt)))
    }

    async fn list_slots(&self, request: Request<ListSlotsRequest>) -> Answer<ListSlotsResponse> {
        let ListSlotsRequest { namespace, job_id, only_unsettled, skip, page_size } = request.into_inner();
        let key = JobKey::new(ops::namespace(&namespace), job_id);
        let query = Query::Job { key: key.clone(), with: JobParts::ALLOCS };
        self.answer(query, false, move |excerpt| {
            JobView::only(excerpt, &key)?;
            let mut slots = attempts_by_slot(excerpt);
            slots.retain(|attempts| !(only_unsettled && attempts.last().is_some_and(is_settled)));
            let page = slots.iter().skip(skip as usize).map(|attempts| {
                let latest = &attempts[attempts.len().saturating_sub(MAX_ATTEMPTS_OF_SLOT)..];
                Slot { allocations: latest.iter().copied().map(super::convert::allocation).collect() }
            });
            let (page, _) = paging::page(page, ops::page_size(page_size), |_| String::new());
            Ok(ListSlotsResponse { slots: page, total: slots.len() as u64 })
        })
        .await
    }

    async fn get_health(&self, _: Request<GetHealthRequest>) -> Answer<GetHealthResponse> {
        let health = self.0.health().await?;
        let replicas = health.replicas.into_iter().map(|(member, problem)| ReplicaHealth {
            member: Some(super::operator::member(member)),
            problem: problem.unwrap_or_default(),
        });
        let history = health.history.into_iter();
        let history = history.map(|(address, problem)| HistoryHealth { address, problem: problem.unwrap_or_default() });
        Ok(Response::new(GetHealthResponse { replicas: replicas.collect(), history: history.collect() }))
    }
}

/// What an enum of a request stands for. Zero is no choice.
fn chosen<T: Copy, E: Copy + Into<i32>>(field: &str, given: i32, choices: &[(T, E)]) -> Result<Option<T>> {
    match choices.iter().find(|&&(_, value)| Into::<i32>::into(value) == given) {
        None if given != 0 => Err(Error::invalid(format!("{given} is not a value of {field}"))),
        found => Ok(found.map(|&(choice, _)| choice)),
    }
}

/// A canary shares its index with the allocation that it is to succeed, and so comes after that here.
fn attempts_by_slot(excerpt: &Excerpt) -> Vec<Vec<AllocView<'_>>> {
    let mut slots = BTreeMap::<_, Vec<AllocView>>::new();
    for view in AllocView::all(excerpt) {
        let slot = &view.alloc.slot;
        slots.entry((&slot.group, slot.index)).or_default().push(view);
    }
    slots.values_mut().for_each(|attempts| attempts.sort_unstable_by_key(|view| view.alloc.stamp.created));
    slots.into_values().collect()
}

fn is_settled(view: &AllocView) -> bool {
    view.status() == AllocStatus::Running || view.alloc.outcome == Some(Outcome::Succeeded)
}
