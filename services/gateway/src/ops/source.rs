//! Reads the jobs that callers send, without letting a large or laborious one hold up other requests.

use std::sync::Arc;

use bytes::Bytes;
use drover_jobspec::{Defaults, Document, Options, Problems, VarFile};
use drover_model::Job;
use drover_model::access::Capability::{ParseJob, ReadJob, SubmitJob};
use drover_model::access::Need;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{Gateway, off_the_runtime};
use crate::error::{Error, Kind, Result};

/// JSON takes time in proportion to its size, and this much takes less than a hand-over to another thread is worth.
const MAX_JSON_BYTES_INLINE: usize = 32 << 10;
const MAX_READERS: usize = 4;
/// Beside those being read.
const MAX_WAITING_JOBS: usize = 1024;

pub enum Source {
    File {
        name: String,
        text: Bytes,
        inputs: Inputs,
    },
    /// `bytes` is the size of the text that it came from.
    Json {
        job: Value,
        bytes: usize,
    },
}

/// All that a job file may draw on here. It never sees the gateway's files or environment.
#[derive(Default)]
pub struct Inputs {
    /// `NAME=VALUE`.
    pub vars: Vec<String>,
    pub var_files: Vec<VarFile>,
    pub hcl1: bool,
}

/// What came of reading a job.
pub struct Verdict<T> {
    pub outcome: Result<T, Rejection>,
    pub warnings: Vec<String>,
}

pub struct Rejection {
    /// A line for each.
    pub errors: Vec<String>,
    /// With the source underlined.
    pub report: String,
}

impl From<Problems> for Rejection {
    fn from(problems: Problems) -> Self {
        Self { errors: lines(&problems), report: problems.render(false) }
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self { report: format!("error: {error}"), errors: vec![error.message] }
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::invalid(rejection.errors.join("\n"))
    }
}

fn lines(problems: &Problems) -> Vec<String> {
    problems.iter().map(ToString::to_string).collect()
}

impl Source {
    fn is_quick(&self) -> bool {
        match self {
            // A few bytes of HCL can ask for a great deal of work.
            Self::File { text, .. } => is_quick_json(text.len()) && text.trim_ascii_start().starts_with(b"{"),
            Self::Json { bytes, .. } => is_quick_json(*bytes),
        }
    }

    fn judge<T>(self, finish: impl FnOnce(&Document) -> Result<T, Problems>) -> Verdict<T> {
        let document = match self {
            Self::Json { job, .. } => Ok(Document::from_json(job)),
            Self::File { name, text, inputs: Inputs { vars, var_files, hcl1 } } => {
                drover_jobspec::read(&name, &text, &Options { vars, var_files, hcl1, ..Options::default() })
            }
        };
        let warnings = document.as_ref().map(|document| lines(&document.warnings())).unwrap_or_default();
        Verdict { outcome: document.and_then(|document| finish(&document)).map_err(Into::into), warnings }
    }
}

pub fn is_quick_json(bytes: usize) -> bool {
    bytes <= MAX_JSON_BYTES_INLINE
}

pub struct Readers {
    places: Semaphore,
    threads: Arc<Semaphore>,
}

impl Default for Readers {
    fn default() -> Self {
        Self { places: Semaphore::new(MAX_READERS + MAX_WAITING_JOBS), threads: Arc::new(Semaphore::new(MAX_READERS)) }
    }
}

impl Gateway {
    /// Does work on a caller's job: here if it is `quick`, and otherwise in turn on one of a few threads.
    pub async fn work_on_job<T: Send + 'static>(
        &self,
        quick: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if quick {
            return Ok(work());
        }
        let busy = || Kind::Busy.because("too many jobs are being read; try again later");
        let _place = self.readers.places.try_acquire().map_err(|_| busy())?;
        let thread = self.readers.threads.clone().acquire_owned().await.map_err(|_| busy())?;
        // The thread keeps its permit, since it goes on even if the caller hangs up.
        off_the_runtime(Box::new(move || (work(), thread).0)).await
    }

    /// The job as Nomad's JSON, with no wrapper. With `canonicalize` it is checked, and has its defaults.
    pub async fn parse_job(&self, source: Source, namespace: &str, canonicalize: bool) -> Result<Verdict<Value>> {
        let within = |capability| Need::within(Some(&super::namespace(namespace)), capability);
        self.require(&Need::Any([ParseJob, SubmitJob].map(within).into()))?;
        let defaults = self.defaults(namespace);
        let finish = move |document: &Document| match canonicalize {
            true => Ok(drover_jobspec::to_nomad_json(&document.decode(&defaults)?)),
            false => Ok(document.to_json()["Job"].take()),
        };
        self.work_on_job(source.is_quick(), || source.judge(finish)).await
    }

    /// The job, if this gateway would take it. `namespace` is for one that names none.
    pub async fn admit_job(&self, source: Source, namespace: &str) -> Result<Verdict<Job>> {
        // The job's own namespace is not known until it is read, and is checked by whatever is then done with it.
        self.require(&Need::Any([SubmitJob, ReadJob].map(|capability| Need::within(None, capability)).into()))?;
        let defaults = self.defaults(namespace);
        let admit = move |document: &Document| document.admit(&defaults);
        let Verdict { outcome, warnings } = self.work_on_job(source.is_quick(), || source.judge(admit)).await?;
        let outcome = outcome.and_then(|job| Ok(self.check_region(&job.region).map(|()| job)?));
        Ok(Verdict { outcome, warnings })
    }

    /// For a region that a body names. Clients say `global` when they were told nothing.
    pub fn check_region(&self, region: &str) -> Result<()> {
        if ["", "global", &self.region].contains(&region) {
            return Ok(());
        }
        crate::regions::claim(region);
        Err(Error::invalid(format!(
            "the request is for region {:?}, and its body is for region {region:?}",
            self.region
        )))
    }

    fn defaults(&self, namespace: &str) -> Defaults {
        Defaults { namespace: super::namespace(namespace).into(), region: self.region.clone() }
    }
}
