//! `drover deployment`.

use std::cmp::Reverse;

use anyhow::Result;
use drover_proto::v1::{
    Deployment, DeploymentChange, DeploymentState, FailDeploymentRequest, GetDeploymentRequest, JobChange,
    JudgeDeploymentRequest, ListDeploymentsRequest, PauseDeploymentRequest, PromoteDeploymentRequest,
    ResumeDeploymentRequest,
};

use super::Showing;
use crate::exit::Exit;
use crate::output::{Page, json, say, words};
use crate::progress::{Following, Goal};
use crate::session::{Deployments, Session, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List deployments, newest first
    List(List),
    /// Show one deployment
    Status(Status),
    /// Let healthy canaries take over, and follow the rest of the rollout
    Promote(Promote),
    /// Replace no more allocations until it is resumed
    Pause(Named),
    /// Go on with a paused deployment, and follow it
    Resume(Resume),
    /// End a deployment, withdraw its canaries, and revert the job if it has auto_revert
    Fail(Named),
    /// Say how allocations are, for health_check = "manual"
    Judge(Judge),
}

#[derive(clap::Args)]
pub struct List {
    /// Only those of the job with this exact ID
    #[arg(long)]
    job: Option<String>,
    /// List only those that meet an expression over the HTTP API's fields, such as 'Status == failed'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Named {
    /// The deployment's ID or the start of it, or a job's exact ID for its latest deployment
    #[arg(value_name = "DEPLOYMENT|JOB")]
    name: String,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Status {
    /// Show its progress until it ends or needs an operator, and exit as `job run` does
    #[arg(long, conflicts_with = "json")]
    monitor: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    named: Named,
}

#[derive(clap::Args)]
pub struct Promote {
    /// Only this group; may be repeated
    #[arg(long)]
    group: Vec<String>,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    named: Named,
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    named: Named,
}

#[derive(clap::Args)]
pub struct Judge {
    /// An allocation that is healthy; may be repeated
    #[arg(long, value_name = "ALLOC", required_unless_present = "unhealthy")]
    healthy: Vec<String>,
    /// One that is not, which fails the deployment; may be repeated
    #[arg(long, value_name = "ALLOC")]
    unhealthy: Vec<String>,
    #[command(flatten)]
    named: Named,
}

impl Command {
    pub async fn run(self) -> Result<Exit> {
        let request_id = request_id();
        let change = match self {
            Self::List(list) => return list.run().await.map(Exit::from),
            Self::Status(status) => return status.run().await,
            Self::Promote(promote) => return promote.run().await,
            Self::Resume(Resume { following, named }) => {
                let (session, deployment_id) = named.find().await?;
                let request = ResumeDeploymentRequest { deployment_id, request_id };
                let change = session.call(Deployments::resume_deployment, request).await?.change;
                return follow(&session, &following, change).await;
            }
            Self::Pause(named) => {
                let (session, deployment_id) = named.find().await?;
                let request = PauseDeploymentRequest { deployment_id, request_id };
                session.call(Deployments::pause_deployment, request).await?.change
            }
            Self::Fail(named) => {
                let (session, deployment_id) = named.find().await?;
                let request = FailDeploymentRequest { deployment_id, request_id };
                session.call(Deployments::fail_deployment, request).await?.change
            }
            Self::Judge(Judge { healthy, unhealthy, named }) => {
                let (session, deployment_id) = named.find().await?;
                let request = JudgeDeploymentRequest {
                    deployment_id,
                    request_id,
                    healthy_allocation_ids: super::alloc::ids_of(&session, healthy).await?,
                    unhealthy_allocation_ids: super::alloc::ids_of(&session, unhealthy).await?,
                };
                session.call(Deployments::judge_deployment, request).await?.change
            }
        };
        let Deployment { id, job_id, description, .. } = required(required(change)?.deployment)?;
        say(format_args!("Deployment {} of job {job_id:?}: {description}", words::short(&id))).map(Exit::from)
    }
}

impl Promote {
    pub async fn run(self) -> Result<Exit> {
        let (session, deployment_id) = self.named.find().await?;
        let request = PromoteDeploymentRequest { deployment_id, request_id: request_id(), groups: self.group };
        let change = session.call(Deployments::promote_deployment, request).await?.change;
        follow(&session, &self.following, change).await
    }
}

async fn follow(session: &Session, following: &Following, change: Option<DeploymentChange>) -> Result<Exit> {
    let DeploymentChange { deployment, evaluation_id, index } = required(change)?;
    let Deployment { namespace, job_id, job_version: version, .. } = required(deployment)?;
    let change = JobChange { namespace, job_id, version, evaluation_id, index, ..JobChange::default() };
    following.follow(session, &change, Goal::Running).await
}

impl Named {
    /// A job's exact ID wins over the start of a deployment's.
    async fn find(self) -> Result<(Session, String)> {
        let session = self.target.connect().await?;
        let mut of_job = newest_first(&session, self.name.clone(), String::new()).await?;
        of_job.retain(|deployment| deployment.job_id == self.name);
        let is_one_job = of_job.iter().all(|deployment| deployment.namespace == of_job[0].namespace);
        anyhow::ensure!(is_one_job, "job {:?} is in several namespaces: name one with -namespace", self.name);
        Ok((session, of_job.into_iter().next().map_or(self.name, |deployment| deployment.id)))
    }
}

pub async fn newest_first(session: &Session, job_id: String, filter: String) -> Result<Vec<Deployment>> {
    let request = ListDeploymentsRequest { namespace: session.namespace.clone(), job_id, filter, ..Default::default() };
    let mut deployments = session.list_deployments(request).await?;
    deployments.sort_by_key(|deployment| Reverse(deployment.stamp.map(|stamp| stamp.create_index)));
    Ok(deployments)
}

impl List {
    async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let deployments = newest_first(&session, self.job.unwrap_or_default(), self.filter.unwrap_or_default()).await?;
        list(&session, deployments, &self.showing)
    }
}

pub fn list(session: &Session, deployments: Vec<Deployment>, showing: &Showing) -> Result<()> {
    if showing.json {
        return json::print(&json::of_all(&deployments)?);
    }
    let rows = deployments.into_iter().map(|it| {
        let (id, namespace) = (showing.id(&it.id), words::when(session.spans_namespaces(), &it.namespace));
        let state = words::last_word(it.state().as_str_name());
        [id, namespace, it.job_id, it.job_version.to_string(), state, it.description]
    });
    Page::new().listing("No deployments", ["ID", "Namespace", "Job", "Version", "Status", "Description"], rows).print()
}

impl Status {
    async fn run(self) -> Result<Exit> {
        let (session, deployment_id) = self.named.find().await?;
        let request = GetDeploymentRequest { deployment_id, stale: false };
        let deployment = required(session.call(Deployments::get_deployment, request).await?.deployment)?;
        let is_under_way = matches!(deployment.state(), DeploymentState::Running | DeploymentState::Paused);
        if self.monitor && is_under_way {
            let index = deployment.stamp.map_or(0, |stamp| stamp.create_index);
            let change = DeploymentChange { deployment: Some(deployment), evaluation_id: String::new(), index };
            return follow(&session, &Following::attached(self.showing.verbose), Some(change)).await;
        }
        show(&deployment, &self.showing)?;
        let has_failed = self.monitor && deployment.state() != DeploymentState::Successful;
        Ok(if has_failed { Exit::FAILURE } else { Exit::SUCCESS })
    }
}

pub fn show(deployment: &Deployment, showing: &Showing) -> Result<()> {
    if showing.json {
        return json::print(&json::of(deployment)?);
    }
    let mut page = Page::new();
    page.fields([("Job", deployment.job_id.clone()), ("Namespace", deployment.namespace.clone())]);
    section(&mut page, deployment, showing);
    page.print()
}

pub fn section(page: &mut Page, deployment: &Deployment, showing: &Showing) {
    let Deployment { id, job_version, description, groups, .. } = deployment;
    let state = words::last_word(deployment.state().as_str_name());
    page.heading(format_args!("Deployment {} of version {job_version}: {state}", showing.id(id))).line(description);
    let rows = groups.iter().map(|it| {
        let promoted = words::when(it.promoted, ", promoted");
        let canaries = words::when(it.desired_canaries > 0, format_args!("{}{promoted}", it.desired_canaries));
        let [desired, placed, healthy, unhealthy] =
            [it.desired, it.placed, it.healthy, it.unhealthy].map(|n| n.to_string());
        let deadline = words::from_now(it.progress_deadline);
        [it.group.clone(), desired, canaries, placed, healthy, unhealthy, deadline, it.trouble.clone()]
    });
    page.table(["Group", "Desired", "Canaries", "Placed", "Healthy", "Unhealthy", "Deadline", "Trouble"], rows);
}
