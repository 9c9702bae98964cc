//! `drover node status`.

use std::collections::BTreeMap;

use anyhow::Result;
use drover_proto::v1::{DrainState, ListAllocationsRequest, ListNodesRequest, Node, NodeState, Resources};

use super::{eligibility, find};
use crate::commands::{Showing, alloc, usage};
use crate::output::{Page, json, words};
use crate::session::{ALL_NAMESPACES, Target};

#[derive(clap::Args)]
pub struct Status {
    /// The node's name, its ID or the start of its ID
    node: Option<String>,
    /// Leave out the node's events and allocations, and what its machine uses
    #[arg(long)]
    short: bool,
    /// Show what each core and disk is used for; with -json, print the measurements alone
    #[arg(long, requires = "node", conflicts_with = "short")]
    stats: bool,
    /// List only the nodes' IDs
    #[arg(long, conflicts_with_all = ["node", "json"])]
    quiet: bool,
    /// List only those that meet an expression over the HTTP API's fields, such as 'Meta.rack == r1'
    #[arg(long, value_name = "EXPRESSION", conflicts_with = "node")]
    filter: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let Some(node) = &self.node else {
            let request = ListNodesRequest { filter: self.filter.unwrap_or_default(), ..Default::default() };
            return list(session.list_nodes(request).await?, &self.showing, self.quiet);
        };
        let node = find(&session, node).await?;
        if self.showing.json && self.stats {
            return json::print(&json::of(&usage::of_node(&session, &node.id).await?)?);
        } else if self.showing.json {
            return json::print(&json::of(&node)?);
        }
        let mut page = Page::new();
        describe(&mut page, &node);
        if self.stats || (!self.short && node.state() == NodeState::Ready) {
            match usage::of_node(&session, &node.id).await {
                Ok(usage) => usage::describe_machine(&mut page, &usage, self.stats),
                Err(error) if self.stats => return Err(error),
                Err(error) => _ = page.gap().line(format_args!("What its machine uses is unknown: {error}")),
            }
        }
        if !self.short {
            let volumes = node.host_volumes.iter().map(|volume| {
                let access = if volume.read_only { "read-only" } else { "read-write" };
                [volume.name.clone(), volume.path.clone(), access.to_owned()]
            });
            page.section("Host volumes", ["Name", "Path", "Access"], volumes);
            let devices = node.devices.iter();
            let devices = devices.map(|it| [it.name.clone(), words::listed(&it.ids), words::pairs(&it.attributes)]);
            page.section("Devices", ["Name", "IDs", "Attributes"], devices);
            let events = node.events.iter().map(|event| [words::date(event.time), event.message.clone()]);
            page.section("Events", ["Time", "Message"], events);
            let (namespace, node) = (ALL_NAMESPACES.to_owned(), node.id.clone());
            let request = ListAllocationsRequest { namespace, node, ..Default::default() };
            alloc::section(&mut page, session.list_allocations(request).await?, &self.showing);
        }
        if self.showing.verbose {
            page.heading("Attributes").fields(BTreeMap::from_iter(node.attributes));
        }
        page.print()
    }
}

pub(super) fn list(mut nodes: Vec<Node>, showing: &Showing, quiet: bool) -> Result<()> {
    // So that node-10 comes after node-9.
    nodes.sort_by_cached_key(|node| {
        (node.name.trim_end_matches(char::is_numeric).to_owned(), node.name.len(), node.name.clone())
    });
    if showing.json {
        return json::print(&json::of_all(&nodes)?);
    }
    if quiet {
        return Page::new().lines(nodes.iter().map(|node| &node.id)).print();
    }
    let rows = nodes.iter().map(|node| {
        let [cpu, memory, _] = usage(node);
        let (id, state) = (showing.id(&node.id), words::last_word(node.state().as_str_name()));
        let draining = node.drain.as_ref().is_some_and(|drain| drain.state() == DrainState::Draining);
        let takes = if draining { "draining" } else { intake(node) }.to_owned();
        let (pool, class) = (node.node_pool.clone(), node.node_class.clone());
        [id, node.name.clone(), node.datacenter.clone(), pool, class, state, takes, cpu, memory]
    });
    let titles = ["ID", "Name", "Datacenter", "Pool", "Class", "Status", "Eligibility", "CPU", "Memory"];
    Page::new().listing("No nodes", titles, rows).print()
}

fn describe(page: &mut Page, node: &Node) {
    let [cpu, memory, disk] = usage(node);
    let state = words::last_word(node.state().as_str_name());
    let networks = node.network_modes.iter().map(|mode| {
        format!("{}{}", mode.name, words::when(!mode.available, format_args!(" (unavailable: {})", mode.description)))
    });
    let drivers = node.drivers.iter().map(|driver| {
        format!("{}{}", driver.name, words::when(!driver.healthy, format_args!(" (unhealthy: {})", driver.description)))
    });
    page.fields([
        ("ID", node.id.clone()),
        ("Name", node.name.clone()),
        ("Datacenter", node.datacenter.clone()),
        ("Node Pool", node.node_pool.clone()),
        ("Class", node.node_class.clone()),
        ("Address", node.address.clone()),
        ("Host Networks", words::pairs(&node.host_networks)),
        ("Network Modes", words::listed(networks)),
        ("Status", format!("{state} since {}", words::date_and_age(node.state_time))),
        ("Eligibility", intake(node).to_owned()),
        ("Drain", node.drain.as_ref().map(drain).unwrap_or_default()),
        ("Drivers", words::listed(drivers)),
        ("Meta", words::pairs(&node.meta)),
        ("Reservable Cores", words::listed(&node.reservable_cores)),
        ("Allocated CPU", cpu),
        ("Allocated Memory", memory),
        ("Allocated Disk", disk),
    ]);
}

fn intake(node: &Node) -> &'static str {
    if node.eligible && node.disk_nearly_full { "disk nearly full" } else { eligibility(node.eligible) }
}

fn drain(drain: &drover_proto::v1::Drain) -> String {
    let state = match (drain.state(), drain.deadline) {
        (DrainState::Draining, None) => "under way, with no deadline".to_owned(),
        (DrainState::Draining, deadline) => format!("under way, until {}", words::date_and_age(deadline)),
        (ended, _) => format!("{} {}", words::last_word(ended.as_str_name()), words::from_now(drain.end_time)),
    };
    state + &words::when(!drain.meta.is_empty(), format_args!("; {}", words::pairs(&drain.meta)))
}

/// What allocations hold of the CPU, the memory and the disk.
fn usage(node: &Node) -> [String; 3] {
    let (held, Resources { cpu_mhz, memory_mb, disk_mb }) =
        (node.allocated.unwrap_or_default(), node.capacity.unwrap_or_default());
    [
        format!("{}/{cpu_mhz} MHz", held.cpu_mhz),
        format!("{}/{memory_mb} MiB", held.memory_mb),
        format!("{}/{disk_mb} MiB", held.disk_mb),
    ]
}
