//! Which replicas there are, and which of them this one is.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use drover_proto::internal::Member;

use crate::Args;

/// Of the data directory as a whole: its layout and the framing of the log.
const DIRECTORY_FORMAT: &str = "format 1";
const MAX_NAME_BYTES: usize = 64;

/// One `NAME=HOST:PORT` of `--peers`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub name: String,
    pub address: String,
}

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, address) = text.split_once('=').ok_or("expected NAME=HOST:PORT")?;
        Ok(Self { name: plain_name(name.trim())?, address: drover_serve::host_and_port(address)? })
    }
}

/// Names go into headers and files as they are.
pub fn plain_name(text: &str) -> Result<String, String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !plain || !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(format!("a name is 1 to {MAX_NAME_BYTES} letters, digits, dots, dashes and underscores"));
    }
    Ok(text.to_owned())
}

/// The replicas are numbered from 1 in the order of their names. Their addresses may change; their names may not.
#[derive(Debug)]
pub struct Cluster {
    pub region: String,
    pub own_id: u64,
    peers: Vec<Peer>,
}

impl Cluster {
    pub fn new(args: &Args, listening_on: SocketAddr) -> Result<Self> {
        let mut peers = args.peers.clone();
        if peers.is_empty() {
            peers.push(Peer { name: args.name.clone(), address: listening_on.to_string() });
        }
        peers.sort();
        ensure!(matches!(peers.len(), 1 | 3 | 5), "--peers names {} replicas; a cluster has 1, 3 or 5", peers.len());
        for (position, peer) in peers.iter().enumerate() {
            if let Some(twin) = peers[..position].iter().find(|p| p.name == peer.name || p.address == peer.address) {
                bail!("--peers repeats a name or an address, in {}={}", twin.name, twin.address);
            }
        }
        let position = peers.iter().position(|peer| peer.name == args.name);
        let position = position.with_context(|| format!("--peers does not name this replica, {}", args.name))?;
        Ok(Self { region: args.region.clone(), own_id: position as u64 + 1, peers })
    }

    pub fn replicas(&self) -> impl Iterator<Item = (u64, &Peer)> {
        (1..).zip(&self.peers)
    }

    pub fn others(&self) -> impl Iterator<Item = u64> {
        self.replicas().map(|(id, _)| id).filter(|&id| id != self.own_id)
    }

    /// How many other replicas make a majority with this one.
    pub fn others_needed(&self) -> usize {
        self.peers.len() / 2
    }

    pub fn peer(&self, id: u64) -> &Peer {
        &self.peers[id as usize - 1]
    }

    pub fn members(&self, leader: Option<u64>) -> Vec<Member> {
        let member = |(id, peer): (u64, &Peer)| {
            let Peer { name, address } = peer.clone();
            Member { id, name, address, leader: leader == Some(id), voter: true }
        };
        self.replicas().map(member).collect()
    }

    /// Says which replica of which cluster is meant. Replicas that were set up differently refuse each other's calls.
    pub fn identity(&self, id: u64) -> String {
        let names: Vec<_> = self.peers.iter().map(|peer| peer.name.as_str()).collect();
        format!("{} of {} in region {}", self.peer(id).name, names.join(","), self.region)
    }

    /// Marks a new data directory as this replica's, or checks that an old one is.
    pub fn claim(&self, directory: &Path) -> Result<()> {
        let (path, own) = (directory.join("replica"), self.identity(self.own_id));
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let written = write_durably(directory, &path, &format!("{DIRECTORY_FORMAT}\n{own}\n"));
                return written.with_context(|| format!("can't write {}", path.display()));
            }
            result => result.with_context(|| format!("can't read {}", path.display()))?,
        };
        let mut lines = text.lines();
        let (format, owner) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let directory = directory.display();
        ensure!(format == DIRECTORY_FORMAT, "{directory} has {format:?}, and this Drover reads {DIRECTORY_FORMAT:?}");
        ensure!(owner == own, "{directory} belongs to {owner}, and this is {own}");
        Ok(())
    }
}

fn write_durably(directory: &Path, path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The directory itself may be new.
    directory.ancestors().take(2).try_for_each(|directory| std::fs::File::open(directory)?.sync_all())
}
