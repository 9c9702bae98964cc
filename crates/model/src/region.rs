//! The other regions that this one forwards to.

use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub name: Name,
    /// `HOST:PORT`, the latest to join first.
    pub gateways: Vec<String>,
}

impl Region {
    pub const MAX_REGIONS: usize = 256;
    /// A further one takes the place of the one that joined longest ago.
    pub const MAX_GATEWAYS: usize = 8;
}
