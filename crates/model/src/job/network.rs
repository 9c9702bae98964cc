//! The ports that work asks for.

use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub label: Name,
    /// `static` in a job file. Without it, the scheduler picks a number from the node's dynamic range.
    pub fixed: Option<u16>,
    /// The port inside the task, where it differs from the host's.
    pub to: Option<u16>,
}
