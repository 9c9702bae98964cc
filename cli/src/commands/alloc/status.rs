//! `drover alloc status`.

use anyhow::Result;
use drover_proto::v1::{Allocation, ListAllocationsRequest, Task};

use super::{TITLES, find, row, sort};
use crate::commands::Showing;
use crate::output::{Page, json, words};
use crate::progress;
use crate::session::{Session, Target};

#[derive(clap::Args)]
pub struct Status {
    /// The allocation's ID, or the start of it
    allocation: Option<String>,
    /// Leave out the tasks' events
    #[arg(long)]
    short: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let Some(id) = &self.allocation else { return self.list(&session).await };
        let alloc = find(&session, id).await?;
        if self.showing.json {
            return json::print(&json::of(&alloc)?);
        }
        let mut page = Page::new();
        self.describe(&mut page, &alloc);
        for task in &alloc.tasks {
            self.describe_task(&mut page, task);
        }
        page.print()
    }

    async fn list(&self, session: &Session) -> Result<()> {
        let request = ListAllocationsRequest { namespace: session.namespace.clone(), ..Default::default() };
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
            ("Retries Spent", words::when(!alloc.retries.is_empty(), alloc.retries.len())),
            ("Created", words::created(alloc.stamp)),
            ("Modified", words::modified(alloc.stamp)),
        ]);
        let ports = alloc.ports.iter().map(|port| {
            let address = format!("{}:{}", port.host, port.number);
            [port.label.clone(), address, words::when(port.to != 0, port.to), port.task.clone()]
        });
        page.section("Ports", ["Label", "Address", "To", "Task"], ports);
        super::checks::sections(page, alloc);
    }

    fn describe_task(&self, page: &mut Page, task: &Task) {
        let state = if task.failed { "failed".to_owned() } else { words::last_word(task.state().as_str_name()) };
        page.heading(format_args!("Task {:?}", task.name)).fields([
            ("State", state),
            ("Started", words::date_and_age(task.start_time)),
            ("Finished", words::date_and_age(task.finish_time)),
            ("Restarts", task.restarts.to_string()),
            ("Last Restart", words::date_and_age(task.last_restart_time)),
        ]);
        if !self.short && !task.events.is_empty() {
            let events = task.events.iter().map(|it| [words::date(it.time), it.r#type.clone(), it.message.clone()]);
            page.gap().table(["Time", "Event", "Description"], events);
        }
    }
}
