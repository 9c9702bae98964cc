//! Which gateway of another region to send a request to.
//!
//! A body can be sent only once, so a gateway is chosen first: the quickest to say that it is serving.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Name, Region, Role};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

/// A choice holds for this long. A request that takes longer has the gateway asked again meanwhile.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection's own pings notice a silence by then.
const MAX_PROBES_FOR_A_REQUEST: usize = 3;

#[derive(Default)]
pub struct Ways {
    /// The regions as they were last read, for when this one's own state does not answer.
    pub known: Mutex<Vec<Arc<Region>>>,
    regions: Mutex<BTreeMap<Name, Choice>>,
}

#[derive(Default)]
struct Choice {
    all: Vec<Way>,
    chosen: Option<(Way, Instant)>,
}

#[derive(Clone)]
pub struct Way {
    pub address: String,
    pub channel: Channel,
}

impl Ways {
    pub async fn choose(&self, region: &Region) -> Result<Way, String> {
        let all = {
            let mut regions = self.regions.lock();
            let choice = regions.entry(region.name.clone()).or_default();
            let holds =
                |(way, at): &&(Way, Instant)| at.elapsed() < TRUSTED_FOR && region.gateways.contains(&way.address);
            if let Some((way, _)) = choice.chosen.as_ref().filter(holds) {
                return Ok(way.clone());
            }
            let open = |address: &String| match choice.all.iter().find(|way| way.address == *address) {
                Some(way) => Ok(way.clone()),
                None => Way::open(address, &region.name),
            };
            choice.all = region.gateways.iter().map(open).collect::<Result<_, _>>()?;
            choice.all.clone()
        };
        if all.is_empty() {
            return Err("it has no gateway".to_owned());
        }
        let (way, _) = select_ok(all.into_iter().map(|way| way.probe().boxed())).await?;
        self.regions.lock().entry(region.name.clone()).or_default().chosen = Some((way.clone(), Instant::now()));
        Ok(way)
    }

    /// The next request chooses afresh.
    pub fn doubt(&self, region: &Region) {
        if let Some(choice) = self.regions.lock().get_mut(&region.name) {
            choice.chosen = None;
        }
    }
}

impl Way {
    /// With TLS, what answers must prove that it is a gateway of `region`.
    fn open(address: &str, region: &str) -> Result<Self, String> {
        let channel = drover_serve::dial_region(address, Role::Gateway, region);
        Ok(Self { address: address.to_owned(), channel: channel.map_err(|status| status.message().to_owned())? })
    }

    async fn probe(self) -> Result<Self, String> {
        let mut client = HealthClient::new(self.channel.clone());
        let why = match timeout(PROBE_TIMEOUT, client.check(HealthCheckRequest::default())).await {
            Ok(Ok(answer)) if answer.get_ref().status() == ServingStatus::Serving => return Ok(self),
            Ok(Ok(_)) => "it is shutting down".to_owned(),
            Ok(Err(status)) => drover_link::cause(&status),
            Err(_) => format!("no answer in {PROBE_TIMEOUT:?}"),
        };
        Err(format!("{}: {why}", self.address))
    }

    /// Tells a gateway that has frozen or been cut off from one that rightly holds a blocking query.
    pub async fn found_silent(&self) -> String {
        for _ in 0..MAX_PROBES_FOR_A_REQUEST {
            sleep(TRUSTED_FOR).await;
            if let Err(why) = self.clone().probe().await {
                return why;
            }
        }
        std::future::pending().await
    }
}
