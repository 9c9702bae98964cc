//! The exec driver: what a task sees, what limits it, and what it leaves behind.

mod script;
mod visits;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_integration::harness::{Cluster, needs, text, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::script::{Script, alloc_dir, alloc_id, events, log, script};
use crate::cluster;

fn node(cluster: &Cluster, name: &str) -> Value {
    let stub = cluster.api.list("/v1/nodes").into_iter().find(|node| node["Name"] == name).unwrap();
    cluster.api.get(&format!("/v1/node/{}", text(&stub["ID"])))
}

/// Those of an allocation, in either version's hierarchies.
pub fn cgroups(alloc: &str) -> Vec<PathBuf> {
    let parents =
        ["", "memory", "cpu", "cpuacct", "pids"].map(|it| Path::new("/sys/fs/cgroup").join(it).join("drover"));
    let groups = parents.iter().flat_map(fs::read_dir).flatten().flatten();
    groups.filter(|group| group.file_name().to_string_lossy().starts_with(alloc)).map(|group| group.path()).collect()
}

fn members(alloc: &str) -> Vec<Pid> {
    let listed = fs::read_to_string(cgroups(alloc)[0].join("cgroup.procs")).unwrap();
    listed.lines().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(":\t")?.to_owned()))
}

fn supervisor(alloc: &str) -> Pid {
    let mut parents = members(alloc).into_iter().filter_map(|pid| Pid::from_raw(status(pid, "PPid")?.parse().ok()?));
    parents.find(|&pid| status(pid, "Name").as_deref() == Some("drover-task")).unwrap()
}

fn is_alive(pid: &Pid) -> bool {
    status(*pid, "State").is_some_and(|state| !state.starts_with('Z'))
}

fn mounts_under(path: &Path) -> usize {
    fs::read_to_string("/proc/self/mounts").unwrap().matches(path.to_str().unwrap()).count()
}

fn open_dir() -> TempDir {
    let dir = TempDir::new().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    dir
}

const LOOK_AROUND: &str = r#"
echo "$(id -un) $(pwd) $NOMAD_ALLOC_DIR $NOMAD_TASK_DIR $NOMAD_SECRETS_DIR"
echo $$ $(cat /proc/1/comm) /proc/[0-9]*
echo $(grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | cut -f2)
echo $(ls /dev)
for dir in / /alloc/data /local /secrets /tmp /dev/shm; do touch $dir/new || exit 1; done
for dir in /usr /etc /dev /sys; do touch $dir/new 2>&1 | grep -q Read-only || exit 2; done
for dir in /home /root /var; do test -e $dir && exit 3; done
cd /sys/fs/cgroup; echo $(cat memory.max pids.max memory/memory.limit_in_bytes pids/pids.max) >/dev/stdout
"#;

#[test]
fn a_task_sees_the_hosts_programs_and_little_else() {
    if !needs::root() {
        return;
    }
    // The tests' data directories are in there.
    let paths = format!("exec-paths=/bin,/etc,/lib,/lib64,/usr,{}", std::env::temp_dir().display());
    let mut shape = cluster().nodes(3).client_flag("exec-pids-limit=50").client_flag("node-2:no-exec");
    for flag in ["node-3:datacenter=open", "node-3:exec-allow-root", "node-3:exec-allow-caps=chown,net_raw"] {
        shape = shape.client_flag(flag);
    }
    let cluster = shape.client_flag(format!("node-3:{paths}")).start();
    cluster.cli().run(&["node", "status", "node-2"]).said("exec (unhealthy: disabled by --no-exec)");
    let on = |datacenter| format!("constraint {{\nattribute = \"${{node.datacenter}}\"\nvalue = \"{datacenter}\"\n}}");
    let (closed, open) = (on("dc1"), on("open"));
    let script = |id, text| Script { in_group: &closed, ..script(id, text) };

    let seen = script("look", LOOK_AROUND).output(&cluster);
    let wanted = [
        "nobody / /alloc /local /secrets",
        "2 drover-init /proc/1 /proc/2",
        "0000000000000400 0000000000000400 1",
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero",
        "33554432 50",
    ];
    assert_eq!(Vec::from_iter(seen.lines()), wanted);
    assert!(["main/local/new", "alloc/data/new"].iter().all(|path| alloc_dir(&cluster, "look").join(path).exists()));

    let namespaces = "pwd; readlink /proc/self/ns/pid /proc/self/ns/ipc";
    let hosts =
        ["pid", "ipc"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap().display().to_string());
    let in_config = "pid_mode = \"host\"\nipc_mode = \"host\"\nwork_dir = \"${NOMAD_TASK_DIR}\"";
    let shared = Script { in_config, ..script("shared", namespaces) }.output(&cluster);
    assert_eq!(shared, format!("/local\n{}\n", hosts.join("\n")));
    let private = script("private", namespaces).output(&cluster);
    assert!(hosts.iter().all(|host| !private.contains(host)), "{private}");

    let as_root = Script { in_task: r#"user = "root""#, ..script("root", "true") };
    assert!(as_root.failure(&cluster).contains("--exec-allow-root"));
    let greedy = Script { in_config: r#"cap_add = ["net_raw"]"#, ..script("greedy", "true") };
    assert!(greedy.failure(&cluster).contains("--exec-allow-caps does not include net_raw"));

    let data = cluster.data().join("node-3");
    let text = format!(
        "grep -q '^CapEff:.0*2000$' /proc/self/status && ! test -w /proc/sys/kernel/hostname && \
         test -d {0} && test -z \"$(ls {0})\"",
        data.display()
    );
    let allowed =
        Script { id: "allowed", script: &text, in_group: &open, in_config: r#"cap_drop = ["chown"]"#, ..as_root };
    allowed.output(&cluster);
}

#[test]
fn a_task_is_held_to_its_limits_and_ends_as_it_would_outside() {
    if !needs::root() {
        return;
    }
    let cluster = cluster().client_flag("exec-pids-limit=20").start();
    let hungry = "head -c 100m /dev/zero | tail -n 1 >/dev/null; exit 0";
    assert!(script("hungry", hungry).failure(&cluster).contains("too much memory"));
    let roomy = script("roomy", hungry).file().replace("memory = 32", "\nmemory = 32\nmemory_max = 400\n");
    cluster.cli().input(roomy).ok(&["job", "run", "-wait", "-"]);

    script("forks", "for n in $(seq 30); do sleep 600 & done").failure(&cluster);
    assert!(log(&cluster, "forks", "stderr").contains("fork"));
    // The first process of a PID namespace would ignore both of these.
    assert!(script("self", "kill -TERM $$; sleep 600").failure(&cluster).contains("signal 15"));
    script("stopped", "echo ready; exec sleep 600").start(&cluster);
    cluster.cli().ok(&["job", "stop", "stopped"]);
    until("the task to end by SIGINT", || events(&cluster, "stopped").to_string().contains("signal 2"));

    // One child runs the binary, and another has it open for writing, when the first attempt ends.
    let busy = "test -e local/nap && exec local/nap 0
                cp /bin/sleep local/nap; mkfifo local/held; setsid /bin/sleep 600 &
                (exec 3>>local/nap; echo >local/held; exec sleep 600) & read line <local/held; exit 1";
    Script { restarts: 1, ..script("busy", busy) }.output(&cluster);
    let in_config = r#"pid_mode = "host""#;
    Script { restarts: 1, in_config, ..script("busy-on-host", busy) }.output(&cluster);

    for job in ["hungry", "roomy", "forks", "self", "stopped", "busy", "busy-on-host"] {
        assert_eq!(cgroups(&alloc_id(&cluster, job)), [""; 0].map(PathBuf::from), "{job}");
    }
}

#[test]
fn a_task_outlives_its_client_and_nothing_outlives_its_supervisor() {
    if !needs::root() {
        return;
    }
    let cluster = cluster().start();
    for (id, in_config) in [("private", ""), ("host", r#"pid_mode = "host""#)] {
        let strays = "(env -i setsid sleep 600 &); echo ready; exec sleep 600";
        let alloc = Script { in_config, ..script(id, strays) }.start(&cluster);
        let processes = members(&alloc);
        assert_eq!((processes.len(), mounts_under(cluster.data())), (2, 0));

        cluster.kill("node-1");
        // A node that runs this has swept, and has found its tasks again.
        script(&format!("after-{id}"), "true").output(&cluster);
        assert_eq!(members(&alloc), processes);

        kill_process(supervisor(&alloc), Signal::KILL).unwrap();
        cluster.until_statuses(id, &["failed"]);
        assert!(!processes.iter().any(is_alive) && cgroups(&alloc).is_empty(), "{id}");
    }
}

#[test]
fn host_volumes_decide_where_work_goes_and_are_mounted_as_asked() {
    if !needs::root() {
        return;
    }
    let (data, books) = (open_dir(), open_dir());
    fs::write(books.path().join("title"), "kept\n").unwrap();
    let shape = cluster().nodes(2).client_flag(format!("node-1:host-volume=data={}", data.path().display()));
    let cluster = shape.client_flag(format!("host-volume=books={}:ro", books.path().display())).start();
    let offered = json!({"books": {"Name": "books", "Path": books.path(), "ReadOnly": true}});
    assert_eq!(node(&cluster, "node-2")["HostVolumes"], offered);
    cluster.cli().run(&["node", "status", "node-2"]).said(books.path().to_str().unwrap()).said("read-only");

    let volume = |name, read_only| format!("volume \"{name}\" {{\nsource = \"{name}\"\nread_only = {read_only}\n}}\n");
    let mount = |name, at, more| format!("volume_mount {{\nvolume = \"{name}\"\ndestination = \"{at}\"\n{more}\n}}\n");
    let in_group = volume("data", false) + &volume("books", true);
    let in_task = mount("data", "${NOMAD_TASK_DIR}/out", "")
        + &mount("data", "srv/seen", "read_only = true")
        + &mount("books", "/etc/books/all", "");
    let text = "cp /etc/books/all/title local/out/copy && cat /srv/seen/copy && id -un
                for dir in /etc/books/all /srv/seen /etc; do touch $dir/new 2>&1 | grep -q Read-only || exit 1; done";
    let both = Script { in_group: &in_group, in_task: &in_task, ..script("both", text) };
    assert_eq!(both.output(&cluster), "kept\nnobody\n");
    assert_eq!(fs::read_to_string(data.path().join("copy")).unwrap(), "kept\n");
    assert!(!Path::new("/etc/books").exists());

    let run = |job: Script| cluster.cli().input(job.file()).run(&["job", "run", "-"]);
    let blocked = |id, in_group: String| run(Script { in_group: &in_group, ..script(id, "true") }).exited(2);
    blocked("absent", volume("absent", true)).said(r#"missing host volume "absent" rules out 2 of 2 nodes"#);
    blocked("writer", volume("books", false)).said(r#"read-only host volume "books" rules out 2 of 2 nodes"#);
    run(Script { driver: "raw_exec", ..both }).exited(1).said("raw_exec has no root of its own");
}

#[test]
fn secrets_stay_in_memory_and_go_with_their_allocation() {
    if !needs::root() {
        return;
    }
    let mut cluster = cluster().start();
    let in_task = "template {\ndata = \"hush \"\ndestination = \"secrets/word\"\nperms = \"600\"\n}";
    let text = "cat secrets/word; stat -f -c %T secrets; echo ready; exec sleep 600";
    for driver in ["exec", "raw_exec"] {
        Script { driver, in_task, ..script(driver, text) }.start(&cluster);
        assert_eq!(log(&cluster, driver, "stdout"), "hush tmpfs\nready\n");
    }
    assert_eq!(mounts_under(cluster.data()), 2);
    cluster.cli().ok(&["job", "stop", "exec"]);
    until("its secrets to go", || mounts_under(cluster.data()) == 1);
    assert!(!alloc_dir(&cluster, "exec").join("main/secrets/word").exists());
    cluster.end(Signal::TERM);
    assert_eq!(mounts_under(cluster.data()), 0);
}

#[test]
fn tasks_join_their_groups_network() {
    let has_plugins = ["/opt/cni/bin", "/usr/lib/cni"].iter().any(|dir| Path::new(dir).join("portmap").exists());
    if !needs::root() || !needs::met(has_plugins, "the CNI plugins") {
        return;
    }
    let cluster = cluster().start();
    let in_group = "network {\nmode = \"bridge\"\nhostname = \"inner\"\ndns { servers = [\"127.0.0.9\"] }\n}";
    let text = "readlink /proc/self/ns/net; uname -n; ls /sys/class/net; cat /etc/hosts /etc/resolv.conf; echo ready
                exec sleep 600";
    let alloc = Script { in_group, ..script("bridged", text) }.start(&cluster);
    let (seen, hosts) = (log(&cluster, "bridged", "stdout"), fs::read_link("/proc/self/ns/net").unwrap());
    let own = seen.lines().next().unwrap();
    assert_ne!(Path::new(own), hosts);
    assert!(
        seen.matches("inner").count() >= 2 && seen.contains("eth0") && seen.contains("nameserver 127.0.0.9"),
        "{seen}"
    );
    assert_eq!(cluster.cli().ok(&["alloc", "exec", &alloc, "readlink", "/proc/self/ns/net"]).trim(), own);
}

#[test]
fn raw_exec_has_its_other_options() {
    let cluster = cluster().env("KEPT", "kept").env("PRIVATE_KEY", "denied").start();
    let in_config = "work_dir = \"/usr\"\noom_score_adj = 1000\ndenied_envvars = [\"PRIVATE_*\"]";
    let text = "echo $(pwd -P) $(cat /proc/self/oom_score_adj) $KEPT $PRIVATE_KEY";
    let job = Script { driver: "raw_exec", in_config, ..script("raw", text) };
    assert_eq!(job.output(&cluster), "/usr 1000 kept\n");
}
