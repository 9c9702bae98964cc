//! Prints a line whenever an allocation has news.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::Result;
use drover_proto::v1::{Allocation, AllocationState, Stamp, TaskState};

use super::verdict::{is_live, is_stopping};
use crate::output::{say, words};

/// After this many lines about single allocations, only totals are shown.
const MAX_LINES: usize = 60;
const TOTALS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    FailuresOnly,
    Normal,
    /// Every allocation, however many there are.
    All,
}

pub struct Ticker {
    detail: Detail,
    /// What happened before this index is not news.
    since: u64,
    started: Instant,
    /// For each allocation, the index and the words that it was last seen with.
    seen: HashMap<String, (u64, String)>,
    lines: usize,
    last_totals: Option<(Instant, String)>,
}

impl Ticker {
    pub fn new(detail: Detail, since: u64) -> Self {
        Self { detail, since, started: Instant::now(), seen: HashMap::new(), lines: 0, last_totals: None }
    }

    /// Whether any allocation has changed.
    pub fn had_news(&self) -> bool {
        !self.seen.is_empty()
    }

    pub fn show<'a>(&mut self, allocations: impl Iterator<Item = &'a Allocation>, totals: &str) -> Result<()> {
        let mut news = Vec::from_iter(allocations.filter_map(|alloc| Some((alloc, self.news_of(alloc)?))));
        news.retain(|(alloc, _)| self.detail != Detail::FailuresOnly || trouble(alloc).is_some());
        news.sort_by_key(|(alloc, _)| (&alloc.job_id, &alloc.group, alloc.index, is_live(alloc)));
        self.lines += news.len();
        if self.lines > MAX_LINES && self.detail != Detail::All {
            return self.show_totals(totals);
        }
        news.iter().try_for_each(|(alloc, state)| {
            let (name, id, node) = (words::alloc_name(alloc), words::short(&alloc.id), words::node_of(alloc));
            self.note(format_args!("{name} ({id}) on {node}: {state}"))
        })
    }

    pub fn note(&self, line: impl Display) -> Result<()> {
        say(format_args!("{:6.1}s  {line}", self.started.elapsed().as_secs_f32()))
    }

    fn news_of(&mut self, alloc: &Allocation) -> Option<String> {
        let (Stamp { create_index, modify_index: index, .. }, before) = (alloc.stamp?, self.seen.get(&alloc.id));
        if index < self.since || before.is_some_and(|(seen, _)| *seen == index) {
            return None;
        }
        let state = describe(alloc);
        let before = self.seen.insert(alloc.id.clone(), (index, state.clone()));
        let is_undisturbed = alloc.state() == AllocationState::Running && !is_stopping(alloc);
        match before {
            None if create_index < self.since && is_undisturbed => Some("keeps running".to_owned()),
            _ => before.is_none_or(|(_, before)| before != state).then_some(state),
        }
    }

    fn show_totals(&mut self, totals: &str) -> Result<()> {
        if self.last_totals.as_ref().is_some_and(|(at, last)| at.elapsed() < TOTALS_EVERY || last == totals) {
            return Ok(());
        }
        self.last_totals = Some((Instant::now(), totals.to_owned()));
        self.note(totals)
    }
}

/// An allocation's state, and why it is in it.
pub fn describe(alloc: &Allocation) -> String {
    match (alloc.state(), trouble(alloc)) {
        _ if is_stopping(alloc) => format!("stopping, as {}", alloc.stop_description),
        (AllocationState::Pending, _) if let Some(what) = awaited(alloc) => format!("waiting for {what}"),
        (AllocationState::Pending, Some(trouble)) => format!("waits to restart ({trouble})"),
        (AllocationState::Pending, None) => "starting".to_owned(),
        (_, Some(trouble)) => format!("{} ({trouble})", alloc.reason),
        (_, None) if alloc.stop_description.is_empty() => alloc.reason.clone(),
        (_, None) => format!("{}, as {}", last_state(alloc), alloc.stop_description),
    }
}

fn awaited(alloc: &Allocation) -> Option<&str> {
    alloc.tasks.iter().find_map(|task| task.events.last()?.message.strip_prefix("Waiting for "))
}

fn last_state(alloc: &Allocation) -> String {
    words::last_word(alloc.state().as_str_name())
}

/// Why a task has failed, or waits to restart.
fn trouble(alloc: &Allocation) -> Option<String> {
    let mut suspects = alloc.tasks.iter().filter(|task| task.failed || task.state() == TaskState::Pending);
    suspects.find_map(|task| {
        let is_cause =
            |kind: &str| ["Terminated", "Driver Failure", "Setup Failure", "Failed Artifact Download"].contains(&kind);
        // How a task ends after it was told to restart says nothing.
        let mut latest_run = task.events.iter().rev().take_while(|event| event.r#type != "Started");
        let asked = latest_run.find(|event| event.r#type == "Restart Signaled");
        let cause = asked.or_else(|| task.events.iter().rfind(|event| is_cause(&event.r#type)))?;
        Some(format!("task {}: {}", task.name, cause.message))
    })
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Task, TaskEvent};

    use super::*;

    #[test]
    fn a_restart_is_put_down_to_whoever_asked_for_it_and_a_later_exit_is_not() {
        let after = |kinds: &[&str]| {
            let event =
                |kind: &&str| TaskEvent { r#type: (*kind).into(), message: (*kind).into(), ..Default::default() };
            let (events, state) = (kinds.iter().map(event).collect(), TaskState::Pending.into());
            let tasks = vec![Task { name: "web".into(), state, events, ..Default::default() }];
            describe(&Allocation { state: AllocationState::Pending.into(), tasks, ..Default::default() })
        };
        let asked = ["Started", "Restart Signaled", "Terminated", "Restarting"];
        assert_eq!(after(&asked), "waits to restart (task web: Restart Signaled)");
        assert_eq!(
            after(&[&asked[..], &["Started", "Terminated"]].concat()),
            "waits to restart (task web: Terminated)"
        );
    }
}
