//! What a container is given of its node's files: `volumes`, `mount` and `devices`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::read::{Fault, Read, checked, fields, flag, map, number, parsed, some_text, text, unknown};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: MountSource,
    pub target: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MountSource {
    /// An entry of `volumes`. It is made if it is missing, and with a `volume_driver` it may be a volume's name.
    Short {
        path: String,
        propagation: Option<Propagation>,
        relabel: Option<Relabel>,
    },
    /// A relative path starts at the task's directory.
    Bind {
        path: String,
        propagation: Option<Propagation>,
    },
    /// One without a name goes with its container.
    Volume {
        name: Option<String>,
        options: VolumeOptions,
    },
    Tmpfs {
        bytes: Option<i64>,
        mode: Option<i64>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeOptions {
    pub no_copy: bool,
    pub labels: BTreeMap<String, String>,
    pub driver: Option<String>,
    pub driver_options: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Private,
    RPrivate,
    Slave,
    RSlave,
    Shared,
    RShared,
}

/// For SELinux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relabel {
    Shared,
    Private,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub host_path: String,
    pub container_path: String,
    pub permissions: String,
}

impl Propagation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::RPrivate => "rprivate",
            Self::Slave => "slave",
            Self::RSlave => "rslave",
            Self::Shared => "shared",
            Self::RShared => "rshared",
        }
    }

    fn named(name: &str) -> Option<Self> {
        let all = [Self::Private, Self::RPrivate, Self::Slave, Self::RSlave, Self::Shared, Self::RShared];
        all.into_iter().find(|propagation| propagation.name() == name)
    }
}

/// An entry of `volumes`.
pub(crate) fn short(value: &Value) -> Read<Mount> {
    parsed(value, "made of \"SOURCE:/TARGET\" or \"SOURCE:/TARGET:ro\"", |text| {
        let mut parts = text.splitn(3, ':');
        let path = parts.next().filter(|path| !path.is_empty())?.into();
        let target = parts.next().filter(|target| target.starts_with('/'))?.into();
        let (mut read_only, mut propagation, mut relabel) = (false, None, None);
        for mode in parts.next().into_iter().flat_map(|modes| modes.split(',')) {
            match mode {
                "ro" | "rw" => read_only = mode == "ro",
                "z" => relabel = Some(Relabel::Shared),
                "Z" => relabel = Some(Relabel::Private),
                // Docker's engine takes these too, and on Linux they mean what no mode does.
                "" | "cached" | "consistent" | "delegated" => {}
                other => propagation = Some(Propagation::named(other)?),
            }
        }
        Some(Mount { source: MountSource::Short { path, propagation, relabel }, target, read_only })
    })
}

pub(crate) fn mount(value: &Value) -> Read<Mount> {
    let (mut kind, mut source, mut target, mut read_only) = (None, None, None, false);
    let (mut propagation, mut options, mut bytes, mut mode) = (None, VolumeOptions::default(), None, None);
    fields(value, |name, value| {
        match name {
            "type" => {
                kind = checked(value, "bind, volume or tmpfs", |kind| matches!(kind, "bind" | "volume" | "tmpfs"))?
            }
            "source" => source = some_text(value)?,
            "target" => target = absolute(value)?,
            "readonly" => read_only = flag(value)?,
            "bind_options" => propagation = bind_options(value)?,
            "volume_options" => options = volume_options(value)?,
            "tmpfs_options" => (bytes, mode) = tmpfs_options(value)?,
            _ => return Err(unknown("type, source, target, readonly, bind_options, volume_options and tmpfs_options")),
        }
        Ok(())
    })?;
    let kind = kind.as_deref().unwrap_or("volume");
    let given = [
        ("bind", propagation.is_some()),
        ("volume", options != VolumeOptions::default()),
        ("tmpfs", bytes.or(mode).is_some()),
    ];
    if let Some((other, _)) = given.into_iter().find(|&(other, is_given)| is_given && other != kind) {
        return Err(Fault::new(format!("of type {kind} can't have {other}_options")));
    }
    let source = match (kind, source) {
        ("bind", Some(path)) => MountSource::Bind { path, propagation },
        ("bind", None) => return Err(Fault::new("of type bind needs a source")),
        ("tmpfs", None) => MountSource::Tmpfs { bytes, mode },
        ("tmpfs", Some(_)) => return Err(Fault::new("of type tmpfs can't have a source")),
        (_, name) => MountSource::Volume { name, options },
    };
    Ok(Mount { source, target: target.ok_or_else(|| Fault::new("needs a target"))?, read_only })
}

fn bind_options(value: &Value) -> Read<Option<Propagation>> {
    const EXPECTED: &str = "private, rprivate, slave, rslave, shared or rshared";
    let mut propagation = None;
    fields(value, |name, value| {
        match name {
            "propagation" if value == "" => {}
            "propagation" => propagation = Some(parsed(value, EXPECTED, Propagation::named)?),
            _ => return Err(Fault::new("is not an option: there is only propagation")),
        }
        Ok(())
    })?;
    Ok(propagation)
}

fn volume_options(value: &Value) -> Read<VolumeOptions> {
    let mut options = VolumeOptions::default();
    fields(value, |name, value| {
        match name {
            "no_copy" => options.no_copy = flag(value)?,
            "labels" => options.labels = map(value, text)?,
            "driver_config" => fields(value, |name, value| {
                match name {
                    "name" => options.driver = some_text(value)?,
                    "options" => options.driver_options = map(value, text)?,
                    _ => return Err(unknown("name and options")),
                }
                Ok(())
            })?,
            _ => return Err(unknown("no_copy, labels and driver_config")),
        }
        Ok(())
    })?;
    Ok(options)
}

fn tmpfs_options(value: &Value) -> Read<(Option<i64>, Option<i64>)> {
    let (mut bytes, mut mode) = (0, 0);
    fields(value, |name, value| {
        match name {
            "size" => bytes = number(value, 0..=i64::MAX)?,
            "mode" => mode = number(value, 0..=0o7777)?,
            _ => return Err(unknown("size and mode")),
        }
        Ok(())
    })?;
    Ok(((bytes > 0).then_some(bytes), (mode > 0).then_some(mode)))
}

pub(crate) fn device(value: &Value) -> Read<Device> {
    let (mut host_path, mut container_path, mut permissions) = (None, None, None);
    fields(value, |name, value| {
        match name {
            "host_path" => host_path = absolute(value)?,
            "container_path" => container_path = absolute(value)?,
            "cgroup_permissions" => {
                permissions =
                    checked(value, "made of r, w and m", |letters| letters.chars().all(|c| "rwm".contains(c)))?;
            }
            _ => return Err(unknown("host_path, container_path and cgroup_permissions")),
        }
        Ok(())
    })?;
    let host_path = host_path.ok_or_else(|| Fault::new("needs a host_path"))?;
    let container_path = container_path.unwrap_or_else(|| host_path.clone());
    Ok(Device { host_path, container_path, permissions: permissions.unwrap_or_else(|| "rwm".into()) })
}

fn absolute(value: &Value) -> Read<Option<String>> {
    checked(value, "an absolute path", |path| path.starts_with('/'))
}
