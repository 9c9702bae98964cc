//! `drover node drain`.

use std::time::Duration;

use anyhow::{Context, Result};
use drover_model::Span;
use drover_proto::v1::{CancelDrainRequest, DrainNodeRequest, DrainState, Node, WatchNodeRequest};

use super::{eligibility, find_exactly};
use crate::commands::key_value;
use crate::exit::Exit;
use crate::output::{Page, Tone, say, words};
use crate::progress::{Following, Ticker, is_live};
use crate::session::{NodeView, Nodes, Session, Target, Watch, request_id, required};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true).args(["enable", "disable", "monitor"]))]
#[command(group = clap::ArgGroup::new("pace").args(["deadline", "force", "no_deadline"]).conflicts_with_all(["disable", "monitor"]))]
pub struct Drain {
    /// The node's name or ID
    node: String,
    /// Make the node ineligible, and move its work elsewhere
    #[arg(long)]
    enable: bool,
    /// End the drain, and make the node eligible again
    #[arg(long)]
    disable: bool,
    /// Show the progress of a drain that is under way
    #[arg(long, conflicts_with = "detach")]
    monitor: bool,
    /// How long services may take to move, and batch work to finish, before what is left is stopped
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    deadline: Duration,
    /// Stop everything at once
    #[arg(long)]
    force: bool,
    /// Wait for ever
    #[arg(long)]
    no_deadline: bool,
    /// Leave system jobs running. Otherwise they are stopped last
    #[arg(long, conflicts_with_all = ["disable", "monitor"])]
    ignore_system: bool,
    /// With -disable, leave the node ineligible
    #[arg(long, conflicts_with_all = ["enable", "monitor"])]
    keep_ineligible: bool,
    /// Why, for whoever reads the node's status
    #[arg(short, long, conflicts_with_all = ["disable", "monitor"])]
    message: Option<String>,
    /// Keep this with the drain; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value, conflicts_with_all = ["disable", "monitor"])]
    meta: Vec<(String, String)>,
    /// Ask nothing, as Drover never does
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: Target,
}

impl Drain {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let node = find_exactly(&session, &self.node).await?;
        if self.disable {
            return self.cancel(&session, node).await.map(Exit::from);
        }
        let since = if self.enable { self.begin(&session, &node).await? } else { required(node.stamp)?.modify_index };
        if self.following.detach {
            return Ok(Exit::SUCCESS);
        }
        follow(&session, node, Ticker::new(self.following.detail(), since)).await
    }

    /// Gives the index of the change.
    async fn begin(&self, session: &Session, node: &Node) -> Result<u64> {
        let deadline = (!self.no_deadline).then_some(if self.force { Duration::ZERO } else { self.deadline });
        let message = self.message.iter().map(|message| ("message".to_owned(), message.clone()));
        let request = DrainNodeRequest {
            node: node.id.clone(),
            deadline: deadline.map(TryInto::try_into).transpose().context("the deadline is too far off")?,
            ignore_system_jobs: self.ignore_system,
            meta: self.meta.iter().cloned().chain(message).collect(),
            request_id: request_id(),
        };
        let index = session.call(Nodes::drain_node, request).await?.index;
        let pace = match deadline {
            None => "with no deadline".to_owned(),
            Some(Duration::ZERO) => "at once".to_owned(),
            Some(deadline) => format!("with a deadline of {}", Span::from(deadline)),
        };
        say(format_args!("Draining node {:?} {pace}", node.name))?;
        Ok(index)
    }

    async fn cancel(&self, session: &Session, node: Node) -> Result<()> {
        let keep_ineligible = self.keep_ineligible;
        let request = CancelDrainRequest { node: node.id.clone(), keep_ineligible, request_id: request_id() };
        session.call(Nodes::cancel_drain, request).await?;
        let eligible = super::find(session, &node.id).await?.eligible;
        say(format_args!("Node {:?} is not draining, and is {} for new work", node.name, eligibility(eligible)))
    }
}

async fn follow(session: &Session, node: Node, mut ticker: Ticker) -> Result<Exit> {
    let mut watch = Watch::<NodeView>::new(session, WatchNodeRequest { node: node.id });
    let mut last_staying = 0;
    loop {
        let NodeView { node, allocations } = watch.next().await?;
        let left = allocations.values().filter(|alloc| is_live(alloc));
        ticker.show(allocations.values(), &format!("{} left", words::counted(left.clone().count(), "allocation")))?;
        let (tone, ending, exit) = match node.drain.as_ref().map(|drain| drain.state()) {
            Some(DrainState::Complete) => (Tone::Good, "is drained", Exit::SUCCESS),
            Some(DrainState::Canceled) => (Tone::Caution, "had its drain canceled", Exit::FAILURE),
            None => (Tone::Caution, "is not being drained", Exit::FAILURE),
            Some(DrainState::Draining | DrainState::Unspecified) => {
                // Only when nothing is moving is it unclear what the drain waits for.
                let staying = left.clone().count();
                if left.clone().all(|alloc| alloc.stop_description.is_empty()) && staying != last_staying {
                    last_staying = staying;
                    ticker.note(format_args!("waiting for {}", words::listed(left.map(words::alloc_name))))?;
                }
                continue;
            }
        };
        let line = format!("Node {:?} {ending}, and is {} for new work", node.name, eligibility(node.eligible));
        return Page::new().toned(tone, line).print().map(|()| exit);
    }
}
