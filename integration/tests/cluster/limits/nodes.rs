//! What is asked of a node, what its tasks may have, and what a process may be started with.

use std::fs;
use std::io::{Read, Write};

use drover_integration::harness::{Cluster, text, until, until_some};
use serde_json::{Value, json};

use super::{Trial, edge_of, letters};
use crate::hostile::job;

pub const TRIALS: &[Trial] = &[
    ("A path", |cluster| {
        let alloc = start(cluster, "browsed", |_| {});
        cluster.until_statuses("browsed", &["running"]);
        let stat = |path: String| cluster.api.send("GET", &format!("/v1/client/fs/stat/{alloc}?path={path}"), "");
        edge_of(4096, [200, 400], |size| stat("/".repeat(size)));
        let top = cluster.data().join("node-1/alloc").join(&alloc);
        fs::create_dir_all(top.join("d/".repeat(200))).unwrap();
        edge_of(1, [200, 400], |size| stat("d/".repeat([127, 130][size - 1])));
        for link in 1..=41 {
            let target = if link == 1 { "d".to_owned() } else { format!("l{}", link - 1) };
            std::os::unix::fs::symlink(target, top.join(format!("l{link}"))).unwrap();
        }
        edge_of(40, [200, 400], |links| stat(format!("l{links}/d")));
    }),
    ("A command with its arguments", |cluster| {
        let (alloc, word) = (text(&cluster.allocs("browsed")[0]["ID"]), letters(100 << 10));
        cluster.cli().ok(&["alloc", "exec", &alloc, "true", &word, &word]);
        cluster.cli().run(&["alloc", "exec", &alloc, "true", &word, &word, &word]).said("at most 256 KiB");
    }),
    ("The same on one node", |cluster| {
        let alloc = text(&cluster.allocs("browsed")[0]["ID"]);
        let follow = |_| {
            let (mut socket, token) = (cluster.api.open_socket(), cluster.api.token().unwrap());
            let path = format!("/v1/client/fs/logs/{alloc}?task=main&type=stdout&follow=true");
            write!(socket, "GET {path} HTTP/1.1\r\nhost: localhost\r\nx-nomad-token: {token}\r\n\r\n").unwrap();
            let mut status = [0; 12];
            socket.read_exact(&mut status).unwrap();
            (socket, String::from_utf8_lossy(&status[9..]).into_owned())
        };
        let open = Vec::from_iter((0..513).map(follow));
        assert_eq!(open.iter().position(|(_, status)| status != "200"), Some(512));
        assert_eq!(open[512].1, "429");
        drop(open);
        until("room again", || follow(0).1 == "200");
    }),
    ("A rolling restart's batch; its wait; the names of its groups and tasks", |cluster| {
        let restart = |body: Value| {
            cluster.api.send("DELETE", "/v1/job/browsed/restart", "");
            cluster.api.send("PUT", "/v1/job/browsed/restart", body)
        };
        edge_of(86_400_000_000_000, [200, 400], |nanos| restart(json!({ "BatchWait": nanos })));
        assert!(restart(json!({ "Groups": [letters(1024)] })).body.contains("limit of 1024"));
    }),
    ("A node's meta after `node meta apply`", |cluster| {
        let apply = |key: &str, kib: usize| {
            cluster.api.send(
                "PUT",
                "/v1/client/metadata",
                json!({ "NodeID": "node-1", "Meta": { key: letters(kib << 10) } }),
            )
        };
        assert_eq!(apply("a", 40).status, 200);
        edge_of(23, [200, 400], |kib| apply("b", kib));
    }),
    ("Things that one task's templates look up", |cluster| {
        let template =
            |n| json!({ "DestPath": format!("local/{n}"), "EmbeddedTmpl": format!("{{{{ nomadService `s{n}` }}}}") });
        start(cluster, "curious", |task| task["Templates"] = (0..1025).map(template).collect());
        until_told(cluster, "curious", "limit of 1024 things");
    }),
    ("A file that `file` reads", |cluster| {
        let large = json!({ "DestPath": "local/large", "EmbeddedTmpl": r#"{{ sprig_repeat 1048577 "a" }}"# });
        let reader = json!({ "DestPath": "local/a", "EmbeddedTmpl": r#"{{ file "local/large" }}"# });
        start(cluster, "reader", |task| task["Templates"] = json!([large, reader]));
        until_told(cluster, "reader", "limit of 1024 KiB");
    }),
    ("The text of a task's event", |cluster| {
        start(cluster, "wordy", |task| task["Config"] = json!({ "command": format!("/{}", "a/".repeat(1500)) }));
        let longest = until_told(cluster, "wordy", "/a/a/a/").len();
        assert!((1000..=1024 + "...".len()).contains(&longest), "{longest}");
    }),
    ("A rule that is named as ruling nodes out", |cluster| {
        let mut body = job("choosy");
        body["Job"]["Constraints"] = json!([{ "LTarget": "${node.class}", "RTarget": letters(1000), "Operand": "=" }]);
        let failed = cluster.api.put("/v1/job/choosy/plan", &body)["FailedTGAllocs"].take();
        let rules = &failed.as_object().unwrap().values().next().unwrap()["ConstraintFiltered"];
        assert_eq!(Vec::from_iter(rules.as_object().unwrap().keys().map(String::len)), [512 + "...".len()]);
    }),
    ("`--keep-finished`", |cluster| refused(cluster, "client", &["--keep-finished=10001"], "0..=10000")),
    ("Replicas that found a cluster", |cluster| {
        refused(cluster, "state", &["--peers=state-1=127.0.0.1:1,state-2=127.0.0.1:2"], "1, 3 or 5");
    }),
    ("A replica's name, or a region's", |cluster| {
        for flag in ["name", "region"] {
            refused(cluster, "state", &[&format!("--{flag}={}", letters(65))], "1 to 64");
        }
    }),
    ("A service's `--config` file", |cluster| {
        let path = cluster.data().join("large.toml");
        fs::write(&path, "\n".repeat((1 << 20) + 1)).unwrap();
        refused(cluster, "state", &[&format!("--config={}", path.display())], "larger than 1048576");
    }),
    ("Brokers, schedulers and nodes of `drover dev`", |cluster| {
        for (flag, most) in [("brokers", 10), ("schedulers", 32), ("nodes", 100)] {
            refused(cluster, "dev", &[&format!("--{flag}={}", most + 1)], &format!("..={most}"));
        }
    }),
    ("Nodes of one `drover simulate nodes`", |cluster| {
        assert_ne!(cluster.cli().run(&["simulate", "nodes", "--count=100001"]).said("1..=100000").code, Some(0));
    }),
    ("A file of certificates or a key", |cluster| {
        let directory = cluster.data().join("large-tls");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("ca.pem"), "\n".repeat((1 << 20) + 1)).unwrap();
        refused(cluster, "state", &[&format!("--tls-dir={}", directory.display())], "larger than 1048576");
    }),
    ("A task's `secrets/`, where it is a tmpfs", |cluster| {
        let alloc = start(cluster, "secretive", |task| {
            task["Templates"] = json!([{ "DestPath": "local/a", "EmbeddedTmpl": "a" }])
        });
        cluster.until_statuses("secretive", &["running"]);
        let fill = |mib: u32| {
            let script = format!("head -c {mib}M /dev/zero >$NOMAD_SECRETS_DIR/a");
            cluster.cli().run(&["alloc", "exec", &alloc, "sh", "-c", &script])
        };
        fill(15).exited(0);
        fill(17).said("No space left");
    }),
    ("What references add to them", |cluster| {
        start(cluster, "inflated", |task| {
            task["Env"] = json!({ "LARGE": letters(5 << 10) });
            task["Services"] = json!([{ "Name": "s", "Provider": "nomad", "Tags": ["${LARGE}", "b${LARGE}"] }]);
        });
        until_told(cluster, "inflated", "more than 8192 bytes");
    }),
    ("A check's output", |cluster| {
        let check = json!({ "Name": "c", "Type": "script", "Command": "sh", "Args": ["-c", format!("echo {}; exit 2", letters(1000))], "Interval": 1e9 as u64, "Timeout": 1e10 as u64 });
        let alloc = start(cluster, "checked", |task| {
            task["Services"] = json!([{ "Name": "s", "Provider": "nomad", "Checks": [check] }])
        });
        let output = until_some("the check to run", || {
            let checks = cluster.api.get(&format!("/v1/allocation/{alloc}/checks"));
            Some(text(&checks.as_object()?.values().next()?["Output"])).filter(|output| output.contains("aaaa"))
        });
        assert!((250..=256 + "...".len()).contains(&output.len()), "{output}");
    }),
    ("A line of that output, or of `job logs`", |cluster| {
        start(cluster, "long", |task| {
            task["Config"] =
                json!({ "command": "sh", "args": ["-c", "head -c 1M /dev/zero | tr -c a a; echo; sleep 300"] })
        });
        let longest = until_some("all of the line", || {
            let output = cluster.cli().run(&["job", "logs", "long"]).stdout;
            let runs = output.split(|c| c != 'a').map(str::len);
            runs.clone().max().filter(|_| runs.sum::<usize>() >= 1 << 20)
        });
        assert!((16 << 10..1 << 20).contains(&longest), "{longest}");
    }),
];

/// Returns the allocation of a task that sleeps, unless `edit` has it do otherwise.
pub fn start(cluster: &Cluster, id: &str, edit: impl Fn(&mut Value)) -> String {
    let mut body = job(id);
    body["Job"]["Update"] = json!({ "MaxParallel": 0 });
    let task = &mut body["Job"]["TaskGroups"][0]["Tasks"][0];
    (task["Config"], task["Resources"]) =
        (json!({ "command": "/bin/sleep", "args": ["300"] }), json!({ "MemoryMB": 16 }));
    edit(task);
    cluster.api.put("/v1/jobs", &body);
    until("an allocation", || !cluster.allocs(id).is_empty());
    text(&cluster.allocs(id)[0]["ID"])
}

/// Returns the event of the job's task that has `words`.
#[track_caller]
fn until_told(cluster: &Cluster, job: &str, words: &str) -> String {
    let mut messages = Vec::new();
    let told = || {
        let events = cluster.allocs(job)[0]["TaskStates"]["main"]["Events"].take();
        let latest = Vec::from_iter(events.as_array()?.iter().map(|event| text(&event["DisplayMessage"])));
        if latest != messages {
            eprintln!("{job}: {latest:?}");
            messages = latest;
        }
        messages.iter().find(|message| message.contains(words)).cloned()
    };
    until_some(words, told)
}

#[track_caller]
fn refused(cluster: &Cluster, service: &str, flags: &[&str], words: &str) {
    let data = format!("--data-dir={}", cluster.data().join("refused").display());
    assert_ne!(crate::drover().run(&[&[service, &data], flags].concat()).said(words).code, Some(0));
}
