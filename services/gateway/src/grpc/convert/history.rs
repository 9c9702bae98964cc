use std::collections::BTreeMap;
use std::time::SystemTime;

use drover_model::{
    Archived, ArchivedVersion, AuditEntry, Deed, Ending, FinishedAlloc, FinishedJob, Job, Name, Sieve, Timestamp,
};
use drover_proto::v1::{self, Outcome};

use super::allocation::failure;
use super::{allocation_from, diff, job_type, or_empty, time};
use crate::error::{Error, Result};
use crate::ops;

pub fn sieve(filter: Option<v1::HistoryFilter>) -> Result<Sieve> {
    let v1::HistoryFilter { namespace, job_id, job_text, outcome: asked, node, start_time, end_time } =
        filter.unwrap_or_default();
    let ending = Ending::ALL.into_iter().find(|&ending| i32::from(outcome(ending)) == asked);
    if ending.is_none() && asked != i32::from(Outcome::Unspecified) {
        return Err(Error::invalid(format!("{asked} is not an outcome")));
    }
    let name = |text: String| (!text.is_empty()).then(|| Name::new(text));
    let moment = |given: Option<prost_types::Timestamp>| {
        let moment = given.map(SystemTime::try_from).transpose();
        moment.map(|moment| moment.map(Timestamp::from)).map_err(|error| Error::invalid(error.to_string()))
    };
    Ok(Sieve {
        namespace: ops::namespace_or_all(&namespace),
        job: name(job_id),
        job_text: name(job_text),
        ending,
        node: name(node),
        since: moment(start_time)?,
        until: moment(end_time)?,
    })
}

fn outcome(ending: Ending) -> Outcome {
    match ending {
        Ending::Succeeded => Outcome::Succeeded,
        Ending::Failed => Outcome::Failed,
        Ending::Stopped => Outcome::Stopped,
        Ending::Interrupted => Outcome::Interrupted,
        Ending::Lost => Outcome::Lost,
    }
}

pub fn coverage(found: &Archived) -> Option<v1::HistoryCoverage> {
    let gaps = found.gaps.iter().map(|gap| v1::HistoryGap {
        start_time: Some(time(gap.since)),
        end_time: Some(time(gap.until)),
        records: gap.facts,
    });
    Some(v1::HistoryCoverage { behind: found.behind, gaps: gaps.collect() })
}

pub fn totals(totals: &BTreeMap<Ending, u64>) -> Option<v1::OutcomeTotals> {
    let of = |ending| totals.get(&ending).copied().unwrap_or(0);
    Some(v1::OutcomeTotals {
        succeeded: of(Ending::Succeeded),
        failed: of(Ending::Failed),
        stopped: of(Ending::Stopped),
        interrupted: of(Ending::Interrupted),
        lost: of(Ending::Lost),
    })
}

pub fn finished_job(job: &FinishedJob) -> v1::FinishedJob {
    let record = &job.record;
    v1::FinishedJob {
        namespace: record.key.namespace.to_string(),
        job_id: record.key.id.to_string(),
        parent_id: or_empty(record.child.as_ref().map(|child| &child.parent)),
        r#type: job_type(record.kind).into(),
        version: record.version.number,
        outcome: outcome(job.ending).into(),
        reason: job.reason(),
        failure: job.failure.map(failure),
        submit_time: Some(time(record.version.submitted_at)),
        finish_time: Some(time(record.stamp.modified_at)),
    }
}

pub fn allocation(ended: &FinishedAlloc, spec: Option<&Job>) -> v1::Allocation {
    allocation_from(&ended.alloc, Some(&ended.job), spec, ended.node.as_ref())
}

pub fn audit_entry(AuditEntry { time: at, index, deed }: &AuditEntry) -> v1::AuditEntry {
    v1::AuditEntry {
        time: Some(time(*at)),
        index: index.0,
        actor: deed.actor.clone(),
        action: deed.action.to_string(),
        namespace: deed.namespace.to_string(),
        job_id: deed.job.to_string(),
        allocation_id: or_empty(deed.alloc),
        node_id: or_empty(deed.node),
        node_name: deed.node_name.to_string(),
        detail: deed.detail.clone(),
        refusal: or_empty(deed.refusal.as_ref()),
        request_id: deed.request.to_string(),
    }
}

pub fn version(ArchivedVersion { version, spec, before, deed }: &ArchivedVersion) -> v1::JobVersion {
    // For want of anything else to say, the audit trail gives the version's own number.
    let is_telling = |detail: &str| !detail.is_empty() && detail != format!("version {}", version.number);
    let action = |Deed { action, detail, .. }: &Deed| match is_telling(detail) {
        true => format!("{action} {detail}"),
        false => action.to_string(),
    };
    v1::JobVersion {
        actor: or_empty(deed.as_ref().map(|deed| &deed.actor)),
        action: or_empty(deed.as_ref().map(action)),
        stable: version.stable,
        reverts_to_version: version.reverts_to,
        version: version.number,
        version_index: version.index.0,
        submit_time: Some(time(version.submitted_at)),
        stopped: version.stopped,
        definition_json: drover_jobspec::to_nomad_json(spec).to_string(),
        diff: before.as_deref().map(|before| diff(&drover_jobspec::diff(Some(before), spec))),
    }
}
