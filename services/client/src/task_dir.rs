//! The directories that a task is given, and its payload. All of it blocks.

use std::io::{self, Write};
use std::path::Path;

use drover_model::job::Task;
use rustix::fs::{Gid, Mode, OFlags, Uid};

use crate::dir::Dir;
use crate::lifecycle::Launch;
use crate::secrets_dir;
use crate::sys::User;

/// The directory that an allocation's tasks share.
pub const SHARED: &str = "alloc";
/// As in Nomad, since a task may change its user by itself. Only those who know the allocation's ID can get there.
pub const OPEN_TO_ALL: u32 = 0o777;
const TEMPORARY: u32 = 0o1777;

/// Makes what is missing, and touches nothing that an earlier attempt may have used.
pub fn build(allocs: &Path, launch: &Launch, task: &Task, user: Option<&User>) -> io::Result<()> {
    if task.name == SHARED {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("a task can't be named {SHARED:?}")));
    }
    let root = Dir::open(allocs)?.make_child(&launch.assignment.id.to_string(), 0o755)?;
    let shared = root.make_child(SHARED, OPEN_TO_ALL)?;
    for (name, mode) in [("data", OPEN_TO_ALL), ("logs", OPEN_TO_ALL), ("tmp", TEMPORARY)] {
        shared.make_child(name, mode)?;
    }
    let own = root.make_child(&task.name, OPEN_TO_ALL)?;
    let (local, secrets) = (own.make_child("local", OPEN_TO_ALL)?, own.make_child("secrets", 0o700)?);
    own.make_child("tmp", TEMPORARY)?;
    if let Some(user) = user.filter(|_| launch.first) {
        rustix::fs::fchown(&secrets, Some(Uid::from_raw(user.uid)), Some(Gid::from_raw(user.gid)))?;
    }
    if secrets_dir::is_wanted(task) {
        secrets_dir::mount(&own)?;
    }
    if !launch.first {
        return Ok(());
    }
    match (&task.dispatch_payload_file, launch.assignment.child.as_ref().and_then(|child| child.input())) {
        (Some(path), Some(input)) => {
            write_payload(local, path, &input.payload)?;
            [own, root, Dir::open(allocs)?].iter().try_for_each(Dir::sync)
        }
        _ => Ok(()),
    }
}

/// It is executable, since a payload may be the task's program, and durable, since a restart does not write it again.
fn write_payload(mut dir: Dir, path: &str, payload: &[u8]) -> io::Result<()> {
    let mut steps = path.split('/').filter(|step| !matches!(*step, "" | "."));
    let name = steps.next_back().unwrap_or_default();
    for step in steps {
        let child = dir.make_child(step, OPEN_TO_ALL)?;
        std::mem::replace(&mut dir, child).sync()?;
    }
    dir.remove_file(name)?;
    let mut file = dir.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o755)?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(0o755))?;
    file.write_all(payload)?;
    file.sync_all()?;
    dir.sync()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_stays_below_its_directory() {
        let root = tempfile::tempdir().unwrap();
        let local = || Dir::open(root.path()).unwrap().make_child("local", OPEN_TO_ALL).unwrap();
        write_payload(local(), "./in//data", b"x").unwrap();
        assert_eq!(std::fs::read(root.path().join("local/in/data")).unwrap(), b"x");

        std::os::unix::fs::symlink("..", root.path().join("local/up")).unwrap();
        for path in ["../out", "in/../../out", "up/out", "", "."] {
            assert!(write_payload(local(), path, b"x").is_err(), "{path}");
        }
        assert!(!root.path().join("out").exists());
    }
}
