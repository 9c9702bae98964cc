//! How long to wait before trying again.

use std::time::Duration;

use crate::LinkError;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_secs(1);

/// Waits about an eighth of the time that the trouble has lasted, so that waiting adds little to any outage.
#[derive(Debug, Default)]
pub struct Backoff {
    failing_since: Option<Instant>,
}

impl Backoff {
    /// Makes attempts until one succeeds, for work that has nobody to give an error to.
    pub async fn until_done<T, F: Future<Output = Result<T, LinkError>>>(attempt: impl Fn() -> F) -> T {
        let mut backoff = Self::default();
        loop {
            match attempt().await {
                Ok(done) => return done,
                Err(error) => tracing::warn!("{error}; trying again"),
            }
            backoff.wait().await;
        }
    }

    pub async fn wait(&mut self) {
        let lasted = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let jitter = 0.5 + fastrand::f64();
        tokio::time::sleep((lasted / 8).clamp(SHORTEST, LONGEST).mul_f64(jitter)).await;
    }

    pub fn reset(&mut self) {
        self.failing_since = None;
    }
}
