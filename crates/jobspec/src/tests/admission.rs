//! What is honoured is admitted, and everything else is refused by name.

use expect_test::expect;
use serde_json::json;

use super::{EVERYTHING, LATER, admit, document, job_with, told};
use crate::{Defaults, Document, EXAMPLE};

#[test]
fn what_is_honoured_is_admitted() {
    let text = job_with(
        r#"type = "batch"; node_pool = "all"; all_at_once = false; update { max_parallel = 0 }; ui { description = "x" }
           parameterized { max_concurrent = 2 }; constraint { distinct_hosts = true }"#,
        r#"dense_indexes = true; max_run_duration = "1h"; shutdown_delay = "0s"; consul {}
           network {; mode = "host"; port "a" { to = -1 }; port "b" {; static = 80; host_network = "default"; }; }"#,
        r#"kill_signal = "sigterm"; leader = false; dispatch_payload { file = "in/put" }; identity {}"#,
    );
    let job = admit(&text).unwrap();
    let ports: Vec<_> = job.groups[0].ports().map(|ask| (&*ask.port.label, ask.port.fixed, ask.port.to)).collect();
    assert_eq!(ports, [("b", Some(80), None), ("a", None, None)]);
    assert_eq!(job.groups[0].tasks[0].kill_signal.as_deref(), Some("SIGTERM"));

    admit(EXAMPLE).unwrap();
    assert_eq!(document(EXAMPLE).warnings().to_string(), "");
}

#[test]
fn artifacts_and_networks_are_judged_by_their_values() {
    let artifacts = r#"
        artifact { source = "github.com/o/r//sub" }
        artifact { source = "$${NOMAD_META_where}" }
        artifact { source = "s3::https://key:secret@host.test/a" }
        artifact { source = "bucket.s3.amazonaws.com/a" }
        artifact { source = "hg::https://host.test/a" }
        artifact { source = "/etc/hosts" }
        artifact {; source = "git::https://host.test/r"; options { checksum = "md5:0" }; }
        artifact {; source = "https://host.test/a"; options { aws_access_key_secret = "secret" }; }
        resources {; network { mode = "bridge" }; }"#;
    let networks = r#"
        network {; hostname = "web"; dns { servers = ["10.0.0.1"] }; port "a" { static = 53 }; }
        network {; mode = "bridge"; port "b" {; static = 53; host_network = "vpn"; }; }"#;
    expect![[r#"
        group "g": port 53 on two host networks is not supported yet
        group "g", network: hostname needs a network of the group's own, such as mode = "bridge"
        group "g", network: only one of a group's network blocks can have a mode or dns
        group "g", task "t", artifact: an artifact from s3 is not supported yet
        group "g", task "t", artifact: an artifact from s3 is not supported yet
        group "g", task "t", artifact: an artifact from hg is not supported yet
        group "g", task "t", artifact: a source must start with http://, https:// or git::
        group "g", task "t", artifact: git has no option "checksum"
        group "g", task "t", artifact: the option "aws_access_key_secret" does not apply to an HTTP source
        group "g", task "t", resources, network: mode belongs in the group's network block"#]]
    .assert_eq(&told(&admit(&job_with("", networks, artifacts)).unwrap_err()));
}

#[test]
fn the_json_of_2016_is_admitted() {
    let network = json!({"Public": false, "CIDR": "", "MBits": 10, "ReservedPorts": null, "DynamicPorts": [{"Label": "a", "Value": 0}]});
    let task = json!({
        "Name": "t", "Driver": "raw_exec", "User": "", "Config": {"command": "/bin/sleep", "args": [5]}, "Services": null,
        "Resources": {"CPU": 20, "MemoryMB": 20, "DiskMB": 400, "IOPS": 0, "Networks": [network]},
    });
    let document = Document::from_json(json!({"Job": {
        "ID": "old", "Priority": 0, "Update": {"Stagger": 0, "MaxParallel": 0}, "Status": "dead", "CreateIndex": 7,
        "TaskGroups": [{"Name": "g", "Tasks": [task]}],
    }}));
    let job = document.admit(&Defaults::default()).unwrap();
    let group = &job.groups[0];
    assert_eq!((job.priority, group.resources().disk_mb, group.ports().count()), (50, 400, 1));
    assert_eq!(group.tasks[0].config["args"], json!(["5"]));
    expect![[r#"group "g", task "t", resources, network: mbits is obsolete, and has no effect"#]]
        .assert_eq(&document.warnings().to_string());
}

#[test]
fn the_rest_is_refused_by_name() {
    let others = [
        job_with("type = \"system\"\nupdate { canary = 1 }", "", ""),
        job_with("", "", "").replace("raw_exec", "podman"),
        job_with("", "", "")
            .replace("config { command = \"/bin/true\" }", "config {\ncommand = \"x\"\ncgroup_v2_override = \"x\"\n}"),
    ];
    let texts = [EVERYTHING, LATER].into_iter().chain(others.iter().map(String::as_str));
    let refusals: Vec<_> = texts.map(|text| told(&admit(text).unwrap_err())).collect();
    expect![[r#"
        group "web": consul is not supported yet
        group "web", volume "data": type "csi" is not supported yet
        group "web", volume "data": access_mode "single-node-reader-only" is not supported yet
        group "web", volume "data": attachment_mode "file-system" is not supported yet
        group "web", volume "data": mount_options is not supported yet
        group "web", service, check: expose is not supported yet
        group "web", service: connect is not supported yet
        group "web", service: connect is not supported yet
        group "web", task "server": kind "connect-native:edge" is not supported yet
        group "web", task "server": identity is not supported yet
        group "web", task "server": csi_plugin is not supported yet
        group "web", task "server": scaling is not supported yet
        group "worker", volume "scratch": per_alloc is not supported yet
        multiregion is not supported yet

        periodic together with parameterized is not supported yet
        group "shards", service: identity is not supported yet
        group "shards", task "work": consul is not supported yet
        group "shards", task "work": identity is not supported yet

        update: a system job can't have canaries, since a node runs only one of its allocations

        group "g", task "t": driver "podman" is not supported yet

        group "g", task "t": the option cgroup_v2_override is not supported yet"#]]
    .assert_eq(&refusals.join("\n\n"));
}
