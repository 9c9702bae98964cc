//! A directory for what one attempt's container is to mount, where no task can change it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use serde::{Deserialize, Serialize};

const PINS: &str = "pins";

/// Most attempts need none, so it is made on first use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn of(data_dir: &Path, attempt: &str) -> Self {
        Self(parent(data_dir).join(attempt))
    }

    /// The attempts that have one.
    pub(super) fn owners(data_dir: &Path) -> Vec<String> {
        let entries = fs::read_dir(parent(data_dir)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    pub(super) fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        make(&self.0)?;
        let path = self.0.join(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(path)
    }

    /// Gives `file` a path that leads to it whatever is then done to its own. It takes root.
    pub(super) fn pin(&self, file: &File) -> io::Result<PathBuf> {
        let pins = self.0.join(PINS);
        if !pins.exists() {
            make(&pins)?;
            // One unmount then frees them all, and an engine that can't see our mounts finds nothing to mistake for them.
            mount("tmpfs", &pins, "tmpfs", MountFlags::empty(), c"mode=0700")?;
        }
        let pin = pins.join(fs::read_dir(&pins)?.count().to_string());
        if file.metadata()?.is_dir() { fs::create_dir(&pin) } else { fs::write(&pin, "") }?;
        mount_bind(format!("/proc/self/fd/{}", file.as_raw_fd()), &pin)?;
        Ok(pin)
    }

    /// It never descends, since a pin leads into a task's files.
    pub fn remove(&self) -> io::Result<()> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let path = entry?.path();
            if path.ends_with(PINS) {
                // After a reboot, nothing is mounted.
                let _ = unmount(&path, UnmountFlags::DETACH);
                fs::remove_dir(path)?;
            } else {
                fs::remove_file(path)?;
            }
        }
        fs::remove_dir(&self.0)
    }
}

fn parent(data_dir: &Path) -> PathBuf {
    data_dir.join(super::HOME).join("attempts")
}

fn make(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}
