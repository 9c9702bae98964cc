//! Tasks that run together: their order, their shared directory, and the disk that they are on.

use std::fs;
use std::path::PathBuf;

use drover_integration::harness::{needs, until, until_equal};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::cluster;

/// A task that runs `script`, in which `say` adds a line to a file that the group shares.
fn task(name: &str, extra: &str, script: &str) -> String {
    let say = "say() { echo $1 >>$NOMAD_ALLOC_DIR/said; }; heard() { until grep -qx $1 $NOMAD_ALLOC_DIR/said; do sleep 0.02; done; }";
    let script = format!("{say}; {script}");
    format!(
        r#"task "{name}" {{
             driver = "raw_exec"
             config {{
               command = "/bin/sh"
               args    = ["-c", {script:?}]
             }}
             resources {{ memory = 10 }}
             {extra}
           }}"#
    )
}

fn hook(hook: &str, sidecar: bool) -> String {
    format!("lifecycle {{\nhook = {hook:?}\nsidecar = {sidecar}\n}}")
}

#[test]
fn hooks_run_in_order_around_a_batch_task_and_a_change_of_sidecar_takes_effect() {
    let cluster = cluster().start();
    let said = |alloc: &serde_json::Value| {
        let dir = cluster.data().join("node-1/alloc").join(alloc["ID"].as_str().unwrap());
        fs::read_to_string(dir.join("alloc/said")).unwrap_or_default().replace('\n', " ")
    };
    let tasks = [
        task("after", &hook("poststop", false), "say poststop"),
        task("beside", &hook("poststart", false), "heard main; say poststart"),
        task("main", "shutdown_delay = \"1h\"", "say main; heard poststart"),
        task("before", &hook("prestart", false), "heard sidecar; say prestart"),
        task("helper", &hook("prestart", true), "trap 'say dismissed; exit 1' INT; say sidecar; sleep 600 & wait"),
    ];
    let job = format!("job \"order\" {{\ntype = \"batch\"\ngroup \"g\" {{\n{}\n}}\n}}", tasks.join("\n"));
    cluster.cli().input(job).ok(&["job", "run", "-detach", "-"]);
    cluster.until_statuses("order", &["complete"]);
    assert_eq!(said(&cluster.allocs("order")[0]), "sidecar prestart main poststart dismissed poststop ");

    // The main task can start beside the prestart one only once that is a sidecar.
    for (sidecar, expected) in [(false, "before "), (true, "before main ")] {
        let before = task("before", &hook("prestart", sidecar), "say before; sleep 600");
        let main = task("main", "", "heard before; say main; sleep 600");
        let job = format!("job \"change\" {{\ngroup \"g\" {{\n{before}\n{main}\n}}\n}}");
        cluster.cli().input(job).ok(&["job", "run", "-detach", "-"]);
        let wanted = || cluster.allocs("change").into_iter().find(|alloc| alloc["DesiredStatus"] == "run");
        until_equal("what was said", || wanted().as_ref().map(said), Some(expected.to_owned()));
    }
}

struct SmallDisk(PathBuf);

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = unmount(&self.0, UnmountFlags::DETACH);
    }
}

#[test]
fn a_node_short_of_disk_collects_finished_work_and_then_takes_none() {
    if !needs::root() {
        return;
    }
    let cluster = cluster().env("DROVER_COLLECT_BELOW_DISK", 24).env("DROVER_MIN_FREE_DISK", 8).start();
    let disk = SmallDisk(cluster.data().join("node-1/alloc"));
    mount("tmpfs", &disk.0, "tmpfs", MountFlags::empty(), c"size=32m").unwrap();

    cluster.run(&cluster.journal.batch("messy", "head -c 12000000 /dev/zero >local/mess")).exited(0);
    let [messy] = cluster.journal.until_started("messy");
    until("its directory is collected", || !disk.0.join(&messy.alloc).exists());

    fs::write(disk.0.join("ballast"), vec![0; 28 << 20]).unwrap();
    until("the node says so", || cluster.cli().ok(&["node", "status"]).contains("disk nearly full"));
    cluster.run(&cluster.journal.batch("waits", "true")).exited(2).said("a nearly full disk rules out 1 of 1 nodes");
    fs::remove_file(disk.0.join("ballast")).unwrap();
    cluster.until_statuses("waits", &["complete"]);
}
