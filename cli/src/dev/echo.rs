//! Shows what the tasks of a job write, a line at a time, under their names.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use drover_proto::v1::{Allocation, StreamLogsRequest};
use tokio::task::JoinSet;

use crate::commands::alloc::logs;
use crate::output::{Closed, remark};
use crate::session::Session;

/// How many logs are followed at once. Each task has two.
const MAX_STREAMS: usize = 48;

pub struct Echo {
    session: Session,
    /// The tasks of each allocation whose output is being shown, or has been.
    followed: HashMap<String, HashSet<String>>,
    streams: JoinSet<Result<()>>,
}

impl Echo {
    pub fn new(session: Session) -> Self {
        Self { session, followed: HashMap::new(), streams: JoinSet::new() }
    }

    /// Follows the tasks of `alloc` that have started. Returns false if some must wait for other logs to end.
    pub fn offer(&mut self, alloc: &Allocation) -> Result<bool> {
        while let Some(ended) = self.streams.try_join_next() {
            ended??;
        }
        let followed = self.followed.entry(alloc.id.clone()).or_default();
        for task in alloc.tasks.iter().filter(|task| task.start_time.is_some()) {
            if followed.contains(&task.name) {
                continue;
            }
            if self.streams.len() >= MAX_STREAMS {
                return Ok(false);
            }
            followed.insert(task.name.clone());
            for stderr in [false, true] {
                let (allocation_id, label) = (alloc.id.clone(), format!("{}[{}]", task.name, alloc.index));
                let request =
                    StreamLogsRequest { allocation_id, task: task.name.clone(), stderr, follow: true, start: None };
                self.streams.spawn_local(show(self.session.clone(), request, label));
            }
        }
        Ok(true)
    }

    pub fn forget(&mut self, alloc: &Allocation) {
        self.followed.remove(&alloc.id);
    }

    /// Shows all that is left of the output of allocations that have ended.
    pub async fn finish(mut self, allocations: &[Allocation]) -> Result<()> {
        for alloc in allocations {
            while !self.offer(alloc)? {
                self.streams.join_next().await.transpose()?.transpose()?;
            }
        }
        self.streams.join_all().await.into_iter().collect()
    }
}

async fn show(session: Session, request: StreamLogsRequest, label: String) -> Result<()> {
    match logs::print_labelled(&session, request, &label).await {
        Err(error) if error.is::<Closed>() => return Err(error),
        Err(error) => remark(format_args!("warning: the rest of the output of {label} can't be shown: {error}")),
        Ok(()) => {}
    }
    Ok(())
}
