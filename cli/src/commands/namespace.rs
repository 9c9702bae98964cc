//! `drover namespace`.

use anyhow::Result;
use drover_proto::v1::{DeleteNamespaceRequest, GetNamespaceRequest, ListNamespacesRequest, PutNamespaceRequest};

use super::key_value;
use crate::output::{Page, json, say, words};
use crate::session::{Namespaces, Target, is_not_found, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the namespaces
    List {
        /// Print the records of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Show one namespace
    #[command(visible_alias = "inspect")]
    Status {
        /// Its name
        #[arg(value_name = "NAMESPACE")]
        name: String,
        /// Print the record of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Make a namespace, or change one
    Apply(Apply),
    /// Delete a namespace that is not in use
    Delete {
        /// Its exact name
        #[arg(value_name = "NAMESPACE")]
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Apply {
    /// Its name
    name: String,
    /// What it is for [default: as it is]
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Set one key of its meta; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List { json, target } => list(json, &target).await,
            Self::Status { name, json, target } => status(name, json, &target).await,
            Self::Apply(apply) => apply.run().await,
            Self::Delete { name, target } => {
                let request = DeleteNamespaceRequest { name: name.clone(), request_id: request_id() };
                target.connect().await?.call(Namespaces::delete_namespace, request).await?;
                say(format_args!("Namespace {name:?} is deleted"))
            }
        }
    }
}

async fn list(json: bool, target: &Target) -> Result<()> {
    let namespaces = target.connect().await?.list_namespaces(ListNamespacesRequest::default()).await?;
    if json {
        return json::print(&json::of_all(&namespaces)?);
    }
    let rows = namespaces.into_iter().map(|it| [it.name, it.description, words::pairs(&it.meta)]);
    Page::new().table(["Name", "Description", "Meta"], rows).print()
}

async fn status(name: String, json: bool, target: &Target) -> Result<()> {
    let request = GetNamespaceRequest { name, stale: false };
    let found = required(target.connect().await?.call(Namespaces::get_namespace, request).await?.namespace)?;
    if json {
        return json::print(&json::of(&found)?);
    }
    let (meta, created) = (words::pairs(&found.meta), words::created(found.stamp));
    Page::new()
        .fields([("Name", found.name), ("Description", found.description), ("Meta", meta), ("Created", created)])
        .print()
}

impl Apply {
    async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let request = GetNamespaceRequest { name: self.name.clone(), stale: false };
        let (current, done) = match session.call(Namespaces::get_namespace, request).await {
            Err(error) if is_not_found(&error) => (Default::default(), "made"),
            found => (required(found?.namespace)?, "updated"),
        };
        let request = PutNamespaceRequest {
            name: self.name.clone(),
            description: self.description.unwrap_or(current.description),
            meta: current.meta.into_iter().chain(self.meta).collect(),
            request_id: request_id(),
        };
        session.call(Namespaces::put_namespace, request).await?;
        say(format_args!("Namespace {:?} is {done}", self.name))
    }
}
