//! A connection to a gateway's public gRPC API.

mod credentials;
mod pages;
mod watch;

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use drover_model::DEFAULT_NAMESPACE;
use drover_proto::v1::{self, GetClusterRequest, GetClusterResponse};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::{Code, Response, Status};

pub use credentials::{Credentials, Line, open_channel};
pub use watch::{JobView, NodeView, Watch};

pub const ALL_NAMESPACES: &str = "*";
pub const DEFAULT_PORT: u16 = 4646;
/// How long a gateway may take to show that it is there. One that has no replica to ask says so after 10 s.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a call is sent again while the cluster has no leader, or the gateway is away.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const RESEND_PAUSE: Duration = Duration::from_millis(200);
/// Above anything that a gateway sends: a page is 3 MiB, but one job may be larger.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Where the cluster is.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The gateway [default: $DROVER_ADDR, $NOMAD_ADDR or http://127.0.0.1:4646]
    #[arg(long, value_name = "URL")]
    pub address: Option<String>,
    /// The namespace, or * for all in a listing [default: $DROVER_NAMESPACE, $NOMAD_NAMESPACE or default]
    #[arg(long)]
    pub namespace: Option<String>,
    /// The region to ask [default: $DROVER_REGION, $NOMAD_REGION or the gateway's own]
    #[arg(long)]
    pub region: Option<String>,
    #[command(flatten)]
    pub credentials: Credentials,
    #[command(flatten)]
    pub colour: crate::output::Colour,
}

/// No gateway answered.
#[derive(Debug, thiserror::Error)]
#[error("can't reach Drover at {address}: {why}")]
pub struct Unreachable {
    address: String,
    why: String,
}

/// The gateway's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message())]
pub struct Refused(Status);

pub fn not_found(message: String) -> anyhow::Error {
    anyhow!(Refused(Status::not_found(message)))
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refused(status)| status.code() == Code::NotFound)
}

/// It does not exist, or the token may not look for it.
pub fn is_out_of_sight(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refused(status)| matches!(status.code(), Code::NotFound | Code::PermissionDenied))
}

/// Makes a change safe to send again.
pub fn request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// A flag, or else Drover's environment variable, or else Nomad's.
fn setting(flag: Option<&str>, name: &str) -> Option<String> {
    let variable = |prefix| std::env::var(format!("{prefix}_{name}")).ok().filter(|value| !value.is_empty());
    flag.map(str::to_owned).or_else(|| variable("DROVER")).or_else(|| variable("NOMAD"))
}

impl Target {
    pub fn namespace(&self) -> String {
        setting(self.namespace.as_deref(), "NAMESPACE").unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned())
    }

    pub fn spans_namespaces(&self) -> bool {
        self.namespace() == ALL_NAMESPACES
    }

    fn region(&self) -> Option<String> {
        setting(self.region.as_deref(), "REGION")
    }

    /// A job's own region goes over the flag.
    pub fn for_job(&self, region: Option<&str>) -> Self {
        Self { region: region.map(str::to_owned).or_else(|| self.region.clone()), ..self.clone() }
    }

    pub async fn connect(&self) -> Result<Session> {
        let address =
            setting(self.address.as_deref(), "ADDR").unwrap_or_else(|| format!("http://127.0.0.1:{DEFAULT_PORT}"));
        let channel = self.credentials.open(&address, self.region().as_deref())?;
        let greeting = timeout(GREETING_TIMEOUT, Cluster::on(channel.clone()).get_cluster(GetClusterRequest {})).await;
        let cluster = match greeting {
            Ok(Ok(answer)) => answer.into_inner(),
            Ok(Err(status)) if status.code() == Code::Unimplemented => {
                bail!(Unreachable { address, why: "what answers there is not a gateway".to_owned() })
            }
            Ok(Err(status)) if self.region().is_some() && status.source().is_none() => bail!(Refused(status)),
            Ok(Err(status)) => bail!(Unreachable { why: credentials::why_not(&address, &status), address }),
            Err(_) => bail!(Unreachable { address, why: format!("no answer in {GREETING_TIMEOUT:?}") }),
        };
        Ok(Session { channel, address, namespace: self.namespace(), cluster })
    }
}

pub fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(status.source(), |&cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

/// Whether the same request could get another answer. A status with a source was made here, of a broken connection.
fn is_passing(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded) || status.source().is_some()
}

#[derive(Clone)]
pub struct Session {
    channel: Line,
    pub address: String,
    pub namespace: String,
    /// As it was when the session began.
    pub cluster: GetClusterResponse,
}

impl Session {
    pub fn spans_namespaces(&self) -> bool {
        self.namespace == ALL_NAMESPACES
    }

    /// Calls `method`, again and again while the cluster can't answer.
    pub async fn call<C: Service, Q: Clone, R>(
        &self,
        method: impl AsyncFn(&mut C, Q) -> Result<Response<R>, Status>,
        request: Q,
    ) -> Result<R> {
        let (mut client, deadline) = (C::on(self.channel.clone()), Instant::now() + CALL_TIMEOUT);
        let mut why = format!("no answer in {CALL_TIMEOUT:?}");
        while let Ok(answer) = timeout_at(deadline, method(&mut client, request.clone())).await {
            match answer {
                Ok(answer) => return Ok(answer.into_inner()),
                Err(status) if is_passing(&status) => why = root_cause(&status),
                Err(status) => bail!(Refused(status)),
            }
            sleep(RESEND_PAUSE).await;
        }
        bail!(Unreachable { address: self.address.clone(), why })
    }

    /// For a call that would act twice if it were sent twice, or that is not worth waiting for.
    pub async fn call_once<C: Service, Q, R>(
        &self,
        method: impl AsyncFn(&mut C, Q) -> Result<Response<R>, Status>,
        request: Q,
    ) -> Result<R> {
        let answer = timeout(CALL_TIMEOUT, method(&mut C::on(self.channel.clone()), request)).await;
        let late = |_| Unreachable { address: self.address.clone(), why: format!("no answer in {CALL_TIMEOUT:?}") };
        answer.map_err(late)?.map(Response::into_inner).map_err(|status| self.broken(status))
    }

    /// For a call that may rightly take minutes.
    pub fn client<C: Service>(&self) -> C {
        C::on(self.channel.clone())
    }

    /// Pauses, if a stream that broke is worth opening again.
    pub async fn may_resume(&self, status: Status) -> Result<()> {
        if !is_passing(&status) {
            return Err(self.broken(status));
        }
        sleep(RESEND_PAUSE).await;
        Ok(())
    }

    /// The error for a stream that broke.
    pub fn broken(&self, status: Status) -> anyhow::Error {
        match status.source() {
            Some(_) => anyhow!(Unreachable { address: self.address.clone(), why: root_cause(&status) }),
            None => anyhow!(Refused(status)),
        }
    }
}

/// A field that the API always fills in.
pub fn required<T>(field: Option<T>) -> Result<T> {
    field.context("the gateway's answer is incomplete")
}

/// The generated client of one gRPC service.
pub trait Service {
    fn on(channel: Line) -> Self;
}

macro_rules! services {
    ($($name:ident = $module:ident::$client:ident;)*) => {$(
        pub type $name = v1::$module::$client<Line>;

        impl Service for $name {
            fn on(channel: Line) -> Self {
                Self::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
            }
        }
    )*};
}

services! {
    Acls = acl_service_client::AclServiceClient;
    Allocations = allocation_service_client::AllocationServiceClient;
    Catalogue = catalogue_service_client::CatalogueServiceClient;
    Cluster = cluster_service_client::ClusterServiceClient;
    Deployments = deployment_service_client::DeploymentServiceClient;
    Diagnosis = diagnosis_service_client::DiagnosisServiceClient;
    Evaluations = evaluation_service_client::EvaluationServiceClient;
    Events = event_service_client::EventServiceClient;
    Files = file_service_client::FileServiceClient;
    History = history_service_client::HistoryServiceClient;
    Jobs = job_service_client::JobServiceClient;
    JoinTokens = join_token_service_client::JoinTokenServiceClient;
    Namespaces = namespace_service_client::NamespaceServiceClient;
    NodePools = node_pool_service_client::NodePoolServiceClient;
    Nodes = node_service_client::NodeServiceClient;
    Operator = operator_service_client::OperatorServiceClient;
    Regions = region_service_client::RegionServiceClient;
    Tasks = task_service_client::TaskServiceClient;
    Usage = usage_service_client::UsageServiceClient;
    Variables = variable_service_client::VariableServiceClient;
}
