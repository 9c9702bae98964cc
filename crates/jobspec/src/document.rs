//! A job as it was written.

use std::path::PathBuf;

use drover_model::{DEFAULT_NAMESPACE, Job};
use serde_json::Value;

use crate::bind::{self, Record};
use crate::json::{self, Absent};
use crate::place::Place;
use crate::problem::{Problem, Problems, Report};
use crate::schema::JOB;
use crate::source::{At, Sources};
use crate::tree::Reading;
use crate::{admit, hcl, validate, warnings};

/// What an HCL2 file may draw on. The default gives it no variables, files or environment.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `NAME=VALUE`, as given to `-var`. These win over `var_files`, which win over `env`.
    pub vars: Vec<String>,
    pub var_files: Vec<VarFile>,
    /// Environment variables, of which those named `NOMAD_VAR_*` or `DROVER_VAR_*` are used.
    pub env: Vec<(String, String)>,
    /// Where `file()` and its kin look for a relative path. Without it they read nothing at all.
    pub base_dir: Option<PathBuf>,
    /// Overlook values for variables that the job does not declare, as `-hcl2-strict=false` does.
    pub allow_undeclared: bool,
    /// Take strings literally, as `-hcl1` does, even if the file is also valid HCL2.
    pub hcl1: bool,
}

/// Values for variables, in HCL or JSON.
#[derive(Clone, Debug)]
pub struct VarFile {
    pub name: String,
    pub text: Vec<u8>,
}

/// Where a job belongs if it does not say.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub namespace: String,
    /// Also for a job that says `global`, which is what Nomad's clients fill in.
    pub region: String,
}

impl Default for Defaults {
    fn default() -> Self {
        Self { namespace: DEFAULT_NAMESPACE.into(), region: "global".into() }
    }
}

/// A job with its expressions evaluated, but with no defaults and not yet validated.
#[derive(Clone, Debug)]
pub struct Document {
    reading: Reading,
    sources: Sources,
}

/// Reads a job file in HCL2, HCL1 or JSON. `name` is only for messages.
pub fn read(name: &str, text: &[u8], options: &Options) -> Result<Document, Problems> {
    let mut sources = Sources::default();
    let source = sources.add(name, text).map_err(|problem| Report::of(&[problem]).finish(&sources))?;
    let reading = match json::is_json(&source) {
        true if options.vars.is_empty() && options.var_files.is_empty() => {
            json::read_file(&source).map_err(|problem| vec![problem])
        }
        true => Err(vec![Problem::error(At::default(), format!("{name} is JSON, which has no variables"))]),
        false => hcl::read(&source, &mut sources, options).map_err(|first| hcl::syntax_errors(first, &source, options)),
    };
    let reading = reading.map_err(|problems| Report::of(&problems).finish(&sources))?;
    let document = Document { reading, sources };
    // A file that can't be read is validated as far as it goes, so that every problem is told at once.
    if !document.reading.errors.is_empty() {
        document.decode(&Defaults::default())?;
    }
    Ok(document)
}

impl Document {
    /// Takes a job with or without the `Job` wrapper. Whatever is wrong with it is told by `decode` and `admit`.
    pub fn from_json(value: Value) -> Self {
        Self { reading: json::read(value), sources: Sources::default() }
    }

    /// `{"Job": ...}`, with only what the file says.
    pub fn to_json(&self) -> Value {
        Value::from_iter([("Job", json::write(&self.reading.job, Absent::Omitted))])
    }

    pub fn warnings(&self) -> Problems {
        let report = Report::of(&self.reading.warnings);
        warnings::find(&Place::root(&self.reading.job, &report));
        report.finish(&self.sources)
    }

    /// Fills in the defaults, and validates the job.
    pub fn decode(&self, defaults: &Defaults) -> Result<Job, Problems> {
        self.judge(defaults, &[validate::job])
    }

    /// As `decode`, and also refuses by name whatever Drover can't honour yet.
    pub fn admit(&self, defaults: &Defaults) -> Result<Job, Problems> {
        self.judge(defaults, &[validate::job, admit::admit])
    }

    fn judge(&self, defaults: &Defaults, passes: &[fn(&Job, &Place)]) -> Result<Job, Problems> {
        let report = Report::of(&self.reading.errors);
        let place = Place::root(&self.reading.job, &report);
        let mut job = Job { namespace: defaults.namespace.as_str().into(), ..Job::default() };
        job.decode(&place);
        if job.region == "global" {
            job.region.clone_from(&defaults.region);
        }
        passes.iter().for_each(|pass| pass(&job, &place));
        if report.is_empty() { Ok(job) } else { Err(report.finish(&self.sources)) }
    }
}

/// The job as Nomad's API gives it, with no wrapper. Status, version and indexes are for the caller to add.
pub fn to_nomad_json(job: &Job) -> Value {
    json::write(&bind::encode(&JOB, job), Absent::Zero)
}
