//! How long to wait before trying again.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_secs(1);

/// Waits about an eighth of the time that the trouble has lasted, so that waiting adds little to any outage.
#[derive(Debug, Default)]
pub struct Backoff {
    failing_since: Option<Instant>,
}

impl Backoff {
    pub async fn wait(&mut self) {
        let lasted = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let jitter = 0.5 + fastrand::f64();
        tokio::time::sleep((lasted / 8).clamp(SHORTEST, LONGEST).mul_f64(jitter)).await;
    }

    pub fn reset(&mut self) {
        self.failing_since = None;
    }
}
