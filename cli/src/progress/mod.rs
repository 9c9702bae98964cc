//! Follows a job after a change, and says what came of it.

mod rollout;
mod ticker;
mod verdict;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use drover_proto::v1::{DeploymentState, Job, JobChange, WatchJobRequest};
use tokio::time::{Instant, timeout_at};

pub use ticker::{Detail, Ticker, describe};
pub use verdict::{Goal, is_live};

use self::verdict::{Verdict, judge, unplaced};
use crate::exit::Exit;
use crate::output::{Page, Tone, words};
use crate::session::{JobView, Session, Watch};

/// How long a verdict that the next moment could overturn must hold. It catches the task that exits as it starts.
const CONFIRM_FOR: Duration = Duration::from_millis(500);

/// The flags of every command that shows progress.
#[derive(clap::Args)]
pub struct Following {
    /// Return as soon as the change is stored
    #[arg(long)]
    pub detach: bool,
    /// Show every allocation, however many there are
    #[arg(long)]
    verbose: bool,
}

impl Following {
    pub fn attached(verbose: bool) -> Self {
        Self { detach: false, verbose }
    }

    pub fn detail(&self) -> Detail {
        if self.verbose { Detail::All } else { Detail::Normal }
    }

    pub async fn follow(&self, session: &Session, change: &JobChange, goal: Goal) -> Result<Exit> {
        if self.detach {
            Page::new().fields([("Evaluation ID", change.evaluation_id.clone())]).print()?;
            return Ok(Exit::SUCCESS);
        }
        follow(session, change, goal, self.detail(), |_| Ok(())).await?.print()
    }
}

/// What came of a change.
pub struct Conclusion {
    page: Page,
    exit: Exit,
}

impl Conclusion {
    pub fn print(mut self) -> Result<Exit> {
        self.page.print().map(|()| self.exit)
    }
}

/// Shows progress until there is a verdict. `observe` sees every view of the job.
pub async fn follow(
    session: &Session,
    change: &JobChange,
    goal: Goal,
    detail: Detail,
    mut observe: impl FnMut(&JobView) -> Result<()>,
) -> Result<Conclusion> {
    let request = WatchJobRequest { namespace: change.namespace.clone(), job_id: change.job_id.clone() };
    let mut watch = Watch::<JobView>::new(session, request);
    let (mut ticker, mut explained) = (Ticker::new(detail, change.index), HashSet::new());
    let mut tentative: Option<(Instant, Conclusion)> = None;
    loop {
        let (view, confirmed_at) = match tentative.take() {
            None => (watch.next().await?, None),
            Some((at, conclusion)) => match timeout_at(at, watch.next()).await {
                Ok(view) => (view?, Some(at)),
                Err(_) => return Ok(conclusion),
            },
        };
        observe(view)?;
        ticker.show(view.allocations.values(), &view.job.reason)?;
        let mut verdict = judge(view, goal, change.index);
        if let Some(deployment) = rollout::of(&view.job, change.version).filter(|_| goal == Goal::Running) {
            for line in rollout::standing(deployment).filter(|line| explained.insert(line.clone())) {
                ticker.note(format_args!("{line}"))?;
            }
            verdict = rollout::judge(deployment, verdict);
        }
        if let Some(verdict) = verdict {
            let conclusion = Conclusion { page: conclude(view, verdict, goal, change), exit: verdict.exit(goal) };
            if !(verdict.is_tentative() && ticker.had_news()) {
                return Ok(conclusion);
            }
            tentative = Some((confirmed_at.unwrap_or_else(|| Instant::now() + CONFIRM_FOR), conclusion));
        } else if goal == Goal::Ended {
            for work in unplaced(view).filter(|work| explained.insert(work.group.clone())) {
                ticker.note(format_args!("group {:?} waits for room: {}", work.group, work.reasons.join("; ")))?;
            }
        }
    }
}

fn conclude(view: &JobView, verdict: Verdict, goal: Goal, change: &JobChange) -> Page {
    let deployment = rollout::of(&view.job, change.version);
    let rollout = deployment.map_or("", |deployment| &deployment.description);
    let (mut page, Job { id, reason, groups, .. }) = (Page::new(), &view.job);
    // `drover dev` stops its cluster next.
    let is_last_word = goal == Goal::EndedOrHopeless;
    if matches!(verdict, Verdict::Running | Verdict::Failing | Verdict::Unplaced) {
        page.lines(unplaced(view).flat_map(words::unplaced));
        page.lines(groups.iter().filter_map(|group| words::index_gaps(&group.name, &group.index_gaps)));
    }
    match verdict {
        Verdict::Idle => page.toned(Tone::Good, format_args!("Job {id:?} {}", idle(&view.job))),
        Verdict::Held => page.line(format_args!("Job {id:?} waits its turn under max_concurrent")),
        Verdict::Running => page.toned(Tone::Good, format_args!("Job {id:?}: {reason}")),
        Verdict::Succeeded => page.toned(Tone::Good, format_args!("Job {id:?} succeeded")),
        Verdict::Stopped => page.line(format_args!("Job {id:?} has stopped")),
        Verdict::Revived => page.toned(Tone::Caution, format_args!("Job {id:?} was submitted again meanwhile")),
        Verdict::Unplaced if is_last_word => {
            page.toned(Tone::Caution, format_args!("Job {id:?} has work that no node of this cluster could take"))
        }
        Verdict::Unplaced => {
            page.toned(Tone::Caution, format_args!("Job {id:?} has work that waits, and starts as soon as it fits"))
        }
        Verdict::Failing => {
            page.toned(Tone::Bad, format_args!("Job {id:?} is failing; its restart and reschedule policies apply"))
        }
        Verdict::RolloutFailed => page.toned(Tone::Bad, format_args!("The deployment of job {id:?} failed. {rollout}")),
        Verdict::RolloutWaits => {
            let paused = deployment.is_some_and(|deployment| deployment.state() == DeploymentState::Paused);
            let (state, verb) = if paused { ("is paused", "resume") } else { ("has healthy canaries", "promote") };
            page.toned(Tone::Good, format_args!("The deployment of job {id:?} {state}"));
            page.line(format_args!(
                "Go on with `drover deployment {verb} {id}`, or end it with `drover deployment fail {id}`"
            ))
        }
        Verdict::Failed(_) => page.toned(Tone::Bad, format_args!("Job {id:?} {reason}")),
    };
    if matches!(verdict, Verdict::Failing | Verdict::Failed(_)) && !is_last_word {
        page.line(format_args!("See `drover why {id}`"));
    }
    page
}

fn idle(job: &Job) -> String {
    if job.parameterized {
        "launches a child for each `drover job dispatch`".to_owned()
    } else if job.next_launch_time.is_some() {
        format!("launches next at {}", words::date_and_age(job.next_launch_time))
    } else if job.periodic {
        "has no launch ahead of it".to_owned()
    } else {
        "has a count of zero, and runs nothing".to_owned()
    }
}
