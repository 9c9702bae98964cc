//! A directory as the kernel has it and as the disk has it, and what a power cut could leave of it.
//!
//! Nothing is durable until it is synced: a file's data by a sync of the file, and its name by a sync of the directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::trace::Step;

const SECTOR: usize = 512;

/// Every file's contents, and `None` for every directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image(pub BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Image {
    /// Sockets are left out, and so is whatever goes while it is read.
    pub fn read(root: &Path) -> Self {
        let (mut image, mut directories) = (Self::default(), vec![PathBuf::new()]);
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(root.join(&directory)).into_iter().flatten().flatten() {
                let name = directory.join(entry.file_name());
                if entry.path().is_dir() {
                    image.0.insert(name.clone(), None);
                    directories.push(name);
                } else if let Ok(bytes) = fs::read(entry.path()) {
                    image.0.insert(name, Some(bytes));
                }
            }
        }
        image
    }

    pub fn write(&self) -> tempfile::TempDir {
        let root = tempfile::TempDir::with_prefix("drover-disk-").unwrap();
        for (name, bytes) in &self.0 {
            let path = root.path().join(name);
            bytes.as_ref().map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        root
    }

    pub fn files(&self) -> impl Iterator<Item = (&PathBuf, &Vec<u8>)> {
        self.0.iter().filter_map(|(name, bytes)| Some((name, bytes.as_ref()?)))
    }

    pub fn listing(&self) -> String {
        self.files().map(|(name, bytes)| format!("  {} has {} bytes\n", name.display(), bytes.len())).collect()
    }
}

/// What becomes of all that was not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    Everything,
    /// With this and the next four, changes to directories are kept.
    Data,
    SecondHalf,
    /// The file has its full length, and its later sectors are zeros.
    ZerosAtTheEnd,
    /// Only the first sector is zeros.
    Hole,
    Nothing,
    /// Each file has one of the others, and each directory keeps some of its changes, in order.
    Mixed(usize),
}

impl Loss {
    pub const PLAIN: [Self; 6] =
        [Self::Everything, Self::Data, Self::SecondHalf, Self::ZerosAtTheEnd, Self::Hole, Self::Nothing];

    fn pick(self, inode: usize, choices: usize) -> usize {
        let mut hasher = DefaultHasher::new();
        (self, inode).hash(&mut hasher);
        hasher.finish() as usize % choices
    }

    fn of_file(self, inode: usize, synced: &[u8], cached: &[u8]) -> Vec<u8> {
        let (mut left, middle) = (cached.to_vec(), synced.len().midpoint(cached.len()));
        match self {
            Self::Mixed(_) => return Self::PLAIN[self.pick(inode, Self::PLAIN.len())].of_file(inode, synced, cached),
            Self::Everything | Self::Data => return synced.to_vec(),
            _ if !cached.starts_with(synced) => {}
            Self::SecondHalf => left.truncate(middle),
            Self::ZerosAtTheEnd => left[(middle / SECTOR * SECTOR).max(synced.len())..].fill(0),
            Self::Hole => left[synced.len()..(synced.len() + 1).next_multiple_of(SECTOR).min(cached.len())].fill(0),
            Self::Nothing => {}
        }
        left
    }
}

type Names = BTreeMap<OsString, usize>;

/// Every version that it has had, and which of them is on the disk.
#[derive(Clone)]
struct Inode {
    versions: Versions,
    synced: usize,
}

#[derive(Clone)]
enum Versions {
    File(Vec<Vec<u8>>),
    Directory(Vec<Names>),
}

#[derive(Clone)]
pub struct Disk {
    /// The first is the root.
    inodes: Vec<Inode>,
    /// For each thread that is in a sync: the inode, and the version that it covers.
    syncing: BTreeMap<u32, (usize, usize)>,
}

impl Default for Disk {
    fn default() -> Self {
        let root = Inode { versions: Versions::Directory(vec![Names::new()]), synced: 0 };
        Self { inodes: vec![root], syncing: BTreeMap::new() }
    }
}

impl Disk {
    /// A step that names nothing known, such as the removal of a socket, is passed over.
    pub fn take(&mut self, step: &Step) -> Option<()> {
        match step {
            Step::MakeFile(path) => self.make(path, Versions::File(vec![Vec::new()])),
            Step::MakeDirectory(path) => self.make(path, Versions::Directory(vec![Names::new()])),
            Step::Write(path, offset, data) => {
                let bytes = self.change_file(path)?;
                let start = offset.unwrap_or(bytes.len());
                bytes.resize(bytes.len().max(start + data.len()), 0);
                bytes[start..][..data.len()].copy_from_slice(data);
                Some(())
            }
            Step::Resize(path, length) => self.change_file(path).map(|bytes| bytes.resize(*length, 0)),
            Step::Rename(from, to) => {
                assert_eq!(from.parent(), to.parent(), "a move between directories is not modelled");
                let names = self.change_parent(from)?;
                let inode = names.remove(from.file_name()?)?;
                names.insert(to.file_name()?.into(), inode).map(drop)
            }
            Step::Remove(path) => self.change_parent(path)?.remove(path.file_name()?).map(drop),
            Step::SyncBegan(path, thread) => {
                let inode = self.find(path)?;
                let count = match &self.inodes[inode].versions {
                    Versions::File(versions) => versions.len(),
                    Versions::Directory(versions) => versions.len(),
                };
                self.syncing.insert(*thread, (inode, count - 1)).map(drop)
            }
            Step::SyncEnded(_, thread) => self.syncing.remove(thread).map(|(inode, version)| {
                self.inodes[inode].synced = self.inodes[inode].synced.max(version);
            }),
        }
    }

    pub fn after(&self, loss: Loss) -> Image {
        let (mut image, mut found) = (Image::default(), vec![(PathBuf::new(), 0)]);
        while let Some((path, number)) = found.pop() {
            let Inode { versions, synced } = &self.inodes[number];
            let bytes = match versions {
                Versions::File(versions) => Some(loss.of_file(number, &versions[*synced], versions.last().unwrap())),
                Versions::Directory(versions) => {
                    let version = match loss {
                        Loss::Everything => *synced,
                        Loss::Mixed(_) => synced + loss.pick(number, versions.len() - synced),
                        _ => versions.len() - 1,
                    };
                    found.extend(versions[version].iter().map(|(name, &inode)| (path.join(name), inode)));
                    None
                }
            };
            image.0.extend((number > 0).then_some((path, bytes)));
        }
        image
    }

    fn find(&self, path: &Path) -> Option<usize> {
        path.iter().try_fold(0, |inode: usize, name| match &self.inodes[inode].versions {
            Versions::Directory(versions) => versions.last()?.get(name).copied(),
            Versions::File(_) => None,
        })
    }

    fn make(&mut self, path: &Path, versions: Versions) -> Option<()> {
        if self.find(path).is_none() {
            let inode = self.inodes.len();
            self.change_parent(path)?.insert(path.file_name()?.into(), inode);
            self.inodes.push(Inode { versions, synced: 0 });
        }
        Some(())
    }

    fn change_file(&mut self, path: &Path) -> Option<&mut Vec<u8>> {
        let inode = self.find(path)?;
        let Versions::File(versions) = &mut self.inodes[inode].versions else { return None };
        next_version(versions)
    }

    fn change_parent(&mut self, path: &Path) -> Option<&mut Names> {
        let inode = self.find(path.parent()?)?;
        let Versions::Directory(versions) = &mut self.inodes[inode].versions else { return None };
        next_version(versions)
    }
}

fn next_version<T: Clone>(versions: &mut Vec<T>) -> Option<&mut T> {
    versions.extend_from_within(versions.len() - 1..);
    versions.last_mut()
}
