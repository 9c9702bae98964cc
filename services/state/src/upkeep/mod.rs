//! What operators do to the replicas, and to the ledger as a whole.

mod backup;
mod replicas;

pub use backup::{Inventory, inspect_snapshot, restore, save};
pub use replicas::{hand_over, rearrange};
