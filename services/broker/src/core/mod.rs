//! The broker's decisions, with no I/O and no clock of their own.

mod leases;
mod line;
#[cfg(test)]
mod tests;
mod tracker;
mod waitlist;

use drover_model::{Incarnation, Index, Name};

pub use leases::LeaseQueue;
pub(crate) use leases::{FIRST_REST, LONGEST_REST};
pub use tracker::{Census, Tracker};

/// A job that is ready to be planned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    pub job: Incarnation,
    pub namespace: Name,
    pub priority: u8,
    /// When it began to wait. Older work goes first.
    pub since: Index,
    /// What a scheduler's cache must reach to see why it is ready.
    pub index: Index,
}

/// What the change stream means for the queue. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Offer(Work),
    Withdraw(Incarnation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub job: Incarnation,
    pub token: u64,
    pub index: Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub job: Incarnation,
    pub token: u64,
    /// The index at which the job was last planned, if it was.
    pub planned: Option<Index>,
}

impl Lease {
    pub fn release(&self, planned: Option<Index>) -> Release {
        Release { job: self.job, token: self.token, planned }
    }
}
