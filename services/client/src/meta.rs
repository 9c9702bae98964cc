//! The node's meta: what the client was started with, and over it what operators have applied since.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_model::NodeInfo;
use drover_proto::v1::{ApplyNodeMetaRequest, NodeMeta};
use parking_lot::Mutex;
use tonic::Status;

use crate::facts::Facts;

const FILE: &str = "meta.json";

/// `None` hides a key that the client was started with.
type Applied = BTreeMap<String, Option<String>>;

pub struct Meta {
    file: PathBuf,
    facts: Facts,
    configured: BTreeMap<String, String>,
    applied: Mutex<Applied>,
}

impl Meta {
    /// Lays what the data directory holds over the meta of `facts`.
    pub fn open(data_dir: &Path, facts: &Facts) -> Result<Self> {
        let file = data_dir.join(FILE);
        let applied = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Applied::new()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let applied = Mutex::new(applied.with_context(|| format!("can't read {}", file.display()))?);
        let meta = Self { file, facts: facts.clone(), configured: facts.now().meta.clone(), applied };
        facts.amend(|info| info.meta = meta.effective(&meta.applied.lock()));
        Ok(meta)
    }

    pub fn read(&self) -> NodeMeta {
        self.describe(&self.applied.lock())
    }

    /// It blocks until the change is on disk.
    pub fn apply(&self, ApplyNodeMetaRequest { set, unset, .. }: ApplyNodeMetaRequest) -> Result<NodeMeta, Status> {
        let mut stored = self.applied.lock();
        let mut applied = stored.clone();
        applied.extend(set.into_iter().map(|(key, value)| (key, Some(value))));
        applied.extend(unset.into_iter().map(|key| (key, None)));
        applied.retain(|key, value| value.is_some() || self.configured.contains_key(key));

        let effective = self.effective(&applied);
        let (bytes, limit) =
            (effective.iter().map(|(k, v)| k.len() + v.len()).sum::<usize>(), NodeInfo::MAX_META_BYTES);
        if bytes > limit {
            return Err(Status::invalid_argument(format!("{bytes} bytes of node meta is above the limit of {limit}")));
        }
        let written = drover_serve::tls::write_file(&self.file, &serde_json::json!(applied).to_string(), 0o600);
        written.map_err(|error| Status::internal(format!("{error:#}")))?;
        self.facts.amend(|info| info.meta = effective);
        *stored = applied;
        Ok(self.describe(&stored))
    }

    fn effective(&self, applied: &Applied) -> BTreeMap<String, String> {
        let kept = self.configured.clone().into_iter().filter(|(key, _)| !applied.contains_key(key));
        kept.chain(values(applied)).collect()
    }

    fn describe(&self, applied: &Applied) -> NodeMeta {
        NodeMeta {
            effective: self.effective(applied).into_iter().collect(),
            configured: self.configured.clone().into_iter().collect(),
            applied: values(applied).collect(),
            unset: applied.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key.clone()).collect(),
        }
    }
}

fn values(applied: &Applied) -> impl Iterator<Item = (String, String)> {
    applied.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
}

#[cfg(test)]
mod tests {
    use drover_model::NodeId;

    use super::*;

    #[test]
    fn what_is_applied_outlasts_the_client_and_what_is_refused_changes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let start = || {
            let meta = [("rack", "r1"), ("zone", "a")].map(|(key, value)| (key.into(), value.into())).into();
            let facts = Facts::new(NodeInfo { meta, ..NodeInfo::bare(NodeId::MIN, "n".into()) });
            (Meta::open(dir.path(), &facts).unwrap(), facts)
        };
        let change = |rack: String| ApplyNodeMetaRequest {
            set: [("rack".into(), rack)].into(),
            unset: vec!["zone".into(), "absent".into()],
            ..Default::default()
        };
        let (meta, _) = start();
        assert_eq!(meta.apply(change("r2".into())).unwrap().unset, ["zone"]);
        assert!(meta.apply(change("x".repeat(NodeInfo::MAX_META_BYTES))).is_err());
        assert_eq!(start().1.now().meta, [("rack".into(), "r2".into())].into());
    }
}
