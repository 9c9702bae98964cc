//! `event/stream`: a line of JSON for each command that changed something that the caller follows.

mod narrator;
mod page;
#[cfg(test)]
mod tests;
mod topics;

use std::time::Duration;

use axum::response::Response;
use drover_model::{Cursor, Index};

use self::narrator::Narrator;
use self::topics::{Subscription, Topic};
use super::call::Call;
use super::files;
use crate::error::Result;
use crate::ops::{self, Start};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// To a caller that names no index.
const COMMANDS_REPLAYED: u64 = 100;

pub async fn stream(call: Call) -> Result<Response> {
    let namespace = ops::namespace_or_all(&call.namespace);
    let subscription = Subscription::new(call.params.all("topic"), namespace.clone())?;
    call.gateway.require(&subscription.need())?;
    let first = call.params.number("index")?;
    let [earliest, latest] = call.gateway.reach_of_events().await?;
    let seen = Index(first.checked_sub(1).unwrap_or(latest.index.0.saturating_sub(COMMANDS_REPLAYED)));
    let start = Cursor { index: seen.max(earliest.index).min(latest.index), ..latest };

    let may_list = call.gateway.require(&subscription.need_of(Topic::Service)).is_ok();
    let mut listings = Vec::new();
    if subscription.follows(Topic::Service) && may_list {
        listings = call.gateway.catalogue(namespace).await?;
        // Those that have changed since are about to be told.
        listings.retain(|listing| listing.modified <= start.index);
    }
    let lines = call.gateway.clone().events(Start::Near(start), Narrator::new(subscription, listings))?;
    Ok(files::with_heartbeats(lines, HEARTBEAT, b"{}\n"))
}
