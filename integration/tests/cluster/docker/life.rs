//! How a container ends, and what it outlives.

use std::fs;

use drover_integration::harness::docker::{Image, docker, inspect};
use drover_integration::harness::{text, until};
use rustix::process::{Pid, Signal, kill_process};

use super::{Placed, Work};
use crate::cluster;

const FOR_EVER: &str = "echo ready; while :; do sleep 0.05; done";
/// `tail` keeps all of a line that has no end.
const HOG: &str = "tail /dev/zero";

/// The process that has the attempt's record open.
fn supervisor(placed: &Placed) -> Pid {
    let record = placed.cluster.data().join(format!("node-1/attempts/{}.0.1", placed.id));
    let holds = |pid: &Pid| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|path| path == record)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let is_supervisor =
        |pid: &Pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "drover-task\n");
    processes
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(is_supervisor)
        .find(holds)
        .unwrap()
}

#[test]
fn every_end_is_told_as_it_was() {
    let Some(image) = Image::build() else { return };
    let cluster = cluster().start();
    let submit = |job, script: &str, in_task| Work::new(&image, script).task(in_task).submit(&cluster, job);
    let stop = |job| cluster.cli().ok(&["job", "stop", "-detach", job]);
    let trapping = &format!("trap 'echo USR1; exit' USR1; trap 'echo USR2; exit' USR2; {FOR_EVER}");

    let (chatty, seven) = (submit("chatty", "seq 50000", ""), submit("seven", "exit 7", ""));
    let (hog, careless) =
        (submit("hog", &format!("exec {HOG}"), ""), submit("careless", &format!("{HOG}; exit 0"), ""));
    assert_eq!(chatty.ends("complete", "").log("stdout").lines().count(), 50_000);
    seven.ends("failed", "7");
    for (placed, code) in [(&hog, 137), (&careless, 0)] {
        let events = placed.ends("failed", "memory").get()["TaskStates"]["main"]["Events"].take();
        let end = events.as_array().unwrap().iter().find(|event| event["Type"] == "Terminated").unwrap();
        assert_eq!((&end["ExitCode"], &end["Details"]["oom_killed"]), (&code.into(), &"true".into()));
    }
    let absent = Work::new(&image, "").config("entrypoint = [\"/absent\"]");
    let absent = Work { restarts: 1, ..absent }.submit(&cluster, "absent");
    assert_eq!(absent.ends("failed", "/absent").get()["TaskStates"]["main"]["Restarts"], 1);

    let (usual, named) = (submit("usual", trapping, ""), submit("named", trapping, "kill_signal = \"SIGUSR1\""));
    let deaf = submit("deaf", FOR_EVER, "kill_timeout = \"100ms\"");
    for (job, placed, last_word) in [("usual", &usual, "USR2"), ("named", &named, "USR1"), ("deaf", &deaf, "ready")] {
        placed.until_said("ready");
        stop(job);
        assert_eq!(placed.ends("complete", "").log("stdout").lines().last(), Some(last_word));
    }
    for placed in [chatty, seven, hog, careless, absent, usual, named, deaf] {
        assert_eq!(inspect(&placed.container()), None);
    }
}

#[test]
fn a_container_outlives_its_client_but_not_its_supervisor_or_its_cluster() {
    let Some(image) = Image::build() else { return };
    let mut cluster = cluster().start();
    let steady =
        Work { restarts: 1, ..Work::new(&image, FOR_EVER) }.task("kill_timeout = \"10ms\"").submit(&cluster, "steady");
    let brief = Work::new(&image, "echo ready; until [ -e /local/go ]; do sleep 0.05; done; echo unheard; exit 3");
    let brief = brief.submit(&cluster, "brief");
    [&steady, &brief].iter().for_each(|placed| placed.until_said("ready"));
    let first = steady.inspect();

    // Only a container with this node's ID on it, and no attempt, is an orphan.
    let plant = |node: &str| {
        let labels = [format!("--label=drover.node={node}"), format!("--label=drover.attempt={}.0.9", steady.id)];
        docker(&["create", &labels[0], &labels[1], &image.name, "true"])
    };
    let (orphan, foreign) = (plant(&text(&steady.get()["NodeID"])), plant("another"));
    cluster.freeze("node-1");
    fs::write(brief.dir().join("main/local/go"), "").unwrap();
    until("the container to go while there is no client", || inspect(&brief.container()).is_none());
    cluster.kill("node-1");
    assert_eq!(brief.ends("failed", "3").log("stdout"), "ready\nunheard\n");
    until("the orphan to go", || inspect(&orphan).is_none());
    docker(&["rm", &foreign]);
    assert_eq!(steady.inspect()["State"], first["State"]);

    kill_process(supervisor(&steady), Signal::KILL).unwrap();
    steady.until_said("ready\nready\n");
    assert_eq!(inspect(&text(&first["Id"])), None);

    let second = steady.container();
    cluster.end(Signal::TERM).exited(0);
    assert_eq!(inspect(&second), None);
}
