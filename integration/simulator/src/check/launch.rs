//! At most one child for a tick, none beside another under `prohibit_overlap`, and dispatched children in order.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use drover_model::{Command, Incarnation, JobRecord, JobStatus, Origin, Timestamp};

use super::{Facts, Step};

/// The latest tick that each periodic job launched a child for.
#[derive(Default)]
pub struct Launches(BTreeMap<Incarnation, Timestamp>);

impl Launches {
    pub(super) fn check(&mut self, step: &Step) -> Result<()> {
        for job in step.jobs.iter().filter(|job| step.after.jobs.contains_key(&job.incarnation)) {
            let Some(child) = &job.child else { continue };
            let is_new = !step.before.jobs.contains_key(&job.incarnation);
            match child.origin {
                Origin::Periodic if is_new => self.check_tick(step, job)?,
                Origin::Dispatch(_) if is_new => check_token(step.after, job)?,
                _ => {}
            }
            if step.after.is_active(job.incarnation) && !step.before.is_active(job.incarnation) {
                check_start(step.after, job)?;
            }
        }
        Ok(())
    }

    fn check_tick(&mut self, step: &Step, child: &JobRecord) -> Result<()> {
        let id = &child.key.id;
        let parent = parent(step.before, child).with_context(|| format!("{id} has no parent"))?;
        let tick = Timestamp::from_unix_seconds(id.rsplit('-').next().unwrap_or_default().parse()?);
        ensure!(!parent.version.stopped, "{id} was launched by a stopped job");
        let is_forced = matches!(step.command, Command::Operator(_));
        ensure!(
            is_forced || latest_tick(step.before, parent, tick).is_none_or(|latest| latest == tick),
            "{id} is for no tick of the schedule"
        );
        ensure!(tick <= step.now, "{id} was launched before its tick");
        ensure!(self.0.insert(parent.incarnation, tick) < Some(tick), "{id} is for a tick that has been dealt with");
        Ok(())
    }
}

/// Every tick is launched or skipped, soon.
pub(super) fn check_ticks_are_handled(facts: &Facts, due_by: Timestamp) -> Result<()> {
    for job in facts.jobs.values().filter(|job| job.child.is_none() && !job.version.stopped) {
        let due = latest_tick(facts, job, due_by).filter(|&tick| tick > job.version.submitted_at);
        ensure!(job.last_tick >= due, "{} has missed its tick at {due:?}", job.key);
    }
    Ok(())
}

/// It reads only the crons of seeded runs, `*/N * * * * * *`.
fn latest_tick(facts: &Facts, job: &JobRecord, until: Timestamp) -> Option<Timestamp> {
    let cron = &facts.spec(job.incarnation).periodic.as_ref()?.crons[0];
    let every: u64 = cron.strip_prefix("*/")?.strip_suffix(" * * * * * *")?.parse().ok()?;
    Some(Timestamp::from_unix_seconds(until.unix_seconds() - until.unix_seconds() % 60 % every))
}

fn check_token(facts: &Facts, child: &JobRecord) -> Result<()> {
    let token = |job: &JobRecord| job.child.as_ref()?.input()?.idempotency_token.clone().filter(|_| !job.purged);
    let is_repeat = token(child).is_some() && siblings(facts, child).any(|other| token(other) == token(child));
    ensure!(!is_repeat, "{} repeats an idempotency token", child.key.id);
    Ok(())
}

/// For any way in which a child can come to life.
fn check_start(facts: &Facts, child: &JobRecord) -> Result<()> {
    let (id, spec) = (&child.key.id, facts.spec(parent(facts, child).unwrap_or(child).incarnation));
    let limit = match (&spec.periodic, &spec.parameterized) {
        (Some(periodic), _) => periodic.prohibit_overlap.then_some(1),
        (_, rules) => rules.as_ref().and_then(|rules| rules.max_concurrent),
    };
    let others = siblings(facts, child).filter(|other| facts.is_active(other.incarnation)).count();
    ensure!(
        limit.is_none_or(|limit| others < limit as usize),
        "{id} started beside {others}, with a limit of {limit:?}"
    );
    let is_passed = |other: &JobRecord| other.incarnation < child.incarnation && other.status == JobStatus::Held;
    ensure!(!siblings(facts, child).any(is_passed), "{id} started ahead of an older child");
    Ok(())
}

fn parent<'a>(facts: &'a Facts, child: &JobRecord) -> Option<&'a JobRecord> {
    facts.jobs.values().map(|job| &**job).find(|job| !job.purged && Some(&job.key) == child.parent().as_ref())
}

pub(super) fn siblings<'a>(facts: &'a Facts, child: &'a JobRecord) -> impl Iterator<Item = &'a JobRecord> {
    facts
        .jobs
        .values()
        .map(|job| &**job)
        .filter(|job| job.incarnation != child.incarnation && job.parent() == child.parent())
}
