//! Host volumes: the paths that a node's operator lets tasks mount.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::HostVolume;
use drover_model::job::{Propagation, Task, VolumeMount};
use serde::{Deserialize, Serialize};

use crate::environment::Variables;
use crate::lifecycle::StartError;
use crate::resident::Resident;

#[derive(Clone, Debug, clap::Args)]
pub struct VolumeArgs {
    /// A path that jobs may mount, as the volume with this source. With :ro, only for reading. May be repeated
    #[arg(long, value_name = "NAME=PATH[:ro]", value_parser = host_volume)]
    host_volume: Vec<(String, HostVolume)>,
}

impl VolumeArgs {
    pub fn offered(&self) -> Result<BTreeMap<String, HostVolume>> {
        let mut offered = BTreeMap::new();
        for (name, volume) in &self.host_volume {
            std::fs::metadata(&volume.path).with_context(|| format!("--host-volume {name}: {}", volume.path))?;
            ensure!(offered.insert(name.clone(), volume.clone()).is_none(), "--host-volume {name} is given twice");
        }
        Ok(offered)
    }
}

fn host_volume(text: &str) -> Result<(String, HostVolume), &'static str> {
    let (name, path) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=PATH[:ro]")?;
    let (path, read_only) = path.strip_suffix(":ro").map_or((path, false), |path| (path, true));
    if !path.starts_with('/') {
        return Err("the path must be absolute");
    }
    Ok((name.into(), HostVolume { path: path.into(), read_only }))
}

/// A path of the host, and where a task is to see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    /// Absolute.
    pub destination: PathBuf,
    pub read_only: bool,
    pub propagation: Propagation,
}

impl Mount {
    pub fn read_only(source: impl Into<PathBuf>, destination: impl Into<PathBuf>) -> Self {
        let (source, destination) = (source.into(), destination.into());
        Self { source, destination, read_only: true, propagation: Propagation::Private }
    }
}

/// What the task's `volume_mount` blocks come to on this node, with outer destinations first.
pub fn mounts(resident: &Resident, task: &Task, env: &Variables) -> Result<Vec<Mount>, StartError> {
    let mount = |wanted: &VolumeMount| {
        let (view, node) = (resident.now(), resident.host.facts.now());
        let asked = view.group().volumes.iter().find(|volume| volume.name == wanted.volume);
        let asked = asked.ok_or_else(|| StartError::permanent(format!("there is no volume {:?}", wanted.volume)))?;
        // Work can outlast the setting that let it be placed here.
        let gone = || StartError::passing(format!("this node no longer has the host volume {:?}", asked.source));
        let offered = node.host_volumes.get(&asked.source).ok_or_else(gone)?;
        Ok(Mount {
            source: offered.path.clone().into(),
            destination: destination(&resident.interpolate(&task.name, &wanted.destination, env)?)?,
            read_only: offered.read_only || asked.read_only || wanted.read_only,
            propagation: wanted.propagation_mode,
        })
    };
    let mut mounts = task.volume_mounts.iter().map(mount).collect::<Result<Vec<_>, StartError>>()?;
    mounts.sort_by(|a, b| a.destination.cmp(&b.destination));
    Ok(mounts)
}

/// A relative one starts from the task's root.
fn destination(text: &str) -> Result<PathBuf, StartError> {
    let path: PathBuf = Path::new("/").join(text).components().collect();
    if path.parent().is_none() || path.components().any(|step| step == Component::ParentDir) {
        let rule = "must be below the task's root, without \"..\"";
        return Err(StartError::permanent(format!("the destination {text:?} of a volume_mount {rule}")));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_has_a_name_and_an_absolute_path() {
        let volume = |path: &str, read_only| Ok(("a".to_owned(), HostVolume { path: path.into(), read_only }));
        assert_eq!([host_volume("a=/x=y"), host_volume("a=/x:ro")], [volume("/x=y", false), volume("/x", true)]);
        assert!(["/x", "=/x", "a=x", "a=:ro"].iter().all(|bad| host_volume(bad).is_err()));
    }

    #[test]
    fn a_destination_is_below_the_root() {
        assert!(["data/x", "/data/./x/"].iter().all(|good| destination(good) == Ok("/data/x".into())));
        assert!(["", "/", ".", "../x", "/a/../../x"].iter().all(|bad| destination(bad).is_err()));
    }
}
