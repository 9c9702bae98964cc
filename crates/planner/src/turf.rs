//! Keeps schedulers that plan at the same moment off each other's nodes.
//!
//! Bin packing sends them all to the fullest node, which has room for only one of their plans. So a scheduler that has met
//! a rival fills the nodes that it has begun, and begins another at random among those that nobody has just changed. It
//! takes only half of that one's room at first, in case a rival has made the same choice. They need not talk to each other,
//! and a scheduler that is alone packs as ever.

use std::collections::BTreeSet;

use drover_ledger::Ledger;
use drover_model::{Index, NodeId, Query, Span, Timestamp};

/// A rival is remembered for one of these, and a node that was used or changed for one or two.
const PERIOD: Span = Span::seconds(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Hold {
    /// Every node, for a scheduler with no rival.
    #[default]
    Own,
    /// Since this round, which should fill it no further than this.
    Begun {
        up_to_percent: u8,
    },
    Nobody,
    Rival,
}

impl Hold {
    /// Once the round has placed something on a node that was this full.
    pub fn begun(self, percent: u8) -> Self {
        match self {
            Self::Own | Self::Begun { .. } => self,
            Self::Nobody | Self::Rival => Self::Begun { up_to_percent: percent.midpoint(100) },
        }
    }
}

#[derive(Default)]
pub(crate) struct Turf {
    wary_until: Timestamp,
    current: Period,
    last: Period,
}

#[derive(Default)]
struct Period {
    ends: Timestamp,
    /// The ledger's as it began.
    index: Index,
    used: BTreeSet<NodeId>,
}

impl Turf {
    pub fn note_rival(&mut self, now: Timestamp) {
        self.wary_until = now + PERIOD;
    }

    pub fn note_use(&mut self, nodes: impl Iterator<Item = NodeId>) {
        self.current.used.extend(nodes);
    }

    pub fn cede(&mut self, node: NodeId) {
        self.current.used.remove(&node);
        self.last.used.remove(&node);
    }

    /// Begins a round. Returns who holds each node, as far as that matters.
    pub fn survey<'s>(&'s mut self, view: &'s Ledger, now: Timestamp) -> impl Fn(NodeId) -> Hold + 's {
        let fresh = || Period { ends: now + PERIOD, index: view.index(), used: BTreeSet::new() };
        if now >= self.current.ends {
            let ended = std::mem::replace(&mut self.current, fresh());
            self.last = if now < ended.ends + PERIOD { ended } else { fresh() };
        }
        let Self { wary_until, current, last } = &*self;
        move |id| {
            if now >= *wary_until || current.used.contains(&id) || last.used.contains(&id) {
                Hold::Own
            } else if view.changed_at(&Query::Node { id, with_allocs: true }) > last.index {
                Hold::Rival
            } else {
                Hold::Nobody
            }
        }
    }
}
