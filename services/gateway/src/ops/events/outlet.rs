//! Hands a caller the pieces of its stream. None is made until it is asked for, so none waits here for a slow reader.

use futures_util::{Stream, stream};
use tokio::sync::{mpsc, oneshot};

pub struct Outlet<T> {
    asks: mpsc::Receiver<oneshot::Sender<T>>,
    /// The ask that has not been answered.
    open: Option<oneshot::Sender<T>>,
}

/// The stream ends when the outlet is dropped.
pub fn outlet<T>() -> (Outlet<T>, impl Stream<Item = T>) {
    let (ask, asks) = mpsc::channel(1);
    let pieces = stream::unfold(ask, async |ask| {
        let (answer, answered) = oneshot::channel();
        ask.send(answer).await.ok()?;
        Some((answered.await.ok()?, ask))
    });
    (Outlet { asks, open: None }, pieces)
}

impl<T> Outlet<T> {
    /// Returns once the caller wants a piece, and never if it has gone.
    pub async fn asked(&mut self) {
        if self.open.is_none() {
            let Some(ask) = self.asks.recv().await else { return std::future::pending().await };
            self.open = Some(ask);
        }
    }

    pub async fn send(&mut self, piece: T) {
        self.asked().await;
        if let Some(ask) = self.open.take() {
            let _ = ask.send(piece);
        }
    }
}
