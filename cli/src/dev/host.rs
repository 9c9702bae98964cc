//! What `drover dev` does with its cluster as a user would: waits for it, and runs the job that it was given.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use drover_proto::v1::event::Record;
use drover_proto::v1::{JobChange, ListAllocationsRequest, ListNodesRequest, NodeState, StreamEventsRequest, Topic};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::echo::Echo;
use crate::commands::job::file::Admitted;
use crate::commands::job::submit::submit;
use crate::exit::Exit;
use crate::progress::{self, Detail, Goal};
use crate::session::{Events, Session, Target};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_POLL: Duration = Duration::from_millis(10);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// What must hold for a cluster to be up.
pub struct Expected {
    /// The name and the address of every process.
    pub listeners: Vec<(String, SocketAddr)>,
    pub nodes: Vec<String>,
    pub secured: super::secure::Secured,
}

pub async fn until_up(target: &Target, expected: &mut Expected) -> Result<Session> {
    let mut lacking = anyhow::anyhow!("nothing answered");
    let attempts = async {
        loop {
            match check(target, expected).await {
                Ok(session) => return session,
                Err(error) => lacking = error,
            }
            sleep(START_POLL).await;
        }
    };
    let up = timeout(START_TIMEOUT, attempts).await;
    up.map_err(|_| lacking.context(format!("the cluster was not up after {START_TIMEOUT:?}")))
}

async fn check(target: &Target, expected: &mut Expected) -> Result<Session> {
    for (name, address) in &expected.listeners {
        TcpStream::connect(address).await.with_context(|| format!("{name} is not listening"))?;
    }
    let session = target.connect().await?;
    expected.secured.finish(&session).await?;
    let mut nodes = session.list_nodes(ListNodesRequest::default()).await?;
    nodes.retain(|node| node.state() == NodeState::Ready);
    match expected.nodes.iter().find(|name| nodes.iter().all(|node| node.name != **name)) {
        Some(name) => bail!("{name} is not ready"),
        None => Ok(session),
    }
}

/// Runs a job and shows its output. Returns only if the job is of a kind that ends.
pub async fn run(session: &Session, job: Admitted) -> Result<Exit> {
    let change = submit(session, &job, Default::default()).await?;
    let goal = if job.comes_to_an_end { Goal::EndedOrHopeless } else { Goal::Running };
    let mut echo = Echo::new(session.clone());
    let conclusion = progress::follow(session, &change, goal, Detail::FailuresOnly, |view| {
        view.allocations.values().try_for_each(|alloc| echo.offer(alloc).map(drop))
    });
    let conclusion = conclusion.await?;
    if !job.comes_to_an_end {
        conclusion.print()?;
        loop {
            echo_events(session, &change, &mut echo).await?;
            sleep(RECONNECT_PAUSE).await;
        }
    }
    let request = ListAllocationsRequest { namespace: change.namespace, job_id: change.job_id, ..Default::default() };
    let allocations = session.list_allocations(request).await?;
    // Work that can never be placed may leave other tasks running, whose output has no end.
    if !allocations.iter().any(progress::is_live) {
        echo.finish(&allocations).await?;
    }
    conclusion.print()
}

/// Follows the allocations of a job and of its children, for as long as the gateway sends them.
async fn echo_events(session: &Session, job: &JobChange, echo: &mut Echo) -> Result<()> {
    let (namespace, topics) = (job.namespace.clone(), vec![Topic::Allocation.into()]);
    let request = StreamEventsRequest { namespace, topics, ..Default::default() };
    let Ok(mut stream) = session.call(Events::stream_events, request).await else { return Ok(()) };
    let children = format!("{}/", job.job_id);
    while let Ok(Some(message)) = stream.message().await {
        for event in message.events {
            match event.record {
                Some(Record::Allocation(alloc)) if event.removed => echo.forget(&alloc),
                Some(Record::Allocation(alloc))
                    if alloc.job_id == job.job_id || alloc.job_id.starts_with(&children) =>
                {
                    echo.offer(&alloc)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}
