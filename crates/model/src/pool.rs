//! Node pools, which divide the fleet: a node is in one, and a job runs in one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Job, Name, NodeInfo, Stamp};

/// That of nodes and jobs that name none.
pub const DEFAULT_POOL: &str = "default";
/// Its jobs may use every node. No node can name it.
pub const ALL_POOL: &str = "all";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePool {
    pub name: Name,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    pub stamp: Stamp,
}

impl NodePool {
    pub const MAX_NAME_BYTES: usize = 128;

    /// Every cluster has these, and stores neither.
    pub fn built_in() -> [Self; 2] {
        [(ALL_POOL, "Every node of the cluster"), (DEFAULT_POOL, "The nodes that name no pool")].map(
            |(name, description)| Self { name: name.into(), description: description.to_owned(), ..Self::default() },
        )
    }

    pub fn is_built_in(name: &str) -> bool {
        [ALL_POOL, DEFAULT_POOL].contains(&name)
    }

    pub fn check_name(name: &str) -> Result<(), String> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if is_plain && (1..=Self::MAX_NAME_BYTES).contains(&name.len()) {
            return Ok(());
        }
        Err(format!("a node pool's name is 1 to {} letters, digits, dashes and underscores", Self::MAX_NAME_BYTES))
    }

    /// As [`NodePool::check_name`], for the pool that a node says it is in.
    pub fn check_joinable(name: &str) -> Result<(), String> {
        if name == ALL_POOL {
            return Err(format!("every node is in the node pool {ALL_POOL:?}, so none can name it"));
        }
        Self::check_name(name)
    }
}

impl Job {
    pub fn pool(&self) -> &str {
        self.node_pool.as_deref().unwrap_or(DEFAULT_POOL)
    }
}

impl NodeInfo {
    pub fn is_in_pool(&self, pool: &str) -> bool {
        pool == self.pool || pool == ALL_POOL
    }
}

pub(crate) fn default_pool() -> Name {
    Name::new_static(DEFAULT_POOL)
}

pub(crate) fn is_default_pool(pool: &Name) -> bool {
    pool == DEFAULT_POOL
}
