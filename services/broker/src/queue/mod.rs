//! Where ready work and leases are kept.

mod memory;
mod redis;
#[cfg(test)]
mod tests;

use anyhow::Result;
use drover_model::{Cursor, Span};

pub use self::memory::MemoryQueue;
pub use self::redis::RedisQueue;
use crate::core::{Edit, Lease, Release};

/// Every broker leases from the queue, and one at a time *feeds* it. Brokers that follow the same changes at different
/// speeds would otherwise undo each other's edits, and wake different jobs for the same room.
///
/// Each call is one atomic batch. `seen` is how far this broker has followed the ledger.
pub trait Queue: Send + Sync + 'static {
    /// How often a broker must call `edit` to go on feeding, and may call `claim` to begin.
    const PULSE: Span;

    /// Whether this broker feeds the queue from now on. If so, all work is forgotten, and leases stand.
    fn claim(&self, seen: Cursor) -> impl Future<Output = Result<bool>> + Send;

    /// Does nothing, and says so, unless the queue is as this broker left it. Then, or after an error, `claim` is next.
    fn edit(&self, edits: Vec<Edit>, seen: Cursor) -> impl Future<Output = Result<bool>> + Send;

    /// Waits until there is work. Leases that are lost to a cancelled call run out like any other.
    fn lease(&self, capacity: usize) -> impl Future<Output = Vec<Lease>> + Send;

    fn release(&self, releases: Vec<Release>) -> impl Future<Output = ()> + Send;
}
