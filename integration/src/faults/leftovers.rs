//! What a cluster has on the machine, found without asking the cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal, kill_process};

use super::site::Site;
use crate::harness::docker::docker;

const CGROUPS: &str = "/sys/fs/cgroup";

fn pids(site: &Site) -> Vec<Pid> {
    site.services().into_iter().flat_map(|host| site.network.of(host).processes()).collect()
}

/// Those on the hosts of Drover's services. Tasks and supervisors inherit their node's namespace.
pub fn processes(site: &Site) -> Vec<String> {
    let describe = |pid| {
        let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        format!("process {pid} ({})", arguments.replace('\0', " ").trim_end())
    };
    pids(site).into_iter().map(describe).collect()
}

/// The image is this run's alone.
pub fn containers(site: &Site) -> Vec<String> {
    let filter = format!("ancestor={}", site.image.name);
    docker(&["ps", "--all", "--format", "{{.Names}}", "--filter", &filter]).lines().map(String::from).collect()
}

pub fn mounts(site: &Site) -> Vec<String> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap();
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    points.filter(|point| std::path::Path::new(point).starts_with(site.directory)).map(String::from).collect()
}

/// Version 1 has a hierarchy for each controller, and version 2 has one for all.
pub fn cgroups(allocs: &BTreeSet<&str>) -> Vec<String> {
    let hierarchies = fs::read_dir(CGROUPS).unwrap().flatten().map(|entry| entry.path()).chain([CGROUPS.into()]);
    let groups = hierarchies.flat_map(|hierarchy| fs::read_dir(hierarchy.join("drover"))).flatten().flatten();
    let is_ours = |name: &str| name.split('.').next().is_some_and(|alloc| allocs.contains(alloc));
    let ours = groups.filter(|group| is_ours(&group.file_name().to_string_lossy()));
    ours.map(|group| group.path().display().to_string()).collect()
}

/// For a run that went wrong.
pub fn remove(site: &Site) {
    pids(site).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    containers(site).iter().for_each(|name| _ = Command::new("docker").args(["rm", "--force", name]).output());
    mounts(site).iter().for_each(|point| _ = unmount(point, UnmountFlags::DETACH));
}
