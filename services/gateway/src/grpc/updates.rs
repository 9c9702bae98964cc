//! Turns the successive answers to a query into messages that hold only what changed.

use std::collections::HashMap;
use std::sync::Arc;

use drover_model::{Excerpt, JobKey, NodeId, Query, SpecId, Stamp};
use drover_proto::v1::{WatchJobResponse, WatchNodeResponse};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Status;
use uuid::Uuid;

use super::paging::Batch;
use super::{Stream, convert, unread};
use crate::error::Result;
use crate::ops::{self, Allowance, Gateway};
use crate::view::{self, AllocView, JobView};

/// What a watcher has been told.
#[derive(Default)]
pub struct Seen {
    spec: Option<SpecId>,
    earlier: HashMap<Uuid, Stamp>,
    latest: HashMap<Uuid, Stamp>,
    allowance: Allowance,
}

impl Seen {
    fn is_news(&mut self, id: Uuid, stamp: Stamp) -> bool {
        self.latest.insert(id, stamp);
        self.earlier.remove(&id) != Some(stamp)
    }

    fn make_room(&mut self) -> Result<()> {
        self.allowance.resize(self.earlier.capacity() * size_of::<(Uuid, Stamp)>())
    }

    /// Ends an update, and returns the IDs that the one before had and this one has not.
    fn take_removed(&mut self) -> impl Iterator<Item = String> + use<> {
        let removed = std::mem::replace(&mut self.earlier, std::mem::take(&mut self.latest));
        removed.into_keys().map(|id| id.to_string())
    }
}

/// The messages that `update` makes of each new answer to `query`.
pub fn follow<R: Message + Send + 'static>(
    gateway: &Arc<Gateway>,
    query: Query,
    update: impl Fn(&mut Seen, &Excerpt) -> Result<Vec<R>> + Clone + Send + 'static,
) -> Stream<R> {
    let start = (gateway.clone().watch(query), Seen::default());
    let updates = stream::try_unfold(start, move |(mut excerpts, mut seen)| {
        let update = update.clone();
        async move {
            let Some(excerpt) = excerpts.try_next().await? else { return Ok::<_, Status>(None) };
            let translated = ops::translate(excerpt, move |excerpt| {
                let messages = update(&mut seen, excerpt)?;
                seen.make_room()?;
                Ok((unread::in_turn(messages)?, seen))
            });
            let (messages, seen) = translated.await?;
            Ok(Some((messages.err_into(), (excerpts, seen))))
        }
    });
    updates.try_flatten().boxed()
}

pub fn of_job(seen: &mut Seen, excerpt: &Excerpt, key: &JobKey) -> Result<Vec<WatchJobResponse>> {
    let view = JobView::only(excerpt, key)?;
    let mut batch = Batch::<WatchJobResponse>::default();
    for view in AllocView::all(excerpt).filter(|view| seen.is_news(view.alloc.id.0, view.alloc.stamp)) {
        let alloc = convert::allocation(view);
        batch.room_for(&alloc).allocations.push(alloc);
    }
    for eval in excerpt.evals.iter().filter(|eval| seen.is_news(eval.id.0, eval.stamp)) {
        let eval = convert::evaluation(eval);
        batch.room_for(&eval).evaluations.push(eval);
    }
    seen.take_removed().for_each(|id| batch.room_for(&id).removed_ids.push(id));

    let mut job = convert::job(view);
    if seen.spec.replace(view.record.version.spec) != Some(view.record.version.spec) {
        job.definition_json = view.definition().to_string();
    }
    let last = batch.room_for(&job);
    last.job = Some(job);
    Ok(batch.finish())
}

pub fn of_node(seen: &mut Seen, excerpt: &Excerpt, id: NodeId) -> Result<Vec<WatchNodeResponse>> {
    let node = convert::node(view::only_node(excerpt, id)?, excerpt.usage.get(&id));
    let mut batch = Batch::<WatchNodeResponse>::default();
    for view in AllocView::all(excerpt).filter(|view| seen.is_news(view.alloc.id.0, view.alloc.stamp)) {
        let alloc = convert::allocation(view);
        batch.room_for(&alloc).allocations.push(alloc);
    }
    seen.take_removed().for_each(|id| batch.room_for(&id).removed_ids.push(id));
    let last = batch.room_for(&node);
    last.node = Some(node);
    Ok(batch.finish())
}

#[cfg(test)]
mod tests {
    use drover_model::{GroupSummary, Index, Timestamp};

    use super::*;
    use crate::sample;

    #[test]
    fn a_later_update_has_only_what_changed() {
        let (mut seen, key) = (Seen::default(), JobKey::new("default", "web"));
        let mut excerpt = sample::job_excerpt(sample::job(3), GroupSummary::default());
        (0..3).for_each(|index| sample::add_alloc(&mut excerpt, index, None));
        let [first] = &of_job(&mut seen, &excerpt, &key).unwrap()[..] else { panic!("one message would do") };
        assert_eq!(first.allocations.len(), 3);
        assert!(first.job.as_ref().unwrap().definition_json.contains("raw_exec"));

        let collected = excerpt.allocs.remove(0).id;
        Arc::make_mut(&mut excerpt.allocs[1]).stamp.touch(Index(9), Timestamp(9));
        let [second] = &of_job(&mut seen, &excerpt, &key).unwrap()[..] else { panic!("one message would do") };
        assert_eq!(second.allocations.iter().map(|alloc| alloc.index).collect::<Vec<_>>(), [2]);
        assert_eq!(second.removed_ids, [collected.to_string()]);
        assert_eq!(second.job.as_ref().unwrap().definition_json, "");
    }
}
