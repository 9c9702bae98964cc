//! The cores and devices that a node's operator lets tasks have, and how a task is given its own.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Context, Result, bail, ensure};
use drover_model::{DeviceGroup, Grant, NodeInfo};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::environment::Variables;
use crate::lifecycle::StartError;

#[derive(Clone, Debug, clap::Args)]
pub struct HardwareArgs {
    /// The cores that tasks may reserve, or "none" [default: all that the client may run on]
    #[arg(long, value_name = "CORE|FIRST-LAST,...", value_parser = core_list)]
    reservable_cores: Option<BTreeSet<u16>>,

    /// Devices of one model that tasks may ask for. Its settings are count=N or ids=ID+ID, attr.NAME=VALUE,
    /// env=VARIABLE and path=/dev/FILE, in which {id} is a device's ID. May be repeated
    #[arg(long, value_name = "VENDOR/TYPE/MODEL[,SETTING...]")]
    #[arg(value_parser = |text: &str| device_group(text).map_err(|error| error.to_string()))]
    device: Vec<DeviceGroup>,
}

impl HardwareArgs {
    /// `usable` is from [`usable_cores`].
    pub fn cores(&self, usable: Vec<u16>) -> Result<Vec<u16>> {
        let Some(given) = &self.reservable_cores else { return Ok(usable) };
        if let Some(core) = given.iter().find(|core| !usable.contains(core)) {
            bail!("--reservable-cores names core {core}, and the client may run only on {usable:?}");
        }
        Ok(given.iter().copied().collect())
    }

    pub fn devices(&self) -> Result<Vec<DeviceGroup>> {
        let mut names = BTreeSet::new();
        for group in &self.device {
            ensure!(names.insert(&group.name), "--device {} is given twice", group.name);
            for path in group.ids.iter().flat_map(|id| paths(group, id)) {
                std::fs::metadata(&path).with_context(|| format!("--device {}: {path}", group.name))?;
            }
        }
        let count: usize = self.device.iter().map(|group| group.ids.len()).sum();
        ensure!(count <= DeviceGroup::MAX_INSTANCES, "a node has at most {} devices", DeviceGroup::MAX_INSTANCES);
        Ok(self.device.clone())
    }
}

/// Those that this process may run on, in order.
pub fn usable_cores() -> io::Result<Vec<u16>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| core as u16).collect())
}

/// Keeps this thread, and all that it starts, to these cores.
pub fn pin_to(cores: &[u16]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core.into()));
    Ok(sched_setaffinity(None, &set)?)
}

/// Tells a task which cores and devices are its own.
pub fn add_variables(grant: &Grant, node: &NodeInfo, env: &mut Variables) {
    env.extend(grant.core_list().map(|cores| ("NOMAD_CPU_CORES".into(), cores)));
    for given in &grant.devices {
        let [_, kind, _] = DeviceGroup::parts(&given.group);
        let usual = format!("NOMAD_DEVICE_{}", kind.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        for name in node.device_group(&given.group).and_then(|group| group.variable.clone()).into_iter().chain([usual])
        {
            let list = env.entry(name).or_default();
            *list += &format!("{}{}", if list.is_empty() { "" } else { "," }, given.ids.join(","));
        }
    }
}

/// The files of the host that come with a task's devices.
pub fn device_paths(grant: Option<&Grant>, node: &NodeInfo) -> Result<BTreeSet<String>, StartError> {
    let mut found = BTreeSet::new();
    for given in grant.into_iter().flat_map(|grant| &grant.devices) {
        for id in &given.ids {
            // Work can outlast the setting that let it be placed here.
            let gone = || StartError::passing(format!("this node no longer has the device {id} of {}", given.group));
            let group = node.device_group(&given.group).filter(|group| group.ids.contains(id)).ok_or_else(gone)?;
            found.extend(paths(group, id));
        }
    }
    Ok(found)
}

fn paths(group: &DeviceGroup, id: &str) -> impl Iterator<Item = String> {
    group.paths.iter().map(move |path| path.replace("{id}", id))
}

fn core_list(text: &str) -> Result<BTreeSet<u16>, &'static str> {
    let mut cores = BTreeSet::new();
    for range in text.split(',').filter(|_| text != "none") {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.trim().parse::<u16>(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => cores.extend(first..=last),
            _ => return Err("expected numbers of cores, or FIRST-LAST with the lower one first, or none"),
        }
    }
    Ok(cores)
}

fn device_group(text: &str) -> Result<DeviceGroup> {
    let mut settings = text.split(',').map(str::trim);
    let mut group = DeviceGroup { name: settings.next().unwrap_or_default().into(), ..DeviceGroup::default() };
    ensure!(!DeviceGroup::parts(&group.name).contains(&""), "it must start with VENDOR/TYPE/MODEL");
    for setting in settings {
        match setting.split_once('=').filter(|(_, value)| !value.is_empty()) {
            Some(("count" | "ids", _)) if !group.ids.is_empty() => bail!("give either count or ids, once"),
            Some(("count", count)) => {
                let count = count.parse().ok().filter(|count| (1..=DeviceGroup::MAX_INSTANCES).contains(count));
                let count = count.with_context(|| format!("count must be from 1 to {}", DeviceGroup::MAX_INSTANCES))?;
                group.ids = (0..count).map(|id: usize| id.to_string().into()).collect();
            }
            Some(("ids", ids)) => group.ids = ids.split('+').map(Into::into).collect(),
            Some(("env", name)) => group.variable = Some(name.into()),
            Some(("path", path)) if path.starts_with("/dev/") => group.paths.push(path.into()),
            Some((key, value)) if key.starts_with("attr.") => {
                group.attributes.insert(key["attr.".len()..].into(), value.into());
            }
            _ => bail!("{setting:?} is none of count=N, ids=ID+ID, attr.NAME=VALUE, env=VARIABLE and path=/dev/FILE"),
        }
    }
    if group.ids.is_empty() {
        group.ids.push("0".into());
    }
    let distinct = BTreeSet::from_iter(group.ids.iter().filter(|id| !id.is_empty()));
    ensure!(distinct.len() == group.ids.len(), "each device needs an ID of its own");
    Ok(group)
}

#[cfg(test)]
mod tests {
    use drover_model::{DeviceGrant, NodeId};

    use super::*;

    #[test]
    fn a_task_is_told_the_devices_that_were_declared() {
        let group = device_group("nvidia/gpu/t4, count=3, attr.memory=16 GiB, env=VISIBLE, path=/dev/nv{id}").unwrap();
        assert_eq!(group.attributes["memory"], "16 GiB");
        let given = |id: &str| DeviceGrant { group: group.name.clone(), ids: vec![id.into()] };
        let grant = Grant { cores: vec![1, 3], cpu_mhz: 0, devices: vec![given("0"), given("2")] };
        let node = NodeInfo { devices: vec![group.clone()], ..NodeInfo::bare(NodeId::MIN, "n".into()) };
        let mut env = Variables::new();
        add_variables(&grant, &node, &mut env);
        assert_eq!([&env["NOMAD_CPU_CORES"], &env["NOMAD_DEVICE_GPU"], &env["VISIBLE"]], ["1,3", "0,2", "0,2"]);
        assert_eq!(Vec::from_iter(device_paths(Some(&grant), &node).unwrap()), ["/dev/nv0", "/dev/nv2"]);
    }

    #[test]
    fn mistakes_are_refused() {
        for bad in
            ["gpu", "a//c", "a/b/c,count=0", "a/b/c,ids=x+x", "a/b/c,count=1,ids=x", "a/b/c,path=/etc", "a/b/c,x"]
        {
            assert!(device_group(bad).is_err(), "{bad}");
        }
        assert_eq!((core_list("0-2,5"), core_list("none")), (Ok([0, 1, 2, 5].into()), Ok([].into())));
        assert!(["", "2-1", "a"].iter().all(|bad| core_list(bad).is_err()));
    }
}
