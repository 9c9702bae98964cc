//! `drover acl policy`.

use std::path::PathBuf;

use anyhow::Result;
use drover_model::access::MAX_POLICY_BYTES;
use drover_proto::v1::{
    AclPolicy, AclWorkload, DeleteAclPolicyRequest, GetAclPolicyRequest, ListAclPoliciesRequest, PutAclPolicyRequest,
};

use super::Asking;
use crate::commands::input::{name_of, read_input};
use crate::output::{Page, json, say, words};
use crate::session::{Acls, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a policy, or replace it
    Apply(Apply),
    /// List the policies
    List(Asking),
    /// Show one policy, with its rules
    Info {
        name: String,
        #[command(flatten)]
        asking: Asking,
    },
    /// Delete a policy
    Delete {
        name: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Apply {
    /// Its name; "anonymous" is for callers that have no token
    name: String,
    /// Its rules, in HCL or JSON; - is standard input
    file: PathBuf,
    /// What it is for
    #[arg(long, value_name = "TEXT", default_value = "")]
    description: String,
    /// Let the templates of this job, in -namespace, read the variables that it allows
    #[arg(long)]
    job: Option<String>,
    /// Only those of this group
    #[arg(long, requires = "job")]
    group: Option<String>,
    /// Only those of this task
    #[arg(long, requires = "group")]
    task: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Apply(apply) => apply.run().await,
            Self::List(Asking { json, target }) => {
                let policies = target.connect().await?.list_acl_policies(ListAclPoliciesRequest::default()).await?;
                if json {
                    return json::print(&json::of_all(&policies)?);
                }
                let rows = policies.into_iter().map(|it| [it.name, it.description, bound_to(it.workload)]);
                Page::new().listing("No policies", ["Name", "Description", "Bound to"], rows).print()
            }
            Self::Info { name, asking: Asking { json, target } } => {
                let found = target.connect().await?.call(Acls::get_acl_policy, GetAclPolicyRequest { name }).await?;
                let policy = required(found.policy)?;
                if json {
                    return json::print(&json::of(&policy)?);
                }
                let fields = [
                    ("Name", policy.name),
                    ("Description", policy.description),
                    ("Bound to", bound_to(policy.workload)),
                    ("Modified", words::modified(policy.stamp)),
                ];
                Page::new().fields(fields).heading("Rules").lines(policy.rules.lines()).print()
            }
            Self::Delete { name, target } => {
                let request = DeleteAclPolicyRequest { name: name.clone(), request_id: request_id() };
                target.connect().await?.call(Acls::delete_acl_policy, request).await?;
                say(format_args!("Policy {name:?} is deleted"))
            }
        }
    }
}

impl Apply {
    async fn run(self) -> Result<()> {
        let Self { name, file, description, job, group, task, target } = self;
        let (file_name, text) = (name_of(&file), read_input(&file, MAX_POLICY_BYTES)?);
        // The gateway checks it too, but here a mistake can be underlined.
        drover_jobspec::read_policy(&file_name, &text)?;

        let (group, task) = (group.unwrap_or_default(), task.unwrap_or_default());
        let workload = job.map(|job_id| AclWorkload { namespace: target.namespace(), job_id, group, task });
        let rules = String::from_utf8(text)?.trim_start_matches('\u{feff}').to_owned();
        let policy = Some(AclPolicy { name: name.clone(), description, rules, workload, stamp: None });
        let request = PutAclPolicyRequest { policy, file_name, request_id: request_id() };
        target.connect().await?.call(Acls::put_acl_policy, request).await?;
        say(format_args!("Policy {name:?} is applied"))
    }
}

fn bound_to(workload: Option<AclWorkload>) -> String {
    let AclWorkload { namespace, job_id, group, task } = workload.unwrap_or_default();
    let parts = [("namespace", namespace), ("job", job_id), ("group", group), ("task", task)];
    let given = parts.into_iter().filter(|(_, name)| !name.is_empty());
    Vec::from_iter(given.map(|(what, name)| format!("{what} {name}"))).join(", ")
}
