//! The turns that a node's renderings take.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::threads::blocking;

/// Each takes a thread, and may take the whole budget of a template in memory.
const MAX_CONCURRENT_RENDERINGS: usize = 2;

#[derive(Clone)]
pub struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_CONCURRENT_RENDERINGS)))
    }
}

impl Turns {
    /// A rendering can't be cut short, so it keeps its turn even if its task is stopped meanwhile.
    pub async fn take<T: Send + 'static>(&self, render: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.0.clone().acquire_owned().await;
        blocking(move || (render(), turn).0).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_third_rendering_waits_even_for_two_that_nobody_awaits() {
        let turns = Turns::default();
        let [first, _second] = [(); 2].map(|()| {
            let (finish, finished) = mpsc::channel::<()>();
            assert!(turns.take(move || finished.recv()).now_or_never().is_none());
            finish
        });
        let (began, beginnings) = mpsc::channel();
        let mut third = Box::pin(turns.take(move || began.send(())));
        assert!((&mut third).now_or_never().is_none());
        assert!(beginnings.recv_timeout(std::time::Duration::from_millis(50)).is_err());
        drop(first);
        third.await.unwrap();
    }
}
