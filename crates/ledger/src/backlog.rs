//! Totals of the work that waits for room, so that reading them costs nothing for each job that waits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Backlog, EvalId, EvalStatus, Evaluation, Index, Name, Timestamp, Unplaced, WaitingLine};

use crate::Ledger;

#[derive(Default)]
pub(crate) struct BacklogIndex {
    lines: BTreeMap<LineKey, Line>,
    /// `apply` never reads this: it depends on which evaluations a snapshot still had.
    pub last_planned: Timestamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineKey {
    namespace: Name,
    shape: u64,
    /// Such work waits for particular nodes, so it is kept apart from work that asks for the same.
    is_per_node: bool,
}

impl LineKey {
    fn of(eval: &Evaluation, unplaced: &Unplaced) -> Self {
        let shape = unplaced.common_shape.unwrap_or(unplaced.shape);
        Self { namespace: eval.key.namespace.clone(), shape, is_per_node: eval.kind.is_per_node() }
    }
}

#[derive(Default)]
struct Line {
    allocations: u64,
    evals: BTreeSet<EvalId>,
}

fn waiting(eval: &Evaluation) -> &[Unplaced] {
    if eval.status == EvalStatus::Blocked { &eval.unplaced } else { &[] }
}

impl BacklogIndex {
    pub fn add(&mut self, eval: &Evaluation) {
        if eval.planned > Index(0) && eval.status != EvalStatus::Canceled {
            self.last_planned = self.last_planned.max(eval.stamp.modified_at);
        }
        for unplaced in waiting(eval) {
            let line = self.lines.entry(LineKey::of(eval, unplaced)).or_default();
            line.allocations = line.allocations.saturating_add(unplaced.count.into());
            line.evals.insert(eval.id);
        }
    }

    pub fn remove(&mut self, eval: &Evaluation) {
        for unplaced in waiting(eval) {
            let key = LineKey::of(eval, unplaced);
            let Some(line) = self.lines.get_mut(&key) else { continue };
            line.allocations = line.allocations.saturating_sub(unplaced.count.into());
            line.evals.remove(&eval.id);
            if line.evals.is_empty() {
                self.lines.remove(&key);
            }
        }
    }
}

impl Ledger {
    pub(crate) fn backlog(&self, namespace: Option<&Name>) -> Backlog {
        let lines = self.indexes.backlog.lines.iter();
        let mut lines = Vec::from_iter(lines.filter(|(key, _)| namespace.is_none_or(|only| *only == key.namespace)));
        lines.sort_by_key(|(_, line)| Reverse(line.allocations));
        let mut backlog = Backlog::default();
        for (key, line) in lines {
            if backlog.lines.len() < Backlog::MAX_LINES {
                backlog.lines.extend(self.waiting_line(key, line));
            } else {
                *backlog.omitted.entry(key.namespace.clone()).or_default() += line.allocations;
            }
        }
        backlog
    }

    fn waiting_line(&self, key: &LineKey, line: &Line) -> Option<WaitingLine> {
        let eval = self.eval(*line.evals.first()?)?;
        Some(WaitingLine {
            allocations: line.allocations,
            jobs: line.evals.len() as u64,
            job: eval.key.clone(),
            spec: self.job(eval.job)?.version.spec,
            unplaced: eval.unplaced.iter().find(|unplaced| LineKey::of(eval, unplaced) == *key)?.clone(),
        })
    }
}
