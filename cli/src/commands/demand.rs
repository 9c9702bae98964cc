//! `drover demand`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use drover_proto::v1::{Asks, GetDemandRequest, GetDemandResponse, Resources};

use super::Showing;
use crate::output::{Page, json, words};
use crate::session::{ALL_NAMESPACES, Diagnosis, Target};

#[derive(clap::Args)]
#[command(after_help = "Nodes serve every namespace, so it covers them all unless -namespace is given.")]
pub struct Args {
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let namespace = self.target.namespace.clone().unwrap_or_else(|| ALL_NAMESPACES.to_owned());
        let demand = session.call(Diagnosis::get_demand, GetDemandRequest { namespace, stale: false }).await?;
        if self.showing.json {
            return json::print(&json::of(&demand)?);
        }
        let mut page = Page::new();
        self.describe(&mut page, &demand);
        page.print()
    }

    fn describe(&self, page: &mut Page, demand: &GetDemandResponse) {
        let Asks { allocations, total, .. } = demand.all.clone().unwrap_or_default();
        if allocations == 0 {
            page.line("No work waits for room");
            return;
        }
        let total = words::resources(total.unwrap_or_default());
        page.line(format_args!(
            "Waiting for room: {}, which ask for {total}",
            words::counted(allocations, "allocation")
        ));

        let rows = demand.classes.iter().map(|class| {
            let asks = class.asks.clone().unwrap_or_default();
            [
                class.node_pool.clone(),
                if class.node_class.is_empty() { "<none>".to_owned() } else { class.node_class.clone() },
                class.datacenter.clone(),
                asks.allocations.to_string(),
                class.exclusive_allocations.to_string(),
                figures(asks.total, asks.total_cores, &asks.total_devices),
                largest(&asks),
                class.ready_nodes.to_string(),
                format!("at least {}", class.min_new_nodes),
            ]
        });
        let titles = ["Pool", "Class", "Datacenter", "Allocations", "Only Here", "Total", "Largest", "Nodes", "To Add"];
        self.showing.section(page, "What New Nodes Could Take (MHz/MiB of memory/MiB of disk)", titles, rows);

        let rows = demand.unserved.iter().map(|work| {
            let asks = work.asks.clone().unwrap_or_default();
            let others = words::when(work.jobs > 1, format_args!(" and {} more", work.jobs.saturating_sub(1)));
            let (job, count) = (format!("{}{others}", work.job_id), asks.allocations.to_string());
            [work.namespace.clone(), job, work.group.clone(), count, largest(&asks), work.reason.clone()]
        });
        let titles = ["Namespace", "Job", "Group", "Allocations", "Each", "Why"];
        self.showing.section(page, "What More of the Same Nodes Would Not Help", titles, rows);
        if demand.omitted_allocations > 0 {
            page.gap().line(format_args!("{} more, with rarer asks, are not counted", demand.omitted_allocations));
        }
    }
}

fn largest(asks: &Asks) -> String {
    figures(asks.largest, asks.largest_cores, &asks.largest_devices)
}

/// `500/256/300, 2 cores, 1 gpu`.
fn figures(amount: Option<Resources>, cores: u64, devices: &HashMap<String, u64>) -> String {
    let Resources { cpu_mhz, memory_mb, disk_mb } = amount.unwrap_or_default();
    let cores = (cores > 0).then(|| words::counted(cores, "core"));
    let devices = BTreeMap::from_iter(devices).into_iter().map(|(name, count)| format!("{count} {name}"));
    words::listed([format!("{cpu_mhz}/{memory_mb}/{disk_mb}")].into_iter().chain(cores).chain(devices))
}
