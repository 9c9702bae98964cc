//! Turns excerpts into answers, without holding up other requests.

use std::sync::Arc;

use drover_model::codec::Wire;
use drover_model::{Excerpt, Spec};

use super::turns::{FILTERS, RENDERERS};
use crate::error::{Error, Result};

/// An excerpt with more records than this is translated on another thread, so that other requests need not wait.
const MAX_RECORDS_INLINE: usize = 500;
/// So is one with a specification that would come to more than this, if every record repeated it.
const MAX_SPEC_BYTES_INLINE: usize = 1 << 20;

pub(super) fn records(excerpt: &Excerpt) -> usize {
    excerpt.jobs.len()
        + excerpt.allocs.len()
        + excerpt.instances.len()
        + excerpt.evals.len()
        + excerpt.deployments.len()
        + excerpt.nodes.len()
        + excerpt.variables.len()
}

/// Turns an excerpt into an answer, away from the runtime if it is large.
pub async fn translate<T: Send + 'static>(
    excerpt: Excerpt,
    into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
) -> Result<T> {
    let records = records(&excerpt).max(1);
    let is_small = |spec: &Arc<Spec>| spec.size_within(MAX_SPEC_BYTES_INLINE / records).is_some();
    if records <= MAX_RECORDS_INLINE && excerpt.referenced.specs.values().all(is_small) {
        return into_answer(&excerpt);
    }
    translate_aside(excerpt, into_answer).await
}

/// For work with a filter, which can be long however few the records are.
pub async fn translate_filtered<T: Send + 'static>(
    excerpt: Excerpt,
    into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = FILTERS.take().await?;
    translate_aside(excerpt, move |excerpt| (into_answer(excerpt), turn).0).await
}

async fn translate_aside<T: Send + 'static>(
    excerpt: Excerpt,
    into_answer: impl FnOnce(&Excerpt) -> Result<T> + Send + 'static,
) -> Result<T> {
    // The thread keeps its permit, since it goes on even if the caller hangs up.
    let thread = RENDERERS.acquire().await;
    off_the_runtime(Box::new(move || (into_answer(&excerpt), thread).0)).await?
}

pub async fn off_the_runtime<T: Send + 'static>(work: Box<dyn FnOnce() -> T + Send>) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
