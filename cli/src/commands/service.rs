//! `drover service`.

use anyhow::Result;
use drover_proto::v1::{
    CheckStatus, DelistServiceInstanceRequest, ListServiceInstancesRequest, ListServicesRequest, ServiceInstance,
};

use super::Showing;
use crate::output::{Page, json, say, words};
use crate::session::{Catalogue, Target, request_id};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the services in the catalogue
    List {
        /// Print the records of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Show where a service's instances are, and which are healthy
    Info(Info),
    /// Take one instance out of the catalogue, and leave it running
    Delete {
        /// The service's name
        service: String,
        /// The instance's ID, as `service info -verbose` shows it
        instance: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Info {
    /// The service's name
    service: String,
    /// Leave out the instances that are not healthy
    #[arg(long)]
    healthy: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List { json, target } => list(json, &target).await,
            Self::Info(info) => info.run().await,
            Self::Delete { service, instance, target } => {
                let request = DelistServiceInstanceRequest {
                    namespace: target.namespace(),
                    name: service,
                    instance_id: instance.clone(),
                    request_id: request_id(),
                };
                target.connect().await?.call(Catalogue::delist_service_instance, request).await?;
                say(format_args!("Instance {instance} is out of the catalogue"))
            }
        }
    }
}

async fn list(json: bool, target: &Target) -> Result<()> {
    let request = ListServicesRequest { namespace: target.namespace(), ..Default::default() };
    let services = target.connect().await?.list_services(request).await?;
    if json {
        return json::print(&json::of_all(&services)?);
    }
    let rows = services.into_iter().map(|it| {
        let namespace = words::when(target.spans_namespaces(), it.namespace);
        [it.name, namespace, format!("{} of {}", it.healthy, it.instances), words::listed(it.tags)]
    });
    Page::new().listing("No services", ["Name", "Namespace", "Healthy", "Tags"], rows).print()
}

impl Info {
    async fn run(self) -> Result<()> {
        let Self { service: name, healthy: only_healthy, showing, target } = self;
        let nothing = format!("Service {name:?} has no {}instances", words::when(only_healthy, "healthy "));
        let request =
            ListServiceInstancesRequest { namespace: target.namespace(), name, only_healthy, ..Default::default() };
        let listings = target.connect().await?.list_service_instances(request).await?;
        if showing.json {
            return json::print(&json::of_all(&listings)?);
        }
        let rows = listings.into_iter().map(|listing| {
            let instance = listing.instance.unwrap_or_default();
            [
                words::when(showing.verbose, &instance.id),
                words::host_and_port(&instance.address, instance.port),
                words::when(target.spans_namespaces(), listing.namespace),
                listing.job_id,
                showing.id(&listing.allocation_id),
                listing.node_name,
                if showing.verbose { instance.tags.join(", ") } else { words::listed(&instance.tags) },
                words::when(showing.verbose, words::pairs(&instance.meta)),
                health(&instance),
            ]
        });
        let titles = ["ID", "Address", "Namespace", "Job", "Allocation", "Node", "Tags", "Meta", "Status"];
        Page::new().listing(&nothing, titles, rows).print()
    }
}

/// Its status, and the check that accounts for a bad one.
fn health(instance: &ServiceInstance) -> String {
    let status = words::last_word(instance.status().as_str_name());
    let worst = instance.checks.iter().find(|check| check.status == instance.status);
    match worst.filter(|check| check.status() != CheckStatus::Passing) {
        Some(check) => format!("{status}: check \"{}\" {}", check.name, check.output),
        None => status,
    }
}
