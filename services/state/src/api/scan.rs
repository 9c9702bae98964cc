//! Scans of every job or node, which the keeper has no part in but to freeze the ledger.

use bytes::Bytes;
use drover_model::codec::Wire;
use drover_model::{Feed, Scan, Scanned, Sought};
use tokio::sync::Semaphore;

use crate::in_background;
use crate::replica::Replica;

/// However many pages are open, they take one core at most, and hold on to one old ledger.
static TURN: Semaphore = Semaphore::const_new(1);

/// The encoded excerpt.
pub async fn scan(replica: &Replica, scan: Scan) -> Bytes {
    let turn = TURN.acquire().await;
    let is_of_nodes = matches!(scan.of, Sought::Nodes(_));
    let frozen = replica.keeper.read(move |machine| {
        let loads = machine.fleet.as_ref().filter(|_| is_of_nodes).map(|fleet| fleet.loads.clone());
        (machine.ledger.freeze(), loads.unwrap_or_default())
    });
    let (ledger, loads) = frozen.await;
    let followers = [Feed::Queue, Feed::Planning].map(|feed| replica.changes.readers(feed));
    in_background(move || {
        let (_turn, mut excerpt) = (turn, ledger.scan(&scan, &loads));
        if let Some(Scanned::Jobs(found)) = excerpt.scanned.as_deref_mut() {
            [found.queue.brokers, found.queue.schedulers] = followers;
        }
        excerpt.encode()
    })
    .await
}
