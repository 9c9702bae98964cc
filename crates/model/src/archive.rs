//! Reads of the history service.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Deed, Ending, FinishedAlloc, FinishedJob, Gap, Index, Job, JobKey, Name, Timestamp, Version};

/// Listings are newest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inquiry {
    Jobs(Sieve, Leaf),
    Allocs(Sieve, Leaf),
    Deeds {
        sieve: Sieve,
        actor: Option<String>,
        leaf: Leaf,
    },
    Totals(Sieve),
    /// Its latest end, with its specification and its latest allocations.
    Job(JobKey),
    /// A few of those whose ID starts so. If that is just one, with its specification and all its tasks' events.
    Alloc {
        prefix: Name,
    },
    /// Those of the job's latest life.
    Versions(JobKey, Leaf),
}

/// What is `None` lets everything through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sieve {
    pub namespace: Option<Name>,
    /// A parent includes its children.
    pub job: Option<Name>,
    /// Any part of a job's ID, in either case.
    #[serde(default)]
    pub job_text: Option<Name>,
    pub ending: Option<Ending>,
    /// A name, or the start of an ID.
    pub node: Option<Name>,
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
}

/// One page of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    /// The bookmark of the last row that was seen, or empty.
    pub after: String,
    /// Zero for as many as the service gives at once.
    pub size: u32,
}

/// The rows that answer an inquiry. What is not found is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Archived {
    pub jobs: Vec<FinishedJob>,
    pub allocs: Vec<FinishedAlloc>,
    pub deeds: Vec<AuditEntry>,
    pub versions: Vec<ArchivedVersion>,
    /// That of the one job or allocation that was asked for.
    pub spec: Option<Arc<Job>>,
    /// For a listing: one for each row.
    pub bookmarks: Vec<String>,
    /// There are rows after these.
    pub more: bool,
    pub job_totals: BTreeMap<Ending, u64>,
    pub alloc_totals: BTreeMap<Ending, u64>,
    /// The latest of those in the time that was asked about.
    pub gaps: Vec<Gap>,
    /// The service could not make sure that it has everything from before the inquiry.
    pub behind: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub time: Timestamp,
    pub index: Index,
    pub deed: Deed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchivedVersion {
    pub version: Version,
    pub spec: Arc<Job>,
    /// The version before, if that is kept.
    pub before: Option<Arc<Job>>,
    /// The request that made it, if one did and the audit trail still has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deed: Option<Deed>,
}
