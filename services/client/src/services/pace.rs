//! When a check is looked at. Each stream ends its work when it is dropped.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use drover_model::CheckStatus;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::health::Observation;
use super::offer::Check;
use crate::consul::Registrar;
use crate::resident::Resident;

const FIRST_GLIMPSE: Duration = Duration::from_millis(20);
const MAX_BETWEEN_GLIMPSES: Duration = Duration::from_secs(1);

pub type Observations = BoxStream<'static, Observation>;

struct Prober {
    resident: Arc<Resident>,
    check: Check,
    due: Instant,
    /// The pause before the next extra probe.
    glimpse: Option<Duration>,
}

/// One probe in each interval. Work that has just started is also tried in between until it passes or its first interval
/// is over, so that it is found as soon as it is ready.
pub fn probing(resident: Arc<Resident>, check: Check) -> Observations {
    let prober = Prober { resident, due: Instant::now() + check.interval.into(), check, glimpse: Some(FIRST_GLIMPSE) };
    let step = async |mut prober: Prober| {
        let early = prober.glimpse.map(|pause| Instant::now() + pause).filter(|&at| at < prober.due);
        sleep_until(early.unwrap_or(prober.due)).await;
        let reading = prober.check.probe.run(Some(&prober.resident), prober.check.timeout).await;
        let keep_trying = early.is_some() && reading.status != CheckStatus::Passing;
        prober.glimpse = prober.glimpse.filter(|_| keep_trying).map(|pause| (pause * 2).min(MAX_BETWEEN_GLIMPSES));
        if early.is_some() {
            return Some((Observation::Glimpsed(reading), prober));
        }
        prober.due = (prober.due + prober.check.interval.into()).max(Instant::now());
        Some((Observation::Probed(reading), prober))
    };
    stream::unfold(prober, step).boxed()
}

/// What Consul makes of a check that it runs itself.
pub fn from_consul(registrar: &Registrar, service_id: String, check_id: String, check: Check) -> Observations {
    let interval = Duration::from(check.interval);
    let beats = stream::repeat(Observation::Interval).then(move |beat| async move {
        sleep(interval).await;
        beat
    });
    let mut agent = registrar.agent();
    agent.mark_changed();
    let changes = stream::unfold(agent, async |mut agent| {
        agent.changed().await.ok()?;
        let now = agent.borrow_and_update().clone();
        Some((now, agent))
    });
    let told = changes
        .filter_map(move |agent| ready(agent.reading(&service_id, &check_id, &check.probe).map(Observation::Told)));
    stream::select(told, beats).boxed()
}
