//! A cluster at a glance.

use std::time::{Duration, SystemTime};

use drover_link::cause;
use drover_model::access::{Capability, Need, Subject};
use drover_model::{
    Excerpt, JobsFound, JobsSought, Name, NodeStanding, NodesFound, Query, Role, Scan, Scanned, Sought,
};
use drover_proto::internal::Member;
use futures_util::future::{join, join_all};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{Gateway, at_once};
use crate::error::{Error, Kind, Result};

const MAX_TEXT_BYTES: usize = 256;
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// What to look for, and which part of the answer to give.
pub struct Window {
    pub text: String,
    pub skip: u32,
    pub size: u32,
}

/// Each with why it is not serving, if it is not.
pub struct Health {
    pub replicas: Vec<(Member, Option<String>)>,
    pub history: Vec<(String, Option<String>)>,
}

/// Zero is as many as there may be.
pub fn page_size(asked: u32) -> u32 {
    if asked == 0 { Scan::MAX_PAGE } else { asked.min(Scan::MAX_PAGE) }
}

impl Gateway {
    /// The excerpt has the jobs of the page, but for any that has gone since the scan.
    pub async fn search_jobs(&self, sought: JobsSought, window: Window) -> Result<(JobsFound, Excerpt)> {
        let (Scanned::Jobs(found), _) = self.scan(Sought::Jobs(sought), window).await? else { return Err(no_answer()) };
        let page = Query::JobsAmong(found.page.iter().map(|it| it.job).collect());
        Ok((found, self.read(page, at_once(false)).await?))
    }

    /// The namespaces whose jobs a search covers: the one that is named, or all that the caller may scan.
    pub async fn namespaces_to_scan(&self, named: Option<Name>) -> Result<Option<Vec<Name>>> {
        self.require(&Scan::need_of_jobs(named.as_ref()))?;
        if named.is_some() || self.require(&Need::Management).is_ok() {
            return Ok(named.map(|name| vec![name]));
        }
        let known = self.read(Query::Namespaces { prefix: Name::default() }, at_once(false)).await?.namespaces;
        let names = known.iter().map(|namespace| namespace.name.clone());
        Ok(Some(names.filter(|name| self.require(&Scan::need_of_jobs(Some(name))).is_ok()).collect()))
    }

    pub async fn search_nodes(&self, standing: Option<NodeStanding>, window: Window) -> Result<(NodesFound, Excerpt)> {
        match self.scan(Sought::Nodes(standing), window).await? {
            (Scanned::Nodes(found), excerpt) => Ok((found, excerpt)),
            (Scanned::Jobs(_), _) => Err(no_answer()),
        }
    }

    async fn scan(&self, of: Sought, Window { text, skip, size }: Window) -> Result<(Scanned, Excerpt)> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::invalid(format!("the text of a search may have at most {MAX_TEXT_BYTES} bytes")));
        }
        let scan = Scan { of, text: text.to_lowercase(), skip, size: page_size(size), now: SystemTime::now().into() };
        let mut excerpt = self.read(Query::Scan(Box::new(scan)), at_once(false)).await?;
        Ok((*excerpt.scanned.take().ok_or_else(no_answer)?, excerpt))
    }

    pub async fn health(&self) -> Result<Health> {
        self.require(&Need::of(Subject::Node, Capability::Read))?;
        let (members, archives) = (self.members().await?.members, self.archives.addresses());
        let of_replicas = Vec::from_iter(members.iter().map(|member| probe(member.address.clone(), Role::State)));
        let of_history = Vec::from_iter(archives.iter().map(|address| probe(address.clone(), Role::History)));
        let (replicas, history) = join(join_all(of_replicas), join_all(of_history)).await;
        Ok(Health {
            replicas: members.into_iter().zip(replicas).collect(),
            history: archives.into_iter().zip(history).collect(),
        })
    }
}

fn no_answer() -> Error {
    Kind::Internal.because("the state service did not answer the scan that it was asked for")
}

/// Why the service is not serving.
async fn probe(address: String, role: Role) -> Option<String> {
    let check = async {
        let mut health = HealthClient::new(drover_serve::dial(&address, role)?);
        health.check(HealthCheckRequest::default()).await
    };
    match tokio::time::timeout(PROBE_PATIENCE, check).await {
        Ok(Ok(answer)) if answer.get_ref().status() == ServingStatus::Serving => None,
        Ok(Ok(_)) => Some("it runs, but is not serving".to_owned()),
        Ok(Err(status)) => Some(cause(&status)),
        Err(_) => Some(format!("it did not answer within {PROBE_PATIENCE:?}")),
    }
}
