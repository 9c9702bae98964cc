//! `drover alloc status`.

use anyhow::Result;
use drover_proto::v1::{Allocation, ListAllocationsRequest, Task, TaskUsage};

use super::{TITLES, find, row, sort};
use crate::commands::history::fallback;
use crate::commands::{Showing, usage};
use crate::output::{Page, json, words};
use crate::progress;
use crate::session::{Session, Target};

#[derive(clap::Args)]
pub struct Status {
    /// The allocation's ID, or the start of it
    allocation: Option<String>,
    /// Leave out the tasks' events, and what they use
    #[arg(long)]
    short: bool,
    /// Fail if what the tasks use can't be measured; with -json, print that alone
    #[arg(long, requires = "allocation", conflicts_with = "short")]
    stats: bool,
    /// List only those that meet an expression over the HTTP API's fields, such as 'ClientStatus == failed'
    #[arg(long, value_name = "EXPRESSION", conflicts_with = "allocation")]
    filter: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let Some(id) = &self.allocation else { return self.list(&session).await };
        let alloc = match find(&session, id).await {
            Ok(alloc) => alloc,
            Err(missing) => fallback::alloc(&session, id, missing).await?,
        };
        if self.showing.json && self.stats {
            return json::print(&json::of(&usage::of_alloc(&session, &alloc.id).await?)?);
        } else if self.showing.json {
            return json::print(&json::of(&alloc)?);
        }
        let measured = match self.stats || (!self.short && progress::is_live(&alloc) && !alloc.tasks.is_empty()) {
            true => usage::of_alloc(&session, &alloc.id).await.map(|usage| usage.tasks),
            false => Ok(Vec::new()),
        };
        let mut page = Page::new();
        self.describe(&mut page, &alloc);
        for task in &alloc.tasks {
            self.describe_task(&mut page, task, measured.iter().flatten().find(|usage| usage.task == task.name));
        }
        if let Some(error) = measured.as_ref().err().filter(|_| !self.stats) {
            page.gap().line(format_args!("What the tasks use is unknown: {error}"));
        }
        page.print()?;
        if self.stats { measured.map(drop) } else { Ok(()) }
    }

    async fn list(&self, session: &Session) -> Result<()> {
        let filter = self.filter.clone().unwrap_or_default();
        let request = ListAllocationsRequest { namespace: session.namespace.clone(), filter, ..Default::default() };
        let mut allocations = session.list_allocations(request).await?;
        sort(&mut allocations);
        if self.showing.json {
            return json::print(&json::of_all(&allocations)?);
        }
        let rows = allocations.iter().map(|alloc| row(alloc, &self.showing, session.spans_namespaces()));
        Page::new().listing("No allocations", TITLES, rows).print()
    }

    fn describe(&self, page: &mut Page, alloc: &Allocation) {
        let id = |id| self.showing.id(id);
        let resources = alloc.resources.map(words::resources).unwrap_or_default();
        page.fields([
            ("ID", alloc.id.clone()),
            ("Name", words::alloc_name(alloc)),
            ("Namespace", alloc.namespace.clone()),
            ("Job Version", alloc.job_version.to_string()),
            ("Node", format!("{} ({})", alloc.node_name, id(&alloc.node_id)).trim_start().to_owned()),
            ("Status", progress::describe(alloc)),
            ("Resources", resources + if alloc.holds_resources { "" } else { " (freed)" }),
            ("Evaluation", id(&alloc.evaluation_id)),
            ("Replaces", id(&alloc.previous_allocation_id)),
            ("Replaced By", id(&alloc.next_allocation_id)),
            ("Preempted By", id(&alloc.preempted_by_allocation_id)),
            ("Preempted", words::listed(alloc.preempted_allocation_ids.iter().map(|it| self.showing.id(it)))),
            ("Retries Spent", words::when(!alloc.retries.is_empty(), alloc.retries.len())),
            ("Created", words::created(alloc.stamp)),
            ("Modified", words::modified(alloc.stamp)),
        ]);
        let ports = alloc.ports.iter().map(|port| {
            let address = words::host_and_port(&port.host, port.number);
            [port.label.clone(), address, words::when(port.to != 0, port.to), port.task.clone()]
        });
        page.section("Ports", ["Label", "Address", "To", "Task"], ports);
        let grants = alloc.grants.iter().flat_map(|grant| {
            let cores = (!grant.cores.is_empty()).then(|| ("cores", words::listed(&grant.cores)));
            let devices = grant.devices.iter().map(|given| (given.name.as_str(), words::listed(&given.ids)));
            cores.into_iter().chain(devices).map(|(what, ids)| [grant.task.clone(), what.to_owned(), ids])
        });
        page.section("Cores and Devices", ["Task", "Kind", "IDs"], grants);
        super::checks::sections(page, alloc);
    }

    fn describe_task(&self, page: &mut Page, task: &Task, usage: Option<&TaskUsage>) {
        let state = if task.failed { "failed".to_owned() } else { words::last_word(task.state().as_str_name()) };
        let fields = [
            ("State", state),
            ("Started", words::date_and_age(task.start_time)),
            ("Finished", words::date_and_age(task.finish_time)),
            ("Restarts", task.restarts.to_string()),
            ("Last Restart", words::date_and_age(task.last_restart_time)),
        ];
        let fields = fields.into_iter().chain(usage.into_iter().flat_map(usage::task_fields));
        page.heading(format_args!("Task {:?}", task.name)).fields(fields);
        if !self.short && !task.events.is_empty() {
            let events = task.events.iter().map(|it| [words::date(it.time), it.r#type.clone(), it.message.clone()]);
            page.gap().table(["Time", "Event", "Description"], events);
        }
    }
}
