//! Which replicas there are, and which of them this one is.
//!
//! Those that found a cluster are numbered from 1 in the order of their names. One that is added later has a number made
//! from its name, so that it knows it before it has heard from anyone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use drover_proto::internal::Member;
use drover_serve::plain_name;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Args;
use crate::raft::Membership;

/// Of the data directory as a whole: its layout and the framing of the log.
const DIRECTORY_FORMAT: &str = "format 1";

/// A replica, as the log has it. It is written `NAME=HOST:PORT`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub address: String,
    /// The names of all that it founded the cluster with. Empty for one that was added later.
    pub founders: String,
}

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, address) = text.split_once('=').ok_or("expected NAME=HOST:PORT")?;
        let (name, address) = (plain_name(name.trim())?, drover_serve::host_and_port(address)?);
        Ok(Self { name, address, founders: String::new() })
    }
}

impl Peer {
    /// Above that of any founder.
    pub fn later_id(&self) -> u64 {
        xxh3_64(self.name.as_bytes()) | (1 << 63)
    }
}

/// What this replica was started with.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub region: String,
    pub own_id: u64,
    pub own: Peer,
    /// Empty if this replica is not one of them.
    pub founders: BTreeMap<u64, Peer>,
    given: Vec<Peer>,
}

/// The replicas at one moment, each with the address at which this one reaches it.
pub struct Roster {
    pub peers: BTreeMap<u64, Peer>,
    /// Two sets during a change, and then a decision needs a majority of each.
    pub voters: Vec<BTreeSet<u64>>,
}

impl Roster {
    pub fn votes(&self, id: u64) -> bool {
        self.voters.iter().any(|set| set.contains(&id))
    }

    pub fn voters_beside(&self, own: u64) -> impl Iterator<Item = (u64, &Peer)> {
        self.peers.iter().map(|(&id, peer)| (id, peer)).filter(move |&(id, _)| id != own && self.votes(id))
    }

    pub fn is_majority(&self, ids: &BTreeSet<u64>) -> bool {
        self.voters.iter().all(|set| set.intersection(ids).count() * 2 > set.len())
    }

    pub fn members(&self, leader: Option<u64>) -> Vec<Member> {
        let member = |(&id, peer): (&u64, &Peer)| {
            let Peer { name, address, .. } = peer.clone();
            Member { id, name, address, leader: leader == Some(id), voter: self.votes(id) }
        };
        self.peers.iter().map(member).collect()
    }
}

impl Cluster {
    pub fn new(args: &Args, listening_on: SocketAddr) -> Result<Self> {
        let (mut given, region) = (args.peers.clone(), args.region.clone());
        let own = Peer { name: args.name.clone(), address: listening_on.to_string(), founders: String::new() };
        given.sort();
        for (position, peer) in given.iter().enumerate() {
            if let Some(twin) = given[..position].iter().find(|p| p.name == peer.name || p.address == peer.address) {
                bail!("--peers repeats a name or an address, in {}={}", twin.name, twin.address);
            }
        }
        if args.join {
            return Ok(Self { region, own_id: own.later_id(), own, founders: BTreeMap::new(), given });
        }
        if given.is_empty() {
            given.push(own);
        }
        ensure!(matches!(given.len(), 1 | 3 | 5), "--peers names {} replicas; a cluster has 1, 3 or 5", given.len());
        let names = Vec::from_iter(given.iter().map(|peer| peer.name.as_str())).join(",");
        let founder = |peer: &Peer| Peer { founders: names.clone(), ..peer.clone() };
        let founders: BTreeMap<u64, Peer> = (1..).zip(given.iter().map(founder)).collect();
        let own = founders.iter().find(|(_, peer)| peer.name == args.name).map(|(&id, peer)| (id, peer.clone()));
        let (own_id, own) = own.with_context(|| format!("--peers does not name this replica, {}", args.name))?;
        Ok(Self { region, own_id, own, founders, given })
    }

    pub fn other_founders(&self) -> impl Iterator<Item = &Peer> {
        self.founders.values().filter(|peer| peer.name != self.own.name)
    }

    /// How many other founders make a majority with this one. `None` if it is no founder.
    pub fn founders_needed(&self) -> Option<usize> {
        (!self.founders.is_empty()).then_some(self.founders.len() / 2)
    }

    /// A founder may have moved since the log was written, so `--peers` has the last word on where it is.
    pub fn locate(&self, peer: &Peer) -> Peer {
        let given = self.given.iter().find(|given| given.name == peer.name && !peer.founders.is_empty());
        Peer { address: given.unwrap_or(peer).address.clone(), ..peer.clone() }
    }

    /// Until the log names any replicas, they are the founders.
    pub fn roster(&self, membership: &Membership) -> Roster {
        if membership.nodes().next().is_none() {
            return Roster { peers: self.founders.clone(), voters: vec![self.founders.keys().copied().collect()] };
        }
        let peers = membership.nodes().map(|(&id, peer)| (id, self.locate(peer))).collect();
        Roster { peers, voters: membership.get_joint_config().clone() }
    }

    /// Says which replica of which cluster is meant. Replicas that were set up differently refuse each other's calls.
    pub fn identity(&self, peer: &Peer) -> String {
        match peer.founders.as_str() {
            "" => format!("{}, started with --join, in region {}", peer.name, self.region),
            founders => format!("{} of {founders} in region {}", peer.name, self.region),
        }
    }

    /// Marks a new data directory as this replica's, or checks that an old one is.
    pub fn claim(&self, directory: &Path) -> Result<()> {
        let (path, own) = (directory.join("replica"), self.identity(&self.own));
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return drover_serve::write_file(&path, &format!("{DIRECTORY_FORMAT}\n{own}\n"), 0o600);
            }
            result => result.with_context(|| format!("can't read {}", path.display()))?,
        };
        let (text, path) = (String::from_utf8_lossy(&text), path.display());
        let mut lines = text.lines();
        let (format, owner) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let way_back = "If that file is damaged, delete it and start with the flags that this replica has always had";
        ensure!(
            format == DIRECTORY_FORMAT,
            "{path} has {format:?}, and this Drover reads {DIRECTORY_FORMAT:?}. {way_back}"
        );
        ensure!(owner == own, "{path} says that its directory belongs to {owner}, and this is {own}. {way_back}");
        Ok(())
    }
}
