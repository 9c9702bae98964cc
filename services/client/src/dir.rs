//! Directories that tasks can write to, and so can't be trusted. Every step is one plain name, and no link is followed.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Dir(OwnedFd);

impl Dir {
    /// Opens for reading the file that `steps` lead to.
    pub fn read_below<'a>(self, mut steps: impl DoubleEndedIterator<Item = &'a str>) -> io::Result<File> {
        let name = steps.next_back().unwrap_or_default();
        steps.try_fold(self, |dir, step| dir.child(step))?.file(name, OFlags::RDONLY, 0)
    }

    /// `path` must be one that only the client can change.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, DIRECTORY, Mode::empty())?))
    }

    pub fn child(&self, name: &str) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(self, plain(name)?, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?))
    }

    /// Opens a child, having made it with exactly this mode if there was none.
    pub fn make_child(&self, name: &str, mode: u32) -> io::Result<Self> {
        let mode = Mode::from_raw_mode(mode);
        match rustix::fs::mkdirat(self, plain(name)?, mode) {
            Err(Errno::EXIST) => self.child(name),
            made => {
                made?;
                let child = self.child(name)?;
                rustix::fs::fchmod(&child, mode)?;
                Ok(child)
            }
        }
    }

    /// Opens a regular file. `mode` is for one that `flags` create.
    pub fn file(&self, name: &str, flags: OFlags, mode: u32) -> io::Result<File> {
        // Without NONBLOCK, a FIFO in the file's place would hang the caller.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(self, plain(name)?, flags, Mode::from_raw_mode(mode))?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other(format!("{name} is not a regular file")));
        }
        Ok(file)
    }

    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(self, plain(name)?, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// The names of its entries, with those that are not text left out.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(self)? {
            names.extend(entry?.file_name().to_str().ok().and_then(|name| plain(name).ok()).map(String::from));
        }
        Ok(names)
    }

    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::fsync(self)?)
    }

    /// A short path to this very directory, for calls that take no descriptor. It holds in this process only.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn plain(name: &str) -> io::Result<&str> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{name:?} can't be the name of a file")));
    }
    Ok(name)
}

/// Puts the path in an error's message.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_leads_out() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("outside"), "").unwrap();
        let dir = Dir::open(root.path()).unwrap().make_child("inside", 0o777).unwrap();
        symlink("..", root.path().join("inside/up")).unwrap();
        symlink("../outside", root.path().join("inside/link")).unwrap();
        rustix::fs::mkfifoat(&dir, "fifo", Mode::RWXU).unwrap();

        for name in ["..", "up", "/", "up/inside", ""] {
            assert!(dir.child(name).is_err() && dir.make_child(name, 0o777).is_err(), "{name}");
        }
        for name in ["../outside", "link", "up/outside", "fifo"] {
            for flags in [OFlags::RDONLY, OFlags::WRONLY | OFlags::CREATE] {
                assert!(dir.file(name, flags, 0o644).is_err(), "{name}");
            }
        }
        dir.file("own", OFlags::WRONLY | OFlags::CREATE, 0o644).unwrap();
    }
}
