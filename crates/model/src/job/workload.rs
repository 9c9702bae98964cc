//! A task's credentials, and the commands that operators may run in it.

use serde::{Deserialize, Serialize};

use super::ChangeMode;
use crate::Span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vault {
    pub policies: Vec<String>,
    pub role: Option<String>,
    pub namespace: Option<String>,
    pub env: bool,
    pub disable_file: bool,
    pub change_mode: ChangeMode,
    pub change_signal: Option<String>,
}

impl Default for Vault {
    fn default() -> Self {
        Self {
            policies: Vec::new(),
            role: None,
            namespace: None,
            env: true,
            disable_file: false,
            change_mode: ChangeMode::Restart,
            change_signal: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Without one, the task's own identity.
    pub name: Option<String>,
    pub audience: Vec<String>,
    pub env: bool,
    pub file: bool,
    pub filepath: Option<String>,
    pub ttl: Option<Span>,
    pub change_mode: Option<ChangeMode>,
    pub change_signal: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
}
