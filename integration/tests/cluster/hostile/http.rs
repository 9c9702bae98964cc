//! Every route of Nomad's HTTP API.

use std::collections::BTreeSet;

use drover_fuzz::{Mangler, Rng, mangle, mangle_text};
use drover_gateway::{route_parameters, routes};
use drover_integration::harness::{PATIENCE, confined};
use serde_json::{Value, json};

use super::{BRIEFLY, Victim, job};

const OF_ANY_ROUTE: [&str; 7] = ["namespace", "region", "pretty", "stale", "index", "wait", "next_token"];
const HEADERS: [(&str, &str); 7] = [
    ("grpc-timeout", "100S"),
    ("drover-request-id", "0a1b2c3d-4e5f-4061-8273-8495a6b7c8d9"),
    ("drover-region", "global"),
    ("drover-forwarded", "acl"),
    ("x-nomad-token", "0a1b2c3d-4e5f-4061-8273-8495a6b7c8d9"),
    ("host", "a.localhost:80"),
    ("origin", "http://localhost"),
];

fn escaped(text: &str) -> String {
    text.bytes()
        .map(|byte| if byte.is_ascii_alphanumeric() { char::from(byte).to_string() } else { format!("%{byte:02x}") })
        .collect()
}

fn path(pattern: &str, id: &str) -> String {
    pattern.replace(":id", &escaped(id)).replace("*path", &escaped(id)).replace(":instance", "a")
}

impl Victim {
    /// What the route would take. One that is not known here gets fields that it has never heard of.
    fn body(&self, rng: &mut Rng, pattern: &str) -> Value {
        let mut word = |field| self.word(rng, field);
        match pattern.trim_end_matches("/:id").rsplit('/').next().unwrap() {
            "jobs" | "job" | "plan" => job("web"),
            "parse" => json!({ "JobHCL": drover_jobspec::EXAMPLE, "Canonicalize": true, "Variables": "" }),
            "revert" | "stable" => json!({ "JobVersion": 0 }),
            "scale" => {
                json!({ "Count": 2, "Target": { "Group": word("group") }, "Message": "a", "Meta": { "a": 1 }, "Remove": [] })
            }
            "restart" if pattern.starts_with("/v1/job") => {
                json!({ "BatchSize": word(""), "BatchWait": 1, "Groups": [word("group")] })
            }
            "dispatch" => json!({ "Payload": "YQ==", "Meta": { "a": "b" } }),
            "promote" => json!({ "Groups": [word("group")] }),
            "allocation-health" => json!({ "HealthyAllocationIDs": [word("alloc")] }),
            "signal" => json!({ "Task": word("task"), "Signal": "SIGHUP" }),
            "evaluations" => json!({ "EvalIDs": [word("eval")], "Filter": word("filter") }),
            "drain" => json!({ "DrainSpec": { "Deadline": 1, "IgnoreSystemJobs": true }, "Meta": { "a": "b" } }),
            "eligibility" => json!({ "Eligibility": "eligible" }),
            "metadata" => json!({ "NodeID": word("node"), "Meta": { "a": "b", "c": null } }),
            "token" => {
                json!({ "Type": "client", "Policies": ["a"], "ExpirationTTL": "1h", "ExpirationTime": "2100-01-02T15:04:05Z" })
            }
            "policy" => json!({ "Rules": word("rules"), "JobACL": { "Namespace": "default", "JobID": word("job") } }),
            "namespace" | "pool" | "pools" => json!({ "Name": "a", "Description": "b", "Meta": { "a": "b" } }),
            "*path" => json!({ "Items": { "a": "b" } }),
            "search" => json!({ "Prefix": word(""), "Context": "all" }),
            "fuzzy" => json!({ "Text": word("job"), "Context": "all" }),
            "configuration" => {
                json!({ "SchedulerAlgorithm": "spread", "PreemptionConfig": { "BatchSchedulerEnabled": true } })
            }
            _ => json!({}),
        }
    }

    fn head(&self, rng: &mut Rng, verb: &str, pattern: &str, length: usize) -> String {
        let named = pattern.split_once("/:id").map_or("", |(before, _)| before);
        let id = self.word(rng, &named.replace("client/fs", "alloc").replace("namespace", ""));
        let mut names = Vec::from_iter(route_parameters(pattern).filter(|_| rng.bool()));
        names.extend(OF_ANY_ROUTE.into_iter().chain(["per_page"]).filter(|_| rng.u8(..16) == 0));
        let query = Vec::from_iter(names.into_iter().map(|name| format!("{name}={}", escaped(&self.word(rng, name)))));
        let mut head =
            format!("{verb} {}?{} HTTP/1.1\r\ncontent-length: {length}", path(pattern, &id), query.join("&"));
        if let Some((name, value)) = HEADERS.get(rng.usize(..HEADERS.len() * 6)) {
            head += &format!("\r\n{name}: {}", mangle_text(rng, &[value]).replace(char::is_control, ""));
        }
        head
    }
}

#[test]
fn every_route_refuses_what_is_malformed_or_too_large() {
    confined(|| {
        let victim = Victim::start();
        let api = &victim.cluster.api;
        for (verb, pattern) in routes() {
            let send = |id: &str, header: &str, body: &[u8]| {
                let head = format!("{verb} {} HTTP/1.1\r\n{header}", path(pattern, id));
                api.send_bytes(&head, body, PATIENCE).unwrap().0
            };
            assert_eq!(send("a", "content-length: 300000000", b""), 413, "{verb} {pattern}");
            assert_eq!(send("a", "transfer-encoding: chunked", b"zz\r\n"), 400, "{verb} {pattern}");
            assert_eq!(send("a", "content-length: -1", b""), 400, "{verb} {pattern}");
            if verb == "PUT" && !pattern.starts_with("/v1/system/") {
                for body in [&b"{\"a\":\xff"[..], b"[]", &b"{\"a\":".repeat(1000)] {
                    let status = send("a", &format!("content-length: {}", body.len()), body);
                    assert!((400..500).contains(&status), "{verb} {pattern}: {status}");
                }
            }
        }
        assert_eq!(api.send("GET", "/v1/evaluations/count?per_page=1", "").status, 400);
        let long = format!("GET /v1/jobs?prefix={} HTTP/1.1", "a".repeat(70_000));
        assert_eq!(api.send_bytes(&long, b"", PATIENCE).unwrap().0, 414);
        victim.check_unharmed();
    });
}

#[test]
fn no_route_is_harmed_by_mangled_requests() {
    confined(|| {
        let mut victim = Victim::start();
        let (mut taken, mut requests) = (BTreeSet::new(), 0);
        for seed in drover_fuzz::seeds(6) {
            let (rng, mut routes) = (&mut Rng::with_seed(seed), Vec::from_iter(routes()));
            victim.furnish();
            rng.shuffle(&mut routes);
            let mut mangler = Mangler::default();
            routes.iter().for_each(|(_, pattern)| mangler.learn(&victim.body(rng, pattern)));
            for (verb, pattern) in routes.into_iter().flat_map(|route| [route; 2]) {
                let sound = victim.body(rng, pattern);
                let body = match rng.u8(..6) {
                    _ if verb == "GET" => Vec::new(),
                    0 | 1 => sound.to_string().into_bytes(),
                    2 => mangle(rng, &[sound.to_string()]),
                    _ => mangler.mangle(rng, &sound).to_string().into_bytes(),
                };
                let head = victim.head(rng, verb, pattern, body.len());
                let answer = victim.cluster.api.send_bytes(&head, &body, BRIEFLY);
                let (status, body) = (answer.as_ref().map(|(status, _)| *status), String::from_utf8_lossy(&body));
                assert!(status != Some(500), "DROVER_FUZZ_SEED={seed}: {head:.1000} {body:.1000}: {answer:?}");
                taken.extend((status == Some(200)).then_some((verb, pattern)));
                requests += 1;
            }
        }
        eprintln!("{requests} requests; {} of {} routes took one", taken.len(), routes().count());
        assert!(taken.len() > routes().count() / 4, "only these took any: {taken:?}");
        victim.check_unharmed();
    });
}

/// A job lies deeper in a snapshot or a change stream than in the command that brings it.
#[test]
fn a_job_that_is_taken_can_be_read_back_however_deeply_it_nests() {
    let cluster = crate::cluster().nodes(0).start();
    let (api, processes, mut taken) = (&cluster.api, cluster.processes(), 0);
    for depth in (40..125).step_by(2) {
        let mut deep = job("web");
        let nested = (0..depth).fold(json!(1), |inner, _| json!({ "a": inner }));
        deep["Job"]["TaskGroups"][0]["Scaling"]["Policy"] = nested;
        let answer = api.send("PUT", "/v1/jobs", deep);
        assert!([200, 400].contains(&answer.status), "{depth}: {answer:?}");
        taken += usize::from(answer.status == 200);
        assert_eq!(api.send("GET", "/v1/job/web/versions?pretty", "").status, 200, "{depth}");
    }
    assert!((1..40).contains(&taken), "{taken}");
    let file = cluster.data().join("saved").display().to_string();
    cluster.cli().ok(&["operator", "snapshot", "save", &file]);
    cluster.cli().ok(&["operator", "snapshot", "inspect", &file]);
    super::check_unharmed(&cluster, &processes);
}
