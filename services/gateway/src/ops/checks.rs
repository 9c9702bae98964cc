//! Every read and every command passes here, and is checked against what its caller may do.

use std::sync::Arc;

use drover_link::ReadOptions;
use drover_model::access::{Capability, Need, Sight};
use drover_model::{AllocId, DeploymentId, EvalId, Excerpt, Name, Query};

use super::{Gateway, at_once};
use crate::access::{Caller, denied};
use crate::error::Result;
use crate::view::AllocView;

impl Gateway {
    /// For an operation that needs more than its queries and commands do, or has none.
    pub fn require(&self, need: &Need) -> Result<()> {
        match self.caller() {
            Ok(caller) => caller.map_or(Ok(()), |caller| caller.check(need)),
            Err(_) if *need == Need::Nothing => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// `None` means that ACLs are off.
    pub fn caller(&self) -> Result<Option<Arc<Caller>>> {
        let current = || Caller::current().ok_or_else(|| denied("the caller is not known"));
        self.bearers.is_some().then(current).transpose()
    }

    /// Tells in which namespaces the caller may see inside the jobs that it lists. It works away from the runtime too.
    pub fn may_read_jobs_in(&self) -> Result<impl Fn(&Name) -> bool + Send + use<>> {
        let caller = self.caller()?;
        Ok(move |namespace: &Name| {
            let need = Need::within(Some(namespace), Capability::ReadJob);
            caller.as_ref().is_none_or(|caller| caller.permissions().allow(&need))
        })
    }

    /// For the audit trail. It is empty if ACLs are off.
    pub(super) fn actor(&self) -> String {
        match (&self.bearers, Caller::current().as_ref().and_then(|caller| caller.token())) {
            (None, _) => String::new(),
            (_, None) => "anonymous".to_owned(),
            (_, Some(token)) => format!("{} ({})", token.name, token.id).trim_start().to_owned(),
        }
    }

    /// As [`Gateway::require`], for a need that may take a read to work out.
    pub(super) async fn admit(&self, need: impl FnOnce() -> Need) -> Result<()> {
        if self.bearers.is_none() {
            return Ok(());
        }
        let need = need();
        let Need::OnAlloc(id, capability) = need else { return self.require(&need) };
        if self.caller()?.is_none_or(|caller| caller.permissions().allow(&need)) {
            return self.require(&need);
        }
        let found = self.read_with(Sight::TO_ACT, Query::Alloc(id), at_once(false)).await?;
        self.require(&Need::within(Some(&AllocView::only(&found, id)?.job.record.key.namespace), capability))
    }

    /// As [`Gateway::read`], for an operation that does not show the caller all that it reads.
    pub async fn read_with(&self, sight: Sight, query: Query, options: ReadOptions) -> Result<Excerpt> {
        if self.bearers.is_none() {
            return self.read_unchecked(query, options).await;
        }
        let caller = Caller::current().ok_or_else(|| denied("the caller is not known"))?;
        caller.check(&query.need(sight))?;
        let mut excerpt = tokio::select! {
            biased;
            lapse = caller.clone().lapsed(), if !options.wait.is_zero() => return Err(lapse),
            excerpt = self.read_unchecked(query.clone(), options) => excerpt?,
        };
        let was_found = !excerpt.allocs.is_empty() || !excerpt.evals.is_empty() || !excerpt.deployments.is_empty();
        caller.permissions().redact(&query, sight, &mut excerpt);
        let absent = match query {
            Query::Alloc(_) if excerpt.allocs.is_empty() => Query::Alloc(AllocId::MIN),
            Query::Eval { with_allocs, .. } if excerpt.evals.is_empty() => Query::Eval { id: EvalId::MIN, with_allocs },
            Query::Deployment { with_allocs, .. } if excerpt.deployments.is_empty() => {
                Query::Deployment { id: DeploymentId::MIN, with_allocs }
            }
            _ => return Ok(excerpt),
        };
        // Its index would tell a record that is hidden from one that does not exist.
        if was_found { self.read_unchecked(absent, at_once(options.stale)).await } else { Ok(excerpt) }
    }

    /// For what the gateway needs for itself. Nothing of it may reach a caller unjudged.
    pub(super) async fn read_unchecked(&self, query: Query, options: ReadOptions) -> Result<Excerpt> {
        self.unless_shut_down(self.read_in_turn(query, options)).await
    }

    /// Returns once a leader has answered. It tells nothing, so anyone may ask.
    pub async fn await_leader(&self) -> Result<()> {
        self.read_unchecked(Query::Alloc(AllocId::MIN), at_once(false)).await.map(drop)
    }
}
