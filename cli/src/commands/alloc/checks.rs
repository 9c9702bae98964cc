//! `drover alloc checks`, and the same in an allocation's status.

use anyhow::Result;
use drover_proto::v1::{Allocation, ServiceInstance};

use super::find;
use crate::output::{Page, json, words};
use crate::session::Target;

const TITLES: [&str; 6] = ["Service", "Task", "Check", "Status", "Since", "Output"];

#[derive(clap::Args)]
pub struct Checks {
    /// The allocation's ID, or the start of it
    allocation: String,
    /// Print the records of the gRPC API as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Checks {
    pub async fn run(self) -> Result<()> {
        let alloc = find(&self.target.connect().await?, &self.allocation).await?;
        if self.json {
            return json::print(&json::of_all(&alloc.services)?);
        }
        Page::new().listing("No checks are running", TITLES, alloc.services.iter().flat_map(rows)).print()
    }
}

pub fn sections(page: &mut Page, alloc: &Allocation) {
    let services = alloc.services.iter().map(|it| {
        let registry = words::when(it.in_consul, "Consul");
        [
            it.name.clone(),
            it.task.clone(),
            words::host_and_port(&it.address, it.port),
            registry,
            words::listed(&it.tags),
        ]
    });
    page.section("Services", ["Name", "Task", "Address", "Registered With", "Tags"], services);
    page.section("Checks", TITLES, alloc.services.iter().flat_map(rows));
}

fn rows(service: &ServiceInstance) -> impl Iterator<Item = [String; 6]> {
    service.checks.iter().map(|check| {
        let (status, since) = (words::last_word(check.status().as_str_name()), words::from_now(check.change_time));
        [service.name.clone(), service.task.clone(), check.name.clone(), status, since, check.output.clone()]
    })
}
