//! Turns an evaluation into a plan: the ledger says what a job's slots need, and this decides where it goes.
//!
//! A plan is a function of the view, the job, the time and a seed. It is only a proposal: the view may be stale, and
//! the ledger checks every step again.

mod affinity;
mod balance;
mod claims;
mod evictions;
mod explain;
mod fleet;
mod per_node;
mod placer;
mod preempt;
mod preview;
mod ranking;
mod residents;
mod round;
mod score;
mod site;
mod spread;
#[cfg(test)]
mod tests;
mod turf;
mod victims;

use drover_ledger::Ledger;
use drover_model::{NodeId, Timestamp};

pub use preview::{preview, preview_effort};
pub use round::Round;

use fleet::Fleet;
use turf::Turf;

/// Holds only what it can do without: which nodes each shape of work may use, and which it has lately used.
#[derive(Default)]
pub struct Planner {
    fleet: Fleet,
    turf: Turf,
}

impl Planner {
    /// Starts a batch of plans, each of which leaves alone the room that those before it take.
    pub fn round<'a>(&'a mut self, view: &'a Ledger, now: Timestamp, seed: u64) -> Round<'a> {
        self.fleet.refresh(view);
        Round::new(view, &mut self.fleet, &mut self.turf, now, seed)
    }

    /// Another scheduler has placed work while a round of this one was on its way.
    pub fn note_rival(&mut self, now: Timestamp) {
        self.turf.note_rival(now);
    }

    /// Another scheduler has placed work on this node.
    pub fn cede(&mut self, node: NodeId) {
        self.turf.cede(node);
    }
}
