//! Job files are read here, where their variables and the files that they name are, and sent on as JSON.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use drover_jobspec::limits::MAX_FILE_BYTES;
use drover_jobspec::{Defaults, Document, Options, VarFile};
use drover_proto::v1::{JobSource, Problem, SourceFile};

use crate::commands::input::{name_of, read_input};
use crate::output::{remark, report};
use crate::session::Target;

#[derive(clap::Args)]
pub struct JobFile {
    /// The job file, in HCL or JSON, or - for standard input
    #[arg(value_name = "FILE")]
    path: PathBuf,
    #[command(flatten)]
    variables: Variables,
    /// Read it as HCL1, whose strings are literal, even if it is valid HCL2 too
    #[arg(long, help_heading = "Job file")]
    hcl1: bool,
    /// With -hcl2-strict=false, a -var-file may set variables that the job lacks
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, help_heading = "Job file")]
    #[arg(default_missing_value = "true")]
    hcl2_strict: Option<bool>,
    /// The file is JSON, which Drover also sees for itself
    #[arg(long, conflicts_with = "hcl1", help_heading = "Job file")]
    json: bool,
}

#[derive(clap::Args, Clone)]
pub struct Variables {
    /// Set a variable of the job file, over $NOMAD_VAR_NAME and any -var-file; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Job file")]
    var: Vec<String>,
    /// Set variables from a file; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Job file")]
    var_file: Vec<PathBuf>,
}

/// A job that Drover can run, as far as its file tells.
pub struct Admitted {
    pub id: String,
    /// Whether it is batch work of its own, and not a service or a parent.
    pub comes_to_an_end: bool,
    /// If it names one.
    pub region: Option<String>,
    pub source: JobSource,
    /// The warnings that were shown as it was read.
    warned: Vec<String>,
}

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.var.is_empty() && self.var_file.is_empty()
    }
}

impl JobFile {
    pub fn new(path: PathBuf, variables: Variables) -> Self {
        Self { path, variables, hcl1: false, hcl2_strict: None, json: false }
    }

    pub fn read(&self) -> Result<Document> {
        let var_file = |path: &PathBuf| Ok(VarFile { name: name_of(path), text: read_input(path, MAX_FILE_BYTES)? });
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let options = Options {
            vars: self.variables.var.clone(),
            var_files: self.variables.var_file.iter().map(var_file).collect::<Result<_>>()?,
            env: std::env::vars_os().filter_map(as_text).collect(),
            // As in Nomad, paths in a job file start from where the command is run.
            base_dir: Some(PathBuf::from(".")),
            allow_undeclared: self.hcl2_strict == Some(false),
            hcl1: self.hcl1,
        };
        Ok(drover_jobspec::read(&name_of(&self.path), &read_input(&self.path, MAX_FILE_BYTES)?, &options)?)
    }

    /// Reads and checks the job, and shows any warnings.
    pub fn admit(&self, target: &Target) -> Result<Admitted> {
        let document = self.read()?;
        let job = document.admit(&Defaults::default())?;
        let warnings = document.warnings();
        report(&warnings);
        ensure!(!target.spans_namespaces(), "a job needs one namespace, and * stands for all of them");
        let file = SourceFile { name: name_of(&self.path), text: document.to_json().to_string().into() };
        Ok(Admitted {
            id: job.id.to_string(),
            region: Some(job.region.clone()).filter(|region| *region != Defaults::default().region),
            comes_to_an_end: job.kind.runs_to_completion() && !job.launches_children(),
            source: JobSource { file: Some(file), ..JobSource::default() },
            warned: warnings.iter().map(|warning| warning.message.clone()).collect(),
        })
    }
}

/// The arguments that name the same job again, for a shell.
impl fmt::Display for JobFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Variables { var, var_file } = &self.variables;
        var_file.iter().try_for_each(|path| write!(f, "-var-file {} ", shell_word(&path.to_string_lossy())))?;
        var.iter().try_for_each(|var| write!(f, "-var {} ", shell_word(var)))?;
        let switches = [(self.hcl1, "-hcl1"), (self.hcl2_strict == Some(false), "-hcl2-strict=false")];
        switches.iter().filter(|(given, _)| *given).try_for_each(|(_, switch)| write!(f, "{switch} "))?;
        f.write_str(&shell_word(&self.path.to_string_lossy()))
    }
}

pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Admitted {
    /// Shows what only the cluster could know.
    pub fn show_further(&self, warnings: &[Problem]) {
        let is_new = |warning: &&Problem| !self.warned.iter().any(|shown| warning.message.contains(shown));
        warnings.iter().filter(is_new).for_each(|warning| remark(format_args!("warning: {}", warning.message)));
    }
}
