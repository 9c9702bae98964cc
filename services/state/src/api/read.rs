//! Queries: linearizable or stale, at once or when the answer changes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drover_link::ReadOptions;
use drover_model::codec::Wire;
use drover_model::{Excerpt, Index, Query, Role};
use drover_proto::internal::ReadRequest;
use drover_serve::wire;
use tokio::sync::Semaphore;
use tonic::Status;

use crate::blocking;
use crate::chunks::pieces;
use crate::machine::SharedAnswer;
use crate::replica::Replica;

const MAX_QUERY_BYTES: usize = 16 << 10;
/// It names every namespace that its caller may see.
const MAX_SCAN_BYTES: usize = 4 << 20;
/// A stream copies each, and there can be a stream for every task.
const PIECE_BYTES: usize = 64 << 10;
/// A longer excerpt is encoded on a thread of its own, so that writes don't wait for it.
const MAX_BYTES_FOR_KEEPER: usize = 64 << 10;
/// Each holds a whole listing, and a copy of whatever has changed since it began.
const MAX_LONG_LISTINGS: usize = 2;

pub struct Readers {
    /// For gateways' blocking reads, which must leave the service room for heartbeats and writes.
    watchers: Semaphore,
    long_listings: Arc<Semaphore>,
}

impl Readers {
    pub fn new(max_requests: usize) -> Self {
        Self {
            watchers: Semaphore::new(max_requests.div_ceil(2)),
            long_listings: Arc::new(Semaphore::new(MAX_LONG_LISTINGS)),
        }
    }
}

enum Found {
    Encoded(Bytes),
    Bulky(Box<Excerpt>),
    Shared(SharedAnswer),
    /// It was not looked for.
    Long(Query),
}

/// The pieces of the encoded excerpt.
pub async fn read(
    replica: &Replica,
    readers: &Readers,
    role: Role,
    request: ReadRequest,
) -> Result<impl Iterator<Item = Bytes> + use<>, Status> {
    let within = |limit: usize| {
        let refusal = || Status::invalid_argument(format!("a query may take at most {limit} bytes"));
        (request.query.len() <= limit).then_some(()).ok_or_else(refusal)
    };
    within(if role == Role::Gateway { MAX_SCAN_BYTES } else { MAX_QUERY_BYTES })?;
    let query: Query = wire::decode(&request.query)?;
    if !matches!(query, Query::Scan(_)) {
        within(MAX_QUERY_BYTES)?;
    }
    if !role.may_read(&query) {
        return Err(Status::permission_denied(format!("{role} may not read the ledger")));
    }
    // Once is enough: whatever the ledger holds after a wait is newer still.
    replica.ready_to_read(request.stale).await?;
    if request.wait_ms > 0 {
        let place = (role == Role::Gateway).then(|| readers.watchers.try_acquire()).transpose();
        let _place = place.map_err(|_| Status::resource_exhausted("too many reads are waiting for a change"))?;
        let wait = Duration::from_millis(request.wait_ms).min(ReadOptions::MAX_WAIT);
        wait_for_change(replica, query.clone(), Index(request.after_index), wait).await?;
    }
    if let Query::Scan(scan) = query {
        return Ok(pieces(super::scan::scan(replica, *scan).await, PIECE_BYTES));
    }
    let keyring = replica.keyring.clone();
    let answer = replica.keeper.read(move |machine| {
        if let Role::Node(node) = role {
            machine.ledger.admit_node_read(node, &query).map_err(|why| Status::permission_denied(why.to_string()))?;
            if matches!(query, Query::Service { .. } | Query::Services { .. }) {
                return Ok(Found::Shared(machine.catalogue_answers.get(query, &machine.ledger)));
            }
        }
        if machine.ledger.is_long(&query) {
            return Ok(Found::Long(query));
        }
        let mut excerpt = machine.ledger.read(&query);
        keyring.open(&mut excerpt)?;
        let is_short = excerpt.size_within(MAX_BYTES_FOR_KEEPER).is_some();
        Ok::<_, Status>(if is_short { Found::Encoded(excerpt.encode()) } else { Found::Bulky(Box::new(excerpt)) })
    });
    let max_bytes = request.max_bytes as usize;
    let encode = move |excerpt: &Excerpt| {
        let fits = max_bytes == 0 || excerpt.size_within(max_bytes).is_some();
        fits.then(|| excerpt.encode()).ok_or_else(|| Status::out_of_range("the answer is larger than was allowed for"))
    };
    let encoded = match answer.await? {
        Found::Encoded(encoded) => encoded,
        Found::Shared(answer) => answer.await,
        Found::Bulky(excerpt) => blocking(move || encode(&excerpt)).await?,
        Found::Long(query) => {
            // The thread keeps its turn, since it goes on even if the caller hangs up.
            let turn = readers.long_listings.clone().acquire_owned().await;
            let listing = replica.keeper.read(move |machine| machine.ledger.long_listing(&query)).await;
            let listing = listing.ok_or_else(|| Status::internal("a long query is no listing"))?;
            blocking(move || (encode(&listing.finish()), turn).0).await?
        }
    };
    Ok(pieces(encoded, PIECE_BYTES))
}

async fn wait_for_change(replica: &Replica, query: Query, after: Index, wait: Duration) -> Result<(), Status> {
    let mut changed_at = replica.keeper.read(|machine| machine.watch(query)).await;
    tokio::select! {
        _ = changed_at.wait_for(|&index| index > after) => Ok(()),
        () = tokio::time::sleep(wait) => Ok(()),
        () = replica.stopped.cancelled() => Err(Status::unavailable("the replica is shutting down")),
    }
}
