//! Tasks that are containers, on the machine's real engine.

mod engine;
mod images;
mod inside;
mod life;
mod old_style;
mod services;
mod surroundings;

use std::fs;

use drover_integration::harness::docker::{Image, inspect};
use drover_integration::harness::{Cluster, text, until, until_some};
use serde_json::Value;

/// A batch job of one task, `main`, that is tried once.
#[derive(Clone, Default)]
struct Work {
    image: String,
    script: String,
    in_config: String,
    in_task: String,
    in_group: String,
    restarts: u32,
}

/// Its allocation.
struct Placed<'a> {
    cluster: &'a Cluster,
    id: String,
}

impl Work {
    fn new(image: &Image, script: &str) -> Self {
        Self { image: image.name.clone(), script: script.into(), ..Self::default() }
    }

    fn config(self, text: impl ToString) -> Self {
        Self { in_config: text.to_string(), ..self }
    }

    fn task(self, text: impl ToString) -> Self {
        Self { in_task: text.to_string(), ..self }
    }

    fn group(self, text: impl ToString) -> Self {
        Self { in_group: text.to_string(), ..self }
    }

    fn file(&self, job: &str) -> String {
        let Self { image, script, in_config, in_task, in_group, restarts } = self;
        format!(
            r#"job "{job}" {{
                 type = "batch"
                 group "work" {{
                   reschedule {{ attempts = 0 }}
                   restart {{
                     attempts = {restarts}
                     delay = "10ms"
                   }}
                   {in_group}
                   task "main" {{
                     driver = "docker"
                     config {{
                       image = "{image}"
                       command = "sh"
                       args = ["-c", {script:?}]
                       {in_config}
                     }}
                     resources {{ memory = 32 }}
                     {in_task}
                   }}
                 }}
               }}"#
        )
    }

    #[track_caller]
    fn submit<'a>(&self, cluster: &'a Cluster, job: &str) -> Placed<'a> {
        cluster.cli().input(self.file(job)).ok(&["job", "run", "-detach", "-"]);
        Placed {
            cluster,
            id: until_some(&format!("{job} to be placed"), || Some(text(&cluster.allocs(job).first()?["ID"]))),
        }
    }
}

impl Placed<'_> {
    fn get(&self) -> Value {
        self.cluster.api.get(&format!("/v1/allocation/{}", self.id))
    }

    fn container(&self) -> String {
        format!("main-{}", self.id)
    }

    fn inspect(&self) -> Value {
        inspect(&self.container()).unwrap()
    }

    fn dir(&self) -> std::path::PathBuf {
        self.cluster.data().join(text(&self.get()["NodeName"])).join("alloc").join(&self.id)
    }

    fn log(&self, stream: &str) -> String {
        fs::read_to_string(self.dir().join(format!("alloc/logs/main.{stream}.0"))).unwrap_or_default()
    }

    /// A line for each.
    fn events(&self) -> String {
        let events = self.get()["TaskStates"]["main"]["Events"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(events.iter().map(|event| text(&event["DisplayMessage"]))).join("\n")
    }

    #[track_caller]
    fn until_said(&self, words: &str) {
        until(&format!("the task to say {words:?}"), || {
            let (failed, said) = (self.get()["ClientStatus"] == "failed", self.log("stdout").contains(words));
            assert!(said || !failed, "{}\n{}", self.events(), self.log("stderr"));
            said
        });
    }

    /// Waits for its end, which must have this status and an event with these words.
    #[track_caller]
    fn ends(&self, status: &str, words: &str) -> &Self {
        let ended = until_some("the task to end", || {
            Some(text(&self.get()["ClientStatus"])).filter(|status| !["pending", "running"].contains(&status.as_str()))
        });
        let events = self.events();
        assert!(ended == status && events.contains(words), "it is {ended}:\n{events}\n{}", self.log("stderr"));
        self
    }
}
