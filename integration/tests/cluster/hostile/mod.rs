//! Malformed, oversized and mangled requests to every call and route, and tasks that misbehave.

mod grpc;
mod http;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_fuzz::{NUMBERS, Rng, mangle_text};
use drover_integration::harness::{Cluster, PATIENCE, text, until};
use drover_link::StateLink;
use drover_model::{Command, DriverHealth, Index, NodeCommand, NodeId, NodeInfo, Reply, Resources, Role};
use rustix::process::Pid;
use serde_json::{Value, json};

/// Many requests rightly wait, so one that has had this long is left to itself.
const BRIEFLY: Duration = Duration::from_millis(300);

/// A cluster with no real nodes, so that nothing which it is told to run does.
struct Victim {
    cluster: Cluster,
    processes: BTreeMap<String, Pid>,
    /// What requests can name, by a part of the name of a field that would hold it.
    names: Vec<(&'static str, Vec<String>)>,
}

/// Gives commands straight to the state service.
pub fn propose(cluster: &Cluster, role: Role, commands: Vec<Command>) -> Vec<Reply> {
    let address = cluster.api_of("state-1").url().replace("http://", "");
    cluster
        .api
        .block_on(async { StateLink::new([address], role).with_patience(PATIENCE).propose_all(commands).await })
        .unwrap()
}

/// Registers a node that has no process.
pub fn register(cluster: &Cluster, node: NodeInfo) -> Reply {
    let role = Role::Node(node.id);
    let command = NodeCommand::Register { info: Arc::new(node), reports: Vec::new(), after: Index(u64::MAX) };
    propose(cluster, role, vec![command.into()]).remove(0)
}

pub fn job(id: &str) -> Value {
    let task = json!({ "Name": "main", "Driver": "raw_exec", "Config": { "command": "/bin/true" } });
    let group = json!({ "Name": "work", "Count": 1, "Scaling": { "Min": 0, "Max": 5 }, "Tasks": [task] });
    let mut job = json!({ "ID": id, "Type": "batch", "TaskGroups": [group] });
    match id {
        "parent" => job["ParameterizedJob"] = json!({ "MetaOptional": ["a"] }),
        "cron" => job["Periodic"] = json!({ "Spec": "@yearly" }),
        _ => job["Type"] = "service".into(),
    }
    json!({ "Job": job })
}

/// Nothing has panicked, and no process has had to be started again.
#[track_caller]
pub fn check_unharmed(cluster: &Cluster, processes: &BTreeMap<String, Pid>) {
    cluster.api.put("/v1/namespace/still-there", &json!({}));
    assert_eq!(cluster.processes(), *processes);
    assert_eq!(crate::variables::files_holding(&cluster.data().join("logs"), "panicked"), [""; 0]);
}

impl Victim {
    fn start() -> Self {
        let cluster = crate::cluster().nodes(0).acl().start();
        Self { processes: cluster.processes(), cluster, names: Vec::new() }
    }

    /// Makes a record of every kind, in place of what earlier requests have done away with.
    fn furnish(&mut self) {
        let (api, node) = (&self.cluster.api, NodeId(uuid::Uuid::new_v4()));
        api.put("/v1/operator/scheduler/configuration", &json!({ "SchedulerAlgorithm": "binpack" }));
        for old in api.list("/v1/nodes") {
            api.put(&format!("/v1/node/{}/purge", text(&old["ID"])), &json!({}));
        }
        let info = NodeInfo {
            drivers: [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into(),
            total: Resources { cpu_mhz: 10_000, memory_mb: 30_000, disk_mb: 30_000 },
            ..NodeInfo::bare(node, "n".into())
        };
        for id in ["web", "parent", "cron"] {
            api.send("DELETE", &format!("/v1/job/{id}?purge=true"), "").json();
        }
        register(&self.cluster, info).result.unwrap();
        let evals = ["web", "parent", "cron"].map(|id| text(&api.put("/v1/jobs", &job(id))["EvalID"]));
        api.put("/v1/var/a", &json!({ "Items": { "a": "b" } }));
        api.put("/v1/acl/policy/a", &json!({ "Rules": "node { policy = \"read\" }" }));
        let token = api.put("/v1/acl/token", &json!({ "Type": "client", "Policies": ["a"] }));
        until("web to be placed", || !self.cluster.allocs("web").is_empty());
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        self.names = vec![
            ("filter", words(&["", "ID != a", "any TaskGroups as g { g.Name matches `w+` }"])),
            ("namespace", words(&["", "", "default", "*"])),
            ("deployment", vec![text(&api.get("/v1/job/web/deployment")["ID"])]),
            ("eval", vec![evals[0].clone()]),
            ("job", words(&["web", "web", "parent", "cron"])),
            ("alloc", vec![text(&self.cluster.allocs("web")[0]["ID"])]),
            ("pool", words(&["a", "default"])),
            ("node", vec![node.to_string(), "n".into()]),
            ("group", words(&["work"])),
            ("task", words(&["main", ""])),
            ("page_token", words(&["", "", "default.web", "1.a", &node.to_string()])),
            ("token", vec![text(&token["AccessorID"])]),
            ("rules", words(&["node { policy = \"read\" }"])),
            ("address", words(&["127.0.0.1:1", "a=127.0.0.1:1"])),
            (
                "",
                words(&["", "", "a", "a", "1", "true", "1s", "25%", "SIGHUP", "stdout", "end", "127.0.0.1:1", "Job:*"]),
            ),
        ];
    }

    /// Mostly one that would do for this field.
    fn word(&self, rng: &mut Rng, field: &str) -> String {
        let (field, any) = (field.to_lowercase(), &self.names[rng.usize(..self.names.len())].1);
        let fitting = &self.names.iter().find(|(part, _)| field.contains(part)).unwrap().1;
        match rng.u8(..24) {
            0 | 1 => mangle_text(rng, fitting),
            2 => rng.choice(any).unwrap().clone(),
            3 => NUMBERS[rng.usize(..NUMBERS.len())].to_string(),
            4 => "é".repeat([100, 3000, 9000][rng.usize(..3)]),
            _ => rng.choice(fitting).unwrap().clone(),
        }
    }

    #[track_caller]
    fn check_unharmed(&self) {
        check_unharmed(&self.cluster, &self.processes);
    }
}

/// A job that runs nothing, and takes this many bytes.
pub fn padded_job(id: &str, bytes: usize) -> Value {
    let mut padded = job(id);
    padded["Job"]["TaskGroups"][0]["Count"] = 0.into();
    padded["Job"]["Meta"] = json!({ "padding": "a".repeat(bytes) });
    padded
}
