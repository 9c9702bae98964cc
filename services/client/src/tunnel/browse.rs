//! Follows a caller's path through an allocation's directory, whose tasks may have laid any trap in it. It blocks.
//!
//! The kernel is only ever given one name in a directory that is already open. Links and `..` are worked out here.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use drover_proto::v1::FileInfo;
use rustix::fs::{AtFlags, FileType, OFlags, StatxAttributes, StatxFlags};

use crate::dir::Dir;
use crate::task_dir::SHARED;

const MAX_LINKS: usize = 40;
const MAX_DEPTH: usize = 128;
const MAX_ENTRIES: usize = 100_000;
/// In each task's directory.
const HIDDEN: [&str; 2] = ["secrets", "private"];

pub struct Place {
    root: Dir,
    /// The directories below the root, outermost first.
    way: Vec<(String, Dir)>,
    /// What is meant in the last of them, unless that is itself meant.
    leaf: Option<String>,
}

impl Place {
    /// `root_path` is where `root` is, for links that name it.
    pub fn find(root: Dir, root_path: &Path, path: &str) -> io::Result<Self> {
        let mut place = Self { root, way: Vec::new(), leaf: None };
        let (mut ahead, mut links) = (Vec::from_iter(steps(path)), 0);
        while let Some(name) = ahead.pop() {
            if place.leaf.is_some() {
                return Err(ErrorKind::NotADirectory.into());
            } else if name == ".." {
                place.way.pop().ok_or_else(leads_out)?;
                continue;
            } else if place.hides(&name) {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "a task's secrets are not shown"));
            }
            let found = rustix::fs::statx(place.dir(), &name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE)?;
            if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                return Err(leads_out());
            }
            match FileType::from_raw_mode(found.stx_mode.into()) {
                FileType::Symlink if links == MAX_LINKS => return Err(invalid("it has too many symbolic links")),
                FileType::Symlink => {
                    links += 1;
                    ahead.extend(steps(&place.follow(&name, root_path)?));
                }
                FileType::Directory if place.way.len() == MAX_DEPTH => return Err(invalid("it is too deep")),
                FileType::Directory => {
                    let child = place.dir().child(&name)?;
                    place.way.push((name, child));
                }
                _ => place.leaf = Some(name),
            }
        }
        Ok(place)
    }

    pub fn describe(&self) -> io::Result<FileInfo> {
        let name = self.leaf.as_deref().or(self.way.last().map(|(name, _)| name.as_str())).unwrap_or("/");
        let metadata = std::fs::symlink_metadata(self.dir().path().join(self.leaf.as_deref().unwrap_or(".")))?;
        Ok(describe(name.to_owned(), &metadata))
    }

    pub fn list(&self) -> io::Result<Vec<FileInfo>> {
        if self.leaf.is_some() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut files = Vec::new();
        for entry in std::fs::read_dir(self.dir().path())? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if files.len() == MAX_ENTRIES {
                return Err(invalid(&format!("it has more than {MAX_ENTRIES} entries")));
            }
            // It may have gone since it was listed.
            files.extend(entry.metadata().ok().filter(|_| !self.hides(&name)).map(|found| describe(name, &found)));
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    pub fn open(&self) -> io::Result<File> {
        let name = self.leaf.as_deref().ok_or(ErrorKind::IsADirectory)?;
        // Merely opening a device can have an effect.
        if !std::fs::symlink_metadata(self.dir().path().join(name))?.is_file() {
            return Err(invalid("it is not a regular file"));
        }
        self.dir().file(name, OFlags::RDONLY | OFlags::NOCTTY, 0)
    }

    fn dir(&self) -> &Dir {
        self.way.last().map_or(&self.root, |(_, dir)| dir)
    }

    fn hides(&self, name: &str) -> bool {
        matches!(&self.way[..], [(task, _)] if task != SHARED) && HIDDEN.contains(&name)
    }

    /// Where a link leads, from where this place is afterwards.
    fn follow(&mut self, link: &str, root_path: &Path) -> io::Result<String> {
        let target = rustix::fs::readlinkat(self.dir(), link, Vec::new())?;
        let mut target = Path::new(target.to_str().map_err(|_| invalid("a link in it is not UTF-8"))?);
        if target.is_absolute() {
            target = target.strip_prefix(root_path).map_err(|_| leads_out())?;
            self.way.clear();
        }
        Ok(target.to_string_lossy().into_owned())
    }
}

/// Last first.
fn steps(path: &str) -> impl Iterator<Item = String> {
    path.rsplit('/').filter(|step| !matches!(*step, "" | ".")).map(String::from)
}

fn leads_out() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it leads out of the allocation's directory")
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why)
}

fn describe(name: String, metadata: &Metadata) -> FileInfo {
    let kind = match FileType::from_raw_mode(metadata.mode()) {
        FileType::Directory => 'd',
        FileType::Symlink => 'l',
        FileType::Fifo => 'p',
        FileType::Socket => 's',
        FileType::CharacterDevice => 'c',
        FileType::BlockDevice => 'b',
        FileType::RegularFile | FileType::Unknown => '-',
    };
    let letter = |(at, letter): (usize, char)| if metadata.mode() & (0o400 >> at) == 0 { '-' } else { letter };
    FileInfo {
        name,
        directory: metadata.is_dir(),
        size: metadata.len(),
        mode: std::iter::once(kind).chain("rwxrwxrwx".char_indices().map(letter)).collect(),
        modify_time: metadata.modified().ok().map(Into::into),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_or_link_leads_out_or_to_a_secret() {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("root");
        for (path, text) in [("outside", "out"), ("root/web/secrets/key", "key"), ("root/web/local/secrets", "own")] {
            fs::create_dir_all(top.path().join(path).parent().unwrap()).unwrap();
            fs::write(top.path().join(path), text).unwrap();
        }
        let links = [
            ("near", "secrets".into()),
            ("whole", root.join("web/local/secrets")),
            ("up", "../../..".into()),
            ("away", top.path().join("outside")),
            ("around", root.join("../outside")),
            ("hidden", "../secrets".into()),
            ("hidden-whole", root.join("web/secrets/key")),
            ("loop", "loop".into()),
        ];
        links.iter().for_each(|(name, target)| symlink(target, root.join("web/local").join(name)).unwrap());
        let find = |path: &str| Place::find(Dir::open(&root).unwrap(), &root, path);
        rustix::fs::mkfifoat(find("web/local").unwrap().dir(), "fifo", rustix::fs::Mode::RWXU).unwrap();
        let read = |path: &str| io::read_to_string(find(path)?.open()?);

        for path in ["web/local/secrets", "/web/./local//near", "web/local/../local/whole"] {
            assert_eq!(read(path).unwrap(), "own", "{path}");
        }
        let through_links =
            ["up/outside", "away", "around", "hidden/key", "hidden-whole"].map(|it| format!("web/local/{it}"));
        let direct = ["../outside", "../root/web/local/near", "web/secrets", "web/local/../secrets/key"];
        for path in through_links.iter().map(String::as_str).chain(direct) {
            assert_eq!(read(path).unwrap_err().kind(), ErrorKind::PermissionDenied, "{path}");
        }
        for path in ["web/local/loop", "web/local/fifo"] {
            assert_eq!(read(path).unwrap_err().kind(), ErrorKind::InvalidInput, "{path}");
        }
        let listed = find("web").unwrap().list().unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|file| (&*file.name, &file.mode[..4]))), [("local", "drwx")]);
    }
}
