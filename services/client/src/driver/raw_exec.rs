//! Runs a command on the host, with no isolation.

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::Signal;

use super::options::Options;
use super::{Driver, ExecRequest, ExecSession, Invocation, Run, Running, Usage};
use crate::cgroup::{Limits, Version};
use crate::environment::Layout;
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::supervisor::{Adjustments, Containment};

const MAX_OOM_SCORE_ADJ: u16 = 1000;

#[derive(Clone, Debug, clap::Args)]
pub struct RawExecArgs {
    /// Run raw_exec tasks, which have no isolation and, unless they name a user, the client's own privileges
    #[arg(long)]
    raw_exec: bool,

    /// The most processes and threads that one raw_exec task may have, where the client can make cgroups. 0 for any
    #[arg(long, value_name = "N", default_value_t = Limits::USUAL_PROCESSES, value_parser = Limits::processes_parser(0))]
    raw_exec_pids_limit: u32,
}

pub struct RawExec {
    /// Or why this client can make none.
    cgroups: Result<(), String>,
    processes: Option<u32>,
}

impl RawExec {
    pub fn new(args: &RawExecArgs, facts: &Facts, cgroups: impl FnOnce() -> Result<Version, String>) -> Self {
        let disabled = || "disabled: start the client with --raw-exec to allow it".to_owned();
        let cgroups = if args.raw_exec { cgroups() } else { Err(disabled()) };
        let processes = Some(args.raw_exec_pids_limit).filter(|&limit| limit > 0 && cgroups.is_ok());
        if let (Err(why), true) = (&cgroups, args.raw_exec && args.raw_exec_pids_limit > 0) {
            tracing::info!("raw_exec tasks have no limit on their processes, for want of a cgroup: {why}");
        }
        facts.set_driver("raw_exec", if args.raw_exec { Ok("enabled".into()) } else { Err(disabled()) });
        Self { cgroups: cgroups.map(drop), processes }
    }

    /// A task's CPU and memory are limited only if it asks for that, with `memory_max`.
    fn limits(&self, run: &Run) -> Result<Option<Limits>, StartError> {
        let resources = Some(run.resource_limits()).filter(|resources| resources.memory_max_mb.is_some());
        if let (Some(_), Err(why)) = (resources, &self.cgroups) {
            let why = format!("memory_max needs a cgroup, which this node's client can't make: {why}");
            return Err(StartError::permanent(why));
        }
        let processes = self.processes.or(resources.map(|_| Limits::MAX_PROCESSES));
        Ok(processes.map(|processes| Limits { processes, resources }))
    }
}

impl Driver for RawExec {
    fn layout(&self) -> Layout {
        Layout::Host
    }

    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>> {
        async move { invocation(self.limits(&run)?, run) }.boxed()
    }

    fn exec<'a>(&'a self, running: Running<'a>, request: ExecRequest) -> BoxFuture<'a, Result<ExecSession>> {
        running.resident.host.supervisors.visit(running.attempt, request).boxed()
    }

    fn usage<'a>(&'a self, running: Running<'a>) -> BoxFuture<'a, Result<Usage>> {
        let measure = move || running.process.and_then(|task| task.usage()).context("the task is not running");
        async move { tokio::task::spawn_blocking(measure).await? }.boxed()
    }
}

fn invocation(limits: Option<Limits>, run: Run) -> Result<Invocation, StartError> {
    let task_dir = run.resident.task_dir(&run.task.name);
    let cgroup = limits.map(|limits| (run.attempt.to_string(), limits));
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

fn oom_score_adj(text: &str) -> Result<u16, StartError> {
    let score = text.parse().ok().filter(|&score| score <= MAX_OOM_SCORE_ADJ);
    score.ok_or_else(|| StartError::permanent(format!("oom_score_adj must be from 0 to {MAX_OOM_SCORE_ADJ}")))
}
