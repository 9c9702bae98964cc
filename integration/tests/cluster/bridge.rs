//! Groups with networks of their own, and ports on a node's other addresses.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use drover_integration::harness::{Cluster, Job, Run, needs, until, until_equal};
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::cluster;

/// Answers with the allocation's ID, on the port that is mapped and on the one that keeps its number.
const SERVE: &str = r#"
busybox nc -ll -p 80 -e echo "$NOMAD_ALLOC_ID" &
busybox nc -ll -p "$NOMAD_PORT_same" -e echo "$NOMAD_ALLOC_ID" &
stay"#;
const BRIDGED: &str = r#"network {
    mode = "bridge"
    port "web" { to = 80 }
    port "same" {
      to           = -1
      host_network = "other"
    }
}"#;

pub fn can_run() -> bool {
    let has_plugins = ["/opt/cni/bin", "/usr/lib/cni"].iter().any(|dir| Path::new(dir).join("portmap").exists());
    needs::root() && needs::met(has_plugins, "the CNI plugins") && needs::program("busybox").is_some()
}

/// Without `NOMAD_`.
fn variables(run: &Run) -> BTreeMap<String, String> {
    let all = fs::read_to_string(format!("/proc/{}/environ", run.pid)).unwrap();
    let pairs = all.split('\0').filter_map(|pair| pair.strip_prefix("NOMAD_")?.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn namespace(run: &Run) -> PathBuf {
    fs::read_link(format!("/proc/{}/ns/net", run.pid)).unwrap()
}

fn interfaces(run: &Run) -> Vec<String> {
    let table = fs::read_to_string(format!("/proc/{}/net/dev", run.pid)).unwrap();
    let names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned()));
    // Some kernels give every namespace idle tunnels too.
    names.filter(|name| name == "lo" || name.starts_with("eth")).collect()
}

#[track_caller]
fn until_answers(address: &str, run: &Run) {
    let ask = || {
        let mut answer = String::new();
        let mut stream = TcpStream::connect_timeout(&address.parse().unwrap(), Duration::from_secs(2))?;
        stream.read_to_string(&mut answer).map(|_| answer)
    };
    until_equal(address, || ask().unwrap_or_else(|error: io::Error| error.to_string()), format!("{}\n", run.alloc));
}

fn site(cluster: &Cluster, run: &Run) -> PathBuf {
    cluster.data().join(cluster.node_of(run)).join("network").join(&run.alloc)
}

/// Whatever on this machine still names the allocation: firewall rules, mounts and leases of addresses.
fn traces(run: &Run) -> Vec<String> {
    let list = "PATH=$PATH:/usr/sbin:/sbin; iptables-save && cat /proc/self/mounts && grep -rs . /run/cni/drover";
    let listed = String::from_utf8(Command::new("sh").args(["-c", list]).output().unwrap().stdout).unwrap();
    listed.lines().filter(|line| line.contains(&run.alloc)).map(String::from).collect()
}

fn restarting(job: Job) -> Job {
    job.restart(&["attempts = 3", "delay = \"10ms\"", "mode = \"fail\""])
}

#[test]
fn a_bridged_group_is_reached_through_its_ports_and_leaves_nothing_behind() {
    if !can_run() {
        return;
    }
    let mut cluster = cluster().nodes(2).client_flag("host-network=other=127.0.0.2").start();
    let job = restarting(cluster.journal.service("web", SERVE)).count(2).in_group(BRIDGED);
    cluster.submit(&job.in_job("constraint { distinct_hosts = true }"));
    let [first, second] = cluster.journal.until_live("web");
    for run in [&first, &second] {
        let own = variables(run);
        assert_eq!([&own["PORT_web"], &own["IP_web"], &own["IP_same"]], ["80", "127.0.0.1", "127.0.0.2"]);
        assert_eq!((&own["PORT_same"], interfaces(run)), (&own["HOST_PORT_same"], vec!["lo".into(), "eth0".into()]));
        ["ADDR_web", "ADDR_same", "ALLOC_ADDR_web"].iter().for_each(|name| until_answers(&own[*name], run));
    }
    let shared = &cluster.alloc(&first)["AllocatedResources"]["Shared"];
    let same = shared["Ports"].as_array().unwrap().iter().find(|port| port["Label"] == "same").unwrap();
    assert_eq!([&same["HostIP"], &shared["Networks"][0]["Mode"]], ["127.0.0.2", "bridge"]);

    // The network outlasts both the client and the task.
    let (own, kept) = (variables(&first), namespace(&first));
    cluster.kill(&cluster.node_of(&first));
    until_answers(&own["ADDR_web"], &first);
    first.exit(1);
    let [_, _, again] = cluster.journal.until_started("web");
    assert_eq!((namespace(&again), &variables(&again)["ALLOC_ADDR_web"]), (kept, &own["ALLOC_ADDR_web"]));
    until_answers(&own["ADDR_web"], &again);

    let lone = cluster.journal.batch("lone", "stay").in_group("network {\nmode = \"bridge\"\nport \"a\" {}\n}");
    cluster.submit(&lone);
    let [lone] = cluster.journal.until_started("lone");
    assert!(["CNI-DN", "netns", "/run/cni"].iter().all(|kind| traces(&lone).concat().contains(kind)));
    lone.exit(0);
    cluster.until_statuses("lone", &["complete"]);
    assert_eq!((traces(&lone), site(&cluster, &lone).exists()), (Vec::new(), false));

    cluster.end(Signal::TERM).exited(0);
    assert_eq!([traces(&first), traces(&second)].concat(), [""; 0]);
}

#[test]
fn other_modes_are_placed_where_they_can_work_and_rebuilt_when_lost() {
    if !can_run() {
        return;
    }
    let (configs, octet) = (TempDir::new().unwrap(), std::process::id() % 256);
    let ipam = json!({"type": "host-local", "subnet": format!("198.18.{octet}.0/24"), "dataDir": configs.path()});
    let direct = json!({"cniVersion": "0.4.0", "name": "direct", "type": "ptp", "ipam": ipam});
    let broken = json!({"cniVersion": "0.4.0", "name": "broken", "plugins": [{"type": "ptp", "mtu": "large"}]});
    for (name, config) in [("direct.conf", direct), ("broken.conflist", broken)] {
        fs::write(configs.path().join(name), config.to_string()).unwrap();
    }
    let shape = cluster().nodes(2).client_flag("node-2:cni-path=/nowhere");
    let cluster = shape.client_flag(format!("cni-config-dir={}", configs.path().display())).start();
    let job = |id, network: &str| {
        cluster
            .journal
            .service(id, if id == "direct" { SERVE } else { "stay" })
            .in_group(&format!("network {{\n{network}\n}}"))
    };

    let why = "the CNI plugin \"loopback\" is not in --cni-path";
    cluster.cli().run(&["node", "status", "node-2"]).said(&format!("bridge (unavailable: {why})"));
    let blocked = cluster.run(&job("blocked", "mode = \"bridge\"\nport \"a\" { host_network = \"vpn\" }"));
    blocked.said(&format!("missing network bridge ({why}) rules out 1 of 2")).said("missing host network \"vpn\"");
    cluster.run(&job("broken", "mode = \"cni/broken\"")).exited(1).said("the CNI plugin ptp says");

    let dns = r#"dns { servers = ["${attr.unique.network.ip-address}"] }"#;
    let look = r#"
        task "look" {
          driver = "exec"
          lifecycle { hook = "prestart" }
          logs {
            max_files     = 1
            max_file_size = 1
          }
          config {
            command = "/bin/sh"
            args    = ["-c", "head -1 /etc/resolv.conf; uname -n; tail -1 /etc/hosts; readlink /proc/self/ns/net"]
          }
        }"#;
    let own = format!("mode = \"none\"\nhostname = \"db-${{NOMAD_ALLOC_INDEX}}\"\n{dns}");
    cluster.submit(&job("sealed", &own).in_group(look));
    cluster.submit(&job("open", dns).in_group(look));
    let ([sealed], [open]) = (cluster.journal.until_started("sealed"), cluster.journal.until_started("open"));
    let seen = |run: &Run| cluster.cli().ok(&["alloc", "logs", &run.alloc, "look"]);
    assert_eq!(interfaces(&sealed), ["lo"]);
    assert_eq!(
        seen(&sealed),
        format!("nameserver 127.0.0.1\ndb-0\n127.0.1.1 db-0\n{}\n", namespace(&sealed).display())
    );
    assert!(seen(&open).starts_with("nameserver 127.0.0.1\n"));
    assert_eq!(namespace(&open), fs::read_link("/proc/self/ns/net").unwrap());

    cluster.submit(&restarting(job("direct", "mode = \"cni/direct\"\nport \"web\" { to = 80 }")));
    let [before] = cluster.journal.until_started("direct");
    until_answers(&variables(&before)["ALLOC_ADDR_web"], &before);
    // This is what a reboot leaves: the record, and an empty file where the namespace was.
    assert!(Command::new("umount").arg("-l").arg(site(&cluster, &before).join("netns")).status().unwrap().success());
    before.exit(1);
    let [_, after] = cluster.journal.until_started("direct");
    until_answers(&variables(&after)["ALLOC_ADDR_web"], &after);
    let old_lease = configs.path().join("direct").join(format!("198.18.{octet}.2"));
    until("the first address to be given back", || !old_lease.exists());
}
