//! A directory that one process at a time may use.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

/// Holds the lock until it is dropped, or the process ends in any way. Child processes don't inherit it.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Creates the directory if there is none.
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = |error| anyhow!("can't write to the data directory {}: {error}", path.display());
        let absolute = std::path::absolute(path).map_err(unusable)?;
        let missing = absolute.ancestors().take_while(|directory| !directory.exists()).count();
        // Others may pass through, since tasks can run as other users, but may not list it.
        DirBuilder::new().recursive(true).mode(0o711).create(path).map_err(unusable)?;
        // Otherwise a power cut could take the directory, with all that was synced inside it.
        absolute.ancestors().skip(1).take(missing).try_for_each(|it| File::open(it)?.sync_all()).map_err(unusable)?;
        let lock = File::create(path.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => anyhow!("the data directory {} is in use by another process", path.display()),
            TryLockError::Error(error) => unusable(error),
        })?;
        Ok(Self { path: path.canonicalize().map_err(unusable)?, _lock: lock })
    }

    /// An absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_holder_at_a_time() {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("a/b");
        let held = DataDir::lock(&path).unwrap();
        assert!(DataDir::lock(&path).unwrap_err().to_string().ends_with("is in use by another process"));
        drop(held);
        DataDir::lock(&path).unwrap();
        assert!(DataDir::lock(&path.join("lock/c")).unwrap_err().to_string().starts_with("can't write to the data"));
    }
}
