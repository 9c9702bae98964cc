//! Where work would rather run.

use serde::{Deserialize, Serialize};

use super::Constraint;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affinity {
    pub rule: Constraint,
    /// From -100 to 100, and not zero. Below zero, nodes that meet the rule are avoided.
    pub weight: i8,
}

impl Default for Affinity {
    fn default() -> Self {
        Self { rule: Constraint::default(), weight: 50 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub attribute: String,
    pub weight: u8,
    /// Without any, allocations are spread evenly.
    pub targets: Vec<SpreadTarget>,
}

impl Default for Spread {
    fn default() -> Self {
        Self { attribute: String::new(), weight: 50, targets: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpreadTarget {
    pub value: String,
    pub percent: u8,
}
