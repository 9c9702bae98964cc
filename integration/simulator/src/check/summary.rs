//! A count always equals what a listing shows, and a job's status is true.

use anyhow::{Result, ensure};
use drover_ledger::Ledger;
use drover_model::job::JobKind;
use drover_model::{AllocStatus, Allocation, JobKey, JobParts, JobRecord, JobStatus, Outcome, Query};

use super::Step;

pub(super) fn check(step: &Step, ledger: &Ledger) -> Result<()> {
    for job in &step.jobs {
        if step.after.jobs.contains_key(&job.incarnation) {
            check_status(step, job)?;
            check_groups(step, job, ledger)?;
        }
        let state = |facts: &super::Facts| facts.jobs.get(&job.incarnation).map(|job| (job.status, job.purged));
        if state(step.before) != state(step.after) {
            check_children(step, job.parent().unwrap_or_else(|| job.key.clone()), ledger)?;
        }
    }
    Ok(())
}

fn check_status(step: &Step, job: &JobRecord) -> Result<()> {
    let facts = step.after;
    let is_true = if facts.allocs_of(job.incarnation).any(|alloc| alloc.outcome.is_none()) {
        job.status == JobStatus::Running
    } else if facts.is_active(job.incarnation) {
        job.status == JobStatus::Pending
    } else if facts.has_work(job) || job.version.stopped {
        matches!(job.status, JobStatus::Dead | JobStatus::Held)
    } else {
        job.status == JobStatus::Running
    };
    ensure!(is_true, "{} is not {:?}", job.key, job.status);
    Ok(())
}

fn check_groups(step: &Step, job: &JobRecord, ledger: &Ledger) -> Result<()> {
    let query = Query::Job { key: job.key.clone(), with: JobParts { summary: true, allocs: true, ..JobParts::NONE } };
    let read = ledger.read(&query);
    let Some(summary) = read.summaries.get(&job.incarnation) else {
        ensure!(job.purged, "{} can't be found", job.key);
        return Ok(());
    };
    ensure!(read.index == ledger.index(), "a blocking query on {} would miss this change", job.key);
    ensure!(
        read.allocs.len() == step.after.allocs_of(job.incarnation).count(),
        "{} lists the wrong allocations",
        job.key
    );
    for (name, counts) in &summary.groups {
        for (status, count) in [
            (AllocStatus::Pending, counts.starting),
            (AllocStatus::Running, counts.running),
            (AllocStatus::Unknown, counts.unknown),
            (AllocStatus::Complete, counts.complete),
            (AllocStatus::Failed, counts.failed),
            (AllocStatus::Lost, counts.lost),
        ] {
            let listed = read.allocs.iter().filter(|a| a.slot.group == *name && status_of(a, job) == status).count();
            ensure!(listed as u64 == count, "{} counts {count} {status} and lists {listed}", job.key);
        }
    }
    Ok(())
}

fn status_of(alloc: &Allocation, job: &JobRecord) -> AllocStatus {
    match (alloc.outcome, alloc.cut_off, alloc.running_since) {
        (Some(Outcome::Failed(_)), ..) => AllocStatus::Failed,
        (Some(Outcome::Lost), ..) => AllocStatus::Lost,
        (Some(Outcome::Interrupted), ..) if matches!(job.kind, JobKind::Batch | JobKind::Sysbatch) => AllocStatus::Lost,
        (Some(_), ..) => AllocStatus::Complete,
        (None, Some(_), _) => AllocStatus::Unknown,
        (None, None, Some(_)) => AllocStatus::Running,
        (None, None, None) => AllocStatus::Pending,
    }
}

fn check_children(step: &Step, parent: JobKey, ledger: &Ledger) -> Result<()> {
    let read = ledger.read(&Query::Jobs { namespace: Some(parent.namespace.clone()), prefix: parent.id.clone() });
    let is_child = |job: &JobRecord| !job.purged && job.parent().as_ref() == Some(&parent);
    let listed: Vec<_> = read.jobs.iter().filter(|job| is_child(job)).collect();
    ensure!(
        listed.len() == step.after.jobs.values().filter(|job| is_child(job)).count(),
        "{parent} lists the wrong children"
    );
    let Some(record) = read.jobs.iter().find(|job| job.key == parent) else { return Ok(()) };
    let counts = read.summaries[&record.incarnation].children;
    let with = |statuses: &[JobStatus]| listed.iter().filter(|job| statuses.contains(&job.status)).count() as u64;
    let listed = [with(&[JobStatus::Held, JobStatus::Pending]), with(&[JobStatus::Running]), with(&[JobStatus::Dead])];
    ensure!([counts.pending, counts.running, counts.dead] == listed, "{parent} counts {counts:?} and lists {listed:?}");
    Ok(())
}
