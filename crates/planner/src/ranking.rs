//! The open nodes of a pool, best first, kept so that finding the best does not scan them.
//!
//! Without a spread this is one heap. Each spread adds a level above that, with a branch for each of its shares, so a
//! placement that makes a whole rack dearer moves one entry and not one for each node in it. Entries are allowed to be
//! too good: whatever is on top is checked, and filed again if it has changed.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use drover_model::NodeInfo;

use crate::fleet::Position;
use crate::spread::{Axis, Share};

/// A node as it was last judged. The greatest is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry<F> {
    /// What counts for more than the spreads do.
    pub first: F,
    pub score: i32,
    /// Differs between schedulers, so that they choose differently among equals.
    pub tie: u32,
    pub at: Position,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank<F> {
    /// Of the best node of a branch: its `first`, what the spreads from there down say, and the rest of it.
    Known(F, Reverse<i64>, Entry<F>),
    /// It may have got better, so it is looked at next.
    Unknown,
}

pub(crate) struct Ranking<F>(Level<F>);

enum Level<F> {
    Nodes(BinaryHeap<Entry<F>>),
    Shares(Fork<F>),
}

struct Fork<F> {
    branches: BTreeMap<Share, Branch<F>>,
    heap: BinaryHeap<(Rank<F>, Share)>,
}

struct Branch<F> {
    /// Any other entry that the heap has for it is obsolete.
    filed: Option<Rank<F>>,
    level: Level<F>,
}

/// Judges a node again. `None` takes it out of the ranking.
pub(crate) type Judge<'j, F> = dyn FnMut(Position) -> Option<Entry<F>> + 'j;

impl<F: Ord + Copy> Ranking<F> {
    /// The same `axes` must be given to every method, the narrowest first.
    pub fn new(axes: &[Axis], entries: impl Iterator<Item = Entry<F>>) -> Self {
        if axes.is_empty() {
            return Self(Level::Nodes(entries.collect()));
        }
        let mut level = Level::empty(axes);
        entries.for_each(|entry| level.insert(axes, entry));
        Self(level)
    }

    /// It stays in the ranking.
    pub fn best(&mut self, axes: &[Axis], judge: &mut Judge<'_, F>) -> Option<Position> {
        self.0.best(axes, judge).map(|(_, entry)| entry.at)
    }

    /// For a node that has got better, or was taken out.
    pub fn offer(&mut self, axes: &[Axis], entry: Entry<F>) {
        self.0.insert(axes, entry);
    }

    /// For when the shares that `node` belongs to have got cheaper.
    pub fn reconsider(&mut self, axes: &[Axis], node: &NodeInfo) {
        let Some(last) = axes.last() else { return };
        self.0.reconsider(axes.len() - 1, last.share_of(node));
    }
}

impl<F: Ord + Copy> Level<F> {
    fn empty(axes: &[Axis]) -> Self {
        match axes {
            [] => Self::Nodes(BinaryHeap::new()),
            _ => Self::Shares(Fork { branches: BTreeMap::new(), heap: BinaryHeap::new() }),
        }
    }

    fn insert(&mut self, axes: &[Axis], entry: Entry<F>) {
        match self {
            Self::Nodes(heap) => heap.push(entry),
            Self::Shares(Fork { branches, heap }) => {
                let (share, below) = (axes[0].share_at(entry.at), &axes[1..]);
                let branch = branches.entry(share).or_insert_with(|| Branch { filed: None, level: Self::empty(below) });
                branch.file(heap, share, Some(Rank::Unknown));
                branch.level.insert(below, entry);
            }
        }
    }

    /// The widest level is `depth` further down. Its `share` can be under any branch of the narrower ones.
    fn reconsider(&mut self, depth: usize, share: Share) {
        let Self::Shares(Fork { branches, heap }) = self else { return };
        for (&own, branch) in branches.range_mut(if depth == 0 { share..=share } else { 0..=Share::MAX }) {
            branch.file(heap, own, Some(Rank::Unknown));
            branch.level.reconsider(depth.saturating_sub(1), share);
        }
    }

    /// With what the spreads from here down make it cost.
    fn best(&mut self, axes: &[Axis], judge: &mut Judge<'_, F>) -> Option<(i64, Entry<F>)> {
        match self {
            Self::Nodes(heap) => loop {
                let mut top = heap.peek_mut()?;
                match judge(top.at) {
                    Some(entry) if entry == *top => return Some((0, entry)),
                    Some(entry) => *top = entry,
                    None => {
                        PeekMut::pop(top);
                    }
                }
            },
            Self::Shares(Fork { branches, heap }) => loop {
                let (filed, share) = *heap.peek()?;
                let Some(branch) = branches.get_mut(&share).filter(|branch| branch.filed == Some(filed)) else {
                    heap.pop();
                    continue;
                };
                let best = branch.level.best(&axes[1..], judge).map(|(cost, it)| (cost + axes[0].cost(share), it));
                let rank = best.map(|(cost, entry)| Rank::Known(entry.first, Reverse(cost), entry));
                if rank == Some(filed) {
                    return best;
                }
                heap.pop();
                branch.file(heap, share, rank);
            },
        }
    }
}

impl<F: Ord + Copy> Branch<F> {
    fn file(&mut self, heap: &mut BinaryHeap<(Rank<F>, Share)>, share: Share, rank: Option<Rank<F>>) {
        if self.filed != rank {
            self.filed = rank;
            heap.extend(rank.map(|rank| (rank, share)));
        }
    }
}
