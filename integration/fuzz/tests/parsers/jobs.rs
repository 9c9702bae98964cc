//! Job files, and the other files that are written like them.

use std::collections::BTreeMap;

use drover_fuzz::{Mangler, Rng, mangle, run, texts};
use drover_jobspec::{
    Defaults, Document, Options, Problems, VarFile, diff, read, read_node_pool, read_policy, to_nomad_json,
};
use drover_model::Job;
use drover_model::codec::Wire;
use serde_json::{Value, json};

const EVERYTHING: &str = include_str!("../../../../crates/jobspec/src/tests/everything.nomad.hcl");
const EVERYTHING_JSON: &str = include_str!("../../../../crates/jobspec/src/tests/everything.json");
const LATER: &str = include_str!("../../../../crates/jobspec/src/tests/later.nomad.hcl");
const EXPRESSIONS: &str = include_str!("../../../../crates/jobspec/src/tests/expressions.txt");
const PLAIN_JOB: &str = r#"job "j" {
  group "g" {
    task "t" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}"#;

/// A refusal must be fit to show.
fn accepted<T>(outcome: Result<T, Problems>) -> Option<T> {
    outcome.inspect_err(|problems| assert!(!problems.render(false).is_empty() && !problems.to_string().is_empty())).ok()
}

/// What is read as a job must come back the same from the ledger's encoding and from Nomad's JSON.
fn is_job(document: Result<Document, Problems>) -> bool {
    let (Some(document), defaults) = (accepted(document), Defaults::default()) else { return false };
    document.warnings().render(false);
    accepted(document.admit(&defaults));
    let Some(job) = accepted(document.decode(&defaults)) else { return false };
    assert!(Job::decode(&job.encode()).unwrap() == job);
    let again =
        Document::from_json(to_nomad_json(&job)).decode(&defaults).unwrap_or_else(|problems| panic!("{problems}"));
    assert!(again == job, "{}", diff(Some(&job), &again));
    assert!(!diff(None, &job).to_string().is_empty());
    true
}

fn mangler_of(samples: &[Value]) -> Mangler {
    let mut mangler = Mangler::default();
    samples.iter().for_each(|sample| mangler.learn(sample));
    mangler
}

#[test]
fn job_files() {
    let old_style = LATER.replace(" {\n", "\n{\n");
    let samples = [EVERYTHING, LATER, &old_style, drover_jobspec::EXAMPLE, EVERYTHING_JSON];
    run(300, |rng| mangle(rng, &samples), |bytes| is_job(read("job", bytes, &Options::default())));
}

#[test]
fn jobs_in_json() {
    let later = read("job", LATER.as_bytes(), &Options::default()).unwrap().to_json();
    let samples = [serde_json::from_str(EVERYTHING_JSON).unwrap(), later];
    let mangler = mangler_of(&samples);
    let make = |rng: &mut Rng| {
        let sample = &samples[rng.usize(..samples.len())];
        mangler.mangle(rng, sample)
    };
    run(300, make, |job| is_job(Ok(Document::from_json(job.clone()))));
}

#[test]
fn expressions_and_functions() {
    let samples = Vec::from_iter(EXPRESSIONS.lines().filter_map(|case| Some(case.rsplit_once(" ==> ")?.0)));
    texts(&samples, 2000, |expression| {
        let file = format!("locals {{\nx = {expression}\n}}\n{PLAIN_JOB}");
        accepted(read("job", file.as_bytes(), &Options::default())).is_some()
    });
}

#[test]
fn variables_and_their_files() {
    let file = format!(
        "variable \"n\" {{ default = 1 }}\nvariable \"m\" {{\ntype = map(list(object({{ a = number }})))\ndefault = {{}}\n}}\n{PLAIN_JOB}"
    );
    let with = |options| accepted(read("job", file.as_bytes(), &options)).is_some();
    texts(&["n = 2\nm = { k = [{ a = 1 }] }\n", r#"{"n": 2, "m": {"k": [{"a": 1.5}]}}"#], 1000, |text| {
        with(Options { var_files: vec![VarFile { name: "vars".into(), text: text.into() }], ..Options::default() })
    });
    texts(&["n=2", "m={ k = [{ a = 1 }] }"], 1000, |text| {
        with(Options { vars: vec![text.into()], ..Options::default() })
    });
}

#[test]
fn durations() {
    texts(&["1h30m", "2.5s", "100ms", "1.5µs", "2562047h47m16.854775807s"], 1000, |text| {
        let task = json!({ "Name": "t", "Driver": "raw_exec", "Config": { "command": "a" }, "KillTimeout": text });
        is_job(Ok(Document::from_json(json!({ "ID": "j", "TaskGroups": [{ "Name": "g", "Tasks": [task] }] }))))
    });
}

#[test]
fn policies_and_node_pools() {
    let policies = [
        "namespace \"web-*\" {\npolicy = \"read\"\ncapabilities = [\"read-fs\", \"submit-job\"]\n\
         variables {\npath \"app/*\" { capabilities = [\"read\"] }\n}\n}\nhost_volume \"*c*\" { policy = \"read\" }\nnode { policy = \"write\" }",
        r#"{"namespace": [{"web-*": {"policy": "read", "variables": {"path": {"a/*": {"capabilities": ["deny"]}}}}}], "agent": null}"#,
    ];
    texts(&policies, 3000, |text| {
        let rules = accepted(read_policy("policy", text.as_bytes()));
        rules
            .inspect(|rules| _ = rules.allows_variable("web-é", "app/x", drover_model::access::Capability::Read))
            .is_some()
    });
    let pool = "node_pool \"gpu\" {\n description = \"cards\"\n meta { team = \"ml\" }\n}";
    texts(&[pool], 2000, |text| accepted(read_node_pool("pool", text.as_bytes())).is_some());
}

#[test]
fn docker_options() {
    let samples = [json!({
        "image": "example.com:5000/a/b:1@sha256:0f", "command": "a", "args": ["b"], "port_map": [{ "http": "80" }],
        "privileged": "true", "shm_size": 1024, "ulimit": { "nofile": "5:6" }, "cap_add": ["cap_net_admin"],
        "volumes": ["a:/b:ro"], "dns_servers": ["10.0.0.1"], "labels": { "a": "b" }, "extra_hosts": ["a:10.0.0.1"],
        "mount": [{ "type": "tmpfs", "target": "/t", "tmpfs_options": { "size": 9 } }, { "type": "bind", "source": "/a", "target": "/b" }],
        "logging": { "type": "journald", "config": { "tag": "a" } }, "auth": { "username": "a", "password": "b" },
        "devices": [{ "host_path": "/dev/a", "cgroup_permissions": "rw" }], "image_pull_timeout": "5m", "pids_limit": 9,
    })];
    let mangler = mangler_of(&samples);
    let sample: BTreeMap<String, Value> = serde_json::from_value(samples[0].clone()).unwrap();
    let is_read = |config: &_| drover_dockerspec::Options::read(config).map_err(|fault| fault.to_string()).is_ok();
    run(2000, |rng| mangler.mangle(rng, &sample), is_read);

    texts(
        &["redis", "library/redis:7.2_a", "https://127.0.0.1:5000/a/b", "example.com/a:latest@sha256:0f"],
        5000,
        |text| {
            let image = drover_dockerspec::Image::parse(text);
            image
                .inspect(|image| assert!(!image.registry().is_empty() && image.to_string().contains(image.version())))
                .is_some()
        },
    );
}
