//! Answers `/metrics`, with what is counted as it happens and what is measured only when somebody asks.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use prometheus::{IntGauge, Registry, TextEncoder};
use tokio::sync::Mutex;

use crate::register;

/// Anybody who can reach the port may scrape, so measurements are taken one at a time and shared for this long.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// What has been measured by then is shown without the rest.
const PATIENCE: Duration = Duration::from_secs(3);

/// Fills an empty registry, so that no series outlives what it describes.
pub type Probe = Box<dyn Fn(Registry) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Exposition {
    registry: Registry,
    probe: Option<Probe>,
    latest: Mutex<Option<(Instant, String)>>,
}

impl Exposition {
    pub fn new(registry: Registry, probe: Option<Probe>) -> Self {
        Self { registry, probe, latest: Mutex::new(None) }
    }

    pub async fn render(&self) -> prometheus::Result<String> {
        let mut text = self.measured().await?;
        text.push_str(&encode(&self.registry)?);
        Ok(text)
    }

    async fn measured(&self) -> prometheus::Result<String> {
        let Some(probe) = &self.probe else { return Ok(String::new()) };
        let mut latest = self.latest.lock().await;
        if let Some((at, text)) = latest.as_ref()
            && at.elapsed() < SHARED_FOR
        {
            return Ok(text.clone());
        }
        let registry = Registry::new();
        let is_complete = tokio::time::timeout(PATIENCE, probe(registry.clone())).await.is_ok();
        let complete = IntGauge::new("drover_scrape_complete", "0 if measuring for this scrape ran out of time");
        register(&registry, complete).set(i64::from(is_complete));
        let text = encode(&registry)?;
        *latest = Some((Instant::now(), text.clone()));
        Ok(text)
    }
}

fn encode(registry: &Registry) -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&registry.gather())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_measurement_that_never_ends_shows_what_it_has() {
        let probe: Probe = Box::new(|registry| {
            register(&registry, IntGauge::new("early", "Measured at once")).set(7);
            Box::pin(std::future::pending())
        });
        let text = Exposition::new(Registry::new(), Some(probe)).render().await.unwrap();
        assert!(text.contains("\nearly 7\n") && text.contains("\ndrover_scrape_complete 0\n"), "{text}");
    }
}
