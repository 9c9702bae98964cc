//! Tasks that flood their logs, fork and ignore signals. Each has a bound of its own, in case the node's is missing.

use std::fs;

use drover_integration::harness::{Cluster, needs, text, until};
use serde_json::json;

use super::check_unharmed;

/// Returns its allocation.
fn start(cluster: &Cluster, driver: &str, script: &str) -> String {
    let task = json!({
        "Name": "main", "Driver": driver, "Config": { "command": "/bin/sh", "args": ["-c", script] },
        "KillTimeout": 200_000_000, "Resources": { "MemoryMB": 200 }, "LogConfig": { "MaxFiles": 2, "MaxFileSizeMB": 1 },
    });
    let job = json!({ "ID": "rogue", "Type": "batch", "TaskGroups": [{ "Name": "work", "Tasks": [task] }] });
    cluster.api.put("/v1/jobs", &json!({ "Job": job }));
    cluster.until_statuses("rogue", &["running"]);
    let alloc = text(&cluster.allocs("rogue")[0]["ID"]);
    let mark = cluster.data().join("node-1/alloc").join(&alloc).join("alloc/data/ready");
    until("the task to have done its worst", || mark.exists());
    alloc
}

fn processes_of(alloc: &str) -> usize {
    let environments =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("environ")));
    environments.filter(|it| String::from_utf8_lossy(it).contains(&format!("NOMAD_ALLOC_ID={alloc}"))).count()
}

/// The node runs other work beside it, and is then rid of all of it.
fn check_node_copes(cluster: &Cluster, alloc: &str) {
    let processes = cluster.processes();
    cluster.submit(&cluster.journal.batch("other", "true"));
    cluster.until_statuses("other", &["complete"]);
    cluster.api.send("DELETE", "/v1/job/rogue", "").json();
    cluster.until_statuses("rogue", &["complete"]);
    assert_eq!(processes_of(alloc), 0);
    assert_eq!(cluster.api.list("/v1/nodes")[0]["Status"], "ready");
    check_unharmed(cluster, &processes);
}

#[test]
fn a_flood_of_output_takes_no_more_disk_or_memory_than_its_logs_may() {
    let cluster = crate::cluster().start();
    let script = r#"head -c 200000000 /dev/zero; grep VmHWM /proc/$PPID/status >"$NOMAD_ALLOC_DIR/data/peak"
        touch "$NOMAD_ALLOC_DIR/data/ready"; exec timeout 120 sh -c 'while head -c 1000000 /dev/zero; do sleep 0.05; done'"#;
    let alloc = start(&cluster, "raw_exec", script);
    check_node_copes(&cluster, &alloc);
    let shared = cluster.data().join("node-1/alloc").join(alloc).join("alloc");
    let bytes: u64 =
        fs::read_dir(shared.join("logs")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((1 << 20..=2 << 20).contains(&bytes), "{bytes}");
    let peak = fs::read_to_string(shared.join("data/peak")).unwrap();
    assert!(peak.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() < 64 << 10, "the supervisor's {peak}");
}

/// It makes at most 300 processes that last two minutes, and then 2,000 that each make the next and exit.
const FORKER: &str = r#"trap '' INT TERM HUP QUIT
    hop() { [ "$1" -gt 0 ] && { sleep 0.01; hop $(($1 - 1)) & } }
    (i=0; while [ $i -lt 300 ]; do setsid sleep 120 & i=$((i + 1)); done)
    : >"$NOMAD_ALLOC_DIR/data/ready"
    command eval '(hop 2000)'
    exec sleep 120"#;

#[test]
fn a_task_that_forks_and_ignores_signals_is_killed_whole() {
    let cluster = crate::cluster().start();
    let alloc = start(&cluster, "raw_exec", FORKER);
    until("all of its processes", || processes_of(&alloc) > 300);
    check_node_copes(&cluster, &alloc);
}

#[test]
fn a_task_gets_no_more_processes_than_the_node_allows() {
    if !needs::root() {
        return;
    }
    for (driver, flag) in [("exec", "exec-pids-limit=64"), ("raw_exec", "raw-exec-pids-limit=64")] {
        let cluster = crate::cluster().client_flag(flag).start();
        let alloc = start(&cluster, driver, FORKER);
        until("it to come near its limit", || processes_of(&alloc) > 50);
        // The kernel's own count, since a walk of /proc can count a process along with its successors.
        let counts =
            crate::exec::cgroups(&alloc).into_iter().flat_map(|it| fs::read_to_string(it.join("pids.current")));
        let most = counts.map(|count| count.trim().parse::<u32>().unwrap()).max();
        assert!(most.is_some_and(|most| (1..=64).contains(&most)), "{driver}: {most:?}");
        check_node_copes(&cluster, &alloc);
    }
}

#[test]
fn a_task_that_makes_cgroups_inside_its_own_leaves_none() {
    if !needs::root() {
        return;
    }
    let cluster = crate::cluster().start();
    let alloc = start(&cluster, "raw_exec", r#": >"$NOMAD_ALLOC_DIR/data/ready"; exec sleep 120"#);
    let [own] = &crate::exec::cgroups(&alloc)[..] else { panic!("it has no cgroup, or several") };
    let inner = own.join("a/b");
    fs::create_dir_all(&inner).unwrap();
    fs::write(inner.join("cgroup.procs"), fs::read(own.join("cgroup.procs")).unwrap()).unwrap();
    check_node_copes(&cluster, &alloc);
    assert!(!own.exists());
}
