//! How many of a thing are kept or shown, and what a node may say of itself.

use std::sync::Arc;

use drover_integration::harness::{Cluster, text, until_equal};
use drover_model::access::{AccessCommand, Policy};
use drover_model::{
    Command, DeviceGroup, DriverHealth, GroupPlan, HostVolume, NodeId, NodeInfo, OperatorCommand, Placement, Plan,
    Resources, Role,
};
use drover_proto::v1::history_service_client::HistoryServiceClient;
use drover_proto::v1::{AuditEntry, HistoryFilter, ListAuditEntriesRequest};
use serde_json::json;

use super::{Trial, letters};
use crate::hostile::{job, propose, register};

pub const TRIALS: &[Trial] = &[
    ("A node's name, datacenter or class", |cluster| {
        node_edge(cluster, 128, |node, size| node.name = letters(size).into());
        node_edge(cluster, 128, |node, size| node.datacenter = letters(size).into());
        node_edge(cluster, 128, |node, size| node.class = letters(size).into());
    }),
    ("A node's meta; its attributes", |cluster| {
        node_edge(cluster, 64 << 10, |node, size| node.meta = [("a".into(), letters(size - 1))].into());
        node_edge(cluster, 256 << 10, |node, size| node.attributes = [("a".into(), letters(size - 1))].into());
    }),
    ("The names and paths of a node's host volumes", |cluster| {
        let volume = |size: usize| HostVolume { path: letters(size - 1), read_only: true };
        node_edge(cluster, 64 << 10, |node, size| node.host_volumes = [("a".into(), volume(size))].into());
    }),
    ("A node's reservable cores; its devices; the text that describes those", |cluster| {
        node_edge(cluster, 1024, |node, count| node.cores = (0..count as u16).collect());
        let ids = |count: usize| (0..count).map(|id| id.to_string().into()).collect();
        node_edge(cluster, 1024, |node, count| {
            node.devices = vec![DeviceGroup { ids: ids(count), ..DeviceGroup::default() }]
        });
        node_edge(cluster, 64 << 10, |node, size| {
            node.devices = vec![DeviceGroup { name: letters(size).into(), ..DeviceGroup::default() }]
        });
    }),
    ("Events of a task, or of a node", |cluster| {
        let path = format!("/v1/node/{}", NodeId::MAX);
        for eligibility in ["ineligible", "eligible"].repeat(6) {
            cluster.api.put(&format!("{path}/eligibility"), &json!({ "Eligibility": eligibility }));
        }
        assert_eq!(cluster.api.get(&path)["Events"].as_array().unwrap().len(), 10);
    }),
    ("Node classes that are [labels of metrics](metrics.md#the-queue-and-the-fleet)", |cluster| {
        for number in 1..=70 {
            let id = NodeId(uuid::Uuid::from_u128(number));
            let node = NodeInfo { class: format!("class-{number}").into(), ..NodeInfo::bare(id, "twin".into()) };
            register(cluster, node).result.unwrap();
        }
        let classes = || {
            let all = cluster.api_of("state-1").send("GET", "/metrics", "").body;
            let lines = all.lines().filter(|line| line.starts_with("drover_fleet_capacity{") && line.contains("cpu"));
            (lines.count(), all.contains("<other>"))
        };
        until_equal("the classes", classes, (64 + 1, true));
    }),
    ("Candidates named for an ID that fits several", |cluster| {
        let answer = cluster.api.send("GET", "/v1/node/twin", "");
        assert_eq!(
            (answer.body.contains("70 nodes"), answer.body.matches("00000000-").count()),
            (true, 5),
            "{answer:?}"
        );
    }),
    ("Rows of a table inside a status or a plan", |cluster| {
        let drivers = [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into();
        let total = Resources { cpu_mhz: 10_000, memory_mb: 30_000, disk_mb: 30_000 };
        register(cluster, NodeInfo { drivers, total, ..NodeInfo::bare(NodeId::MAX, "roomy".into()) }).result.unwrap();
        let mut many = job("many");
        let group = &mut many["Job"]["TaskGroups"][0];
        (group["Count"], group["Scaling"]) = (60.into(), json!(null));
        cluster.api.put("/v1/jobs", &many);
        until_equal("its allocations", || cluster.allocs("many").len(), 60);
        let rows = |flags: &[&str]| {
            let status = cluster.cli().ok(&[&["job", "status", "many"], flags].concat());
            cluster.allocs("many").iter().filter(|alloc| status.contains(&text(&alloc["ID"])[..8])).count()
        };
        assert_eq!([rows(&[]), rows(&["-verbose"])], [50, 60]);
    }),
    ("Jobs or allocations that a completion offers; its wait for them", |cluster| {
        let parent = |number| {
            let mut body = job("parent");
            body["Job"]["ID"] = format!("offered-{number}").into();
            body.to_string()
        };
        cluster.api.flood("/v1/jobs", 4, (0..201).map(parent));
        let offered = || cluster.cli().run(&["complete", "--", "job", "status", "offered"]).stdout.lines().count();
        until_equal("what is offered", offered, 200);
    }),
    ("Lines of progress about single allocations", |cluster| {
        let mut crowd = job("crowd");
        let group = &mut crowd["Job"]["TaskGroups"][0];
        (group["Count"], group["Scaling"], group["Tasks"][0]["Resources"]) =
            (61.into(), json!(null), json!({ "CPU": 1, "MemoryMB": 16 }));
        group["EphemeralDisk"] = json!({ "SizeMB": 150 });
        let mut following = cluster.cli().input(crowd).spawn(&["job", "run", "-"]);
        following.until_said("waiting to start");
        assert!(!following.output().contains("on roomy"), "{}", following.output());
    }),
    ("Node pools", |cluster| {
        let put = |n| OperatorCommand::PutNodePool {
            name: format!("p{n}").into(),
            description: String::new(),
            meta: [].into(),
        };
        assert_eq!(taken(cluster, 1025, put), 1024);
    }),
    ("Matches of one kind in a search; in a fuzzy search", |cluster| {
        for (path, field, text, most) in [("/v1/search", "Prefix", "p", 20), ("/v1/search/fuzzy", "Text", "p1", 100)] {
            let found = cluster.api.put(path, &json!({ field: text, "Context": "node_pools" }));
            assert_eq!(found["Matches"]["node_pools"].as_array().unwrap().len(), most);
            assert_eq!(found["Truncations"]["node_pools"], true);
        }
    }),
    ("Gateways of another region", |cluster| {
        let join = |port| OperatorCommand::JoinRegion { name: "r0".into(), gateway: format!("127.0.0.1:{}", port + 1) };
        assert_eq!(taken(cluster, 9, join), 9);
        let listed = cluster.cli().ok(&["region", "list", "-json"]);
        assert_eq!((listed.contains("127.0.0.1:1\""), listed.contains("127.0.0.1:2\"")), (false, true), "{listed}");
    }),
    ("Regions that one has joined", |cluster| {
        let join = |n| OperatorCommand::JoinRegion { name: format!("r{n}").into(), gateway: "127.0.0.1:1".into() };
        assert_eq!(taken(cluster, 257, join), 256);
    }),
    ("Versions of a job", |cluster| {
        for number in 0..25 {
            let mut next = job("versioned");
            (next["Job"]["Meta"], next["Job"]["TaskGroups"][0]["Count"]) =
                (json!({ "n": number.to_string() }), 0.into());
            assert!(!text(&cluster.api.put("/v1/jobs", &next)["EvalID"]).is_empty());
        }
        assert_eq!(cluster.api.get("/v1/job/versioned/versions")["Versions"].as_array().unwrap().len(), 20);
    }),
    ("Scaling events with a message or meta", |cluster| {
        cluster.api.put("/v1/jobs", &unlike_groups("wide", 0..11));
        for number in 0..130 {
            let group = format!("g{}", if number < 100 { number % 10 } else { 10 });
            cluster.api.put("/v1/job/wide/scale", &json!({ "Message": "a", "Target": { "Group": group } }));
        }
        let groups = cluster.api.get("/v1/job/wide/scale")["TaskGroups"].take();
        let counts = groups.as_object().unwrap().values().map(|group| group["Events"].as_array().map_or(0, Vec::len));
        let counts = Vec::from_iter(counts);
        assert_eq!((counts.iter().max(), counts.iter().sum::<usize>()), (Some(&20), 100));
    }),
    ("A page of history", |cluster| assert_eq!(audit_trail(cluster).len(), 1000)),
    ("A name in the audit trail; any other text there", |cluster| {
        cluster.api.send("PUT", &format!("/v1/job/{}/evaluate", letters(5000)), "");
        let latest = audit_trail(cluster).remove(0);
        assert!(
            (500..=515).contains(&latest.job_id.len()) && (1000..=1027).contains(&latest.refusal.len()),
            "{latest:?}"
        );
    }),
    ("Allocations that one placement displaces", |cluster| {
        let plan = |count| {
            let displaces = vec![Default::default(); count];
            let place = vec![Placement { index: 0, node: NodeId::MAX, ports: Vec::new(), hardware: None, displaces }];
            let (eval, job, revision, seen) = Default::default();
            Command::Plan(Plan { eval, job, revision, seen, groups: vec![GroupPlan { place, ..GroupPlan::default() }] })
        };
        let replies = propose(cluster, Role::Scheduler, vec![plan(1024), plan(1025)]);
        assert_eq!([0, 1].map(|at| replies[at].result.is_ok()), [true, false]);
    }),
    ("Findings of `why`; allocations that each names; wordings of one cause for one task", |cluster| {
        cluster.api.put("/v1/jobs", &unlike_groups("blocked", 0..40));
        let why = || cluster.api.get("/v1/job/blocked/why");
        until_equal("the findings", || why()["Findings"].as_array().unwrap().len(), 30);
        assert!(why()["OmittedFindings"].as_u64() >= Some(10));
    }),
];

pub fn policy(number: usize) -> OperatorCommand {
    let (description, text, rules, stamp) = Default::default();
    let policy = Policy { name: format!("p{number}").into(), description, text, rules, workload: None, stamp };
    OperatorCommand::Access(AccessCommand::PutPolicy(Arc::new(policy)))
}

/// How many of `count` commands the ledger takes before it refuses one.
pub fn taken(cluster: &Cluster, count: usize, command: impl Fn(usize) -> OperatorCommand) -> usize {
    let commands = Vec::from_iter((0..count).map(command).map(Command::from));
    let replies = commands.chunks(1000).flat_map(|some| propose(cluster, Role::Gateway, some.to_vec()));
    replies.take_while(|reply| reply.result.is_ok()).count()
}

#[track_caller]
fn node_edge(cluster: &Cluster, limit: usize, edit: impl Fn(&mut NodeInfo, usize)) {
    let [within, past] = [limit, limit + 1].map(|size| {
        let mut node = NodeInfo::bare(NodeId::MAX, "n".into());
        edit(&mut node, size);
        register(cluster, node).result
    });
    within.unwrap();
    assert!(past.unwrap_err().to_string().ends_with(&format!("above the limit of {limit}")));
}

/// The first page, asked for with more room than a page has.
fn audit_trail(cluster: &Cluster) -> Vec<AuditEntry> {
    let filter = Some(HistoryFilter { namespace: "*".into(), ..HistoryFilter::default() });
    let mut request = tonic::Request::new(ListAuditEntriesRequest { filter, page_size: 5000, ..Default::default() });
    request.metadata_mut().insert("x-nomad-token", cluster.api.token().unwrap().parse().unwrap());
    let mut history = HistoryServiceClient::new(cluster.api.channel());
    cluster.api.block_on(history.list_audit_entries(request)).unwrap().into_inner().entries
}

/// A job with a group for each of `numbers`, and no two ask for the same.
pub fn unlike_groups(id: &str, numbers: std::ops::Range<u32>) -> serde_json::Value {
    let mut body = job(id);
    let mut task = body["Job"]["TaskGroups"][0]["Tasks"][0].take();
    let group = |number: u32| {
        task["Resources"] = json!({ "MemoryMB": 100_000 + number });
        json!({ "Name": format!("g{number}"), "Tasks": [task] })
    };
    body["Job"]["TaskGroups"] = numbers.map(group).collect();
    body
}
