//! The faults. They come in rounds: a few that overlap, then healing, then a wait for the cluster to take writes again.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::evidence::{Dealt, Diary, Outage};
use super::judge::Rule;
use super::network::{Cut, Host};
use super::site::{GATEWAYS, NODES, Site};
use super::{Settings, patiently, record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    Kill,
    Freeze,
    KillAll,
    FreezeAll,
    Partition,
    OneWay,
    Flap,
    PacketLoss,
    FlushRedis,
    KillRedis,
    StopPostgres,
    DropDocker,
    LoseDisk,
    ReplaceReplica,
}

use Fault::*;

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Self; 14] = [
        Kill, Freeze, KillAll, FreezeAll, Partition, OneWay, Flap, PacketLoss, FlushRedis, KillRedis, StopPostgres,
        DropDocker, LoseDisk, ReplaceReplica,
    ];
    /// These have many possible victims, so after the first deck they come more often.
    const COMMON: [Self; 12] =
        [Kill, Kill, Kill, Freeze, Freeze, Partition, Partition, Partition, OneWay, OneWay, Flap, PacketLoss];

    fn replaces_a_replica(self) -> bool {
        matches!(self, LoseDisk | ReplaceReplica)
    }
}

enum Remedy {
    Start(Vec<Host>),
    Thaw(Vec<Host>),
    Reconnect(usize),
    StartRedis,
    StartPostgres,
    MendDocker,
    None,
}

struct Break {
    cuts: Vec<Cut>,
    /// It comes and goes, for this long each.
    flap: Option<Duration>,
    since: Instant,
}

pub struct Dealer<'a, 'b> {
    site: &'a mut Site<'b>,
    settings: &'a Settings,
    diary: &'a Mutex<Diary>,
    /// Draws the faults, their victims and their lengths. Only who leads depends on the run.
    rng: Rng,
    breaks: BTreeMap<usize, Break>,
    cuts: Vec<Cut>,
}

impl<'a, 'b> Dealer<'a, 'b> {
    pub fn new(site: &'a mut Site<'b>, settings: &'a Settings, diary: &'a Mutex<Diary>) -> Self {
        let (rng, breaks, cuts) = (Rng::with_seed(settings.seed), BTreeMap::new(), Vec::new());
        Self { site, settings, diary, rng, breaks, cuts }
    }

    /// Every kind is dealt at least once, however short the run.
    pub fn run(mut self) -> Result<()> {
        let started = Instant::now();
        let (mut deck, mut is_first) = (Fault::ALL.to_vec(), true);
        loop {
            self.rng.shuffle(&mut deck);
            // Once a replica has been replaced, none may simply lose its disk. So that comes in the first half.
            let turns = Vec::from_iter(deck.iter_mut().filter(|fault| fault.replaces_a_replica()));
            for (turn, fault) in turns.into_iter().enumerate() {
                let is_early = started.elapsed() < self.settings.length / 2 || (is_first && turn == 0);
                *fault = if is_early { LoseDisk } else { ReplaceReplica };
            }
            while !deck.is_empty() {
                let is_over = !is_first && started.elapsed() >= self.settings.length;
                if is_over || self.settings.interrupted.load(Ordering::Relaxed) {
                    return Ok(());
                }
                let size = self.rng.usize(1..=4).min(deck.len());
                self.round(deck.drain(..size).collect())?;
                self.diary.lock().length = started.elapsed();
            }
            (deck, is_first) = ([&Fault::ALL[..], &Fault::COMMON].concat(), false);
        }
    }

    fn round(&mut self, mut faults: Vec<Fault>) -> Result<()> {
        faults.sort_by_key(|fault| match fault {
            // An operator does that only while the other replicas are well.
            LoseDisk | ReplaceReplica => 0,
            // What is dead can't be frozen, flushed or killed.
            Kill | KillRedis => 2,
            KillAll => 3,
            _ => 1,
        });
        let mut remedies = Vec::new();
        for fault in faults {
            let at = record::now();
            if let Some((detail, remedy)) = self.deal(fault)? {
                self.diary.lock().faults.push(Dealt { at, fault, detail });
                remedies.push((at, remedy));
            }
            self.hold(0.05);
        }
        // Most are over before a node is given up, and some outlast every timeout.
        let longest = [0.15, 0.15, 0.5, 0.5, 1.0][self.rng.usize(..5)];
        self.hold(longest);
        self.rng.shuffle(&mut remedies);
        for (at, remedy) in remedies {
            self.heal(at, remedy);
            self.hold(0.03);
        }
        until_writes_are_taken(self.diary)?;
        self.hold(0.1);
        Ok(())
    }

    /// Waits for up to this share of the longest fault.
    fn hold(&mut self, share: f64) {
        let end = Instant::now() + self.settings.longest_fault.mul_f64(share * (0.2 + 0.8 * self.rng.f64()));
        while Instant::now() < end {
            self.apply_cuts();
            self.site.revive_crashed().into_iter().for_each(|crash| self.diary.lock().note(Rule::Crashes, crash));
            sleep(Duration::from_millis(50));
        }
    }

    /// `None` if an earlier fault of the round has left this one nothing to do.
    fn deal(&mut self, fault: Fault) -> Result<Option<(String, Remedy)>> {
        let (services, victim) = (self.site.services(), self.victim(fault));
        let victims = if matches!(fault, KillAll | FreezeAll) { services } else { vec![victim] };
        let names = list(&victims);
        Ok(match fault {
            Kill | KillAll => self.site.kill(&victims).then_some((names, Remedy::Start(victims))),
            Freeze | FreezeAll => {
                let frozen = victims.iter().filter(|&&host| self.site.signal(host, Signal::STOP)).count();
                (frozen > 0).then_some((names, Remedy::Thaw(victims)))
            }
            Partition | OneWay | Flap | PacketLoss => Some(self.disconnect(fault, victim)),
            FlushRedis => {
                self.site.redis.flush();
                Some((String::new(), Remedy::None))
            }
            KillRedis => {
                // It comes back with old data, which is worse than none.
                self.site.redis.call(&["SAVE"]);
                self.hold(0.05);
                self.site.redis.kill();
                Some((String::new(), Remedy::StartRedis))
            }
            StopPostgres => {
                let crashes = self.rng.bool();
                if crashes {
                    self.site.postgres.kill()
                } else {
                    self.site.postgres.stop()
                }
                Some((if crashes { "by a crash" } else { "in good order" }.into(), Remedy::StartPostgres))
            }
            DropDocker => {
                self.site.docker.cut();
                Some((String::new(), Remedy::MendDocker))
            }
            LoseDisk => self.site.lose_disk(victim).map(|()| Some((names, Remedy::None)))?,
            ReplaceReplica => self.site.replace(victim).map(|()| Some((names, Remedy::None)))?,
        })
    }

    /// The leader and the nodes have the most to lose.
    fn victim(&mut self, fault: Fault) -> Host {
        let [replica, service] = [self.site.replicas(), self.site.services()].map(|all| self.rng.choice(all).unwrap());
        let node = Host::Node(self.rng.u8(1..=NODES));
        match self.rng.u8(..10) {
            0..3 => self.site.leader().unwrap_or(replica),
            3..6 if fault.replaces_a_replica() => self.site.leader().unwrap_or(replica),
            _ if fault.replaces_a_replica() => replica,
            3..6 => node,
            _ => service,
        }
    }

    fn disconnect(&mut self, fault: Fault, victim: Host) -> (String, Remedy) {
        let others = Vec::from_iter(self.site.network.hosts().filter(|&host| host != victim));
        let (mut near, mut far): (Vec<_>, Vec<_>) = others.iter().copied().partition(|_| self.rng.bool());
        let gateway = GATEWAYS[self.rng.usize(..GATEWAYS.len())];
        match self.rng.u8(..5) {
            0 => (near, far) = (Vec::new(), others),
            // With a gateway, so that callers can ask a deposed leader.
            1 | 2 => (near, far) = others.into_iter().partition(|&host| host == gateway),
            // Some hosts still reach both sides.
            3 => near.clear(),
            _ => {}
        }
        near.push(victim);
        let (percent, flap, turned) = (self.rng.u8(5..=40), self.rng.u64(200..2000), self.rng.bool());
        let (from, to) = if turned { (&far, &near) } else { (&near, &far) };
        let percent = if fault == PacketLoss { percent } else { 100 };
        let mut cuts =
            Vec::from_iter(from.iter().flat_map(|&from| to.iter().map(move |&to| Cut { from, to, percent })));
        if fault != OneWay {
            cuts.extend(cuts.clone().into_iter().map(|Cut { from, to, .. }| Cut { from: to, to: from, percent }));
        }
        let (id, flap) = (self.diary.lock().faults.len(), (fault == Flap).then(|| Duration::from_millis(flap)));
        self.breaks.insert(id, Break { cuts, flap, since: Instant::now() });
        self.apply_cuts();
        (format!("{percent}% from {} to {}", list(from), list(to)), Remedy::Reconnect(id))
    }

    fn apply_cuts(&mut self) {
        let is_on = |it: &&Break| {
            it.flap.is_none_or(|flap| (it.since.elapsed().as_millis() / flap.as_millis()).is_multiple_of(2))
        };
        let cuts = Vec::from_iter(self.breaks.values().filter(is_on).flat_map(|it| it.cuts.iter().copied()));
        if cuts != self.cuts {
            self.site.network.cut(&cuts);
            self.cuts = cuts;
        }
    }

    fn heal(&mut self, began: Duration, remedy: Remedy) {
        let Site { network, redis, postgres, docker, .. } = &mut *self.site;
        match &remedy {
            Remedy::Start(hosts) => hosts.iter().for_each(|&host| self.site.start(host)),
            Remedy::Thaw(hosts) => hosts.iter().for_each(|&host| _ = self.site.signal(host, Signal::CONT)),
            Remedy::Reconnect(id) => _ = self.breaks.remove(id),
            Remedy::StartRedis => network.of(Host::Redis).enter(|| redis.start()),
            Remedy::StartPostgres => network.of(Host::Postgres).enter(|| postgres.start()),
            Remedy::MendDocker => docker.mend(),
            Remedy::None => {}
        }
        self.apply_cuts();
        if let Remedy::Start(hosts) | Remedy::Thaw(hosts) = remedy {
            let nodes = hosts.into_iter().filter(|host| matches!(host, Host::Node(_)));
            let outages = nodes.map(|node| Outage { node: node.to_string(), began, ended: record::now() });
            self.diary.lock().outages.extend(outages);
        }
    }
}

pub fn until_writes_are_taken(diary: &Mutex<Diary>) -> Result<()> {
    let before = diary.lock().acknowledged.len();
    patiently(|| {
        ensure!(diary.lock().acknowledged.len() >= before + 3, "the cluster is healed, and takes no writes");
        Ok(())
    })
}

fn list(hosts: &[Host]) -> String {
    Vec::from_iter(hosts.iter().map(Host::to_string)).join(",")
}
