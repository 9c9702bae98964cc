//! The node's meta: what the client was started with, and over it what operators have applied since.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use drover_model::NodeInfo;
use drover_proto::v1::{ApplyNodeMetaRequest, NodeMeta};
use parking_lot::Mutex;
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64;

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
            Err(error) if error.kind() == ErrorKind::NotFound => Some(Applied::new()),
            read => decode(&read.with_context(|| format!("can't read {}", file.display()))?),
        };
        let damaged = || anyhow!("{} is damaged. Delete it, and apply the node's meta again", file.display());
        let applied = Mutex::new(applied.ok_or_else(damaged)?);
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
        let written = drover_serve::write_file(&self.file, &encode(&applied), 0o600);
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

/// A line of JSON, and a line with its checksum.
fn encode(applied: &Applied) -> String {
    let json = serde_json::json!(applied).to_string();
    format!("{json}\n{}", xxh3_64(json.as_bytes()))
}

/// Earlier clients wrote no checksum.
fn decode(bytes: &[u8]) -> Option<Applied> {
    let mut lines = str::from_utf8(bytes).ok()?.lines();
    let json = lines.next()?;
    let is_sound = lines.next().is_none_or(|checksum| checksum.parse() == Ok(xxh3_64(json.as_bytes())));
    serde_json::from_str(json).ok().filter(|_| is_sound)
}

fn values(applied: &Applied) -> impl Iterator<Item = (String, String)> {
    applied.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
}

#[cfg(test)]
mod tests {
    use drover_model::NodeId;

    use super::*;

    #[test]
    fn any_flipped_bit_is_refused() {
        let applied = Applied::from([("rack".into(), Some("r2".into()))]);
        assert_eq!(decode(br#"{"rack":"r2"}"#).as_ref(), Some(&applied));
        let bytes = encode(&applied).into_bytes();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&damaged), None, "{bit}");
        }
    }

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
