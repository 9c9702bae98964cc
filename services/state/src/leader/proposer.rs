//! Turns waiting commands into Raft entries. An entry takes what is waiting and never waits for more.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use drover_ledger::{Findings, Ledger, Vetting};
use drover_model::codec::{self, Wire};
use drover_model::{Command, OperatorCommand, Refusal, Reply, Role, Timestamp};
use drover_proto::internal::{Batch, Order, Proposal};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prometheus::IntCounter;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tonic::Status;

use super::not_leader;
use crate::blocking;
use crate::keyring::Keyring;
use crate::machine::BATCH_FORMAT;
use crate::raft::{EncodedBatch, Replies};
use crate::replica::Replica;

/// Enough for one to be vetted, one synced and one applied. More only makes entries smaller, which costs CPU.
const MAX_ENTRIES_IN_FLIGHT: usize = 3;
/// An entry takes no further call once it holds this many commands, or this many bytes.
const FULL_ENTRY_COMMANDS: usize = 1024;
const FULL_ENTRY_BYTES: usize = 256 << 10;
const MAX_WAITING_CALLS: usize = 16_384;
const MAX_UNAPPLIED_BYTES: usize = 128 << 20;
/// Past some tens of milliseconds, rules are tried on another thread, so that heartbeats and other writes go ahead.
const MAX_EFFORT_FOR_KEEPER: usize = 500_000;

#[derive(Clone, Copy)]
pub enum Author {
    Caller(Role),
    /// The leader's own timers.
    Leader,
}

pub struct Proposer {
    calls: mpsc::Sender<Call>,
    bytes: Arc<Semaphore>,
    refused: IntCounter,
}

struct Call<Commands = Stage> {
    commands: Commands,
    bytes: OwnedSemaphorePermit,
    answer: oneshot::Sender<Replies>,
}

enum Stage {
    New(Author, Vec<Proposal>),
    /// Its rules were tried on another thread, and it has joined the line again.
    Tried(Vec<Result<Order, Refused>>),
}

/// An encoded reply.
type Refused = Bytes;
type Begun = Vec<Result<(Proposal, Vetting), Refused>>;

/// A call that waits for its entry. `refusals` has a place for each command, empty if the command is in the entry.
struct Vetted {
    refusals: Vec<Option<Refused>>,
    answer: oneshot::Sender<Replies>,
    _bytes: OwnedSemaphorePermit,
}

/// Nothing is proposed unless the future is polled.
pub fn start(replica: &Replica, term: u64) -> (Proposer, impl Future<Output = Infallible>) {
    let (proposer, mut waiting) = Proposer::new(replica.metrics.proposals_refused.clone());
    let line = proposer.calls.clone();
    let proposing = async move {
        let mut in_flight = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = in_flight.next() => {}
                Some(first) = waiting.recv(), if in_flight.len() < MAX_ENTRIES_IN_FLIGHT => {
                    in_flight.push(commit(replica, term, &line, gather(first, &mut waiting)));
                }
                else => return std::future::pending().await,
            }
        }
    };
    (proposer, proposing)
}

impl Proposer {
    fn new(refused: IntCounter) -> (Self, mpsc::Receiver<Call>) {
        let (calls, waiting) = mpsc::channel(MAX_WAITING_CALLS);
        (Self { calls, bytes: Arc::new(Semaphore::new(MAX_UNAPPLIED_BYTES)), refused }, waiting)
    }

    /// After `Unavailable` the commands may yet be applied.
    pub async fn propose(&self, author: Author, proposals: Vec<Proposal>) -> Result<Replies, Status> {
        let full = || {
            self.refused.inc();
            Status::resource_exhausted("too many commands are waiting for the leader")
        };
        let size = proposals.iter().map(Message::encoded_len).sum::<usize>().try_into().map_err(|_| full())?;
        let bytes = self.bytes.clone().try_acquire_many_owned(size).map_err(|_| full())?;
        let (answer, answered) = oneshot::channel();
        match self.calls.try_send(Call { commands: Stage::New(author, proposals), bytes, answer }) {
            Err(mpsc::error::TrySendError::Full(_)) => Err(full()),
            _ => answered.await.map_err(|_| not_leader()),
        }
    }
}

fn gather(first: Call, waiting: &mut mpsc::Receiver<Call>) -> Vec<Call> {
    let (mut commands, mut bytes, mut calls) = (0, 0, Vec::new());
    for call in std::iter::once(first).chain(std::iter::from_fn(|| waiting.try_recv().ok())) {
        let count = match &call.commands {
            Stage::New(_, proposals) => Some(proposals.len()).filter(|_| !call.answer.is_closed()),
            // Its caller may have given up, but would only send the same again.
            Stage::Tried(orders) => Some(orders.len()),
        };
        if let Some(count) = count {
            commands += count;
            bytes += call.bytes.num_permits();
            calls.push(call);
        }
        if commands >= FULL_ENTRY_COMMANDS || bytes >= FULL_ENTRY_BYTES {
            break;
        }
    }
    calls
}

/// A call that is dropped here is answered with [`not_leader`].
async fn commit(replica: &Replica, term: u64, line: &mpsc::Sender<Call>, calls: Vec<Call>) {
    let keyring = replica.keyring.clone();
    let vetted = replica.keeper.with(move |machine| vet_all(&machine.ledger, &keyring, term, calls));
    let (batch, calls, costly) = vetted.await;
    costly.into_iter().for_each(|call| _ = tokio::spawn(try_aside(call, line.clone())));
    let mut replies = Vec::new().into_iter();
    if !batch.orders.is_empty() {
        replica.metrics.entry_commands.observe(batch.orders.len() as f64);
        let _timer = replica.metrics.commit_seconds.start_timer();
        match replica.raft.client_write(EncodedBatch(batch.encode_to_vec().into())).await {
            Ok(written) if written.data.len() == batch.orders.len() => replies = written.data.into_iter(),
            // The term has ended, or a majority has not been heard from.
            _ => return,
        }
    }
    for Vetted { refusals, answer, .. } in calls {
        let _ = answer.send(refusals.into_iter().filter_map(|refusal| refusal.or_else(|| replies.next())).collect());
    }
}

async fn try_aside(Call { commands, bytes, answer }: Call<Begun>, line: mpsc::Sender<Call>) {
    /// However many there are, they take one core.
    static TURN: Semaphore = Semaphore::const_new(1);
    let _turn = TURN.acquire().await;
    if !answer.is_closed() {
        let commands = Stage::Tried(blocking(|| finish(commands)).await);
        let _ = line.send(Call { commands, bytes, answer }).await;
    }
}

/// Also returns the calls that would take too long here.
fn vet_all(ledger: &Ledger, keyring: &Keyring, term: u64, calls: Vec<Call>) -> (Batch, Vec<Vetted>, Vec<Call<Begun>>) {
    let now = drover_serve::now().max(ledger.time());
    let mut batch = Batch { format: BATCH_FORMAT, time: now.0, term, ..Batch::default() };
    let (mut vetted, mut costly, mut effort_left) = (Vec::new(), Vec::new(), MAX_EFFORT_FOR_KEEPER);
    for Call { commands, bytes, answer } in calls {
        let orders = match commands {
            Stage::Tried(orders) => orders,
            Stage::New(author, proposals) => {
                let begin = |mut proposal| match vet(ledger, keyring, author, &mut proposal, now) {
                    Ok(vetting) => Ok((proposal, vetting)),
                    Err(refusal) => Err(Reply { cursor: ledger.cursor(), result: Err(refusal) }.encode()),
                };
                let commands: Begun = proposals.into_iter().map(begin).collect();
                let effort = commands.iter().flatten().map(|(_, vetting)| vetting.effort()).sum();
                let Some(left) = effort_left.checked_sub(effort) else {
                    costly.push(Call { commands, bytes, answer });
                    continue;
                };
                effort_left = left;
                finish(commands)
            }
        };
        let refusals = orders.into_iter().map(|order| order.map(|order| batch.orders.push(order)).err()).collect();
        vetted.push(Vetted { refusals, answer, _bytes: bytes });
    }
    (batch, vetted, costly)
}

fn finish(commands: Begun) -> Vec<Result<Order, Refused>> {
    let order = |(Proposal { request_id, command, actor }, vetting): (Proposal, Vetting)| Order {
        request_id,
        command,
        findings: codec::encode(&Findings { actor, ..vetting.finish() }),
    };
    commands.into_iter().map(|command| command.map(order)).collect()
}

/// A variable is sealed here, in place, so that the log and the digest in its receipt see only the sealed form.
fn vet(
    ledger: &Ledger,
    keyring: &Keyring,
    author: Author,
    proposal: &mut Proposal,
    now: Timestamp,
) -> Result<Vetting, Refusal> {
    let mut command = Command::decode(&proposal.command).map_err(|error| Refusal::Invalid(error.to_string()))?;
    if let Author::Caller(role) = author
        && !role.may_propose(&command)
    {
        return Err(Refusal::Forbidden(format!("{role} may not give this command")));
    }
    if let Command::Operator(OperatorCommand::PutVariable { key, contents, .. }) = &mut command {
        keyring.seal(ledger, &proposal.request_id, key, contents)?;
        proposal.command = command.encode();
    }
    ledger.begin_vetting(&command, now)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_call_past_the_count_or_the_bytes_that_may_wait_is_busy_at_once() {
        for (bytes, taken) in [(0, 16_384), ((1 << 20) - 16, 128)] {
            let (proposer, mut waiting) = Proposer::new(IntCounter::new("refused", "calls").unwrap());
            let proposal = Proposal { command: vec![0; bytes].into(), ..Proposal::default() };
            let propose = || proposer.propose(Author::Leader, vec![proposal.clone()]).now_or_never();
            assert!((0..taken).all(|_| propose().is_none()));
            assert_eq!(propose().unwrap().unwrap_err().code(), tonic::Code::ResourceExhausted);
            waiting.try_recv().unwrap();
            assert!(propose().is_none());
        }
    }
}
