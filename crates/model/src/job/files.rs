//! What is put in a task's directory, or mounted into it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Opaque;
use crate::Span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    /// A template has either a `source` file or `data`.
    pub source: Option<String>,
    pub data: Option<String>,
    pub destination: String,
    pub change_mode: ChangeMode,
    pub change_signal: Option<String>,
    pub change_script: Option<ChangeScript>,
    pub once: bool,
    pub splay: Span,
    pub wait: Option<Wait>,
    /// In octal.
    pub perms: String,
    pub uid: Option<i32>,
    pub gid: Option<i32>,
    pub left_delimiter: String,
    pub right_delimiter: String,
    /// Whether the result is read as environment variables.
    pub env: bool,
    pub error_on_missing_key: bool,
}

impl Default for Template {
    fn default() -> Self {
        Self {
            source: None,
            data: None,
            destination: String::new(),
            change_mode: ChangeMode::Restart,
            change_signal: None,
            change_script: None,
            once: false,
            splay: Span::seconds(5),
            wait: None,
            perms: "0644".into(),
            uid: None,
            gid: None,
            left_delimiter: "{{".into(),
            right_delimiter: "}}".into(),
            env: false,
            error_on_missing_key: false,
        }
    }
}

/// What happens to a running task when something that it was given changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeMode {
    Noop,
    #[default]
    Restart,
    Signal,
    Script,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeScript {
    pub command: String,
    pub args: Vec<String>,
    pub timeout: Span,
    pub fail_on_error: bool,
}

impl Default for ChangeScript {
    fn default() -> Self {
        Self { command: String::new(), args: Vec::new(), timeout: Span::seconds(5), fail_on_error: false }
    }
}

/// How long a template's inputs are left to settle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub min: Option<Span>,
    pub max: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub source: String,
    pub destination: String,
    pub mode: ArtifactMode,
    pub options: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
}

impl Default for Artifact {
    fn default() -> Self {
        Self {
            source: String::new(),
            destination: "local/".into(),
            mode: ArtifactMode::Any,
            options: BTreeMap::new(),
            headers: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArtifactMode {
    Any,
    File,
    Dir,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub name: String,
    pub kind: VolumeKind,
    pub source: String,
    pub read_only: bool,
    pub per_alloc: bool,
    pub access_mode: Option<String>,
    pub attachment_mode: Option<String>,
    pub mount_options: Option<Opaque>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VolumeKind {
    #[default]
    Host,
    Csi,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeMount {
    pub volume: String,
    pub destination: String,
    pub read_only: bool,
    pub propagation_mode: Propagation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Private,
    HostToTask,
    Bidirectional,
}
