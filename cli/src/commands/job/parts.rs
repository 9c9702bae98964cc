//! `drover job allocs`, `deployments` and `scaling-events`.

use anyhow::Result;
use drover_proto::v1::{BlockDiff, JobVersion};
use serde_json::json;

use super::{find, history};
use crate::commands::{Showing, alloc, deployment};
use crate::output::{Page, json, words};
use crate::session::Target;

#[derive(clap::Args)]
pub struct OfJob {
    /// The job's ID, or the start of it
    job: String,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Deployments {
    /// Show only the latest, in full
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    of: OfJob,
}

impl Deployments {
    pub async fn run(self) -> Result<()> {
        let (mut session, showing) = (self.of.target.connect().await?, &self.of.showing);
        let job = find(&session, &self.of.job).await?;
        session.namespace = job.namespace;
        let deployments = deployment::newest_first(&session, job.id, String::new()).await?;
        match deployments.first().filter(|_| self.latest) {
            Some(latest) => deployment::show(latest, showing),
            None if self.latest && showing.json => json::print(&json!(null)),
            None => deployment::list(&session, deployments, showing),
        }
    }
}

impl OfJob {
    pub async fn allocations(self) -> Result<()> {
        let session = self.target.connect().await?;
        let allocations = alloc::of_job(&session, &find(&session, &self.job).await?).await?;
        if self.showing.json {
            return json::print(&json::of_all(&allocations)?);
        }
        let rows = allocations.iter().map(|it| alloc::row(it, &self.showing, false));
        Page::new().listing("No allocations", alloc::TITLES, rows).print()
    }

    pub async fn scaling_events(self) -> Result<()> {
        let versions = history::versions(&self.target.connect().await?, &self.job, None).await?;
        let events = versions.iter().flat_map(|version| count_changes(version).map(move |change| (version, change)));
        if self.showing.json {
            let event = |(version, (group, from, to)): (&JobVersion, (&str, u32, u32))| {
                let (time, actor) = (words::date(version.submit_time), &version.actor);
                json!({
                    "version": version.version, "time": time, "actor": actor, "action": version.action,
                    "group": group, "from": from, "to": to,
                })
            };
            return json::print(&events.map(event).collect());
        }
        let rows = events.map(|(version, (group, from, to))| {
            let (number, time) = (version.version.to_string(), words::date_and_age(version.submit_time));
            [
                number,
                time,
                group.to_owned(),
                from.to_string(),
                to.to_string(),
                version.actor.clone(),
                version.action.clone(),
            ]
        });
        Page::new()
            .listing("No count has changed", ["Version", "Time", "Group", "From", "To", "By", "Why"], rows)
            .print()
    }
}

/// Each group whose count the version changed, with the count before and after.
fn count_changes(version: &JobVersion) -> impl Iterator<Item = (&str, u32, u32)> {
    let groups = version.diff.iter().flat_map(|job| &job.blocks).filter(|block| block.r#type == "group");
    groups.filter_map(|BlockDiff { label, fields, .. }| {
        let count = fields.iter().find(|field| field.name == "count")?;
        Some((label.as_str(), count.old_value.parse().ok()?, count.new_value.parse().ok()?))
    })
}
