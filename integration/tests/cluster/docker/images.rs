//! Where images come from, and when they go.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use drover_integration::harness::docker::{Image, Registry, inspect};
use drover_integration::harness::until;

use super::Work;
use crate::cluster;

#[test]
fn images_are_pulled_with_a_login_and_collected_when_unused() {
    let (Some(image), Some(mut registry)) = (Image::build(), Registry::start()) else { return };
    let [private, latest, busy] = ["private:1", "moving:latest", "busy:1"].map(|name| registry.push(&image, name));
    let logins = tempfile::NamedTempFile::new().unwrap();
    fs::write(&logins, "{}").unwrap();
    let cluster = cluster().env("DROVER_DOCKER_CONFIG", logins.path().display()).env("DROVER_DOCKER_KEEP_IMAGES", "1s");
    let cluster = cluster.env("DROVER_LOG_LEVEL", "trace").start();
    let pulling = |name: &str| Work { image: name.into(), script: "true".into(), ..Work::default() };
    let auth = |password: &str| format!("auth {{\nusername = {:?}\npassword = {password:?}\n}}", Registry::USER);
    let mut events = String::new();
    let mut run = |job: &str, work: Work, status, words| {
        let told = work.submit(&cluster, job).ends(status, words).events();
        events.push_str(&told);
        told.contains("Downloading image")
    };

    run("anonymous", pulling(&private), "failed", "can't pull");
    run("wrong", pulling(&private).config(auth("sesame")), "failed", "unauthorized");
    assert!(run("right", pulling(&private).config(auth(Registry::PASSWORD)), "complete", ""));
    fs::copy(registry.logins().join("config.json"), &logins).unwrap();
    let in_use = Work { script: "echo ready; exec sleep 600".into(), ..pulling(&busy) };
    in_use.task("kill_timeout = \"10ms\"").submit(&cluster, "busy").until_said("ready");
    assert!(!run("present", pulling(&busy), "complete", ""));
    assert!(run("forced", pulling(&busy).config("force_pull = true"), "complete", ""));
    for job in ["latest", "latest-again"] {
        assert!(run(job, pulling(&latest), "complete", ""));
    }
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let slow = pulling(&format!("{}/app:1", silent.local_addr().unwrap())).config("image_pull_timeout = \"200ms\"");
    run("slow", slow, "failed", "longer than its image_pull_timeout");
    let logged = fs::read_to_string(cluster.data().join("logs/node-1.log")).unwrap();
    assert!(!(logged + &events).contains("sesame"));

    assert!(inspect(&busy).is_some());
    cluster.cli().ok(&["job", "stop", "busy"]);
    until("the images to go", || [&private, &latest, &busy].iter().all(|name| inspect(name).is_none()));
    assert!(inspect(&image.name).is_some(), "the node removed a name that it had not fetched");
}
