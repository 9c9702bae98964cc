mod admission;
mod diffs;
mod expressions;
mod files;
mod hostile;
mod manual;
mod mistakes;
mod policies;
mod services;
mod specification;

use drover_model::Job;

use crate::{Defaults, Document, Options, Problems, read};

const EVERYTHING: &str = include_str!("everything.nomad.hcl");
/// What `nomad job run -output` 1.6.3 prints for `EVERYTHING`, less its nulls.
const EVERYTHING_JSON: &str = include_str!("everything.json");
const LATER: &str = include_str!("later.nomad.hcl");

fn try_read(text: &str) -> Result<Document, Problems> {
    read("job.hcl", text.as_bytes(), &Options::default())
}

#[track_caller]
fn document(text: &str) -> Document {
    try_read(text).unwrap_or_else(|problems| panic!("{problems}"))
}

#[track_caller]
fn job(text: &str) -> Job {
    document(text).decode(&Defaults::default()).unwrap_or_else(|problems| panic!("{problems}"))
}

fn admit(text: &str) -> Result<Job, Problems> {
    try_read(text)?.admit(&Defaults::default())
}

/// A valid job with more lines in its job, group and task. In those, `;` stands for a new line.
fn job_with(job: &str, group: &str, task: &str) -> String {
    let [job, group, task] = [job, group, task].map(|lines| lines.replace(';', "\n"));
    let driver = "driver = \"raw_exec\"\nconfig { command = \"/bin/true\" }";
    format!("job \"j\" {{\n{job}\ngroup \"g\" {{\n{group}\ntask \"t\" {{\n{driver}\n{task}\n}}\n}}\n}}\n")
}

/// A line for each problem, without its position.
fn told(problems: &Problems) -> String {
    let lines = problems.iter().map(|problem| crate::Problem { location: None, ..problem.clone() }.to_string());
    lines.collect::<Vec<_>>().join("\n")
}
