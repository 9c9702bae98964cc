//! What a container mounts. The engine follows any link in a source as root, so sources are resolved here. It blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use bollard::models::{
    self, ContainerCreateBody, MountBindOptions, MountTmpfsOptions, MountType, MountVolumeOptions,
    MountVolumeOptionsDriverConfig,
};
use drover_dockerspec::{Mount, MountSource, Options, Propagation, Relabel};
use drover_model::{Name, job};
use rustix::fs::{Mode, OFlags};

use super::networking::EtcFile;
use super::scratch::Scratch;
use super::settings::needs;
use super::{unless_empty, unordered};
use crate::dir::Dir;
use crate::lifecycle::StartError;
use crate::task_dir::{OPEN_TO_ALL, SHARED};
use crate::volumes;

pub(super) struct Mounter {
    pub alloc_dir: PathBuf,
    pub task: Name,
    /// Whether a job may name paths outside its own directories.
    pub host_paths: bool,
    /// Whether another task may be writing to the shared directory at this moment.
    pub has_siblings: bool,
    pub scratch: Scratch,
}

#[derive(Debug, Default)]
pub(super) struct Mounts {
    mounts: Vec<models::Mount>,
    /// The engine's older form, which alone makes a missing source, relabels one, or heeds `volume_driver`.
    binds: Vec<String>,
    volume_driver: Option<String>,
}

/// Where a source is.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Source {
    Own(PathBuf),
    Host(PathBuf),
}

impl Mounter {
    pub fn mounts(
        &self,
        options: &Options,
        volumes: &[volumes::Mount],
        files: Vec<EtcFile>,
    ) -> Result<Mounts, StartError> {
        let failed = |error| StartError::passing(format!("can't prepare the container's mounts: {error}")).in_setup();
        self.scratch.remove().map_err(failed)?;
        let mut all = Mounts { volume_driver: options.volume_driver.clone(), ..Mounts::default() };
        for mount in &options.mounts {
            self.add(mount, &mut all)?;
        }
        for volume in volumes {
            let propagation = match volume.propagation {
                job::Propagation::Private => None,
                job::Propagation::HostToTask => Some(Propagation::RSlave),
                job::Propagation::Bidirectional => Some(Propagation::RShared),
            };
            all.mounts.push(bind(&volume.source, &volume.destination.to_string_lossy(), volume.read_only, propagation));
        }
        // A job may put something else in the place of any that follow.
        let targets = options.mounts.iter().map(|mount| Path::new(&mount.target));
        let taken = Vec::from_iter(targets.chain(volumes.iter().map(|volume| volume.destination.as_path())));
        for (source, target) in [("../alloc", "/alloc"), ("local", "/local"), ("secrets", "/secrets")] {
            if !taken.contains(&Path::new(target)) {
                all.mounts.push(bind(self.locate(source, false)?.path(), target, false, None));
            }
        }
        for EtcFile { name, base, more } in files {
            let target = format!("/etc/{name}");
            if !taken.contains(&Path::new(&target)) {
                let base = base.map(fs::read_to_string).transpose().map_err(failed)?.unwrap_or_default();
                let source = self.scratch.write(name, &format!("{}\n{more}", base.trim_end())).map_err(failed)?;
                all.mounts.push(bind(&source, &target, false, None));
            }
        }
        let task_dir = self.alloc_dir.join(&*self.task).canonicalize().map_err(failed)?;
        self.open_secrets(all.mounts.iter().any(|mount| mount.source.as_deref() == task_dir.to_str()))
            .map_err(failed)?;
        Ok(all)
    }

    /// An image's user may be anybody. So it is the directory above that keeps the machine's other users out, unless
    /// the container is to enter that too.
    fn open_secrets(&self, task_dir_is_mounted: bool) -> io::Result<()> {
        let own = Dir::open(&self.alloc_dir)?.child(&self.task)?;
        rustix::fs::fchmod(&own, Mode::from_raw_mode(if task_dir_is_mounted { OPEN_TO_ALL } else { 0o700 }))?;
        Ok(rustix::fs::fchmod(own.child("secrets")?, Mode::from_raw_mode(OPEN_TO_ALL))?)
    }

    fn add(&self, Mount { source, target, read_only }: &Mount, all: &mut Mounts) -> Result<(), StartError> {
        let of_kind = |kind| models::Mount {
            typ: Some(kind),
            target: Some(target.clone()),
            read_only: Some(*read_only),
            ..Default::default()
        };
        match source {
            MountSource::Short { path, propagation, relabel } => {
                let is_volume = all.volume_driver.is_some() && !path.starts_with('/');
                match if is_volume { Source::Host(path.into()) } else { self.locate(path, true)? } {
                    Source::Own(source) if relabel.is_none() => {
                        all.mounts.push(bind(&source, target, *read_only, *propagation))
                    }
                    source => all.binds.push(short_bind(source.path(), target, *read_only, *propagation, *relabel)?),
                }
            }
            MountSource::Bind { path, propagation } => {
                all.mounts.push(bind(self.locate(path, false)?.path(), target, *read_only, *propagation));
            }
            MountSource::Volume { name, options } => {
                let driver = MountVolumeOptionsDriverConfig {
                    name: options.driver.clone(),
                    options: unordered(&options.driver_options),
                };
                let volume_options = Some(MountVolumeOptions {
                    no_copy: Some(options.no_copy),
                    labels: unordered(&options.labels),
                    driver_config: Some(driver).filter(|driver| *driver != Default::default()),
                    subpath: None,
                });
                all.mounts.push(models::Mount { source: name.clone(), volume_options, ..of_kind(MountType::VOLUME) });
            }
            &MountSource::Tmpfs { bytes, mode } => {
                let tmpfs_options = Some(MountTmpfsOptions { size_bytes: bytes, mode, options: None });
                all.mounts.push(models::Mount { tmpfs_options, ..of_kind(MountType::TMPFS) });
            }
        }
        Ok(())
    }

    /// A path that is written as one in the task's directory, or in the shared one, must lead into one of the two.
    pub fn locate(&self, source: &str, make: bool) -> Result<Source, StartError> {
        let failed = |error: io::Error| StartError::passing(format!("can't mount {source:?}: {error}"));
        let alloc_dir = self.alloc_dir.canonicalize().map_err(failed)?;
        let (own, shared) = (alloc_dir.join(&*self.task), alloc_dir.join(SHARED));
        let is_inside = |path: &Path| path.starts_with(&own) || path.starts_with(&shared);
        let written = without_dots(&own.join(source));
        if !is_inside(&written) {
            let refusal = || needs(&format!("the host's path {source:?}"), "--docker-allow-volumes");
            return self.host_paths.then_some(Source::Host(written)).ok_or_else(refusal);
        }
        let open = || Ok(File::from(rustix::fs::open(&written, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?));
        let file = open().or_else(|error: io::Error| {
            if !make || error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            let mut steps = written.iter().skip(alloc_dir.iter().count());
            steps.try_fold(Dir::open(&alloc_dir)?, |dir, step| dir.make_child(&step.to_string_lossy(), OPEN_TO_ALL))?;
            open()
        });
        let file = file.map_err(failed)?;
        let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(failed)?;
        if !is_inside(&real) || real.to_str().is_none() {
            return Err(StartError::permanent(format!(
                "can't mount {source:?}: a link leads out of the task's directory"
            )));
        }
        // A sibling could put a link in its place before the engine gets to it.
        if self.has_siblings && !self.host_paths && real.starts_with(&shared) && real != shared {
            return self.scratch.pin(&file).map(Source::Own).map_err(failed);
        }
        Ok(Source::Own(real))
    }
}

impl Source {
    fn path(&self) -> &Path {
        let (Self::Own(path) | Self::Host(path)) = self;
        path
    }
}

impl Mounts {
    pub fn apply(self, body: &mut ContainerCreateBody) {
        let host = body.host_config.get_or_insert_default();
        (host.mounts, host.binds, host.volume_driver) =
            (Some(self.mounts), unless_empty(&self.binds), self.volume_driver);
    }
}

fn bind(source: &Path, target: &str, read_only: bool, propagation: Option<Propagation>) -> models::Mount {
    let options = |propagation: Propagation| MountBindOptions {
        propagation: propagation.name().parse().ok(),
        ..Default::default()
    };
    models::Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into()),
        target: Some(target.into()),
        read_only: Some(read_only),
        bind_options: propagation.map(options),
        ..Default::default()
    }
}

fn short_bind(
    source: &Path,
    target: &str,
    read_only: bool,
    propagation: Option<Propagation>,
    relabel: Option<Relabel>,
) -> Result<String, StartError> {
    let source = source.to_string_lossy();
    if source.contains(':') {
        return Err(StartError::permanent(format!("the path {source:?} has a colon, so it takes a mount block")));
    }
    let relabel = relabel.map(|relabel| if relabel == Relabel::Shared { "z" } else { "Z" });
    let modes = [Some(if read_only { "ro" } else { "rw" }), propagation.map(Propagation::name), relabel];
    Ok(format!("{source}:{target}:{}", Vec::from_iter(modes.into_iter().flatten()).join(",")))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
