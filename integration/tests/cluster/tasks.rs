//! What a node does for a task: its surroundings, its output, its end, and its supervisor.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use drover_integration::harness::{Cluster, Run, text, until, until_equal, until_some};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::cluster;

const RESTART_ONCE: [&str; 3] = ["attempts = 1", "delay = \"10ms\"", "mode = \"fail\""];

/// Makes three processes that ignore SIGINT and outlive their parents: one in the task's group, one in a session of
/// its own, and one with no environment. It then lists them in `local/strays`.
const STRAYS: &str = r#"
(sleep 600 & echo $! >>local/new); (setsid sleep 600 & echo $! >>local/new); (env -i sleep 600 & echo $! >>local/new)
mv local/new local/strays
"#;

fn alloc_dir(cluster: &Cluster, run: &Run) -> PathBuf {
    cluster.data().join("node-1/alloc").join(&run.alloc)
}

/// Waits for a file that the task writes under `local`.
fn local_file(cluster: &Cluster, run: &Run, name: &str) -> String {
    let path = alloc_dir(cluster, run).join("main/local").join(name);
    until_some(name, || fs::read_to_string(&path).ok().filter(|text| text.ends_with('\n')))
}

fn pids(text: &str) -> Vec<Pid> {
    text.lines().map(|line| Pid::from_raw(line.parse().unwrap()).unwrap()).collect()
}

/// One that has exited has no arguments, reaped or not.
fn exists(pid: &Pid) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|arguments| !arguments.is_empty())
}

fn parent(pid: Pid) -> Pid {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    pids(status.lines().find_map(|line| line.strip_prefix("PPid:\t")).unwrap())[0]
}

fn events(cluster: &Cluster, job: &str, kind: &str) -> Vec<Value> {
    let events =
        cluster.allocs(job).first().and_then(|alloc| alloc["TaskStates"]["main"]["Events"].as_array().cloned());
    events.into_iter().flatten().filter(|event| event["Type"] == kind).collect()
}

fn submit_command(cluster: &Cluster, id: &str, in_task: &str) {
    let job = format!(
        r#"job "{id}" {{
             type = "batch"
             group "work" {{
               reschedule {{ attempts = 0 }}
               task "main" {{
                 driver = "raw_exec"
                 {in_task}
               }}
             }}
           }}"#
    );
    cluster.cli().input(job).ok(&["job", "run", "-detach", "-"]);
}

#[test]
fn a_task_gets_its_directories_variables_and_payload_and_nothing_of_the_clients() {
    let cluster = cluster().env("VAULT_TOKEN", "withheld").env("INHERITED", "yes").start();
    let script = r#"
        echo "$WHERE $INHERITED $VAULT_TOKEN $NOMAD_META_item $(cat "$NOMAD_TASK_DIR/in/data") $(cat)"
        echo "$NOMAD_ADDR_http" | grep -c '^127.0.0.1:[0-9][0-9]*$'
        ls -d local secrets tmp "$NOMAD_ALLOC_DIR"/data "$NOMAD_ALLOC_DIR"/tmp | wc -l
        grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2 | cut -c10-
        ls /proc/self/fd | wc -l"#;
    let job = (cluster.journal.batch("work", script))
        .in_job("parameterized { meta_required = [\"item\"] }")
        .in_group("network {\nport \"http\" {}\n}")
        .in_task("dispatch_payload { file = \"in/data\" }")
        .in_task("env { WHERE = \"${node.unique.name}/${attr.kernel.name}\" }");
    cluster.submit(&job);
    cluster.cli().input("payload").ok(&["job", "dispatch", "-wait", "-meta", "item=${PATH}", "work", "-"]);

    let [run] = cluster.journal.until_started("work");
    let output = cluster.cli().ok(&["alloc", "logs", &run.alloc]);
    // `ls` has a fourth descriptor, for the listing itself.
    assert_eq!(output, "node-1/linux yes  ${PATH} payload \n1\n5\n0000000\n0000000\n4\n");
}

#[test]
fn a_task_runs_as_its_user_if_the_client_is_root() {
    let cluster = cluster().start();
    let task = r#"user = "nobody"
                  restart { attempts = 0 }
                  config {
                    command = "sh"
                    args = ["-c", "touch secrets/own && id -un && id -G | grep -cvw 0"]
                  }"#;
    submit_command(&cluster, "work", task);
    if rustix::process::geteuid().is_root() {
        cluster.until_statuses("work", &["complete"]);
        assert_eq!(cluster.cli().ok(&["alloc", "logs", &text(&cluster.allocs("work")[0]["ID"])]), "nobody\n1\n");
    } else {
        cluster.until_statuses("work", &["failed"]);
        assert!(text(&events(&cluster, "work", "Driver Failure")[0]["DisplayMessage"]).contains("runs as root"));
    }
}

#[test]
fn a_start_error_is_retried_until_it_passes_unless_it_never_can() {
    let cluster = cluster().start();
    let command = cluster.data().join("late");
    let task = |command: &str| {
        format!("restart {{\nattempts = 1000\ndelay = \"100ms\"\n}}\nconfig {{ command = {command:?} }}")
    };
    submit_command(&cluster, "late", &task(command.to_str().unwrap()));
    submit_command(&cluster, "never", &task("${meta.missing}"));

    until("a second start error", || events(&cluster, "late", "Driver Failure").len() >= 2);
    std::os::unix::fs::symlink("/bin/true", command).unwrap();
    cluster.until_statuses("late", &["complete"]);
    cluster.until_statuses("never", &["failed"]);
    assert_eq!(events(&cluster, "never", "Driver Failure").len(), 1);
}

#[test]
fn output_is_rotated_while_the_client_is_frozen() {
    let cluster = cluster().start();
    let script = "until [ -e local/go ]; do sleep 0.05; done; seq 600000; echo done >local/done";
    cluster.run(&cluster.journal.batch("work", script)).exited(0);
    let [run] = cluster.journal.until_started("work");
    cluster.freeze("node-1");
    fs::write(alloc_dir(&cluster, &run).join("main/local/go"), "").unwrap();
    local_file(&cluster, &run, "done");
    cluster.thaw("node-1");
    cluster.until_statuses("work", &["complete"]);

    let logs = fs::read_dir(alloc_dir(&cluster, &run).join("alloc/logs")).unwrap();
    let names = BTreeSet::from_iter(logs.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    assert_eq!(Vec::from_iter(names), ["main.stderr.0", "main.stdout.2", "main.stdout.3"]);
    let written = String::from_iter((1..=600_000).map(|line| format!("{line}\n")));
    assert!(cluster.cli().ok(&["alloc", "logs", &run.alloc]) == written[2 << 20..]);
}

#[test]
fn a_task_that_ignores_its_signal_is_killed_at_its_timeout_with_no_client() {
    let cluster = cluster().start();
    let script = "trap 'echo HUP >local/caught' HUP; echo >local/ready; while :; do sleep 0.05; done";
    let job = cluster.journal.service("web", script).in_task("kill_signal = \"SIGHUP\"\nkill_timeout = \"2s\"");
    cluster.run(&job).exited(0);
    let [run] = cluster.journal.until_live("web");
    local_file(&cluster, &run, "ready");

    cluster.cli().ok(&["job", "stop", "-detach", "web"]);
    local_file(&cluster, &run, "caught");
    cluster.freeze("node-1");
    run.until_gone();
    cluster.kill("node-1");
    cluster.until_statuses("web", &["complete"]);
    let [killing, terminated] = ["Killing", "Terminated"].map(|kind| events(&cluster, "web", kind).remove(0));
    assert_eq!(terminated["Signal"], 9);
    assert!(terminated["Time"].as_u64().unwrap() - killing["Time"].as_u64().unwrap() >= 2_000_000_000);
}

#[test]
fn every_process_of_a_task_is_gone_before_it_starts_again() {
    let cluster = cluster().start();
    let check = "for pid in $(cat local/strays); do [ -e /proc/$pid ] && exit 9; done";
    let script = format!("if [ -e local/strays ]; then {check}; exit 0; fi\n{STRAYS}\nexit 1");
    cluster.submit(&cluster.journal.batch("work", &script).restart(&RESTART_ONCE));
    cluster.until_statuses("work", &["complete"]);
    let [run, _] = cluster.journal.until_started("work");
    assert_eq!(pids(&local_file(&cluster, &run, "strays")).len(), 3);
}

#[test]
fn a_killed_supervisor_fails_its_task_and_a_killed_launcher_harms_nothing() {
    let cluster = cluster().start();
    cluster.run(&cluster.journal.service("web", &format!("{STRAYS}\nstay")).restart(&RESTART_ONCE)).exited(0);
    let [first] = cluster.journal.until_live("web");
    let strays = pids(&local_file(&cluster, &first, "strays"));
    let supervisor = parent(first.pid);
    let launcher = parent(supervisor);
    kill_process(launcher, Signal::KILL).unwrap();
    until("the launcher to end", || parent(supervisor) != launcher);
    kill_process(supervisor, Signal::KILL).unwrap();

    let [_, second] = cluster.journal.until_started("web");
    assert!(!first.is_alive() && !strays.iter().any(exists));
    let ending = until_some("the report", || events(&cluster, "web", "Terminated").first().cloned());
    assert!(text(&ending["DisplayMessage"]).contains("supervisor was killed"));

    // The same, with no client there to see it.
    cluster.freeze("node-1");
    kill_process(parent(second.pid), Signal::KILL).unwrap();
    cluster.kill("node-1");
    cluster.until_statuses("web", &["failed"]);
    assert!(!second.is_alive());
}

#[test]
fn a_client_that_is_killed_while_it_starts_tasks_runs_each_once() {
    let cluster = cluster().start();
    for (round, job) in ["a", "b", "c"].into_iter().enumerate() {
        cluster.freeze("node-1");
        cluster.submit(&cluster.journal.batch(job, "exit 0").count(40));
        until_equal("the placements", || cluster.allocs(job).len(), 40);
        cluster.thaw("node-1");
        until("some tasks to start", || cluster.journal.runs(job).len() > round * 10);
        cluster.kill("node-1");
        cluster.until_statuses(job, &["complete"; 40]);
        assert_eq!(cluster.journal.runs(job).len(), 40);
    }
}

#[test]
fn a_clients_shutdown_leaves_tasks_running_and_a_halt_ends_them() {
    let mut cluster = cluster().start();
    let job = cluster.journal.batch("work", "trap 'exit 0' INT; echo >local/ready; stay");
    cluster.run(&job.in_task("kill_timeout = \"10m\"")).exited(0);
    let [run] = cluster.journal.until_live("work");
    local_file(&cluster, &run, "ready");
    let client = cluster.pid("node-1");
    kill_process(client, Signal::TERM).unwrap();
    until("the client to come back", || cluster.pid("node-1") != client);
    assert!(run.is_alive());

    cluster.end(Signal::TERM).exited(0);
    assert!(!run.is_alive());
    cluster.start_again();
    cluster.until_statuses("work", &["lost", "running"]);
}

#[test]
fn only_the_latest_finished_allocations_keep_their_directories() {
    let cluster = cluster().env("DROVER_KEEP_FINISHED", 1).start();
    for job in ["first", "second"] {
        cluster.submit(&cluster.journal.batch(job, "echo kept"));
        cluster.until_statuses(job, &["complete"]);
    }
    cluster.run(&cluster.journal.service("web", "stay")).exited(0);
    let ([first], [second]) = (cluster.journal.until_started("first"), cluster.journal.until_started("second"));
    until("the oldest directory to go", || !alloc_dir(&cluster, &first).exists());
    cluster.cli().run(&["alloc", "logs", &first.alloc]).refused("no longer keeps its logs");
    assert_eq!(cluster.cli().ok(&["alloc", "logs", &second.alloc]), "kept\n");
}

#[test]
fn a_client_says_why_it_runs_nothing_or_does_not_join() {
    let cluster = cluster().nodes(0).start();
    let state = cluster.api_of("state-1").url().replace("http://", "--state=");
    let data = format!("--data-dir={}", cluster.data().join("plain").display());
    let [listen, elsewhere] = [100, 101].map(|above| format!("--listen=127.0.0.1:{}", cluster.ports().first() + above));
    let client = ["client", "--name=plain", &listen, "--log-level=warn", &state, &data];
    cluster.cli().run(&[&client[..], &["--region=east"]].concat()).refused("region \"global\"");
    let class = format!("--node-class={}", "x".repeat(129));
    cluster.cli().run(&[&client[..], &[&class]].concat()).refused("129 bytes in the node's class");

    let _client = cluster.cli().spawn(&client);
    until_equal("the nodes", || cluster.api.list("/v1/nodes").len(), 1);
    cluster.cli().run(&["node", "status", "plain"]).exited(0).said("--raw-exec");
    cluster.cli().run(&["client", &elsewhere, &state, &data]).refused("in use by another process");
}

#[test]
fn simulated_nodes_run_and_stop_their_work() {
    let cluster = cluster().nodes(0).start();
    let _fleet = cluster.cli().spawn(&["simulate", "nodes", "--count=6", "--cpu=1000", "--memory=1024", "--racks=3"]);
    until_equal("the nodes", || cluster.api.list("/v1/nodes").len(), 6);
    let job = cluster.journal.service("web", "stay").count(2);
    cluster.submit(&job.in_job("constraint {\nattribute = \"${meta.rack}\"\nvalue = \"r2\"\n}"));
    cluster.until_statuses("web", &["running"; 2]);
    cluster.cli().ok(&["job", "stop", "-detach", "web"]);
    cluster.until_statuses("web", &["complete"; 2]);
    assert_eq!(cluster.journal.all(), []);
}
