//! Pauses that grow while something outside the cluster keeps failing.

use std::time::Duration;

use tokio::time::sleep;

pub struct Retry(Duration);

impl Retry {
    pub fn new() -> Self {
        Self(Duration::from_millis(250))
    }

    pub async fn wait(&mut self) {
        sleep(self.0.mul_f64(0.5 + fastrand::f64())).await;
        self.0 = (self.0 * 3 / 2).min(Duration::from_secs(20));
    }
}
