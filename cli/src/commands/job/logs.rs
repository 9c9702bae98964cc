//! `drover job logs`.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use drover_proto::v1::stream_logs_request::Start;
use drover_proto::v1::{Allocation, AllocationState, JobState, StopReason, StreamLogsRequest, WatchJobRequest};
use tokio::task::JoinSet;

use crate::commands::alloc::logs::{Tail, print_labelled};
use crate::exit::Exit;
use crate::output::{Closed, remark, words};
use crate::progress;
use crate::session::{JobView, Session, Target, Watch};

/// How many logs are followed at once. Each task has two.
const MAX_STREAMS: usize = 400;

#[derive(clap::Args)]
pub struct Logs {
    /// The job's ID, or the start of it
    job: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Only this task
    #[arg(long)]
    task: Option<String>,
    /// Only standard output
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Only standard error
    #[arg(long)]
    stderr: bool,
    /// Also the allocations that have been replaced or scaled away
    #[arg(long)]
    all: bool,
    /// Go on, with new allocations too, until the job has ended
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    tail: Tail,
    #[command(flatten)]
    target: Target,
}

/// One stream of one task.
struct Log {
    request: StreamLogsRequest,
    label: String,
    /// Its node is silent, so there is no point in asking.
    is_out_of_reach: bool,
}

impl Logs {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let job = super::find(&session, &self.job).await?;
        ensure!(
            !job.periodic && !job.parameterized,
            "job {0:?} runs only as its children: name one of those that `drover job status {0}` lists",
            job.id
        );
        let has_group = |name: &String| job.groups.iter().any(|group| group.name == *name);
        ensure!(self.group.iter().all(has_group), "job {:?} has no such group", job.id);
        let mut watch = Watch::<JobView>::new(&session, WatchJobRequest { namespace: job.namespace, job_id: job.id });
        let view = watch.next().await?;
        let current = self.current(view);
        let logs = Vec::from_iter(current.iter().flat_map(|alloc| self.logs_of(alloc)));
        let has_reported = current.iter().any(|alloc| !alloc.tasks.is_empty());
        ensure!(
            !logs.is_empty() || (self.follow && !has_reported),
            "job {:?} has no such task that has run",
            view.job.id
        );
        if self.follow {
            let shown = HashSet::<_>::from_iter(current.iter().map(|alloc| &alloc.id));
            let passed_over = view.allocations.keys().filter(|id| !shown.contains(id)).cloned().collect();
            let is_over = has_ended(view);
            return self.follow(&session, watch, logs, passed_over, is_over).await;
        }
        let mut exit = Exit::SUCCESS;
        for log in logs {
            exit = exit.max(show(session.clone(), log).await?);
        }
        Ok(exit)
    }

    /// `done` has the allocations that need no more streams.
    async fn follow(
        &self,
        session: &Session,
        mut watch: Watch<'_, JobView>,
        mut new: Vec<Log>,
        mut done: HashSet<String>,
        mut is_over: bool,
    ) -> Result<Exit> {
        let (mut streams, mut exit) = (JoinSet::new(), Exit::SUCCESS);
        loop {
            for log in new.drain(..) {
                ensure!(streams.len() < MAX_STREAMS, "that is over {MAX_STREAMS} logs: narrow it with -group or -task");
                done.insert(log.request.allocation_id.clone());
                streams.spawn_local(show(session.clone(), log));
            }
            tokio::select! {
                Some(shown) = streams.join_next() => exit = exit.max(shown??),
                view = watch.next(), if !is_over => {
                    let view = view?;
                    done.retain(|id| view.allocations.contains_key(id));
                    let arrivals = view.allocations.values().filter(|alloc| !done.contains(&alloc.id));
                    new.extend(arrivals.flat_map(|alloc| self.logs_of(alloc)));
                    // All that these write comes after the command began.
                    new.iter_mut().for_each(|log| log.request.start = None);
                    is_over = has_ended(view);
                }
                else => return Ok(exit),
            }
        }
    }

    /// By group and index, then oldest first.
    fn current<'a>(&self, view: &'a JobView) -> Vec<&'a Allocation> {
        let mut slots = BTreeMap::<_, Vec<_>>::new();
        for alloc in view.allocations.values() {
            slots.entry((&alloc.group, alloc.index)).or_default().push(alloc);
        }
        for allocations in slots.values_mut() {
            allocations.sort_by_key(|alloc| alloc.stamp.map(|stamp| stamp.create_index));
            let latest = allocations.last().copied().filter(|alloc| alloc.stop_reason() != StopReason::ScaledDown);
            allocations
                .retain(|alloc| self.all || progress::is_live(alloc) || latest.is_some_and(|it| it.id == alloc.id));
        }
        slots.into_values().flatten().collect()
    }

    /// None until its node has reported.
    fn logs_of(&self, alloc: &Allocation) -> Vec<Log> {
        let admits = |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
        let tasks =
            alloc.tasks.iter().filter(|task| admits(&self.group, &alloc.group) && admits(&self.task, &task.name));
        let tasks = tasks.filter(|task| task.start_time.is_some() || progress::is_live(alloc));
        let streams = [(false, self.stderr), (true, self.stdout)].into_iter().filter(|(_, unwanted)| !unwanted);
        let logs = tasks.flat_map(|task| {
            streams.clone().map(|(stderr, _)| Log {
                request: StreamLogsRequest {
                    allocation_id: alloc.id.clone(),
                    task: task.name.clone(),
                    stderr,
                    follow: self.follow,
                    start: self.tail.start(Start::TailLines, Start::TailBytes),
                },
                label: format!("{} {}[{}].{}", words::short(&alloc.id), alloc.group, alloc.index, task.name),
                is_out_of_reach: matches!(alloc.state(), AllocationState::Lost | AllocationState::Unknown),
            })
        });
        logs.collect()
    }
}

fn has_ended(view: &JobView) -> bool {
    matches!(view.job.state(), JobState::Succeeded | JobState::Failed | JobState::Stopped)
}

/// One log that can't be read does not keep the others from being shown.
async fn show(session: Session, Log { request, label, is_out_of_reach }: Log) -> Result<Exit> {
    let stream = if request.stderr { "stderr" } else { "stdout" };
    let shown = match is_out_of_reach {
        true => Err(anyhow::anyhow!("its node went silent")),
        false => print_labelled(&session, request, &label).await,
    };
    match shown {
        Ok(()) => Ok(Exit::SUCCESS),
        Err(error) if error.is::<Closed>() => Err(error),
        Err(error) => {
            remark(format_args!("warning: the {stream} of {label} can't be shown in full: {error}"));
            Ok(Exit::FAILURE)
        }
    }
}
