//! How busy a machine is, as its heartbeats say. Only the leader knows it: it is never stored.

use std::collections::HashMap;

use crate::{NodeId, Resources};

/// The latest of each node that has measured it.
pub type Loads = HashMap<NodeId, Load>;

/// Shares of the whole machine, from 0 to 1, whatever uses them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Since the heartbeat before.
    pub cpu: f64,
    /// What is not available to new programs.
    pub memory: f64,
}

impl Load {
    /// As amounts of a node's `total`. Disk is not measured.
    pub fn of(self, total: Resources) -> Resources {
        let part = |share: f64, whole: u64| (share.clamp(0.0, 1.0) * whole as f64).round() as u64;
        Resources { cpu_mhz: part(self.cpu, total.cpu_mhz), memory_mb: part(self.memory, total.memory_mb), disk_mb: 0 }
    }
}
