//! The messages of a long update, while its caller has yet to read them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use prost::Message;

use crate::error::{Kind, Result};
use crate::ops::Allowance;

/// A message takes about this many times its encoded size.
const EXPANSION: usize = 3;
/// For one message, which can be some mebibytes.
const MAX_STALL: Duration = Duration::from_secs(30);

/// `None` once they have been dropped.
type Rest<M> = Mutex<Option<(std::vec::IntoIter<M>, Allowance)>>;

/// It fails if there is no room for them, and the stream fails if it stalls.
pub fn in_turn<M: Message + 'static>(messages: Vec<M>) -> Result<impl Stream<Item = Result<M>>> {
    let (count, mut allowance) = (messages.len(), Allowance::default());
    // The first is being waited for.
    allowance.resize(messages.iter().skip(1).map(Message::encoded_len).sum::<usize>() * EXPANSION)?;
    let rest = Arc::new(Mutex::new(Some((messages.into_iter(), allowance))));
    if count > 1 {
        tokio::spawn(drop_once_stalled(Arc::downgrade(&rest), count));
    }
    Ok(stream::iter(std::iter::from_fn(move || match &mut *rest.lock() {
        Some((messages, _)) => messages.next().map(Ok),
        None => Some(Err(Kind::Unavailable.because("the update went unread for too long"))),
    })))
}

async fn drop_once_stalled<M>(rest: Weak<Rest<M>>, mut left: usize) -> Option<()> {
    loop {
        tokio::time::sleep(MAX_STALL).await;
        let rest = rest.upgrade()?;
        let mut rest = rest.lock();
        rest.take_if(|(messages, _)| messages.len() == left);
        left = rest.as_ref()?.0.len();
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures_util::StreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn updates_share_one_allowance_and_one_that_is_not_read_gives_its_part_back() {
        let mebibyte = Bytes::from(vec![1; 1 << 20]);
        let update = || in_turn(vec![mebibyte.clone(); 100]);
        let mut first = update().unwrap();
        assert_eq!(update().err().unwrap().kind, Kind::Busy);
        for _ in 0..3 {
            first.next().await.unwrap().unwrap();
            tokio::time::sleep(MAX_STALL * 9 / 10).await;
        }
        assert!(update().is_err());
        tokio::time::sleep(2 * MAX_STALL).await;
        assert_eq!(update().unwrap().count().await, 100);
        assert_eq!(first.next().await.unwrap().unwrap_err().kind, Kind::Unavailable);
    }
}
