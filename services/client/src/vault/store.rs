//! Tasks' tokens, kept where no task looks, so that the next client can renew or revoke them. All of it blocks.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use drover_model::{AllocId, codec};
use serde::{Deserialize, Serialize};

use super::{Term, Token};

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    format: u32,
    pub token: Token,
    pub term: Term,
    /// It replaced another, and the task has not been told.
    pub is_news: bool,
}

/// The file of one task's token.
#[derive(Clone)]
pub struct Slot(PathBuf);

impl Stored {
    pub fn new(token: Token, term: Term, is_news: bool) -> Self {
        Self { format: FORMAT, token, term, is_news }
    }
}

/// Makes the directory, and lists what it holds.
pub fn open(directory: &Path) -> io::Result<Vec<(AllocId, Slot)>> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let alloc = |path: &Path| path.file_name()?.to_str()?.split_once('_')?.0.parse().ok();
    Ok(paths.into_iter().filter_map(|path| Some((alloc(&path)?, Slot(path)))).collect())
}

impl Slot {
    pub fn new(directory: &Path, alloc: AllocId, task: &str) -> Self {
        Self(directory.join(format!("{alloc}_{task}.token")))
    }

    /// A token that can't be read is as good as lost, and is replaced.
    pub fn load(&self) -> Option<Stored> {
        codec::decode(&fs::read(&self.0).ok()?).ok().filter(|stored: &Stored| stored.format == FORMAT)
    }

    pub fn save(&self, stored: &Stored) -> io::Result<()> {
        let draft = self.0.with_extension("new");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&codec::encode(stored))?;
        file.sync_data()?;
        fs::rename(draft, &self.0)
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
