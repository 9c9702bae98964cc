//! Removes what is no longer needed, away from the path that starts tasks.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::AllocId;
use tokio::sync::mpsc;

use crate::disk;
use crate::lifecycle::AttemptId;
use crate::supervisor::Supervisors;

const MAX_WAITING_CHORES: usize = 16_384;

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Release(AttemptId),
    Discard(AllocId),
}

/// What is left undone, or fails, is found again at the client's next start.
pub fn start(supervisors: Arc<Supervisors>, allocs: PathBuf) -> io::Result<mpsc::Sender<Chore>> {
    let (sender, mut chores) = mpsc::channel(MAX_WAITING_CHORES);
    std::thread::Builder::new().name("janitor".into()).spawn(move || {
        while let Some(chore) = chores.blocking_recv() {
            let (what, done) = match chore {
                Chore::Release(attempt) => (format!("attempt {attempt}"), supervisors.release(attempt)),
                Chore::Discard(id) => (format!("allocation {id}"), discard(&allocs, id)),
            };
            if let Err(error) = done {
                tracing::warn!("can't remove the files of {what}: {error}");
            }
        }
    })?;
    Ok(sender)
}

/// The allocation's own directory goes last, since it is what shows a later client that something is left.
fn discard(allocs: &Path, id: AllocId) -> io::Result<()> {
    remove_tree(&crate::artifact::workplace(allocs, id))?;
    remove_tree(&disk::staging(allocs, id))?;
    let dir = allocs.join(id.to_string());
    crate::secrets_dir::unmount(&dir);
    remove_tree(&dir)
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // A task made a directory read-only. Without root it ran as this user, so its links can gain it nothing.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !rustix::process::geteuid().is_root() => {
            make_writable(path).and_then(|()| fs::remove_dir_all(path))
        }
        removed => removed,
    }
}

fn make_writable(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}
