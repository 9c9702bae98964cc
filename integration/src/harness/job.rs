//! Job files for tests.

use std::fmt;
use std::path::PathBuf;

/// A job with one group, `work`, of one task, `main`. Unless told otherwise it is neither restarted nor rescheduled,
/// and is updated all at once.
///
/// Its `Display` is the job file.
#[derive(Clone)]
#[must_use]
pub struct Job {
    id: String,
    kind: &'static str,
    script: PathBuf,
    count: u32,
    memory: u32,
    disk: String,
    restart: String,
    reschedule: String,
    in_job: String,
    in_group: String,
    in_task: String,
}

impl Job {
    pub(super) fn new(id: &str, kind: &'static str, script: PathBuf) -> Self {
        Self {
            id: id.to_owned(),
            kind,
            script,
            count: 1,
            memory: 16,
            disk: String::new(),
            restart: "attempts = 0\nmode = \"fail\"".to_owned(),
            reschedule: "attempts = 0\nunlimited = false".to_owned(),
            in_job: String::new(),
            in_group: String::new(),
            in_task: String::new(),
        }
    }

    pub fn count(self, count: u32) -> Self {
        Self { count, ..self }
    }

    /// In MiB, of a node's [`Shape::NODE_MEMORY`](super::Shape::NODE_MEMORY).
    pub fn memory(self, memory: u32) -> Self {
        Self { memory, ..self }
    }

    /// A line for the `ephemeral_disk` block.
    pub fn disk(self, line: &str) -> Self {
        Self { disk: line.to_owned(), ..self }
    }

    /// The lines of the `restart` block.
    pub fn restart(self, lines: &[&str]) -> Self {
        Self { restart: lines.join("\n"), ..self }
    }

    /// The lines of the `reschedule` block.
    pub fn reschedule(self, lines: &[&str]) -> Self {
        Self { reschedule: lines.join("\n"), ..self }
    }

    pub fn in_job(self, hcl: &str) -> Self {
        Self { in_job: format!("{}{hcl}\n", self.in_job), ..self }
    }

    pub fn in_group(self, hcl: &str) -> Self {
        Self { in_group: format!("{}{hcl}\n", self.in_group), ..self }
    }

    pub fn in_task(self, hcl: &str) -> Self {
        Self { in_task: format!("{}{hcl}\n", self.in_task), ..self }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, kind, script, count, memory, disk, restart, reschedule, in_job, in_group, in_task } = self;
        let has_update = [in_job, in_group].iter().any(|hcl| hcl.contains("update {"));
        let update = if has_update { "" } else { "update { max_parallel = 0 }" };
        let reschedule = if *kind == "system" { String::new() } else { format!("reschedule {{\n{reschedule}\n}}") };
        write!(
            f,
            r#"job {id:?} {{
  type = {kind:?}
  {update}
  {in_job}
  group "work" {{
    count = {count}
    ephemeral_disk {{
      size = 10
      {disk}
    }}
    restart {{
      {restart}
    }}
    {reschedule}
    {in_group}
    task "main" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sh"
        args    = [{script:?}]
      }}
      resources {{
        cpu    = 10
        memory = {memory}
      }}
      logs {{
        max_files     = 2
        max_file_size = 1
      }}
      {in_task}
    }}
  }}
}}
"#
        )
    }
}
