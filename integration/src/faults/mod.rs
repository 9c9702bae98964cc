//! Fault runs: real services, each in a network namespace, under callers and seeded faults.
//!
//! A run gathers [`Evidence`], and [`judge`] reads nothing else. docs/guarantees.md says what is checked.

mod aftermath;
mod callers;
mod dealer;
mod evidence;
mod http;
mod jobs;
mod judge;
mod leftovers;
mod listing;
mod network;
mod record;
mod registers;
mod replicas;
mod site;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use dealer::Fault;
pub use evidence::{Aftermath, Evidence};
pub use jobs::Kind;
pub use judge::{Rule, Violation, judge};
use parking_lot::Mutex;
pub use record::End;
pub use registers::Operation;

use self::callers::Callers;
use self::dealer::{Dealer, until_writes_are_taken};
use self::http::{Ask, Gateways};
use self::jobs::Jobs;
use self::network::Network;
use self::record::Record;
use self::site::{NODES, Site};
use crate::harness::docker::Image;
use crate::harness::{Drover, needs};

/// The only time that a verdict depends on. It is under the five minutes for which a request can be sent again safely.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Settings {
    pub drover: Drover,
    /// An empty one, for the services' data and logs.
    pub directory: PathBuf,
    pub seed: u64,
    pub replicas: u8,
    /// No round of faults begins after this, once every kind has been dealt.
    pub length: Duration,
    pub longest_fault: Duration,
    /// In place of faults, every replica's disk goes back to an earlier copy. The run must then fail.
    pub rolls_back: bool,
    /// Once it is set, no further round begins.
    pub interrupted: Arc<AtomicBool>,
}

/// `None`, after a loud notice, if this host lacks something. It leaves nothing running, whatever happens.
pub fn run(settings: &Settings) -> Option<Evidence> {
    let image = Image::build()?;
    needs::program("ip").and(needs::program("iptables-restore"))?;
    let (network, record) = (Network::new(site::hosts(settings.replicas)), Record::create(&settings.directory));
    network.router.enter(|| {
        fastrand::seed(settings.seed);
        let mut site = Site::new(settings, &network, &image)?;
        let (diary, mut aftermath) = (Mutex::default(), None);
        let outcome = conduct(settings, &mut site, Gateways { diary: &diary }, &record, &mut aftermath);
        let mut diary = diary.into_inner();
        if let Err(error) = outcome {
            diary.note(Rule::Converges, format!("{error:#}"));
        }
        site.revive_crashed().into_iter().chain(site.panics()).for_each(|crash| diary.note(Rule::Crashes, crash));
        Some(Evidence { diary, aftermath })
    })
}

fn conduct(
    settings: &Settings,
    site: &mut Site,
    gateways: Gateways,
    record: &Record,
    aftermath: &mut Option<Aftermath>,
) -> Result<()> {
    site.services().into_iter().for_each(|host| site.start(host));
    patiently(|| {
        let nodes: Vec<listing::Node> = gateways.insist(&Ask::get("/v1/nodes"))?;
        let ready = nodes.iter().filter(|node| node.takes_any_work()).count();
        ensure!(ready == usize::from(NODES), "the nodes do not become ready: {nodes:?}");
        Ok(())
    })?;
    let lifetime = settings.length + Duration::from_secs(3600);
    let jobs = Jobs { script: record.script(), image: site.image.name.clone(), lifetime };
    let callers = Callers::new(gateways, &jobs);
    callers.begin()?;
    if settings.rolls_back {
        site.copy_disks(false);
        callers.during(|| (0..3).try_for_each(|_| until_writes_are_taken(gateways.diary)))?;
        site.copy_disks(true);
    } else {
        callers.during(|| Dealer::new(site, settings, gateways.diary).run())?;
    }
    callers.read_all()?;
    // A ledger that has lost writes is no measure of anything else.
    if !judge::linearizable(&gateways.diary.lock().calls).is_empty() {
        return Ok(());
    }
    aftermath::await_rest(site, gateways, record, aftermath)?;
    if let Err(error) = aftermath::wind_up(site, record) {
        gateways.diary.lock().note(Rule::Leftovers, format!("{error:#}"));
    }
    Ok(())
}

/// The probe's last error says what was waited for in vain.
fn patiently<T>(mut probe: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        let result = probe();
        if result.is_ok() || started.elapsed() > PATIENCE {
            return result;
        }
        sleep((started.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)));
    }
}
