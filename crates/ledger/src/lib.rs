//! The replicated state machine, which keeps the promises: schedulers propose, the ledger decides.
//!
//! Applying a command is a pure function of the ledger, the command and the time that came with it. It never panics,
//! and a command that is refused changes nothing.
//!
//! Every write of a record is a [`Change`](drover_model::Change) that passes through one function, which also keeps the indexes.
//! So a scheduler's cache and a restored snapshot are the same type, fed the same values.

mod access;
mod apply;
mod assignments;
mod backlog;
mod catalogue;
mod changed;
mod circumstances;
mod disks;
mod duties;
mod health;
mod indexes;
mod limits;
mod liveness;
mod long_listing;
mod lookup;
mod pacing;
mod per_node;
mod read;
mod reconcile;
mod renewal;
mod rules;
mod scan;
mod separation;
mod snapshot;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod tx;
mod usage;
mod variables;
mod vet;

use drover_model::{Change, Commit, Cursor, Index, Timestamp};

pub use apply::{Applied, Order, RECEIPT_WINDOW};
pub use liveness::{Liveness, LivenessSettings};
pub use long_listing::LongListing;
pub use per_node::Holdup;
pub use reconcile::{Cohort, GroupWork, Opening, ReplaceCause, RetireCause, Subject};
pub use snapshot::{CLUSTER_VERSION, Frozen, Header};
pub use usage::{Taken, Usage};
pub use vet::{Findings, Vetting};

use indexes::Indexes;
use tables::Tables;

#[derive(Default)]
pub struct Ledger {
    header: Header,
    tables: Tables,
    indexes: Indexes,
}

impl Ledger {
    pub fn cursor(&self) -> Cursor {
        self.header.cursor
    }

    pub fn index(&self) -> Index {
        self.header.cursor.index
    }

    /// The time of the latest command. It never decreases, whatever the leaders' clocks do.
    pub fn time(&self) -> Timestamp {
        self.header.time
    }

    /// Follows another ledger's change stream.
    pub fn replay(&mut self, commit: &Commit) {
        self.advance(commit.index);
        commit.changes.iter().for_each(|change| self.write(change));
    }

    /// Notes that the stream has nothing more for this mirror up to `index`.
    pub fn advance(&mut self, index: Index) {
        self.header.cursor.index = self.index().max(index);
    }

    fn write(&mut self, change: &Change) {
        let (old, new) = match change {
            Change::Put(record) => (self.tables.put(record), Some(record)),
            Change::Remove(record) => (self.tables.remove(record), None),
            Change::Room(_) => return,
        };
        self.indexes.update(old.as_ref(), new, self.header.cursor.index);
    }
}
