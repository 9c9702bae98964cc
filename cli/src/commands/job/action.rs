//! `drover job action`.

use anyhow::{Context, Result, bail};
use drover_proto::v1::{self, AllocationState, ExecStart, ListActionsRequest};

use crate::commands::alloc::{self, exec::Console};
use crate::exit::Exit;
use crate::output::{Page, json, words};
use crate::session::{Target, Tasks};

#[derive(clap::Args)]
pub struct Action {
    /// The action; without one, the job's actions are listed
    name: Option<String>,
    /// The job's exact ID
    #[arg(long)]
    job: String,
    /// The group, if several have such an action
    #[arg(long)]
    group: Option<String>,
    /// The task, if several have such an action
    #[arg(long)]
    task: Option<String>,
    /// The allocation's name, its ID or the start of that [default: the group's first that runs]
    #[arg(long, value_name = "ALLOC", requires = "name")]
    alloc: Option<String>,
    /// List the actions as the gRPC API's records, in JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
    #[command(flatten)]
    console: Console,
    #[command(flatten)]
    target: Target,
}

impl Action {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let job = super::get(&session, &session.namespace, &self.job).await?;
        let request = ListActionsRequest { namespace: job.namespace.clone(), job_id: job.id.clone() };
        let mut actions = session.call(Tasks::list_actions, request).await?.actions;
        let admits = |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
        actions.retain(|it| {
            admits(&self.name, &it.name) && admits(&self.group, &it.group) && admits(&self.task, &it.task)
        });
        let Some(name) = self.name else { return list(&actions, self.json).map(Exit::from) };

        let mut allocations = alloc::of_job(&session, &job).await?;
        if let Some(given) = self.alloc {
            let prefix = alloc::id_of(&session, given).await?;
            allocations.retain(|alloc| alloc.id.starts_with(&prefix));
            let [only] = &allocations[..] else {
                bail!("{} of job {:?} start with {prefix:?}", words::counted(allocations.len(), "allocation"), job.id)
            };
            actions.retain(|action| action.group == only.group);
        }
        let v1::Action { group, task, .. } = match &actions[..] {
            [] => bail!("job {:?} has no such action {name:?}; without a name, this command lists them", job.id),
            [only] => only,
            several => {
                let tasks = words::listed(several.iter().map(|action| format!("{}.{}", action.group, action.task)));
                bail!("{tasks} all have an action {name:?}: choose with -group and -task")
            }
        };
        let alloc = allocations.into_iter().find(|it| it.group == *group && it.state() == AllocationState::Running);
        let allocation_id = alloc.with_context(|| format!("no such allocation of group {group:?} is running"))?.id;
        let start = ExecStart { allocation_id, task: task.clone(), action: name, ..Default::default() };
        self.console.converse(&session, start).await
    }
}

fn list(actions: &[v1::Action], as_json: bool) -> Result<()> {
    if as_json {
        return json::print(&json::of_all(actions)?);
    }
    let rows = actions.iter().map(|action| {
        let command = [std::slice::from_ref(&action.command), &action.args].concat().join(" ");
        [action.name.clone(), action.group.clone(), action.task.clone(), command]
    });
    Page::new().listing("No actions", ["Name", "Group", "Task", "Command"], rows).print()
}
