//! At most one child for a tick, none beside another under `prohibit_overlap`, and dispatched children in order.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use drover_model::{Incarnation, JobRecord, JobStatus, Origin, Timestamp};

use super::{Facts, Step};

/// The latest tick that each periodic job launched a child for.
#[derive(Default)]
pub struct Launches(BTreeMap<Incarnation, Timestamp>);

impl Launches {
    pub(super) fn check(&mut self, step: &Step) -> Result<()> {
        for job in step.jobs.iter().filter(|job| step.after.jobs.contains_key(&job.incarnation)) {
            let was = step.before.jobs.get(&job.incarnation).map(|old| old.status);
            match job.child.as_ref().map(|child| &child.origin) {
                Some(Origin::Periodic) if was.is_none() => self.check_tick(step, job)?,
                Some(Origin::Dispatch(_)) if was.is_none_or(|was| was == JobStatus::Held) => check_dispatch(step, job)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn check_tick(&mut self, step: &Step, child: &JobRecord) -> Result<()> {
        let id = &child.key.id;
        let parent = parent(step.before, child).with_context(|| format!("{id} has no parent"))?;
        let tick = Timestamp::from_unix_seconds(id.rsplit('-').next().unwrap_or_default().parse()?);
        ensure!(!parent.version.stopped, "{id} was launched by a stopped job");
        ensure!(tick <= step.now, "{id} was launched before its tick");
        ensure!(self.0.insert(parent.incarnation, tick) < Some(tick), "{id} is for a tick that has been dealt with");
        let is_exclusive = step.before.spec(parent.incarnation).periodic.as_ref().is_some_and(|p| p.prohibit_overlap);
        let rival = siblings(step.before, child).find(|other| step.before.is_active(other.incarnation));
        ensure!(!is_exclusive || rival.is_none(), "{id} overlaps {:?}", rival.map(|rival| &rival.key.id));
        Ok(())
    }
}

fn check_dispatch(step: &Step, child: &JobRecord) -> Result<()> {
    let (facts, id) = (step.after, &child.key.id);
    let token = |job: &JobRecord| job.child.as_ref()?.input()?.idempotency_token.clone().filter(|_| !job.purged);
    let is_repeat = token(child).is_some() && siblings(facts, child).any(|other| token(other) == token(child));
    ensure!(!is_repeat, "{id} repeats an idempotency token");
    if !facts.is_active(child.incarnation) {
        return Ok(());
    }
    let owner = parent(facts, child).unwrap_or(child).incarnation;
    let limit = facts.spec(owner).parameterized.as_ref().and_then(|rules| rules.max_concurrent);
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
