//! Routes for autoscalers.

use axum::response::Response;
use drover_model::access::Sight;
use drover_model::{JobParts, OperatorCommand, Query, ScalingNote};
use serde_json::{Map, Value, json};

use super::body::Fields;
use super::call::Call;
use super::listing::Row;
use super::shapes;
use crate::error::{Error, Result};
use crate::ops::scaling::Policy;
use crate::ops::{self, Named};
use crate::view::JobView;

pub async fn scale(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    let (count, note) = (fields.take("Count")?, note(&mut fields)?);
    let mut target = fields.take_or_default::<Fields>("Target")?;
    let group = target.take_or_default::<String>("Group")?;
    let remove: Vec<_> = fields.take_or_default::<Vec<_>>("Remove")?.into_iter().map(Named::Either).collect();
    fields.confirm("JobID", &[&call.id]).and(target.confirm("Job", &[&call.id]))?;
    call.take_envelope(&mut target)?;
    fields.discard(&["PolicyOverride"]);
    target.finish().and(fields.finish())?;
    let job = call.job_key();
    let command = match (count, note) {
        (Some(_), Some(note)) if note.is_error => return Err(Error::invalid("a scale with Error can't have a Count")),
        (Some(count), note) => call.gateway.scale_command(job, &group, count, &remove, note).await?,
        (None, Some(note)) if remove.is_empty() => {
            OperatorCommand::NoteScaling { group: call.gateway.group_to_scale(&job, &group).await?, job, note }
        }
        (None, _) => return Err(Error::invalid("the body has no Count")),
    };
    call.change_job(command).await
}

fn note(fields: &mut Fields) -> Result<Option<Box<ScalingNote>>> {
    let meta = fields.take::<Map<String, Value>>("Meta")?.filter(|meta| !meta.is_empty());
    let note = ScalingNote {
        message: fields.take_or_default("Message")?,
        meta: meta.map(|meta| Value::Object(meta).to_string()).unwrap_or_default(),
        is_error: fields.take_or_default("Error")?,
    };
    Ok((note != ScalingNote::default()).then(|| Box::new(note)))
}

pub async fn status(mut call: Call) -> Result<Response> {
    call.sight = Sight::OF_SCALING;
    let query = Query::Job { key: call.job_key(), with: JobParts { versions: true, ..JobParts::SUMMARY } };
    call.answer(query, |call, excerpt| {
        let job = JobView::only(excerpt, &call.job_key())?;
        let groups = job.spec.groups.iter().map(|group| {
            let summary = job.group_summary(&group.name);
            let rollout = excerpt.deployments.first().and_then(|latest| latest.groups.get(&group.name));
            let status = json!({
                "Desired": group.count,
                "Placed": summary.starting + summary.running + summary.unknown,
                "Running": summary.running,
                "Healthy": rollout.map_or(0, |rollout| rollout.healthy),
                "Unhealthy": rollout.map_or(0, |rollout| rollout.unhealthy),
                "Events": shapes::scaling_events(job, &group.name),
            });
            (group.name.to_string(), status)
        });
        call.json(&json!({
            "JobID": job.record.key.id,
            "Namespace": job.record.key.namespace,
            "JobCreateIndex": job.record.stamp.created,
            "JobModifyIndex": job.record.version.index,
            "JobStopped": job.record.is_stopped(),
            "TaskGroups": Map::from_iter(groups),
        }))
    })
    .await
}

pub async fn policies(mut call: Call) -> Result<Response> {
    call.sight = Sight::OF_POLICY_LISTS;
    let query = Query::ScalableJobs { namespace: ops::namespace_or_all(&call.namespace) };
    call.answer(query, |call, excerpt| {
        let is_wanted = |policy: &Policy| {
            "horizontal".starts_with(call.params.text("type"))
                && call.params.optional("job").is_none_or(|job| policy.job.key.id == job)
                && policy.id.to_string().starts_with(call.params.text("prefix"))
        };
        let row = |policy: Policy| Row::new(policy.id.to_string(), shapes::policy_stub(policy));
        call.list_rows(Policy::all(excerpt).filter(is_wanted).map(row))
    })
    .await
}

pub async fn policy(mut call: Call) -> Result<Response> {
    call.sight = Sight::OF_POLICIES;
    let (id, all) = (call.id.parse().ok(), Query::ScalableJobs { namespace: None });
    let found = call.gateway.read_with(call.sight, all.clone(), ops::at_once(call.params.switch("stale")?)).await?;
    // A wait is for its own job, and not for any.
    let job = Policy::all(&found).find(|policy| Some(policy.id) == id).map(|policy| policy.job.key.clone());
    let query = job.map_or(all, |key| Query::Job { key, with: JobParts::NONE });
    call.answer(query, move |call, excerpt| {
        let policy = Policy::all(excerpt).find(|policy| Some(policy.id) == id);
        call.json(&shapes::policy(policy.ok_or_else(|| Error::not_found(format_args!("policy {:?}", call.id)))?))
    })
    .await
}
