//! Jobs that carry their script with them, since an exec task can't see the test's files.

use std::fs;
use std::path::PathBuf;

use drover_integration::harness::{Cluster, text, until, until_some};
use serde_json::Value;

/// A job of one task that runs a shell script.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub id: &'a str,
    pub driver: &'a str,
    pub script: &'a str,
    pub restarts: u32,
    pub in_config: &'a str,
    pub in_task: &'a str,
    pub in_group: &'a str,
}

pub fn script<'a>(id: &'a str, script: &'a str) -> Script<'a> {
    Script { id, driver: "exec", script, restarts: 0, in_config: "", in_task: "", in_group: "" }
}

impl Script<'_> {
    pub fn file(self) -> String {
        let Self { id, driver, script, restarts, in_config, in_task, in_group } = self;
        format!(
            r#"job "{id}" {{
                 type = "batch"
                 group "work" {{
                   ephemeral_disk {{ size = 150 }}
                   reschedule {{ attempts = 0 }}
                   restart {{
                     attempts = {restarts}
                     delay    = "10ms"
                     mode     = "fail"
                   }}
                   {in_group}
                   task "main" {{
                     driver = "{driver}"
                     config {{
                       command = "sh"
                       args    = ["-c", {script:?}]
                       {in_config}
                     }}
                     resources {{ memory = 32 }}
                     {in_task}
                   }}
                 }}
               }}"#
        )
    }

    pub fn submit(self, cluster: &Cluster) {
        cluster.cli().input(self.file()).ok(&["job", "run", "-detach", "-"]);
    }

    /// Runs it to its end, which must be a success, and returns what it wrote.
    #[track_caller]
    pub fn output(self, cluster: &Cluster) -> String {
        let outcome = cluster.cli().input(self.file()).run(&["job", "run", "-wait", "-"]);
        let [stdout, stderr] = ["stdout", "stderr"].map(|stream| log(cluster, self.id, stream));
        assert_eq!(outcome.code, Some(0), "{}{}{stdout}{stderr}", outcome.stdout, outcome.stderr);
        stdout
    }

    /// Runs it to its end, which must be a failure, and returns its events.
    #[track_caller]
    pub fn failure(self, cluster: &Cluster) -> String {
        self.submit(cluster);
        cluster.until_statuses(self.id, &["failed"]);
        events(cluster, self.id).to_string()
    }

    /// Starts it, and waits until it says that it is ready.
    #[track_caller]
    pub fn start(self, cluster: &Cluster) -> String {
        self.submit(cluster);
        cluster.until_statuses(self.id, &["running"]);
        until("the task to be ready", || log(cluster, self.id, "stdout").contains("ready"));
        alloc_id(cluster, self.id)
    }
}

pub fn alloc_id(cluster: &Cluster, job: &str) -> String {
    until_some("an allocation", || cluster.allocs(job).first().map(|alloc| text(&alloc["ID"])))
}

pub fn alloc_dir(cluster: &Cluster, job: &str) -> PathBuf {
    cluster.data().join("node-1/alloc").join(alloc_id(cluster, job))
}

pub fn log(cluster: &Cluster, job: &str, stream: &str) -> String {
    fs::read_to_string(alloc_dir(cluster, job).join(format!("alloc/logs/main.{stream}.0"))).unwrap_or_default()
}

pub fn events(cluster: &Cluster, job: &str) -> Value {
    cluster.allocs(job)[0]["TaskStates"]["main"]["Events"].clone()
}
