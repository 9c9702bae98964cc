//! A ledger as a header and a sequence of records: for snapshots, and for subscribers that start afresh.

use drover_model::{Change, Cursor, Epoch, Evaluation, Index, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Ledger;
use crate::indexes::Indexes;
use crate::tables::Tables;

/// The newest behaviour of `apply` that this build knows. A cluster keeps to the version that its header names, so
/// that replicas of different builds stay alike.
pub const CLUSTER_VERSION: u32 = 1;

/// What the ledger holds beside its records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub cursor: Cursor,
    pub time: Timestamp,
    pub cluster_version: u32,
    /// A forced collection covers the work that had finished by then, even if that takes many commands.
    pub collect_until: Option<Timestamp>,
    /// As a history service last set it.
    #[serde(default)]
    pub outbox_capacity: Option<u64>,
    /// Fences the registrations of nodes that have no record, since a purge may have taken it.
    pub last_node_purge: Index,
    /// Where an operator last restored a snapshot.
    #[serde(default)]
    pub restored: Index,
}

impl Header {
    /// For a snapshot that is to take the place of `replaced`. Neither the index nor the time goes back, and the restore
    /// has an index of its own, so that no subscriber can follow on from the last change before it.
    #[must_use]
    pub fn succeeding(self, replaced: &Ledger, epoch: Epoch) -> Self {
        let index = self.cursor.index.max(replaced.index()).next();
        Self { cursor: Cursor { epoch, index }, time: self.time.max(replaced.time()), restored: index, ..self }
    }
}

/// The ledger at one moment. Taking it costs nothing, and writes go on beside it.
pub struct Frozen {
    header: Header,
    pub(crate) tables: Tables,
}

impl Frozen {
    pub fn header(&self) -> Header {
        self.header
    }

    pub fn evals(&self) -> impl Iterator<Item = &Evaluation> {
        self.tables.evals.values().map(AsRef::as_ref)
    }

    pub fn records(&self) -> impl Iterator<Item = Change> {
        self.tables.records().map(Change::Put)
    }

    /// A ledger of its own, with the same records. Making its indexes takes time in proportion to them.
    pub fn thaw(self) -> Ledger {
        let index = self.header.cursor.index;
        let mut indexes = Indexes::starting_at(index);
        self.tables.records().for_each(|record| indexes.update(None, Some(&record), index));
        Ledger { header: self.header, tables: self.tables, indexes }
    }
}

impl Ledger {
    pub fn freeze(&self) -> Frozen {
        Frozen { header: self.header, tables: self.tables.clone() }
    }

    /// An empty ledger that is to be given a frozen one's records.
    pub fn restoring(header: Header) -> Self {
        Self { header, tables: Tables::default(), indexes: Indexes::starting_at(header.cursor.index) }
    }

    /// A mirror that is to be given the records of a reset.
    pub fn mirroring(cursor: Cursor) -> Self {
        Self::restoring(Header { cursor, ..Header::default() })
    }

    pub fn restore(&mut self, change: &Change) {
        self.write(change);
    }
}
