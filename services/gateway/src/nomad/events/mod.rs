//! `event/stream`: a line of JSON for each command that changed something that the caller follows.

mod narrator;
#[cfg(test)]
mod tests;
mod topics;

use std::time::Duration;

use axum::response::Response;
use drover_model::Index;
use futures_util::{StreamExt, TryStreamExt, stream};

use self::narrator::Narrator;
use self::topics::{Subscription, Topic};
use super::call::Call;
use super::files;
use crate::error::{Error, Result};
use crate::ops;

const HEARTBEAT: Duration = Duration::from_secs(10);

pub async fn stream(call: Call) -> Result<Response> {
    let namespace = ops::namespace_or_all(&call.namespace);
    let subscription = Subscription::new(call.params.all("topic"), namespace.clone())?;
    call.gateway.require(&subscription.need())?;
    let first = Some(Index(call.params.number("index")?)).filter(|&first| first != Index(0));
    let feed = call.gateway.clone().recent(first).await?;

    let mut narrator = Narrator::default();
    let may_list = call.gateway.require(&subscription.need_of(Topic::Service)).is_ok();
    if subscription.follows(Topic::Service) && may_list {
        // Those that have changed since are about to be told.
        let listings = call.gateway.catalogue(namespace).await?;
        narrator.assume(listings.into_iter().filter(|listing| listing.modified <= feed.start));
    }
    let lines = stream::try_unfold((subscription, feed, narrator), async |(subscription, mut feed, mut narrator)| {
        let commits = feed.next(|record| subscription.may_concern(record)).await?;
        let lines = commits.iter().filter_map(|commit| narrator.line(commit, &feed.known, &subscription));
        let lines = stream::iter(Vec::from_iter(lines)).map(Ok);
        Ok::<_, Error>(Some((lines, (subscription, feed, narrator))))
    });
    Ok(files::with_heartbeats(lines.try_flatten().boxed(), HEARTBEAT, "{}\n"))
}
