//! Commands on their way to the leader. Those that arrive while others are in flight share a call.

use std::collections::VecDeque;

use drover_model::codec::Wire;
use drover_model::{Command, Reply, RequestId};
use drover_proto::internal::{Proposal, ProposeRequest};
use drover_serve::{call, new_request_id, wire};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tonic::Status;

use crate::replicas::{Client, Target};
use crate::{LinkError, StateLink};

/// The largest encoded command.
pub const MAX_COMMAND_BYTES: usize = 16 << 20;
pub const MAX_BATCH_COMMANDS: usize = 1024;
/// A batch takes no further command once it holds this much.
pub const MAX_BATCH_BYTES: usize = 1 << 20;
/// With two, one batch can be gathered and sent while another waits for its fsync. More only makes batches smaller.
const MAX_CALLS_IN_FLIGHT: usize = 2;
const MAX_WAITING_COMMANDS: usize = 32_768;
const MAX_WAITING_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    senders: usize,
}

struct Waiting {
    proposal: Proposal,
    deadline: Instant,
    answer: oneshot::Sender<Result<Reply, LinkError>>,
}

impl StateLink {
    /// Returns once the command is durable on a majority and applied. Concurrent calls may apply in any order.
    pub async fn propose(&self, request: RequestId, command: Command) -> Result<Reply, LinkError> {
        self.propose_as("", request, command).await
    }

    /// As [`StateLink::propose`], and the audit trail says that `actor` gave the command.
    pub async fn propose_as(&self, actor: &str, request: RequestId, command: Command) -> Result<Reply, LinkError> {
        let (answer, answered) = oneshot::channel();
        let proposal = Proposal { actor: actor.to_owned(), ..proposal(request, &command)? };
        let waiting = Waiting { proposal, deadline: Instant::now() + self.patience, answer };
        if self.outbox.push(waiting)? {
            tokio::spawn(self.clone().send_waiting());
        }
        answered.await.unwrap_or_else(|_| Err(LinkError::Unavailable("this service is shutting down".to_owned())))
    }

    /// Applies `commands` in order, each under a new request ID. After an error, some of them may have applied.
    pub async fn propose_all(&self, commands: Vec<Command>) -> Result<Vec<Reply>, LinkError> {
        let proposals = commands.iter().map(|command| proposal(new_request_id(), command));
        let mut proposals = proposals.collect::<Result<Vec<_>, _>>()?;
        let mut replies = Vec::with_capacity(proposals.len());
        while !proposals.is_empty() {
            let batch = proposals.drain(..batch_length(&proposals)).collect();
            replies.extend(self.send(batch, Instant::now() + self.patience).await?);
        }
        Ok(replies)
    }

    async fn send_waiting(self) {
        while let Some(mut batch) = self.outbox.take_batch() {
            while let Some(deadline) = batch.first().map(|oldest| oldest.deadline) {
                match self.send(batch.iter().map(|waiting| waiting.proposal.clone()).collect(), deadline).await {
                    Ok(replies) => batch.drain(..).zip(replies).for_each(|(waiting, reply)| waiting.finish(Ok(reply))),
                    Err(error) => {
                        // Those that came later still have time.
                        let refused = matches!(error, LinkError::Refused { .. });
                        let now = Instant::now().max(deadline);
                        let over = |waiting: &mut Waiting| refused || waiting.deadline <= now;
                        batch.extract_if(.., over).for_each(|waiting| waiting.finish(Err(error.clone())));
                    }
                }
            }
        }
    }

    async fn send(&self, proposals: Vec<Proposal>, deadline: Instant) -> Result<Vec<Reply>, LinkError> {
        let attempt = |mut client: Client| {
            let request = call(self.role, ProposeRequest { proposals: proposals.clone() });
            async move { client.propose(request).await }
        };
        let replies = self.resend(Target::Leader, deadline, None, attempt).await?.into_inner().replies;
        let replies: Vec<_> = replies.iter().map_while(|reply| Reply::decode(reply).ok()).collect();
        if replies.len() != proposals.len() {
            return Err(LinkError::Unavailable("the leader's answer can't be read".to_owned()));
        }
        Ok(replies)
    }
}

impl Waiting {
    fn finish(self, result: Result<Reply, LinkError>) {
        // The caller may have stopped waiting.
        let _ = self.answer.send(result);
    }
}

impl Outbox {
    /// Says whether the caller must start another sender.
    fn push(&self, waiting: Waiting) -> Result<bool, Status> {
        let mut queue = self.0.lock();
        if queue.waiting.len() >= MAX_WAITING_COMMANDS || queue.bytes >= MAX_WAITING_BYTES {
            return Err(Status::resource_exhausted("too many commands are waiting for the state service"));
        }
        // A queue that is not empty has a sender coming for it.
        let start = queue.waiting.is_empty() && queue.senders < MAX_CALLS_IN_FLIGHT;
        queue.senders += usize::from(start);
        queue.bytes += waiting.proposal.command.len();
        queue.waiting.push_back(waiting);
        Ok(start)
    }

    /// A sender that gets nothing must end.
    fn take_batch(&self) -> Option<Vec<Waiting>> {
        let mut queue = self.0.lock();
        if queue.waiting.is_empty() {
            queue.senders -= 1;
            return None;
        }
        let length = batch_length(queue.waiting.iter().map(|waiting| &waiting.proposal));
        let mut batch: Vec<_> = queue.waiting.drain(..length).collect();
        queue.bytes -= batch.iter().map(|waiting| waiting.proposal.command.len()).sum::<usize>();
        batch.retain(|waiting| !waiting.answer.is_closed());
        Some(batch)
    }
}

fn proposal(request: RequestId, command: &Command) -> Result<Proposal, Status> {
    let command = command.encode();
    if command.len() > MAX_COMMAND_BYTES {
        let size = command.len();
        return Err(Status::invalid_argument(format!(
            "the command takes {size} bytes; the limit is {MAX_COMMAND_BYTES}"
        )));
    }
    Ok(Proposal { request_id: wire::uuid_to_bytes(request.0), command, actor: String::new() })
}

/// How many of the first `proposals` go in one call.
fn batch_length<'a>(proposals: impl IntoIterator<Item = &'a Proposal>) -> usize {
    let mut bytes = 0;
    let has_room = |proposal: &&Proposal| {
        let before = bytes;
        bytes += proposal.command.len() + proposal.actor.len();
        before < MAX_BATCH_BYTES
    };
    proposals.into_iter().take(MAX_BATCH_COMMANDS).take_while(has_room).count()
}
