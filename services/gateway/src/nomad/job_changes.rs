//! Routes that take a job, or change one.

use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_jobspec::VarFile;
use drover_model::{DispatchInput, Effect, EvalId, Index, Job, OperatorCommand, Terms};
use serde::Serialize;
use serde_json::{Value, json};

use super::body::Fields;
use super::call::Call;
use super::shapes::{self, OrEmpty};
use crate::error::{Error, Kind, Result};
use crate::ops::{self, Inputs, Source, Stored, Verdict};

/// `PolicyOverride` overrides policies that Drover does not have, and `Submission` is the job again as it was written.
const WITHOUT_EFFECT: [&str; 2] = ["PolicyOverride", "Submission"];

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Changed<'a> {
    #[serde(rename = "EvalID")]
    eval_id: OrEmpty<EvalId>,
    eval_create_index: Index,
    job_modify_index: Index,
    #[serde(rename = "DispatchedJobID", skip_serializing_if = "Option::is_none")]
    dispatched_job_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_create_index: Option<Index>,
    warnings: String,
    index: Index,
}

impl From<&Stored> for Changed<'_> {
    fn from(stored: &Stored) -> Self {
        Self {
            eval_id: OrEmpty(stored.eval()),
            eval_create_index: stored.eval().map_or(Index(0), |_| stored.index),
            job_modify_index: if let Effect::Job { version_index, .. } = stored.effect {
                version_index
            } else {
                Index(0)
            },
            dispatched_job_id: None,
            job_create_index: None,
            warnings: String::new(),
            index: stored.index,
        }
    }
}

impl Call {
    async fn large_fields(&self) -> Result<Fields> {
        let body = self.body.clone();
        self.gateway.work_on_job(ops::is_quick_json(body.len()), move || Fields::parse(&body)).await?
    }

    /// The job of a body, with or without the `Job` wrapper, and the fields beside it.
    async fn job(&mut self) -> Result<(Verdict<Job>, Fields)> {
        let mut fields = self.large_fields().await?;
        let job = match fields.take_value("Job") {
            Some(job) => job,
            None if fields.has("ID") || fields.has("Name") => std::mem::take(&mut fields).into_value(),
            None => return Err(Error::invalid("the body has no Job")),
        };
        self.take_envelope(&mut fields)?;
        fields.discard(&WITHOUT_EFFECT);

        let mut verdict = self.gateway.admit_job(Source::Json { job, bytes: self.body.len() }, &self.namespace).await?;
        if let Ok(job) = &mut verdict.outcome {
            if !self.id.is_empty() && job.id != self.id {
                return Err(Error::invalid(format!("the job's ID is {:?}, but the path names {:?}", job.id, self.id)));
            }
            // Nomad lets the request's namespace go over the job's own.
            if !self.namespace.is_empty() {
                job.namespace = self.namespace.as_str().into();
            }
        }
        Ok((verdict, fields))
    }

    pub async fn change_job(&self, command: OperatorCommand) -> Result<Response> {
        let stored = self.order(command).await?;
        self.stored(stored.index, &Changed::from(&stored))
    }
}

pub async fn register(mut call: Call) -> Result<Response> {
    let (Verdict { outcome, warnings }, mut fields) = call.job().await?;
    let index = fields.take_or_default("JobModifyIndex")?;
    let expect = fields.take_or_default::<bool>("EnforceIndex")?.then_some(index);
    let terms = Terms {
        keep_counts: fields.take_or_default("PreserveCounts")?,
        eval_priority: ops::priority("EvalPriority", fields.take_or_default("EvalPriority")?)?,
    };
    fields.finish()?;
    let stored = call.order(OperatorCommand::RegisterJob { job: outcome?.into(), expect, terms }).await?;
    call.stored(stored.index, &Changed { warnings: shapes::warnings(&warnings), ..Changed::from(&stored) })
}

pub async fn plan(mut call: Call) -> Result<Response> {
    let (Verdict { outcome, warnings }, mut fields) = call.job().await?;
    let with_diff = fields.take_or_default("Diff")?;
    fields.finish()?;
    let planned = call.gateway.plan_job(outcome?, warnings).await?;
    call.stored(planned.preview.version_index, &shapes::plan(&planned, with_diff))
}

/// A bad job is a 200 that says what is wrong.
pub async fn validate(mut call: Call) -> Result<Response> {
    let (Verdict { outcome, mut warnings }, fields) = call.job().await?;
    fields.finish()?;
    if let Ok(job) = &outcome {
        warnings.extend(call.gateway.fleet_warnings(job).await?);
    }
    let errors = outcome.err().map(|rejection| rejection.errors);
    call.json(&json!({
        "DriverConfigValidated": true,
        "Error": errors.as_ref().map(|errors| errors.join("\n")).unwrap_or_default(),
        "ValidationErrors": errors,
        "Warnings": shapes::warnings(&warnings),
    }))
}

pub async fn parse(mut call: Call) -> Result<Response> {
    let mut fields = call.large_fields().await?;
    call.take_envelope(&mut fields)?;
    let text = fields.require::<String>("JobHCL")?.into();
    let variables = fields.take::<String>("Variables")?.filter(|text| !text.is_empty());
    let var_files = variables.map(|text| VarFile { name: "Variables".into(), text: text.into() }).into_iter().collect();
    let inputs = Inputs { vars: Vec::new(), var_files, hcl1: fields.take_or_default("HCLv1")? };
    let canonicalize = fields.take_or_default("Canonicalize")?;
    fields.finish()?;

    let source = Source::File { name: "JobHCL".into(), text, inputs };
    let job: Value = call.gateway.parse_job(source, &call.namespace, canonicalize).await?.outcome?;
    call.json(&job)
}

pub async fn stop(call: Call) -> Result<Response> {
    // No job is in several regions, so each stop is global.
    call.params.flag("global")?;
    let (purge, no_shutdown_delay) = (call.params.is_set("purge")?, call.params.is_set("no_shutdown_delay")?);
    let eval_priority = ops::priority("eval_priority", call.params.number("eval_priority")?)?;
    let stop = OperatorCommand::StopJob { job: call.job_key(), purge, no_shutdown_delay, eval_priority };
    match call.change_job(stop).await {
        // Tools that clean up rely on it: a job that is already gone has been stopped.
        Err(error) if error.kind == Kind::NotFound => {
            call.json(&Changed::from(&Stored { index: Index(0), effect: Effect::Done }))
        }
        answer => answer,
    }
}

pub async fn revert(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("JobID", &[&call.id])?;
    let (version, expect) = (fields.take_or_default("JobVersion")?, fields.take("EnforcePriorVersion")?);
    fields.finish()?;
    call.change_job(call.gateway.revert_command(call.job_key(), version, expect).await?).await
}

pub async fn label(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("JobID", &[&call.id])?;
    let (version, stable) = (fields.take_or_default("JobVersion")?, fields.take_or_default("Stable")?);
    fields.finish()?;
    call.change_job(OperatorCommand::LabelVersion { job: call.job_key(), version, stable }).await
}

pub async fn evaluate(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("JobID", &[&call.id])?;
    let mut options = fields.take_or_default::<Fields>("EvalOptions")?;
    let force_reschedule = options.take_or_default("ForceReschedule")?;
    options.finish().and(fields.finish())?;
    call.change_job(OperatorCommand::EvaluateJob { job: call.job_key(), force_reschedule }).await
}

pub async fn dispatch(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("JobID", &[&call.id])?;
    let payload = BASE64_STANDARD.decode(fields.take_or_default::<String>("Payload")?);
    // Python's client has it in the body.
    let in_body = fields.take::<String>("idempotency_token")?.filter(|token| !token.is_empty());
    let input = DispatchInput {
        payload: payload.map_err(|error| Error::invalid(format!("Payload is not base64: {error}")))?.into(),
        meta: fields.take_or_default("Meta")?,
        idempotency_token: call.params.optional("idempotency_token").map(str::to_owned).or(in_body),
    };
    fields.finish()?;
    launch(&call, OperatorCommand::Dispatch { job: call.job_key(), input }).await
}

pub async fn force_launch(mut call: Call) -> Result<Response> {
    call.fields()?.finish()?;
    launch(&call, OperatorCommand::ForceLaunch { job: call.job_key() }).await
}

async fn launch(call: &Call, command: OperatorCommand) -> Result<Response> {
    let stored = call.order(command).await?;
    let mut changed = Changed::from(&stored);
    if let Effect::Job { key, version_index, .. } = &stored.effect {
        (changed.dispatched_job_id, changed.job_create_index) = (Some(key.id.as_str()), Some(*version_index));
    }
    call.stored(stored.index, &changed)
}
