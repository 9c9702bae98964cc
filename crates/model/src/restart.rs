//! A rolling restart of a job, which the ledger carries out a batch at a time.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{AllocId, Index, Name, SlotKey, Span, Timestamp};

/// What an operator asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartTerms {
    /// Empty for all of them.
    pub groups: Vec<Name>,
    pub method: RestartMethod,
    pub batch_size: BatchSize,
    /// From when one batch is healthy until the next begins.
    pub batch_wait: Span,
    pub continues_on_error: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartMethod {
    #[default]
    RunningTasks,
    Tasks(Vec<Name>),
    /// From the group's beginning, prestart tasks included.
    AllTasks,
    /// Each allocation is stopped, and replaced.
    Reschedule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BatchSize {
    Count(u32),
    Percent(u32),
}

/// A job keeps its latest one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    /// The index that began it. Younger allocations are left alone.
    pub began: Index,
    pub began_at: Timestamp,
    pub terms: RestartTerms,
    pub status: RestartStatus,
    /// How many allocations there were to restart. Some may end before their turn.
    pub total: u32,
    pub restarted: u32,
    pub failed: u32,
    /// The latest failure, or why it was cancelled.
    pub reason: String,
    /// Empty between batches.
    pub batch: Vec<Turn>,
    /// It goes through the job's slots in order, and this is the last that has had its turn.
    pub reached: Option<SlotKey>,
    /// When it moves on or fails, if nothing else happens.
    pub next_step: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartStatus {
    Running,
    Successful,
    Failed,
    Cancelled,
}

/// One allocation's part in a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub slot: SlotKey,
    pub alloc: AllocId,
    /// The tasks that are to restart, and how often each had before.
    pub tasks: Vec<(Name, u64)>,
    /// The slot must be healthy again by then.
    pub deadline: Timestamp,
}

/// What a node is told of it. The node acts once on each order, however often it hears of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartOrder {
    pub began: Index,
    pub method: RestartMethod,
}

impl BatchSize {
    pub const MAX: u32 = 1000;

    /// A percentage is rounded up.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count.min(total),
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }
}

impl Default for BatchSize {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl FromStr for BatchSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(Self::Percent),
            None => text.parse().ok().filter(|&count| count > 0).map(Self::Count),
        };
        size.ok_or_else(|| format!("a batch size is a number from 1, or 1% to 100%, not {text:?}"))
    }
}

impl RestartStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Successful => "successful",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Restart {
    pub fn is_running(&self) -> bool {
        self.status == RestartStatus::Running
    }

    pub fn order_for(&self, alloc: AllocId) -> Option<Box<RestartOrder>> {
        let is_due = self.terms.method != RestartMethod::Reschedule && self.batch.iter().any(|it| it.alloc == alloc);
        is_due.then(|| Box::new(RestartOrder { began: self.began, method: self.terms.method.clone() }))
    }

    /// One sentence for people.
    pub fn description(&self) -> String {
        let Self { total, restarted, failed, reason, .. } = self;
        let so_far = format!("{restarted} of {total} restarted");
        match self.status {
            RestartStatus::Running if self.batch.is_empty() => format!("{so_far}; waiting for the next batch"),
            RestartStatus::Running => format!("{so_far}; waiting for {} to be healthy again", self.batch.len()),
            RestartStatus::Successful if restarted < total => format!("{so_far}; the rest no longer ran at their turn"),
            RestartStatus::Successful => so_far,
            RestartStatus::Failed => format!("{so_far}, {failed} failed: {reason}"),
            RestartStatus::Cancelled => format!("{so_far}; {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_a_count_or_a_percentage_rounded_up() {
        let of_ten = |text: &str| text.parse::<BatchSize>().ok().map(|size| size.of(10));
        assert_eq!(["3", "30", "1%", "25%", "100%"].map(of_ten), [3, 10, 1, 3, 10].map(Some));
        assert_eq!(["0", "0%", "101%", "-1", "", "half"].map(of_ten), [None; 6]);
    }
}
