//! Calls that have one answer, and the resending that they share.

use std::time::Duration;

use drover_model::codec::Wire;
use drover_model::{AllocId, Cursor, Excerpt, Index, Job, Load, NodeId, Preview, Query};
use drover_proto::internal::{
    HeartbeatRequest, MembersRequest, PreviewRequest, ReachRequest, ReachResponse, ReadRequest, RequestDiskRequest,
    SummonRequest,
};
use drover_serve::{call, wire};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::{Code, Status};

use crate::error::{cause, is_transient};
use crate::replicas::{Client, Target};
use crate::{Backoff, LinkError, Members, StateLink, Summons};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// A longer excerpt is decoded on a thread of its own, so that the caller's other work does not wait for it.
const MAX_EXCERPT_BYTES_INLINE: usize = 256 << 10;

/// The default is a linearizable read that does not wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// Any replica may answer, from what it has, even when there is no leader.
    pub stale: bool,
    /// Wait up to `wait` for the excerpt's index to pass this one.
    pub after: Index,
    pub wait: Duration,
}

impl ReadOptions {
    /// A longer wait is cut to this.
    pub const MAX_WAIT: Duration = Duration::from_secs(600);
}

/// The answer to a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pulse {
    /// When to send the next one.
    pub interval: Duration,
    /// The ledger does not have the node as ready. It must register, saying what it runs.
    pub register: bool,
}

impl StateLink {
    pub async fn read(&self, query: Query, options: ReadOptions) -> Result<Excerpt, LinkError> {
        self.read_at_most(0, &query, options).await
    }

    /// `None` if the answer would take more than `max_bytes`, encoded.
    pub async fn read_within(
        &self,
        max_bytes: u64,
        query: &Query,
        options: ReadOptions,
    ) -> Result<Option<Excerpt>, LinkError> {
        match self.read_at_most(max_bytes, query, options).await {
            Err(LinkError::Refused { code: Code::OutOfRange, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn read_at_most(&self, max_bytes: u64, query: &Query, options: ReadOptions) -> Result<Excerpt, LinkError> {
        let ReadOptions { stale, after, wait } = options;
        let (query, wait_until) = (query.encode(), Instant::now() + wait.min(ReadOptions::MAX_WAIT));
        let target = if stale { Target::Any(0) } else { Target::Leader };
        let attempt = |mut client: Client| {
            let wait_ms = wait_until.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000) as u64;
            let request = ReadRequest { query: query.clone(), stale, after_index: after.0, wait_ms, max_bytes };
            let request = call(self.role, request);
            async move {
                let mut pieces = client.read(request).await?.into_inner();
                let mut encoded = Vec::new();
                while let Some(response) = pieces.message().await? {
                    encoded.extend_from_slice(&response.piece);
                }
                // A stream that was cut can look as if it had ended, so this is worth another try.
                decode_excerpt(encoded).await.map_err(Status::internal)
            }
        };
        self.resend(target, Instant::now() + self.patience, Some(wait_until), attempt).await
    }

    /// What submitting `job` would do.
    pub async fn preview(&self, job: &Job) -> Result<Preview, LinkError> {
        let job = job.encode();
        let response = self.ask(Target::Leader, |mut client| {
            let request = call(self.role, PreviewRequest { job: job.clone() });
            async move { client.preview(request).await }
        });
        Ok(wire::decode(&response.await?.preview)?)
    }

    /// The earliest and the latest cursor from which the change stream can go on.
    pub async fn reach(&self) -> Result<[Cursor; 2], LinkError> {
        let role = self.role;
        let attempt = |mut client: Client| async move { client.reach(call(role, ReachRequest {})).await };
        let ReachResponse { earliest, latest } = self.ask(Target::Leader, attempt).await?;
        let [earliest, latest] = [earliest, latest].map(|cursor| wire::cursor_from_proto(&cursor.unwrap_or_default()));
        Ok([earliest?, latest?])
    }

    /// It needs no leader.
    pub async fn members(&self) -> Result<Members, LinkError> {
        let role = self.role;
        self.ask(Target::Any(0), |mut client| async move { client.members(call(role, MembersRequest {})).await }).await
    }

    /// Says that the node whose role this link has is alive.
    pub async fn heartbeat(&self, load: Option<Load>) -> Result<Pulse, LinkError> {
        let (role, load) = (self.role, load.map(|Load { cpu, memory }| drover_proto::internal::Load { cpu, memory }));
        let attempt = |mut client: Client| async move { client.heartbeat(call(role, HeartbeatRequest { load })).await };
        let response = self.ask(Target::Leader, attempt).await?;
        Ok(Pulse { interval: Duration::from_millis(response.interval_ms), register: response.register })
    }

    /// Has a node dial a gateway. It is refused with `NotFound` if the node is not connected.
    pub async fn summon(&self, node: NodeId, summons: Summons) -> Result<(), LinkError> {
        let message = SummonRequest { node_id: wire::uuid_to_bytes(node.0), summons: Some(summons) };
        let response = self.ask(Target::Leader, |mut client| {
            let request = call(self.role, message.clone());
            async move { client.summon(request).await }
        });
        response.await.map(drop)
    }

    /// Has a gateway summon the node whose role this link has, with the disk of `predecessor`.
    pub async fn request_disk(&self, heir: AllocId, predecessor: AllocId) -> Result<(), LinkError> {
        let (heir_id, predecessor_id) = (wire::uuid_to_bytes(heir.0), wire::uuid_to_bytes(predecessor.0));
        let message = RequestDiskRequest { heir_id, predecessor_id };
        let response = self.ask(Target::Leader, |mut client| {
            let request = call(self.role, message.clone());
            async move { client.request_disk(request).await }
        });
        response.await.map(drop)
    }

    pub(crate) async fn ask<T, F>(&self, target: Target, attempt: impl Fn(Client) -> F) -> Result<T, LinkError>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        Ok(self.resend(target, Instant::now() + self.patience, None, attempt).await?.into_inner())
    }

    /// Returns if the replica, while it is slow over a call, also fails to answer one that takes it no work.
    ///
    /// Only calls that any replica may answer need this. For the rest, an election brings the news.
    async fn found_frozen(&self, mut client: Client) {
        let mut pause = PROBE_TIMEOUT / 2;
        loop {
            sleep(pause).await;
            if timeout(PROBE_TIMEOUT, client.members(call(self.role, MembersRequest {}))).await.is_err() {
                return;
            }
            pause *= 2;
        }
    }

    /// Makes attempts until one is answered or `deadline` passes. An attempt is abandoned when the leader changes.
    ///
    /// The replica may rightly hold a blocking read until `held_until`, and that time does not count.
    pub(crate) async fn resend<T, F>(
        &self,
        mut target: Target,
        mut deadline: Instant,
        held_until: Option<Instant>,
        attempt: impl Fn(Client) -> F,
    ) -> Result<T, LinkError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut changes = self.replicas.changes(self.role);
        let mut backoff = Backoff::default();
        loop {
            changes.mark_unchanged();
            let mut failure = None;
            if let Some(client) = self.replicas.pick(target) {
                let started = Instant::now();
                let hold = held_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(started));
                tokio::select! {
                    biased;
                    result = attempt(client.clone()) => match result {
                        Ok(answer) => return Ok(answer),
                        Err(status) if is_transient(&status) => failure = Some(cause(&status)),
                        Err(status) => return Err(status.into()),
                    },
                    _ = changes.changed() => changes.mark_changed(),
                    () = self.found_frozen(client), if target != Target::Leader => {
                        failure = Some("the replica does not answer".to_owned());
                    }
                    () = sleep_until(deadline + hold) => failure = Some("no answer in time".to_owned()),
                }
                deadline += started.elapsed().min(hold);
                if let Target::Any(failures) = &mut target {
                    *failures += usize::from(failure.is_some());
                }
            }
            tokio::select! {
                biased;
                () = sleep_until(deadline) => {
                    return Err(LinkError::Unavailable(failure.unwrap_or_else(|| self.replicas.trouble())));
                }
                _ = changes.changed() => {}
                () = backoff.wait() => {}
            }
        }
    }
}

async fn decode_excerpt(encoded: Vec<u8>) -> Result<Excerpt, String> {
    let is_short = encoded.len() <= MAX_EXCERPT_BYTES_INLINE;
    let decode = move || Excerpt::decode(&encoded).map_err(|error| error.to_string());
    if is_short { decode() } else { tokio::task::spawn_blocking(decode).await.map_err(|error| error.to_string())? }
}
