//! Which replicas can be reached, and which of them leads.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use drover_model::Role;
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_proto::internal::{WatchLeaderRequest, WatchLeaderResponse};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::transport::Channel;

use crate::Backoff;
use crate::error::cause;

/// Several times the largest cluster, which leaves room for replicas that have moved.
const MAX_ADDRESSES: usize = 32;

pub type Client = StateServiceClient<Channel>;

/// Where calls should go. It changes only when calls that are under way should move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leader {
    term: u64,
    address: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Leader,
    /// The leader if it can be reached, and otherwise another. The number counts earlier failures.
    Any(usize),
}

pub struct Replicas {
    seeds: Vec<String>,
    started: Once,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    peers: Mutex<BTreeMap<String, Peer>>,
    leader: watch::Sender<Option<Leader>>,
    dropped: CancellationToken,
}

struct Peer {
    client: Option<Client>,
    /// The link was given its address, and did not learn it.
    is_seed: bool,
    /// What it last said, or why it can't be heard.
    word: Result<WatchLeaderResponse, String>,
}

impl Replicas {
    pub fn new(seeds: Vec<String>) -> Self {
        Self { seeds, started: Once::new(), shared: Arc::default() }
    }

    /// Wakes when the leader changes. The first call starts listening to the replicas.
    pub fn changes(&self, role: Role) -> watch::Receiver<Option<Leader>> {
        self.started.call_once(|| self.seeds.iter().for_each(|address| self.shared.add(address, role, true)));
        self.shared.leader.subscribe()
    }

    pub fn pick(&self, target: Target) -> Option<Client> {
        let leader = self.shared.leader.borrow().clone();
        let peers = self.shared.peers.lock();
        let leader = leader.and_then(|leader| peers.get(&leader.address));
        let Target::Any(failures) = target else { return leader?.client.clone() };
        let others = peers.values().filter(|&peer| leader.is_none_or(|leader| !std::ptr::eq(peer, leader)));
        let heard: Vec<_> = leader.into_iter().chain(others).filter(|peer| peer.word.is_ok()).collect();
        heard.get(failures.checked_rem(heard.len())?)?.client.clone()
    }

    /// Why there is nobody to call.
    pub fn trouble(&self) -> String {
        let peers = self.shared.peers.lock();
        if peers.values().any(|peer| peer.word.is_ok()) {
            return "no cluster leader".to_owned();
        }
        let errors =
            peers.iter().filter_map(|(address, peer)| Some(format!("{address}: {}", peer.word.as_ref().err()?)));
        format!("no replica can be reached ({})", errors.collect::<Vec<_>>().join("; "))
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        self.shared.dropped.cancel();
    }
}

impl Shared {
    fn add(self: &Arc<Self>, address: &str, role: Role, is_seed: bool) {
        let mut peers = self.peers.lock();
        if peers.contains_key(address) || peers.len() >= MAX_ADDRESSES {
            return;
        }
        let peer = match drover_serve::dial(address, Role::State) {
            Ok(channel) => {
                // A node's assignments come as one message, and the limits on jobs are what bounds it.
                let client = Client::new(channel).max_decoding_message_size(usize::MAX);
                let listening = self.clone().listen(address.to_owned(), client.clone(), role);
                tokio::spawn(self.dropped.clone().run_until_cancelled_owned(listening));
                Peer { client: Some(client), is_seed, word: Err("no answer".to_owned()) }
            }
            Err(status) => Peer { client: None, is_seed, word: Err(cause(&status)) },
        };
        peers.insert(address.to_owned(), peer);
    }

    async fn listen(self: Arc<Self>, address: String, mut client: Client, role: Role) {
        let mut backoff = Backoff::default();
        loop {
            let ended: Result<(), Status> = async {
                let mut words =
                    client.watch_leader(drover_serve::call(role, WatchLeaderRequest {})).await?.into_inner();
                while let Some(word) = words.message().await? {
                    backoff.reset();
                    for other in word.members.iter().filter(|member| member.id != word.speaker) {
                        self.add(&other.address, role, false);
                    }
                    self.note(&address, Ok(word));
                }
                Ok(())
            }
            .await;
            self.note(&address, Err(ended.err().map_or("it shut down".to_owned(), |status| cause(&status))));
            if self.forget_if_removed(&address) {
                return;
            }
            backoff.wait().await;
        }
    }

    /// A replica that has gone silent is given up once the leader no longer lists it.
    fn forget_if_removed(&self, address: &str) -> bool {
        let mut peers = self.peers.lock();
        let leader = self.leader.borrow().clone();
        let word = leader.and_then(|leader| peers.get(&leader.address)?.word.as_ref().ok());
        let is_removed = word.is_some_and(|word| word.members.iter().all(|member| member.address != address));
        is_removed && peers.get(address).is_some_and(|peer| !peer.is_seed) && peers.remove(address).is_some()
    }

    fn note(&self, address: &str, word: Result<WatchLeaderResponse, String>) {
        let mut peers = self.peers.lock();
        if let Some(peer) = peers.get_mut(address) {
            peer.word = word;
        }
        let leader = choose(peers.iter().filter_map(|(address, peer)| Some((&**address, peer.word.as_ref().ok()?))));
        self.leader.send_if_modified(|current| std::mem::replace(current, leader.clone()) != leader);
    }
}

/// The replica that says it leads, in the latest term in which anyone knows of a leader.
fn choose<'a>(words: impl Iterator<Item = (&'a str, &'a WatchLeaderResponse)>) -> Option<Leader> {
    let claims = words.filter_map(|(address, word)| {
        let leader = word.members.iter().find(|member| member.leader)?;
        Some((word.term, (leader.id == word.speaker).then_some(address)))
    });
    let (term, address) = claims.max()?;
    Some(Leader { term, address: address?.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Member;

    /// Replica `n` is at address `n`. Each word is (speaker, term, leader).
    fn chosen(words: &[(u64, u64, Option<u64>)]) -> Option<String> {
        let spoken = words.iter().map(|&(speaker, term, leader)| {
            let members = (1..=3).map(|id| Member { id, leader: leader == Some(id), ..Member::default() }).collect();
            (speaker.to_string(), WatchLeaderResponse { term, speaker, members })
        });
        let spoken: Vec<_> = spoken.collect();
        choose(spoken.iter().map(|(address, word)| (&**address, word))).map(|leader| leader.address)
    }

    #[test]
    fn a_frozen_leader_loses_to_a_later_term() {
        assert_eq!(chosen(&[(1, 4, Some(1)), (2, 4, Some(1)), (3, 4, Some(1))]).unwrap(), "1");
        assert_eq!(chosen(&[(1, 4, Some(1)), (2, 5, Some(2)), (3, 4, Some(1))]).unwrap(), "2");
        assert_eq!(chosen(&[(1, 4, Some(1)), (3, 5, Some(2))]), None);
    }

    #[test]
    fn a_candidate_does_not_unseat_a_leader() {
        assert_eq!(chosen(&[(1, 4, Some(1)), (2, 9, None)]).unwrap(), "1");
    }
}
