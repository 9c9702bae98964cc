//! What the cluster says of its work, in the shapes of Nomad's API.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use drover_model::{Outcome, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::http::{Ask, Gateways};
use super::jobs::{GROUP, Kind};
use super::registers::Contents;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub jobs: Vec<Job>,
    /// The latest version of each service.
    pub services: BTreeMap<String, Contents>,
    /// Oldest first.
    pub allocs: Vec<Alloc>,
    /// Those that have not ended.
    pub evals: Vec<Eval>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "ParentID")]
    pub parent: String,
    pub status: String,
    #[serde(default)]
    pub meta: BTreeMap<String, String>,
    pub job_summary: Summary,
    pub create_index: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Summary {
    pub summary: BTreeMap<String, Counts>,
    /// By status, with a capital letter.
    pub children: BTreeMap<String, usize>,
    pub modify_index: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Counts {
    pub starting: usize,
    pub running: usize,
    pub unknown: usize,
    pub complete: usize,
    pub failed: usize,
    pub lost: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Alloc {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "JobID")]
    pub job: String,
    /// `JOB.GROUP[INDEX]`.
    pub name: String,
    pub node_name: String,
    pub client_status: String,
    /// How it ended.
    pub client_description: String,
    /// Why it was asked to stop.
    pub desired_description: String,
    pub previous_allocation: String,
    pub create_index: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eval {
    #[serde(rename = "JobID")]
    pub job: String,
    #[serde(rename = "Status")]
    pub status: String,
    #[serde(rename = "FailedTGAllocs")]
    pub unplaced: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    pub name: String,
    pub status: String,
    pub scheduling_eligibility: String,
    pub drivers: Value,
}

impl Summary {
    pub fn counts(&self) -> Counts {
        self.summary.get(GROUP).copied().unwrap_or_default()
    }
}

impl Counts {
    pub fn of<'a>(allocs: impl IntoIterator<Item = &'a Alloc> + Clone) -> Self {
        let count = |status: &str| allocs.clone().into_iter().filter(|alloc| alloc.client_status == status).count();
        let [starting, running, unknown, complete, failed, lost] =
            ["pending", "running", "unknown", "complete", "failed", "lost"].map(count);
        Self { starting, running, unknown, complete, failed, lost }
    }
}

impl Alloc {
    pub fn kind(&self) -> Kind {
        Kind::of(&self.job)
    }

    pub fn stopped_for(&self, reason: StopReason) -> bool {
        self.desired_description == reason.to_string()
    }

    pub fn is_stopped(&self) -> bool {
        !self.desired_description.is_empty()
    }

    pub fn ended_as(&self, outcome: Outcome) -> bool {
        self.client_description == outcome.to_string()
    }

    pub fn has_ended(&self) -> bool {
        !self.client_description.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.client_status == "failed"
    }

    pub fn is_running(&self) -> bool {
        self.client_status == "running"
    }
}

impl std::fmt::Display for Alloc {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({} on {}, {})", self.name, self.id, self.node_name, self.client_status)
    }
}

impl Node {
    pub fn takes_any_work(&self) -> bool {
        let drivers_work = ["raw_exec", "exec", "docker"].iter().all(|name| self.drivers[name]["Healthy"] == true);
        self.status == "ready" && self.scheduling_eligibility == "eligible" && drivers_work
    }
}

impl Listing {
    /// It fails if a job changes meanwhile.
    pub fn read(gateways: Gateways) -> Result<Self> {
        let jobs = || gateways.insist::<Vec<Job>>(&Ask::get("/v1/jobs?meta=true"));
        let evals = |status| gateways.insist::<Vec<Eval>>(&Ask::get(format!("/v1/evaluations?status={status}")));
        let mut listing = Self {
            jobs: jobs()?,
            services: BTreeMap::new(),
            allocs: gateways.insist(&Ask::get("/v1/allocations?task_states=false"))?,
            evals: [evals("pending")?, evals("blocked")?].concat(),
            nodes: gateways.insist(&Ask::get("/v1/nodes"))?,
        };
        for Job { id, .. } in listing.jobs.iter().filter(|job| !Kind::of(&job.id).is_batch()) {
            let whole: Value = gateways.insist(&Ask::get(format!("/v1/job/{id}")))?;
            listing.services.insert(id.clone(), Contents::of_job(&whole).with_context(|| whole.to_string())?);
        }
        ensure!(listing.jobs == jobs()?, "jobs are still changing");
        Ok(listing)
    }
}
