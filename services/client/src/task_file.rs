//! A file that a job names, in its task's directory or in the shared one. No link is followed. All I/O here blocks.

use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Gid, Mode, OFlags, Uid};
use serde::{Deserialize, Serialize};

use crate::dir::Dir;
use crate::task_dir::{OPEN_TO_ALL, SHARED};

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskFile {
    alloc_dir: PathBuf,
    directories: Vec<String>,
    name: String,
}

/// What is not given stays the client's own.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Owner {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl TaskFile {
    /// A path is as the task sees it, with or without a root of its own. Any other starts in the task's directory.
    pub fn locate(alloc_dir: &Path, task: &str, path: &str) -> Result<Self, &'static str> {
        let (start, rest) = match Path::new(path).strip_prefix(alloc_dir) {
            Ok(rest) => (None, rest),
            Err(_) => ((!path.starts_with("/alloc/")).then_some(task), Path::new(path)),
        };
        let leads_out = "it leads out of the task's directory and the shared one";
        let mut steps = Vec::from_iter(start.map(String::from));
        for component in rest.components() {
            match component {
                Component::Normal(step) => steps.push(step.to_string_lossy().into_owned()),
                Component::ParentDir => _ = steps.pop().ok_or(leads_out)?,
                _ => {}
            }
        }
        let name = steps.pop().filter(|_| !path.ends_with('/')).ok_or("it names no file")?;
        match steps.first() {
            _ if steps.len() > MAX_DEPTH => Err("it is too deep"),
            Some(top) if top == task || top == SHARED => {
                Ok(Self { alloc_dir: alloc_dir.into(), directories: steps, name })
            }
            _ => Err(leads_out),
        }
    }

    pub fn secret(alloc_dir: &Path, task: &str, name: &str) -> Self {
        Self { alloc_dir: alloc_dir.into(), directories: vec![task.into(), "secrets".into()], name: name.into() }
    }

    fn open(&self) -> io::Result<std::fs::File> {
        Dir::open(&self.alloc_dir)?.read_below(self.directories.iter().chain([&self.name]).map(String::as_str))
    }

    pub fn exists(&self) -> bool {
        self.open().is_ok()
    }

    pub fn read(&self, max_bytes: usize) -> io::Result<String> {
        let text = io::read_to_string(self.open().map_err(name_links)?.take(max_bytes as u64 + 1))?;
        let too_long = || io::Error::other(format!("it is longer than the limit of {} KiB", max_bytes >> 10));
        if text.len() > max_bytes { Err(too_long()) } else { Ok(text) }
    }

    /// A reader sees the old contents or the new, and never a part.
    pub fn replace(&self, contents: &[u8], mode: u32, owner: Owner) -> io::Result<()> {
        let root = Dir::open(&self.alloc_dir)?;
        let dir = self
            .directories
            .iter()
            .try_fold(root, |dir, step| dir.make_child(step, OPEN_TO_ALL))
            .map_err(name_links)?;
        let draft = format!(".drover-{:016x}", fastrand::u64(..));
        let mut file = dir.file(&draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?;
        let mut finish = || {
            file.write_all(contents)?;
            rustix::fs::fchown(&file, owner.uid.map(Uid::from_raw), owner.gid.map(Gid::from_raw))?;
            rustix::fs::fchmod(&file, Mode::from_raw_mode(mode & 0o777))?;
            file.sync_data()?;
            Ok(rustix::fs::renameat(&dir, &draft, &dir, &self.name)?)
        };
        finish().inspect_err(|_: &io::Error| _ = dir.remove_file(&draft))
    }
}

fn name_links(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::ELOOP | libc::ENOTDIR) => {
            io::Error::other("its path has a symbolic link, or a file for a directory")
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_is_read_as_any_driver_shows_it() {
        let found = |path| {
            TaskFile::locate(Path::new("/data/1"), "web", path).map(|it| it.directories.join("/") + ":" + &it.name)
        };
        for path in ["local/a", "./local//a", "/local/a", "/data/1/web/local/a", "../web/local/a"] {
            assert_eq!(found(path).as_deref(), Ok("web/local:a"), "{path}");
        }
        for path in ["../alloc/a", "/alloc/a", "/data/1/alloc/a"] {
            assert_eq!(found(path).as_deref(), Ok("alloc:a"), "{path}");
        }
        for path in ["../other/a", "../a", "../../2/web/a", "/data/1/../2/web/a", "/alloc/../other/a", "", "local/"] {
            assert!(found(path).is_err(), "{path}");
        }
    }

    #[test]
    fn links_are_neither_read_nor_written_through() {
        let root = tempfile::tempdir().unwrap();
        let (outside, file) = (root.path().join("outside"), |path| TaskFile::locate(root.path(), "web", path).unwrap());
        fs::write(&outside, "kept").unwrap();
        fs::create_dir(root.path().join("web")).unwrap();
        symlink("..", root.path().join("web/up")).unwrap();
        symlink(&outside, root.path().join("web/link")).unwrap();

        assert!(file("link").read(99).is_err() && file("up/outside").read(99).is_err());
        assert!(file("up/outside").replace(b"new", 0o644, Owner::default()).is_err());
        file("link").replace(b"new", 0o644, Owner::default()).unwrap();
        assert_eq!(
            (file("link").read(3).unwrap(), fs::read_to_string(outside).unwrap()),
            ("new".into(), "kept".into())
        );
        assert!(file("link").read(2).is_err());
    }
}
