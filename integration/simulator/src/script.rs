//! Scenario scripts. A script is comments, commands, and, indented under each command, what came of it.
//!
//! | Command | Meaning |
//! | --- | --- |
//! | `clock TIME` | As the first command: when the story begins |
//! | `node NAME SETTING...` | A machine joins |
//! | `run JOB SETTING...`, `plan JOB SETTING...` | Submit or preview the job, with settings over its last ones |
//! | `scale JOB COUNT [NODE...]` | Scale its first group, removing the allocations on those nodes |
//! | `stop JOB`, `purge JOB`, `evaluate JOB [force]`, `launch JOB`, `dispatch JOB [TOKEN]`, `gc` | As the API |
//! | `promote JOB`, `pause JOB`, `resume JOB`, `fail JOB`, `revert JOB VERSION` | As the API, on its latest deployment |
//! | `restart JOB SETTING...`, `cancel-restart JOB` | As the API |
//! | `drain NODE [DEADLINE] [ignore-system]`, `undrain NODE`, `disable NODE`, `enable NODE`, `namespace NAME` | As the API |
//! | `scheduler WORD...` | Set the scheduler configuration: `spread`, and the types of job that preempt |
//! | `exit ALLOC CODE`, `oom ALLOC` | Processes whose names start with ALLOC exit by themselves. `ALLOC*` means canaries, and `ALLOC@NODE` those there |
//! | `cut NODE`, `heal NODE`, `kill-client NODE`, `start-client NODE`, `outage TIME`, `hold-plans TIME`, `wipe-broker` | Faults |
//! | `wait TIME`, `status JOB` | |
//!
//! The settings are those of [`recipe`]. Every promise is checked throughout, as in a seeded run.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use drover_client::lifecycle::Status;
use drover_model::{
    Allocation, DispatchInput, Job, JobKey, JobParts, NodeId, OperatorCommand, Query, Removal, Span, Steer, Timestamp,
};

use crate::narrate::{Detail, Narrator};
use crate::recipe::{self, job_key, span};
use crate::world::World;

const DEFAULT_BEGINNING: &str = "2027-01-01T00:00:00Z";
/// Time enough for a command's immediate consequences, and little enough not to show in whole seconds.
const MOMENT: Span = Span::millis(40);

struct Story {
    world: World,
    jobs: BTreeMap<JobKey, Job>,
    told: String,
}

/// The script with its outcomes written afresh.
pub fn run(script: &str) -> Result<String> {
    let beginning = script.lines().find_map(|line| line.strip_prefix("clock ")).unwrap_or(DEFAULT_BEGINNING);
    let beginning = Timestamp::from(humantime::parse_rfc3339(beginning.trim())?);
    let world = World::new(0, beginning, 2, Narrator::new(Detail::Outcomes, beginning));
    let mut story = Story { world, jobs: BTreeMap::new(), told: String::new() };
    for (number, line) in script.lines().enumerate().filter(|(_, line)| !line.starts_with(' ')) {
        writeln!(story.told, "{line}")?;
        if !line.is_empty() && !line.starts_with('#') {
            let done = story.obey(line).and_then(|()| story.world.run_for(MOMENT));
            story.told += &story.world.narrator.take_story();
            done.with_context(|| format!("line {}, after:\n{}", number + 1, story.told))?;
        }
    }
    Ok(story.told)
}

impl Story {
    fn obey(&mut self, line: &str) -> Result<()> {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["clock", _] => {}
            ["node", name, ref settings @ ..] => self.world.add_machine(name, &settings.join(" "))?,
            ["plan", job, ref settings @ ..] => self.plan(&self.job(job, settings)?)?,
            ["status", job] => self.status(job_key(job))?,
            ["wait", time] => self.world.run_for(span(time)?)?,
            ["exit", name, code] => self.exit(name, code.parse()?, false)?,
            ["oom", name] => self.exit(name, 0, true)?,
            ["cut", node] => self.world.set_connected(self.machine(node)?, false),
            ["heal", node] => self.world.set_connected(self.machine(node)?, true),
            ["kill-client", node] => self.world.kill_client(self.machine(node)?),
            ["start-client", node] => self.world.start_client(self.machine(node)?),
            ["outage", time] => {
                self.world.lose_leader(span(time)?);
                self.world.run_for(span(time)?)?;
            }
            ["hold-plans", time] => self.world.hold_plans(span(time)?),
            ["wipe-broker"] => self.world.wipe_broker(),
            _ => {
                let command = self.command(&words)?;
                self.world.operate(command);
            }
        }
        Ok(())
    }

    fn command(&mut self, words: &[&str]) -> Result<OperatorCommand> {
        Ok(match *words {
            ["run", job, ref settings @ ..] => {
                let job = self.job(job, settings)?;
                self.jobs.insert(job.key(), job.clone());
                OperatorCommand::RegisterJob { job: Arc::new(job), expect: None, terms: Default::default() }
            }
            ["scale", job, count, ref nodes @ ..] => {
                let remove = nodes.iter().map(|name| self.node(name).map(Removal::Node)).collect::<Result<_>>()?;
                let group = self.job(job, &[])?.groups[0].name.clone();
                OperatorCommand::ScaleJob { job: job_key(job), group, count: count.parse()?, remove, note: None }
            }
            ["stop", job] => OperatorCommand::StopJob {
                job: job_key(job),
                purge: false,
                no_shutdown_delay: false,
                eval_priority: None,
            },
            ["purge", job] => OperatorCommand::StopJob {
                job: job_key(job),
                purge: true,
                no_shutdown_delay: false,
                eval_priority: None,
            },
            ["evaluate", job] => OperatorCommand::EvaluateJob { job: job_key(job), force_reschedule: false },
            ["evaluate", job, "force"] => OperatorCommand::EvaluateJob { job: job_key(job), force_reschedule: true },
            ["launch", job] => OperatorCommand::ForceLaunch { job: job_key(job) },
            ["dispatch", job, ref token @ ..] => {
                let input =
                    DispatchInput { idempotency_token: token.first().map(ToString::to_string), ..Default::default() };
                OperatorCommand::Dispatch { job: job_key(job), input }
            }
            ["promote", job] => self.steer(job, Steer::Promote(Vec::new()))?,
            ["pause", job] => self.steer(job, Steer::Pause)?,
            ["resume", job] => self.steer(job, Steer::Resume)?,
            ["fail", job] => self.steer(job, Steer::Fail)?,
            ["revert", job, number] => {
                OperatorCommand::RevertJob { job: job_key(job), version: number.parse()?, expect: None }
            }
            ["restart", job, ref settings @ ..] => recipe::restart(job_key(job), &settings.join(" "))?,
            ["cancel-restart", job] => OperatorCommand::CancelRestart { job: job_key(job) },
            ["scheduler", ref words @ ..] => OperatorCommand::ConfigureScheduler {
                config: recipe::scheduler_config(&words.join(" "))?,
                expect: None,
            },
            ["gc"] => OperatorCommand::CollectGarbage,
            ["drain", node, ref terms @ ..] => {
                let deadline = terms.strip_suffix(&["ignore-system"]).unwrap_or(terms);
                let ignore_system = deadline.len() < terms.len();
                let deadline = deadline.first().map(|text| span(text)).transpose()?;
                OperatorCommand::Drain { node: self.node(node)?, deadline, ignore_system, meta: BTreeMap::new() }
            }
            ["disable", node] => OperatorCommand::SetEligible { node: self.node(node)?, eligible: false },
            ["enable", node] => OperatorCommand::SetEligible { node: self.node(node)?, eligible: true },
            ["undrain", node] => OperatorCommand::CancelDrain { node: self.node(node)?, mark_eligible: true },
            ["namespace", name] => {
                OperatorCommand::PutNamespace { name: name.into(), description: String::new(), meta: BTreeMap::new() }
            }
            _ => bail!("no such command"),
        })
    }

    fn job(&self, name: &str, settings: &[&str]) -> Result<Job> {
        let mut job = self.jobs.get(&job_key(name)).cloned().unwrap_or_else(|| recipe::plain_job(job_key(name)));
        recipe::configure(&mut job, &settings.join(" "))?;
        Ok(job)
    }

    fn steer(&self, job: &str, steer: Steer) -> Result<OperatorCommand> {
        let latest = self.world.state.ledger.job_named(&job_key(job)).and_then(|job| job.version.deployment);
        Ok(OperatorCommand::SteerDeployment { job: job_key(job), id: latest.context("it has no deployment")?, steer })
    }

    fn machine(&self, name: &str) -> Result<usize> {
        self.world.machines.iter().position(|it| it.info.name == name).with_context(|| format!("there is no {name}"))
    }

    fn node(&self, name: &str) -> Result<NodeId> {
        Ok(self.world.machines[self.machine(name)?].info.id)
    }

    fn exit(&mut self, name: &str, code: i32, out_of_memory: bool) -> Result<()> {
        let facts = self.world.checker.facts();
        let (name, node) = name.split_once('@').map_or((name, None), |(name, node)| (name, Some(node)));
        let only = node.map(|node| self.machine(node)).transpose()?;
        let (name, canary) = name.strip_suffix("*").map_or((name, false), |name| (name, true));
        let is_called = |alloc: &Allocation| facts.name(&alloc.slot).starts_with(name) && alloc.is_canary() == canary;
        let mut named = self.world.processes();
        named.retain(|(_, attempt)| facts.allocs.get(&attempt.alloc).is_some_and(|a| is_called(a)));
        named.retain(|&(machine, _)| only.is_none_or(|only| only == machine));
        ensure!(!named.is_empty(), "no process is called {name}");
        named
            .into_iter()
            .for_each(|(machine, attempt)| self.world.exit(machine, attempt, Status::Code(code), out_of_memory));
        Ok(())
    }

    fn plan(&mut self, job: &Job) -> Result<()> {
        for group in drover_planner::preview(&self.world.state.ledger, job, self.world.now).groups {
            let name = format!("{}.{}", job.id, group.group);
            for alloc in &group.allocs {
                writeln!(
                    self.told,
                    "  {name}[{}] on {}: {:?}, {}",
                    alloc.index, alloc.node_name, alloc.fate, alloc.why
                )?;
            }
            if group.canaries > 0 {
                writeln!(self.told, "  {name}: {} canaries", group.canaries)?;
            }
            let unplaced = group.unplaced.map_or(0, |unplaced| unplaced.count);
            writeln!(self.told, "  {name}: {} new, {unplaced} without room, gaps {:?}", group.create, group.gaps)?;
        }
        Ok(())
    }

    fn status(&mut self, key: JobKey) -> Result<()> {
        let read = self.world.state.ledger.read(&Query::Job { key, with: JobParts::SUMMARY });
        let job = read.jobs.first().context("there is no such job")?;
        let summary = &read.summaries[&job.incarnation];
        let children = summary.children;
        let mut counts = vec![
            ("children pending", children.pending),
            ("children running", children.running),
            ("children dead", children.dead),
        ];
        for group in summary.groups.values() {
            counts.extend([("queued", group.queued), ("delayed", group.delayed), ("starting", group.starting)]);
            counts.extend([("running", group.running), ("unknown", group.unknown), ("complete", group.complete)]);
            counts.extend([("failed", group.failed), ("lost", group.lost)]);
        }
        let counts: String =
            counts.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!(", {count} {what}")).collect();
        Ok(writeln!(self.told, "  {:?} at version {}{counts}", job.status, job.version.number)?)
    }
}
