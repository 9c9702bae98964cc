//! Stretches of the change stream, and the shelf on which event streams find them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Change, Commit, Cursor, Index, Record, Referenced};
use uuid::Uuid;

/// 64 MiB, encoded.
const MAX_WEIGHT: usize = (64 << 20) / Change::USUAL_BYTES;
/// A stretch that was used this lately stays even past that, or two readers could push out each other's at every step.
const IN_USE: Duration = Duration::from_secs(1);
const KEPT: Duration = Duration::from_secs(10);

/// Commits that follow one another, with what their records point at.
pub struct Stretch {
    pub after: Cursor,
    pub through: Index,
    /// Each has a record once, as it left it.
    commits: Vec<Commit>,
    pub known: Referenced,
    weight: usize,
}

impl Stretch {
    pub fn new(after: Cursor, through: Index, mut commits: Vec<Commit>, known: Referenced) -> Self {
        let weight = weigh(&commits).max(1);
        commits.iter_mut().for_each(|commit| tidy(&mut commit.changes));
        Self { after, through, commits, known, weight }
    }

    pub fn commits_after(&self, seen: Index) -> &[Commit] {
        &self.commits[self.commits.partition_point(|commit| commit.index <= seen)..]
    }
}

pub fn weigh(commits: &[Commit]) -> usize {
    commits.iter().flat_map(|commit| &commit.changes).map(Change::weight).sum()
}

/// One command may write a record several times, and only the last was ever true. Each comes after what it points at.
fn tidy(changes: &mut Vec<Change>) {
    let place = |change: &Change| match change.record()? {
        Record::Node(node) => Some((0, node.id().0)),
        Record::Job(job) => Some((1, Uuid::from_u128(job.incarnation.0.into()))),
        Record::Deployment(deployment) => Some((2, deployment.id.0)),
        Record::Eval(eval) => Some((3, eval.id.0)),
        Record::Alloc(alloc) => Some((4, alloc.id.0)),
        _ => None,
    };
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|change| place(change).is_some_and(|place| seen.insert(place)));
    changes.reverse();
    changes.sort_by_key(|change| place(change).map(|(rank, _)| rank));
}

#[derive(Default)]
pub struct Shelf {
    /// By the index that each reaches, with when it was last used.
    stretches: BTreeMap<Index, (Arc<Stretch>, Instant)>,
    by_use: BTreeSet<(Instant, Index)>,
    weight: usize,
}

impl Shelf {
    /// One that goes on from `seen`.
    pub fn find(&mut self, seen: Cursor, now: Instant) -> Option<Arc<Stretch>> {
        let (&through, (stretch, used)) = self.stretches.range_mut(seen.index.next()..).next()?;
        if stretch.after.epoch != seen.epoch || stretch.after.index > seen.index {
            return None;
        }
        self.by_use.remove(&(std::mem::replace(used, now), through));
        self.by_use.insert((now, through));
        Some(stretch.clone())
    }

    pub fn add(&mut self, stretch: Arc<Stretch>, now: Instant) {
        // What it takes in would hide it.
        let within = self.stretches.range(stretch.after.index.next()..=stretch.through).map(|(&through, _)| through);
        Vec::from_iter(within).into_iter().for_each(|through| self.remove(through));
        self.weight += stretch.weight;
        while let Some(&(used, through)) = self.by_use.first()
            && now.duration_since(used) > if self.weight > MAX_WEIGHT { IN_USE } else { KEPT }
        {
            self.remove(through);
        }
        self.by_use.insert((now, stretch.through));
        self.stretches.insert(stretch.through, (stretch, now));
    }

    fn remove(&mut self, through: Index) {
        if let Some((stretch, used)) = self.stretches.remove(&through) {
            self.by_use.remove(&(used, through));
            self.weight -= stretch.weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Epoch;

    use super::*;

    fn at(index: u64) -> Cursor {
        Cursor { epoch: Epoch::MAX, index: Index(index) }
    }

    fn stretch(after: u64, through: u64, weight: usize) -> Arc<Stretch> {
        Arc::new(Stretch { weight, ..Stretch::new(at(after), Index(through), Vec::new(), Referenced::default()) })
    }

    fn found<const N: usize>(shelf: &mut Shelf, seen: [u64; N], now: Instant) -> [Option<u64>; N] {
        seen.map(|seen| shelf.find(at(seen), now).map(|stretch| stretch.through.0))
    }

    #[test]
    fn a_stretch_is_found_from_anywhere_inside_it_and_never_across_a_gap_or_an_epoch() {
        let (mut shelf, now) = (Shelf::default(), Instant::now());
        [(10, 12), (14, 15), (15, 20)].into_iter().for_each(|(from, to)| shelf.add(stretch(from, to, 1), now));
        assert_eq!(found(&mut shelf, [9, 10, 11, 12, 14, 20], now), [None, Some(12), Some(12), None, Some(15), None]);
        assert!(shelf.find(Cursor { epoch: Epoch::MIN, ..at(10) }, now).is_none());
        shelf.add(stretch(12, 17, 1), now);
        assert_eq!(found(&mut shelf, [12, 14, 17], now), [Some(17), Some(17), Some(20)]);
    }

    #[test]
    fn past_its_weight_the_shelf_keeps_only_what_is_being_read() {
        let (mut shelf, start) = (Shelf::default(), Instant::now());
        (0..3).for_each(|from| shelf.add(stretch(from, from + 1, MAX_WEIGHT / 2), start));
        let later = start + 2 * IN_USE;
        assert_eq!(found(&mut shelf, [0], later), [Some(1)]);
        shelf.add(stretch(3, 4, MAX_WEIGHT), later);
        assert_eq!(found(&mut shelf, [0, 1, 2, 3], later), [Some(1), None, None, Some(4)]);
        shelf.add(stretch(4, 5, 1), later + 2 * KEPT);
        assert_eq!(shelf.weight, 1);
    }
}
