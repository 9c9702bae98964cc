//! A job's specification, with every default filled in.
//!
//! `Default` is what a service job gets for saying nothing. Empty and absent settings are left out of the encoding.

mod artifact;
mod change;
mod constraint;
mod files;
mod group;
mod launch;
mod network;
mod policy;
mod preference;
mod schedule;
mod service;
mod size;
mod task;
mod ui;
mod update;
mod workload;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use artifact::*;
pub use change::*;
pub use constraint::*;
pub use files::*;
pub use group::*;
pub use launch::*;
pub use network::*;
pub use policy::*;
pub use preference::*;
pub use schedule::*;
pub use service::*;
pub use task::*;
pub use ui::*;
pub use update::*;
pub use workload::*;

use crate::{DEFAULT_NAMESPACE, JobKey, Name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Name,
    pub name: String,
    pub namespace: Name,
    pub region: String,
    pub kind: JobKind,
    pub priority: u8,
    /// A `*` in one stands for any text.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub datacenters: Vec<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub constraints: Vec<Constraint>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub meta: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub periodic: Option<Periodic>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub parameterized: Option<Parameterized>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub groups: Vec<Group>,
    /// Without one, the pool named `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_pool: Option<String>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub all_at_once: bool,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub affinities: Vec<Affinity>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub spreads: Vec<Spread>,
    /// Already laid under each group's own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub update: Option<Update>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub multiregion: Option<Opaque>,
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ui: Option<Ui>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            id: Name::default(),
            name: String::new(),
            namespace: Name::new_static(DEFAULT_NAMESPACE),
            region: "global".into(),
            kind: JobKind::Service,
            priority: 50,
            datacenters: vec!["*".into()],
            constraints: Vec::new(),
            meta: BTreeMap::new(),
            periodic: None,
            parameterized: None,
            groups: Vec::new(),
            node_pool: None,
            all_at_once: false,
            affinities: Vec::new(),
            spreads: Vec::new(),
            update: None,
            multiregion: None,
            ui: None,
        }
    }
}

/// A block that only another system can act on, such as Consul Connect or a CSI plugin, kept as Nomad's JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opaque(pub serde_json::Value);

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JobKind {
    Service,
    Batch,
    System,
    Sysbatch,
}

impl JobKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Sysbatch => "sysbatch",
        }
    }

    /// Whether a task that exits 0 has finished its work.
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    /// Whether each group has one slot on every node that it allows, and not `count` of them.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}

impl Job {
    pub fn key(&self) -> JobKey {
        JobKey::new(self.namespace.clone(), self.id.clone())
    }

    /// How the group's allocations give way to this version's, unless they all do at once.
    pub fn rolling_update(&self, group: &Group) -> Option<Update> {
        let update = match self.kind {
            JobKind::Service => group.update.unwrap_or_default(),
            JobKind::System => group.update?.allowing_for_stagger(),
            JobKind::Batch | JobKind::Sysbatch => return None,
        };
        (update.max_parallel > 0).then_some(update)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn launches_children(&self) -> bool {
        self.periodic.is_some() || self.parameterized.is_some()
    }

    /// The same job with another count for one group, or why it can't have that count.
    pub fn with_count(&self, group: &str, count: u32) -> Result<Self, String> {
        let mut job = self.clone();
        let found = job.groups.iter_mut().find(|candidate| candidate.name == group);
        let found = found.ok_or_else(|| format!("job {:?} has no group {group:?}", self.id))?;
        if let Some(Scaling { min, max, .. }) = found.scaling
            && !(min..=max).contains(&count)
        {
            return Err(format!("count {count} is outside the scaling limits of group {group:?}, {min} to {max}"));
        }
        found.count = count;
        job.check_size().map(|()| job)
    }
}
