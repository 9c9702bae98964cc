//! What a container is given, and what it is refused.

use std::fs;
use std::io::Read;
use std::net::TcpStream;

use drover_integration::harness::docker::{Image, inspect};
use drover_integration::harness::{needs, text, until_some};
use serde_json::json;

use super::Work;
use crate::{cluster, drover};

const SERVE: &str = "nc -ll -p $NOMAD_PORT_web -e echo hello";

fn greeting(port: &str) -> String {
    until_some("the container to answer", || {
        let mut answer = String::new();
        TcpStream::connect(format!("127.0.0.1:{port}")).ok()?.read_to_string(&mut answer).ok()?;
        Some(answer).filter(|answer| !answer.is_empty())
    })
}

/// The value of a line `NAME=VALUE`.
fn value<'a>(said: &'a str, name: &str) -> &'a str {
    said.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        .unwrap_or_else(|| panic!("no {name} in {said}"))
}

#[test]
fn a_container_gets_what_its_options_say() {
    let Some(image) = Image::build() else { return };
    let host = tempfile::tempdir().unwrap();
    fs::write(host.path().join("file"), "of the host").unwrap();
    let allowing = cluster().env("DROVER_DOCKER_ALLOW_VOLUMES", true).env("DROVER_DOCKER_ALLOW_PRIVILEGED", true);
    let cluster = allowing.env("DROVER_DOCKER_ALLOW_CAPS", "net_admin").env("INHERITED", "no").start();

    let script = format!(
        "set -e; env; cat /etc/resolv.conf /etc/hosts; echo note >/secrets/a; echo kept >/data/a; echo aside >&2
         echo USER=$(id -u) $(id -G); echo FILES=$(ulimit -n); echo HOST=$(cat /host/file; touch /host/new || echo ', ro')
         echo SCRATCH=$(stat -f -c %T /scratch); echo DEVICE=$(head -c3 /dev/blank | wc -c)
         echo BACKLOG=$(cat /proc/sys/net/core/somaxconn); echo CAPS=$(grep CapBnd /proc/self/status | cut -f2)
         echo ready; {SERVE}"
    );
    let config = format!(
        r#"ports = ["web"]
           hostname = "box-${{NOMAD_ALLOC_INDEX}}"
           work_dir = "/local"
           group_add = ["77"]
           volumes = ["made/here:/data", "{}:/host:ro"]
           mount {{
             type = "tmpfs"
             target = "/scratch"
           }}
           devices = [{{ host_path = "/dev/zero", container_path = "/dev/blank" }}]
           dns_servers = ["${{attr.unique.network.ip-address}}"]
           dns_search_domains = ["test"]
           extra_hosts = ["db:127.0.0.9"]
           cap_drop = ["all"]
           cap_add = ["net_admin"]
           ulimit {{ nofile = "200:300" }}
           sysctl = {{ "net.core.somaxconn" = 77 }}
           labels {{ team = "a" }}
           logging {{ type = "none" }}
           pids_limit = "50""#,
        host.path().display()
    );
    let ports = "network {\nport \"web\" { to = 8080 }\nport \"unpublished\" {}\n}";
    let full = Work::new(&image, &script).config(config).task("user = \"1234\"").group(ports).submit(&cluster, "full");
    // The way of old files: the task's own ports, and a map.
    let old = Work::new(&image, &format!("env; echo ready; {SERVE}")).config("port_map {\nweb = \"80\"\nnone = 81\n}");
    let old = old.file("old").replace("memory = 32", "\nnetwork {\nport \"web\" {}\n}\n");
    cluster.cli().input(old).ok(&["job", "run", "-"]);

    full.until_said("ready");
    let said = full.log("stdout");
    for (name, expected) in [
        ("NOMAD_TASK_DIR", "/local"),
        ("NOMAD_PORT_web", "8080"),
        ("PWD", "/local"),
        ("HOSTNAME", "box-0"),
        ("USER", "1234 0 77"),
        ("FILES", "200"),
        ("HOST", "of the host, ro"),
        ("SCRATCH", "tmpfs"),
        ("DEVICE", "3"),
        ("BACKLOG", "77"),
        ("CAPS", "0000000000001000"),
    ] {
        assert_eq!(value(&said, name), expected);
    }
    for line in ["nameserver 127.0.0.1", "search test", "127.0.0.9\tdb"] {
        assert!(said.contains(line), "{said}");
    }
    assert!(!said.contains("INHERITED") && !said.contains("aside") && full.log("stderr").starts_with("aside\n"));
    assert_eq!(fs::read_to_string(full.dir().join("main/made/here/a")).unwrap(), "kept\n");
    assert_eq!(greeting(value(&said, "NOMAD_HOST_PORT_web")), "hello\n");
    let container = full.inspect();
    let (labels, limits) = (&container["Config"]["Labels"], &container["HostConfig"]);
    assert_eq!((&labels["team"], &labels["drover.job"]), (&json!("a"), &json!("full")));
    assert_eq!([&limits["Memory"], &limits["CpuShares"], &limits["PidsLimit"]], [32 << 20, 100, 50]);
    assert_eq!(Vec::from_iter(limits["PortBindings"].as_object().unwrap().keys()), ["8080/tcp", "8080/udp"]);

    let old = super::Placed { cluster: &cluster, id: text(&cluster.allocs("old")[0]["ID"]) };
    old.until_said("ready");
    assert_eq!(old.inspect()["HostConfig"]["PidsLimit"], 16_384);
    let said = old.log("stdout");
    assert_eq!(
        (value(&said, "NOMAD_PORT_web"), greeting(value(&said, "NOMAD_HOST_PORT_web")).as_str()),
        ("80", "hello\n")
    );
    assert!(old.events().contains(r#"Not publishing ["none"]"#), "{}", old.events());
}

#[test]
fn the_machine_is_out_of_reach_until_the_operator_says_otherwise() {
    let Some(image) = Image::build() else { return };
    let (cluster, host) = (cluster().start(), tempfile::tempdir().unwrap());
    let work = Work::new(&image, "true");
    let outside = host.path().display();
    for (job, config, refusal) in [
        ("privileged", "privileged = true".into(), "--docker-allow-privileged"),
        ("absolute", format!("volumes = [\"{outside}:/a\"]"), "--docker-allow-volumes"),
        ("relative", "volumes = [\"../..:/a\"]".into(), "--docker-allow-volumes"),
        ("capability", "cap_add = [\"net_raw\"]".into(), "--docker-allow-caps=net_raw"),
        ("late", "shm_size = \"${NOMAD_TASK_NAME}\"".into(), "shm_size must be a whole number"),
    ] {
        work.clone().config(config).submit(&cluster, job).ends("failed", refusal);
    }

    // Its first attempt leaves a link where the second's source is.
    let linking = Work::new(&image, &format!("rmdir /local/a && ln -s {outside} /local/a; exit 1"));
    let linking = Work { restarts: 1, ..linking.config(r#"volumes = ["local/a:/a"]"#) }.submit(&cluster, "link");
    linking.ends("failed", "a link leads out of the task's directory");

    // With a sibling that could do the same at any moment, the engine is given a path that no task can change.
    let sibling = format!(
        "task \"other\" {{\ndriver = \"docker\"\nconfig {{\nimage = {:?}\ncommand = \"true\"\n}}\n}}",
        image.name
    );
    let sharing = Work::new(&image, "echo kept >/a/file; echo ready; until [ -e /local/go ]; do sleep 0.05; done");
    let sharing = sharing.config(r#"volumes = ["../alloc/data:/a"]"#).group(sibling).submit(&cluster, "sharing");
    sharing.until_said("ready");
    let source = text(&sharing.inspect()["HostConfig"]["Mounts"][0]["Source"]);
    assert!(!source.contains("/alloc/"), "{source}");
    fs::write(sharing.dir().join("main/local/go"), "").unwrap();
    sharing.ends("complete", "");
    assert_eq!(fs::read_to_string(sharing.dir().join("alloc/data/file")).unwrap(), "kept\n");
    assert!(!fs::exists(source).unwrap());
}

#[test]
fn options_are_checked_before_a_job_is_sent() {
    let work = Work { image: "app:1".into(), ..Work::default() };
    for (config, complaint) in [
        ("privileged = \"yes\"", "privileged must be true or false"),
        ("mount { type = \"tmpfs\" }", "mount needs a target"),
        ("mac_address = \"02:00:00:00:00:01\"", "the option mac_address is not supported"),
    ] {
        let file = work.clone().config(config).file("bad");
        let line = file.lines().position(|line| line.contains(config)).unwrap() + 1;
        drover().input(file).run(&["job", "validate", "-"]).exited(1).said(complaint).said(&format!(":{line}:"));
    }
}

#[test]
fn containers_and_processes_share_their_groups_network_and_its_volumes() {
    let has_plugins = ["/opt/cni/bin/portmap", "/usr/lib/cni/portmap"].iter().any(|path| fs::exists(path).unwrap());
    let (Some(image), true) = (Image::build(), needs::met(has_plugins, "the CNI plugins")) else { return };
    let volume = tempfile::tempdir().unwrap();
    let cluster = cluster().client_flag(format!("host-volume=store={}", volume.path().display())).start();
    let group = r#"
        network {
          mode = "bridge"
          hostname = "shared"
          port "web" { to = 80 }
        }
        volume "store" { source = "store" }
        task "neighbour" {
          driver = "raw_exec"
          config {
            command = "busybox"
            args = ["nc", "-ll", "-p", "81", "-e", "echo", "neighbour"]
          }
        }"#;
    let script = format!(
        "until nc 127.0.0.1 81; do sleep 0.05; done; hostname; cat /etc/hosts /etc/resolv.conf; touch /store/made
         env; echo ready; {SERVE}"
    );
    let work = Work::new(&image, &script).group(group);
    let work = work.config("ports = [\"web\"]\nextra_hosts = [\"db:127.0.0.9\"]\ndns_servers = [\"127.0.0.8\"]");
    let work = work.task("kill_timeout = \"10ms\"\nvolume_mount {\nvolume = \"store\"\ndestination = \"/store\"\n}");
    let placed = work.submit(&cluster, "bridged");
    placed.until_said("ready");
    let said = placed.log("stdout");
    for line in ["neighbour", "shared", "127.0.0.9 db", "nameserver 127.0.0.8"] {
        assert!(said.lines().any(|said| said == line), "no {line:?} in {said}");
    }
    assert!(volume.path().join("made").exists());
    assert_eq!(greeting(value(&said, "NOMAD_HOST_PORT_web")), "hello\n");

    let holder = format!("network_{}", placed.id);
    assert!(inspect(&holder).is_some());
    cluster.cli().ok(&["job", "stop", "-detach", "bridged"]);
    placed.ends("complete", "");
    assert_eq!(inspect(&holder), None);
}
