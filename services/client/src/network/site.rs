//! One allocation's network, and the directory that records it.
//!
//! The record is written before any plugin runs and removed after the last, so whatever a crash leaves can be undone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::AllocId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cni::{self, Call, Chain, Mapping};
use super::{Attachment, Holder, modes, namespace};

const FORMAT: u32 = 1;
const RECORD: &str = "record.json";
const NAMESPACE: &str = "netns";
/// It also takes what plugins write to standard error.
const LOCK: &str = "lock";
pub const HOSTS: &str = "hosts";
pub const RESOLV_CONF: &str = "resolv.conf";

/// A network that is to be, and all that is needed to undo it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    pub chain: Chain,
    pub search: Vec<PathBuf>,
    pub mappings: Vec<Mapping>,
    pub hostname: Option<String>,
    pub holder: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    design: Design,
    /// Whether every plugin has done its part.
    complete: bool,
    result: Value,
}

#[derive(Clone)]
pub struct Site {
    alloc: AllocId,
    dir: PathBuf,
}

/// The sole right to change a site, even among processes.
pub struct Claim {
    pub site: Site,
    lock: File,
}

impl Site {
    pub fn new(root: &Path, alloc: AllocId) -> Self {
        Self { alloc, dir: root.join(alloc.to_string()) }
    }

    pub fn exists(&self) -> bool {
        self.dir.exists()
    }

    pub async fn claim(self) -> Result<Claim> {
        fs::create_dir_all(&self.dir)?;
        let lock = File::options().append(true).create(true).open(self.dir.join(LOCK))?;
        let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        Ok(Claim { site: self, lock })
    }

    pub fn attachment(&self) -> Result<Attachment> {
        let present = |name| Some(self.dir.join(name)).filter(|path| path.exists());
        let files = Attachment { hosts: present(HOSTS), resolv_conf: present(RESOLV_CONF), ..Attachment::default() };
        let path = self.dir.join(NAMESPACE);
        Ok(match self.record()?.filter(|record| record.complete && namespace::is_pinned(&path)) {
            Some(Record { design: Design { holder, hostname, .. }, result, .. }) => {
                Attachment { namespace: Some(path), holder, address: cni::address(&result), hostname, ..files }
            }
            None => files,
        })
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = self.dir.join(RECORD);
        let record: Record = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => serde_json::from_slice(&text?).with_context(|| format!("can't read {}", path.display()))?,
        };
        ensure!(record.format <= FORMAT, "{} was written by a newer version", path.display());
        Ok(Some(record))
    }
}

impl Claim {
    /// Whether the network stands, in the namespace of this holder.
    pub fn stands(&self, holder: Option<&Holder>) -> Result<bool> {
        let namespace = self.site.attachment()?.namespace;
        Ok(namespace.is_some_and(|path| holder.is_none_or(|holder| namespace::belongs_to(&path, holder.pid))))
    }

    /// Replaces whatever was there.
    pub async fn build(&self, design: &Design, holder: Option<&Holder>) -> Result<()> {
        self.clear(&design.search).await?;
        let mut record = Record { format: FORMAT, design: design.clone(), complete: false, result: Value::Null };
        self.write(RECORD, serde_json::to_string(&record)?).await?;
        let path = self.site.dir.join(NAMESPACE);
        namespace::pin(&path, holder.map(|holder| holder.pid)).context("can't make a network namespace")?;
        let call = self.call(design, &design.search, Some(&path));
        call.add(&modes::loopback()).await?;
        (record.result, record.complete) = (call.add(&design.chain).await?, true);
        Ok(self.write(RECORD, serde_json::to_string(&record)?).await?)
    }

    /// Plugins are looked for in `search`, and then where they were at first.
    async fn clear(&self, search: &[PathBuf]) -> Result<()> {
        let Some(Record { design, complete, result, .. }) = self.site.record()? else { return Ok(()) };
        let (path, search) = (self.site.dir.join(NAMESPACE), [search, &design.search].concat());
        let call = self.call(&design, &search, namespace::is_pinned(&path).then_some(&path));
        match call.delete(&design.chain, &result).await {
            // What kept a plugin from adding, such as a mistake in its configuration, may keep it from deleting for ever.
            Err(error) if !complete => tracing::warn!("in undoing the network of {}: {error:#}", self.site.alloc),
            deleted => deleted?,
        }
        namespace::unpin(&path)?;
        Ok(fs::remove_file(self.site.dir.join(RECORD))?)
    }

    pub async fn demolish(self, search: &[PathBuf]) -> Result<()> {
        self.clear(search).await?;
        Ok(fs::remove_dir_all(&self.site.dir)?)
    }

    /// The file is whole or absent, whenever the power fails. One that is right already stays, since it may be mounted.
    pub async fn write(&self, name: &str, text: String) -> io::Result<()> {
        let (path, draft) = (self.site.dir.join(name), self.site.dir.join("draft"));
        let writing = move || {
            if fs::read_to_string(&path).is_ok_and(|old| old == text) {
                return Ok(());
            }
            let mut file = File::create(&draft)?;
            file.set_permissions(PermissionsExt::from_mode(if path.ends_with(RECORD) { 0o600 } else { 0o644 }))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_data())?;
            fs::rename(draft, path)
        };
        tokio::task::spawn_blocking(writing).await?
    }

    fn call<'a>(&'a self, design: &'a Design, search: &'a [PathBuf], namespace: Option<&'a Path>) -> Call<'a> {
        Call { search, alloc: self.site.alloc, namespace, mappings: &design.mappings, lock: &self.lock }
    }
}
