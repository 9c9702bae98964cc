//! An engine that comes and goes. The machine's own is left alone: the node reaches it through a relay.

use std::fs;

use drover_integration::harness::docker::{Image, inspect};
use drover_integration::harness::{Cluster, Relay, text, until};
use serde_json::Value;
use tempfile::TempDir;

use super::Work;
use crate::cluster;

fn node(cluster: &Cluster) -> Value {
    cluster.api.get(&format!("/v1/node/{}", text(&cluster.api.list("/v1/nodes")[0]["ID"])))
}

#[test]
fn health_follows_the_engine_and_tasks_ride_out_its_absence() {
    let Some(image) = Image::build() else { return };
    let directory = TempDir::new().unwrap();
    let socket = directory.path().join("socket");
    let relay = Relay::at(&socket);
    relay.cut();
    let cluster = cluster().env("DROVER_DOCKER_SOCKET", socket.display()).start();
    cluster.cli().run(&["node", "status", "node-1"]).said(&format!("not reachable at {}", socket.display()));
    let ticking = "echo ready; until [ -e /local/go ]; do cat /local/word; sleep 0.05; done 2>/dev/null; exit 5";
    let ticking = Work::new(&image, ticking);
    cluster.cli().input(ticking.file("ticking")).run(&["job", "run", "-"]).exited(2).said("docker");

    relay.mend();
    let ticking = ticking.submit(&cluster, "ticking");
    let stopped = Work::new(&image, "trap 'touch /local/stopped; exit' USR2; echo ready; while :; do sleep 0.05; done");
    let stopped = stopped.submit(&cluster, "stopped");
    [&ticking, &stopped].iter().for_each(|placed| placed.until_said("ready"));
    let attributes = node(&cluster)["Attributes"].take();
    assert!(attributes["driver.docker.version"].is_string());
    assert_eq!(
        attributes["driver.docker.bridge_ip"],
        ticking.inspect()["NetworkSettings"]["Networks"]["bridge"]["Gateway"]
    );

    relay.cut();
    until("the node to miss the engine", || node(&cluster)["Drivers"]["docker"]["Healthy"] == false);
    cluster.cli().ok(&["job", "stop", "-detach", "stopped"]);
    until("the signal to arrive all the same", || stopped.dir().join("main/local/stopped").exists());
    assert_eq!(ticking.get()["ClientStatus"], "running");

    relay.mend();
    fs::write(ticking.dir().join("main/local/word"), "again\n").unwrap();
    ticking.until_said("again");
    fs::write(ticking.dir().join("main/local/go"), "").unwrap();
    ticking.ends("failed", "5");
    assert_eq!(inspect(&stopped.ends("complete", "").container()), None);
}
