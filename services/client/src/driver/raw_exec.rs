//! Runs a command on the host, with no isolation.

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::Signal;

use super::options::Options;
use super::{Driver, ExecRequest, ExecSession, Invocation, Run, Running, Usage};
use crate::cgroup::{self, Limits};
use crate::environment::Layout;
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::supervisor::{Adjustments, Containment};

const MAX_OOM_SCORE_ADJ: u16 = 1000;

pub struct RawExec;

impl RawExec {
    pub fn new(enabled: bool, facts: &Facts) -> Self {
        let disabled = "disabled: start the client with --raw-exec to allow it";
        facts.set_driver("raw_exec", if enabled { Ok("enabled".into()) } else { Err(disabled.into()) });
        Self
    }
}

impl Driver for RawExec {
    fn layout(&self) -> Layout {
        Layout::Host
    }

    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>> {
        async move { invocation(run) }.boxed()
    }

    fn exec<'a>(&'a self, running: Running<'a>, request: ExecRequest) -> BoxFuture<'a, Result<ExecSession>> {
        running.resident.host.supervisors.visit(running.attempt, request).boxed()
    }

    fn usage<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Usage>> {
        let measure = move || running.process.and_then(|task| task.usage()).context("the task is not running");
        async move { tokio::task::spawn_blocking(measure).await? }.boxed()
    }
}

fn invocation(run: Run) -> Result<Invocation, StartError> {
    let task_dir = run.resident.task_dir(&run.task.name);
    let cgroup = limits(&run)?.map(|limits| (run.attempt.to_string(), limits));
    let mut options = Options { driver: "raw_exec", config: run.config };
    let (command, args) = (options.command(&task_dir, &task_dir)?, options.list("args")?);
    let adjustments = Adjustments {
        work_dir: options.work_dir()?,
        oom_score_adj: options.text("oom_score_adj")?.as_deref().map(oom_score_adj).transpose()?,
        network: run.network.namespace.clone(),
        cgroup,
    };
    let denied = options.list("denied_envvars")?;
    options.finish()?;

    if let Some(work_dir) = &adjustments.work_dir {
        if !work_dir.is_dir() {
            return Err(StartError::passing(format!("work_dir {} is not a directory", work_dir.display())));
        }
        run.env.insert("PWD".into(), work_dir.display().to_string());
    }
    run.env.retain(|name, _| !denied.iter().any(|pattern| drover_model::wildcard_matches(pattern, name)));
    let is_plain = adjustments == Adjustments::default();
    let containment = if is_plain { Containment::None } else { Containment::Adjusted(Box::new(adjustments)) };
    Ok(Invocation { command, args, default_kill_signal: Signal::INT.as_raw(), containment })
}

/// A task is limited only if it asks to be, with `memory_max`.
fn limits(run: &Run) -> Result<Option<Limits>, StartError> {
    let resources = &run.task.resources;
    let (memory_mb, memory_max_mb @ Some(_)) = (resources.memory_mb, resources.memory_max_mb) else { return Ok(None) };
    cgroup::prepare().map_err(|error| {
        StartError::permanent(format!("memory_max needs a cgroup, which this node's client can't make: {error}"))
    })?;
    Ok(Some(Limits { cpu_mhz: run.cpu_mhz, memory_mb, memory_max_mb, processes: Limits::MAX_PROCESSES }))
}

fn oom_score_adj(text: &str) -> Result<u16, StartError> {
    let score = text.parse().ok().filter(|&score| score <= MAX_OOM_SCORE_ADJ);
    score.ok_or_else(|| StartError::permanent(format!("oom_score_adj must be from 0 to {MAX_OOM_SCORE_ADJ}")))
}
