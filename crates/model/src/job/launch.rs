//! Jobs that launch children: on a schedule, or when dispatched.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periodic {
    pub enabled: bool,
    pub crons: Vec<String>,
    /// An IANA name, such as `UTC` or `America/New_York`.
    pub time_zone: String,
    pub prohibit_overlap: bool,
}

impl Default for Periodic {
    fn default() -> Self {
        Self { enabled: true, crons: Vec::new(), time_zone: "UTC".into(), prohibit_overlap: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameterized {
    pub payload: PayloadRule,
    pub meta_required: Vec<String>,
    pub meta_optional: Vec<String>,
    /// Further children wait, and start in the order in which they were dispatched.
    pub max_concurrent: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PayloadRule {
    #[default]
    Optional,
    Required,
    Forbidden,
}
